"""What a proximity keeps of its model: leaves, outputs, records and merges."""

from dataclasses import replace
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from form_cases import BAGS, LEAVES, WEIGHTS, after, case, fitted, symmetrized
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor

import proximum
from proximum.forms.merges import Merges

JOURNEYS = ["built", "pickled", "loaded", "mapped"]


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf", "sparse"])
def test_leaves_outputs_and_records_follow_the_rows(kind, journey, tmp_path):
    model, X, _, _ = fitted()
    whole = proximum.as_proximity(model, X, kind="inbag" if kind == "sparse" else kind)
    prox = proximum.sparsify(whole) if kind == "sparse" else whole
    rows = [7, 2, 2]
    part, codes = after(journey, prox, tmp_path / "file").subset(rows), whole._model_leaves.codes

    outputs = part._outputs()
    assert_allclose(outputs.values, model.predict_proba(X)[rows, 1:], 0, 1e-12)
    assert (outputs.link, list(outputs.classes)) == ("identity", [1])
    assert len(part._leaf_records()) == 16
    assert_array_equal(part._leaf_records()[3].sizes, whole._leaf_records()[3].sizes)
    assert_array_equal(part._recorded_leaves().codes, codes[:16, rows])
    if kind == "sparse" and journey != "built":
        assert part._model_leaves is None
    else:
        assert_array_equal(part._model_leaves.codes, codes[:, rows])
    if kind in ("inbag", "oob", "kerf"):
        assert part._model_leaves is part._form.held_leaves()


def test_a_booster_gives_a_margin_for_each_class():
    X, y = load_iris(return_X_y=True)
    model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    outputs = proximum.as_proximity(model, X)._outputs()
    assert_allclose(outputs.values, model.decision_function(X), 0, 1e-12)


def test_a_kept_file_gives_its_outputs_without_a_model():
    folder = Path(__file__).parents[1] / "data" / "saved" / "version2"
    with np.load(folder / "expected.npz") as expected:
        for stem in ("model_oob", "model_sparse", "model_coarse"):
            outputs = proximum.load(folder / f"{stem}.prox")._outputs()
            assert_allclose(outputs.values, expected["outputs"], 0, 1e-12)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf", "symmetrized"])
def test_a_form_on_other_leaves_keeps_its_kind_bags_and_weights(kind, weights):
    form = case(kind if weights is None else f"{kind} weighted")[0]._form
    merged = LEAVES // 2
    found = form.on_leaves(proximum.from_leaves(merged)._form.held_leaves())
    if kind == "symmetrized":
        expected = symmetrized(naive.proximity(merged, "gap", BAGS, weights))
    else:
        expected = naive.proximity(merged, kind, BAGS, weights)
    assert_allclose(found.to_numpy(), expected, 0, 1e-12)
    assert_allclose(form.weights_of_trees(), 1 / 80 if weights is None else weights / weights.sum())


@pytest.mark.parametrize("name", ["dense", "sparse", "nystrom", "symmetrized sparse"])
def test_other_forms_have_no_trees(name):
    form = case(name)[0]._form
    assert form.on_leaves(case("inbag")[0]._form.held_leaves()) is None
    assert form.weights_of_trees() is None


def test_merges_reach_new_rows_and_files(tmp_path):
    model, X, _, new = fitted()
    prox = proximum.as_proximity(model, X)
    leaves = prox._model_leaves
    merges = Merges(np.concatenate([np.arange(n + 1) % 2 for n in leaves.n_leaves]), [2] * 60)
    form, origin = prox._form.on_leaves(merges.apply(leaves)), replace(prox._origin, leaves=2)
    proximum.save(replace(prox, _form=form, _origin=origin, _merges=merges), tmp_path / "file")
    loaded = proximum.load(tmp_path / "file", model=model)
    new_codes = loaded._model_leaves_of(new).codes
    expected = (new_codes[:, :, None] % 2 == leaves.codes[:, None] % 2).mean(axis=0)
    assert_allclose(loaded.cross(new).toarray(), expected)
    assert "at most 2 leaves" in repr(loaded)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("journey", JOURNEYS)
def test_the_names_of_columns_are_kept_for_a_model_without_any(journey, tmp_path):
    _, X, y, _ = fitted()
    model = RandomForestRegressor(2, random_state=0).fit(X.to_numpy(), y)
    prox = after(journey, proximum.as_proximity(model, pd.DataFrame(X)), tmp_path / "file")
    assert prox._columns == list("abcd")
