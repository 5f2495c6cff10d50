import pickle
from itertools import combinations

import lightgbm
import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from explained_models import every_model, loan_forest, loans, model_and_rows
from form_cases import COMPLETE, LABELS, case
from hypothesis import given
from hypothesis import strategies as st
from naive_trees import between_groups, trees_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import proximum
from proximum import as_proximity, costs, segments
from proximum.engines import ensemble_of


def every_split(column):
    """Each split by a threshold or a set of labels, with the missing values on each side."""
    is_missing, values = column.isna().to_numpy(), column.dropna().unique()
    if column.dtype.kind in "if":
        sides = [(column <= value).to_numpy() for value in values]
    else:
        sets = (some for k in range(1, len(values) + 1) for some in combinations(values, k))
        sides = [column.isin(some).to_numpy() for some in sets]
    return [*sides, *(side | is_missing for side in sides)]


def assert_best_first(prox, X, K, usable, **options):
    """Each of the first two splits explains as much as the best split of any segment."""
    sides = [side for _, column in usable.items() for side in every_split(column)]
    labels = np.zeros(len(K), int)
    for new in 1, 2:
        tried = [
            np.where((labels == old) & side, new, labels) for old in range(new) for side in sides
        ]
        allowed = [one for one in tried if np.bincount(one, minlength=new + 1).min() >= len(K) / 10]
        best = max(between_groups(K, one) for one in [labels, *allowed])
        found = segments(prox, X, k=new + 1, min_share=0.1, **options)
        labels = found.labels.to_numpy()
        assert_allclose([found.explained, between_groups(K, labels)], best, atol=1e-10)
    return found


def default_kernel(model, X, n_leaves):
    trees = trees_of(model, X)[1]
    leaves = np.transpose([tree.coarse_leaves(n_leaves) for tree in trees])
    weights = None if trees[0].output is None else [tree.output.var(axis=0).sum() for tree in trees]
    return naive.proximity(leaves, "kerf", None, weights)


def in_groups(groups):
    """The proximity of one tree whose leaves are these groups."""
    return proximum.from_leaves(pd.factorize(np.asarray(groups))[0])


@every_model
def test_each_split_is_the_best_of_all_for_every_engine(name):
    model, X, new = model_and_rows(name)
    if "many" in X:  # every set is tried only of a few labels
        X = X.assign(many=np.resize(X["many"].unique()[:5], len(X)))
    K, (_, trees) = default_kernel(model, X, 70), trees_of(model, X)
    tested = {int(at) for tree in trees for at in tree.column if at >= 0}
    usable = X if max(tested) >= X.shape[1] else X.iloc[:, sorted(tested)]
    labelled = X.columns[list(ensemble_of(model).categories())].intersection(usable.columns)
    usable = usable.astype(dict.fromkeys(labelled, "category"))
    found = assert_best_first(as_proximity(model, X), X, K, usable, leaves=70)
    assert found.assign(X).equals(found.labels)
    assert found.assign(new).between(0, 2).all()


def test_the_default_kernel_is_that_of_the_coarse_trees():
    model, (X, _) = loan_forest(), loans()
    found = segments(as_proximity(model, X), X)
    K, predicted = default_kernel(model, X, 16), pd.Series(model.predict(X), X.index)
    assert_allclose(found.explained, between_groups(K, found.labels))
    groups = predicted.groupby(found.labels)
    assert_allclose(found.table["mean_output"], groups.mean())
    assert_allclose(found.output_explained, groups.transform("mean").var() / predicted.var())
    assert_array_equal(found.table["rows"], groups.size())
    for segment, prototype in found.table["prototype"].items():
        rows = (found.labels == segment).to_numpy()
        distances = pd.Series(K.diagonal() - 2 * K[:, rows].mean(axis=1), X.index)[rows]
        assert_allclose(distances[prototype], distances.min())


@given(st.integers(0, 1000), st.integers(2, 6))
def test_it_is_scikit_learns_tree_for_the_leaf_indicators(seed, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 3))
    leaves = np.digitize(X[:, rng.integers(3, size=9)] + rng.normal(size=(80, 9)), [-1, 0, 1])
    weights = rng.uniform(size=9)
    indicators = (np.eye(4)[leaves] * np.sqrt(weights)[:, None]).reshape(80, -1)
    tree = DecisionTreeRegressor(max_leaf_nodes=k, min_samples_leaf=8).fit(X, indicators)
    found = segments(proximum.from_leaves(leaves, tree_weights=weights), X, k=k, min_share=0.1)
    assert_array_equal(pd.factorize(found.labels)[0], pd.factorize(tree.apply(X))[0])


@pytest.mark.parametrize("name", [name for name in COMPLETE if "nystrom" not in name])
def test_every_form_stands_as_it_is(name):
    prox, K = case(name)
    K = -(K**2) if name == "distance" else K
    X = loans(30)[0].set_axis(LABELS)
    assert_best_first(prox, X[::-1], K, X)


def test_no_setting_or_route_changes_the_result(monkeypatch):
    X = loans()[0]
    prox = as_proximity(loan_forest(), X)
    expected = segments(prox, X, n_jobs=1)
    monkeypatch.setattr(costs, "MOST_GROUP_COUNTS", 0)
    for table in X, X[::-1], pl.from_pandas(X):
        found = segments(prox, table, n_jobs=3)
        assert found.rules == expected.rules
        assert found.labels.equals(expected.labels)
    assert pickle.loads(pickle.dumps(found)).assign(X.iloc[:, ::-1]).equals(expected.labels)


@pytest.mark.parametrize(
    ("values", "groups", "rules"),
    [
        ([0.65, 0.7, 0.74, 0.8, 0.83], "aabbc", ["x ≤ 0.7", "0.7 < x ≤ 0.8", "x > 0.8"]),
        ([1, 2, np.nan, 3, 4], "aaabb", ["(x ≤ 2 or missing)", "x > 2"]),
        ([1, np.nan, 3, np.nan], "abab", ["x is not missing", "x is missing"]),
        ([-np.inf, 5, 6, np.inf], "abbc", ["x ≤ 4", "4 < x ≤ 6", "x > 6"]),
        ([*"pqrstu"], "abaaba", ["x not in {q, t}", "x in {q, t}"]),
        (["p", "q", "r", None], "baab", ["x ≠ p", "(x = p or missing)"]),
        ([1.0, 0.0, 1.0], "aba", ["x = 0", "x = 1"]),
        ([2, 0, 1], "aba", ["x ≤ 0", "x > 0"]),
        (pd.Categorical(range(12)), "aaaababbbbbb", ["x in {0 to 3, 5}", "x not in {0 to 3, 5}"]),
        ([True, False, True], "aba", ["x = True", "x = False"]),
        (pd.to_datetime(["2024-01-05", "2024-03-01"]), "ab", ["x ≤ 2024-01-05", "x > 2024-01-05"]),
    ],
)
def test_rules_read_plainly(values, groups, rules):
    X = pd.DataFrame({"x": values})
    found = segments(in_groups([*groups]), X, k=len(rules))
    assert sorted(found.rules) == sorted(rules)
    assert found.assign(X).equals(found.labels)
    assert_allclose(found.explained, 1)


def test_many_labels_split_into_sets():
    labels = np.arange(900) % 300
    X = pd.DataFrame({"shop": [f"s{label}" for label in labels]})[labels < 200]
    assert_allclose(segments(in_groups(labels[labels < 200] % 3 == 0), X, k=2).explained, 1)


def test_what_a_split_never_met_follows_the_majority():
    X = pd.DataFrame({"x": [*"ppppq"], "z": [1.0, 1, 1, 2, 2]})
    found = segments(in_groups([*"aaabc"]), X, k=3)
    new = pd.DataFrame({"x": ["unseen", None], "z": np.nan}, index=["u", "v"])
    assert found.assign(new).to_dict() == dict.fromkeys("uv", found.labels[0])


def test_a_rule_names_every_label_that_assign_admits():
    X = pd.DataFrame({"x": [*"ppqqrrrsss"], "z": [1.0, 2, 1, 1, 1, 2, 2, 1, 2, 2]})
    found = segments(proximum.from_leaves([[0, 0], [0, 1], [0, 0], [0, 0]] + [[1, 2]] * 6), X, k=3)
    [segment] = found.assign(pd.DataFrame({"x": ["q"], "z": [2.0]}))
    assert found.rules[segment] == "x in {p, q} and z > 1"


def test_codes_that_the_model_reads_as_labels_split_into_sets():
    X = pd.DataFrame({"shop": np.arange(800) % 8})
    model = lightgbm.LGBMRegressor(n_estimators=3, min_data_per_group=1, n_jobs=1, verbose=-1)
    model.fit(X, X["shop"].isin([1, 4, 6]), categorical_feature=["shop"])
    found = segments(as_proximity(model, X), X, k=2)
    assert sorted(found.rules) == ["shop in {1, 4, 6}", "shop not in {1, 4, 6}"]
    assert found.assign(X.astype(float)).equals(found.labels)


def test_assign_notices_labels_that_are_written_otherwise():
    X = pd.DataFrame({"x": ["no", "yes"] * 10})
    found = segments(in_groups([0, 1] * 10), X, k=2)
    with pytest.raises(ValueError, match="'x' holds values of another type"):
        found.assign(pd.DataFrame({"x": [0, 1]}))
    with pytest.warns(UserWarning, match="No label in the column 'x' occurred in X"):
        found.assign(X.map(str.upper))


def test_the_repr_names_the_likeliest_of_many_classes():
    X = pd.DataFrame({"x": np.arange(300) // 10})
    model = RandomForestClassifier(5, random_state=0).fit(X, X["x"].map("kind {}".format))
    found = segments(as_proximity(model, X), X, k=30, leaves=None)
    assert max(map(len, repr(found).splitlines())) < 88
    assert "kind 17 100%  16 < x ≤ 17" in repr(found)
    assert found.table.filter(like="mean_output").shape == (30, 30)


def test_a_column_that_the_model_ignores_is_in_no_rule():
    X, y = loans()
    X = X[["income"]].assign(answer=0.0)
    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    X["answer"] = model.predict(X)
    assert "answer" not in " ".join(segments(as_proximity(model, X), X).rules)


def test_describe_gives_the_textbook_intervals():
    X, y = loans()
    found = segments(as_proximity(loan_forest(), X), X, k=3)
    rows = found.labels == 1
    numbers = found.describe(y.mask(y > 1)[::-1]).loc[1]
    sample = y[rows & (y <= 1)]
    assert_allclose(
        numbers, [len(sample), sample.mean(), *stats.ttest_1samp(sample, 0).confidence_interval()]
    )
    count = int(X["owner"][rows].sum())
    wilson = stats.binomtest(count, int(rows.sum())).proportion_ci(method="wilson")
    assert_allclose(found.describe(X["owner"]).loc[1], [rows.sum(), count / rows.sum(), *wilson])
    shares = found.describe(X["owner"].map({True: "yes", False: "no"}))
    assert_allclose(shares.loc[1, "yes"], [count, count / rows.sum(), *wilson])


def test_too_few_segments_are_explained_and_the_repr_has_whole_rules():
    X = loans()[0]
    found = segments(as_proximity(loan_forest(classes=True), X), X, min_share=0.3)
    assert len(found.rules) < 4
    assert "fewer than 8 segments" in repr(found)
    assert all(rule in repr(found) for rule in found.rules)
    marked = segments(in_groups([0, 1]), pd.DataFrame({"<b>": ["<i>", "x"]}), k=2)
    assert "<i>" not in marked._repr_html_()


def test_bad_input_gets_one_sentence():
    model, (X, y) = loan_forest(), loans()
    prox = as_proximity(model, X)
    for table, message in [
        (X[:50], "covers 200 rows but `X` covers 50"),
        (loans(seed=1)[0], "different or repeated row labels"),
        (X[::-1].set_axis(X.index), "other rows or values"),
        (X.drop(columns="debt"), "lacks the model's columns 'debt'"),
    ]:
        with pytest.raises(ValueError, match=message):
            segments(prox, table)
    twice = X.iloc[[0, 1, 2] * 20]
    with pytest.raises(ValueError, match="`k` is 8, but X has only 3 distinct rows"):
        segments(as_proximity(model, twice), twice)
    constant = RandomForestRegressor(3).fit(X[["income"]], 0 * y)
    with pytest.raises(ValueError, match="the model is constant"):
        segments(as_proximity(constant, X[["income"]]), X[["income"]])
    with pytest.raises(ValueError, match="lacks the columns"):
        segments(prox, X).assign(X[["owner"]])
