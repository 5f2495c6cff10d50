"""What the map is given: nearest rows, what separates them, and the colours."""

import json
from dataclasses import replace

import naive_trees
import numpy as np
import page_cases
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_regression
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

import proximum
from proximum.core.model_trees import trees_if_any
from proximum.reporting import map_data
from proximum.reporting.map_neighbors import nearest_pairs, parting_columns


def naive_partings(trees, a, b, n_columns):
    """Return the share of trees in which a split on each column sends two rows different ways."""
    shares = np.zeros(n_columns)
    for tree in trees:
        for node, children in tree.children.items():
            if tree.rows[node, [a, b]].all() and tree.rows[children[0], [a, b]].sum() == 1:
                shares[tree.column[node]] += 1 / len(trees)
    return shares


@pytest.mark.parametrize("engine", [RandomForestRegressor, GradientBoostingRegressor])
def test_partings_match_a_walk_down_each_tree(engine):
    X, y = make_regression(60, 5, random_state=0)
    model = engine(n_estimators=12, random_state=0).fit(X, y)
    prox, (_, trees) = proximum.as_proximity(model, X), naive_trees.trees_of(model, X)
    a, b = np.random.default_rng(0).integers(60, size=(2, 30))
    columns, shares = parting_columns(trees_if_any(prox), a, b, 5)
    naive = np.array([naive_partings(trees, *pair, 5) for pair in zip(a, b, strict=True)])
    assert_allclose(shares, np.take_along_axis(naive, columns, axis=1))
    assert_allclose(shares, -np.sort(-naive))
    assert_allclose(shares.sum(axis=1), 1 - np.asarray(prox)[a, b], atol=1e-6)


def test_rows_that_share_no_leaf_still_get_nearest_rows():
    X, y = make_regression(2000, 3, random_state=0)
    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    prox = proximum.as_proximity(model, X).subset(np.arange(200))
    pairs = nearest_pairs(prox, 3)
    assert_allclose(pairs["proximity"], np.asarray(prox)[pairs["row"], pairs["neighbor"]])
    filled = pairs.query("proximity == 0")
    assert len(filled) > 300
    assert np.corrcoef(y[filled["row"]], y[filled["neighbor"]])[0, 1] > 0.8


def test_a_map_that_is_too_large_drops_the_least_used_columns(monkeypatch):
    contents = page_cases.wide()._contents
    monkeypatch.setattr(map_data, "_MOST_BYTES", 150_000)
    data = map_data.map_data(contents.drawn, contents.numbers)
    kept = [column["name"] for column in data["columns"] if "role" not in column]
    assert len(json.dumps(data, separators=(",", ":"))) <= 150_000
    assert 0 < len(kept) == contents.drawn.values.shape[1] - data["n_left_out"] < 60
    assert set(contents.drawn.values.columns[: len(kept) - 1]) <= set(kept)
    for name, at in zip(data["parting_names"], data["parting_columns"], strict=True):
        assert data["columns"][at]["name"] == name if name in kept else at == -1


def test_a_segment_that_is_not_drawn_shifts_no_colours():
    contents = page_cases.plain()._contents
    drawn = replace(contents.drawn, segment=contents.drawn.segment.clip(2))
    segments = map_data.map_data(drawn, contents.numbers)["columns"][0]
    assert segments["codes"] == (drawn.segment - 1).tolist()


@given(st.lists(st.floats(width=32) | st.integers(-3, 3).map(float), min_size=1, max_size=40))
def test_a_ramp_rises_with_the_numbers_and_is_labelled_at_both_ends(values):
    column = pd.Series(values)
    colouring = map_data._by_value("x", column)
    codes = np.array(colouring["codes"])
    assert (codes < 0).tolist() == column.isna().tolist()
    assert (np.diff(codes[np.argsort(values)][: column.count()]) >= 0).all()
    if "ramp" in colouring:
        places = [tick.place for tick in colouring["ticks"]]
        assert colouring["ramp"] == sorted(colouring["ramp"])
        assert (places[0], places[-1]) == (0, 100) == (colouring["ramp"][0], colouring["ramp"][-1])


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (pd.Series(["b", 1, None, "a"]), ["1", "a", "b"]),
        (pd.Series(pd.Categorical(["low", "high", None], ["low", "high"])), ["low", "high"]),
        (pd.Series([True, None, False], dtype="boolean"), ["false", "true"]),
        (pd.Series([3, None, 1, 70], dtype="Int64"), ["1", "3", "70"]),
        (
            pd.Series(pd.to_datetime(["2020-03-01", None, "2019-01-02"])),
            ["2019-01-02", "2020-03-01"],
        ),
        (pd.Series([np.nan, np.nan]), []),
    ],
)
def test_every_type_of_column_gets_labels(column, labels):
    colouring = map_data._by_value("x", column)
    assert colouring["labels"] == labels
    assert [code < 0 for code in colouring["codes"]] == column.isna().tolist()
