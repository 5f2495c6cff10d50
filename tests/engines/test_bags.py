"""Out of bag means the training rows, in training order, with the bags that the trees saw."""

import numpy as np
import pytest
from engine_cases import CASES, N, fit, fitted, table, target
from imblearn.ensemble import BalancedRandomForestClassifier
from numpy.testing import assert_array_equal
from sklearn import ensemble as sk
from sklearn.tree import DecisionTreeClassifier

import proximum
from proximum import costs
from proximum.engines import ensemble_of
from proximum.engines.sklearn import bagged_trees
from proximum.engines.training_rows import check_training_rows

X, y = table(), target("classes")


def bags_of(model, X=X, check_rows=True):
    ensemble = ensemble_of(model)
    return ensemble.bags(ensemble.leaves(X), check_rows=check_rows)


@pytest.mark.parametrize("name", ["forest", "bagging", "isolation", "balanced", "survival"])
def test_two_swapped_rows_are_refused(name):
    if name not in CASES:
        pytest.skip("needs scikit-survival")
    swapped = X.iloc[[N - 1, *range(1, N - 1), 0]]
    with pytest.raises(ValueError, match=r"not the training rows.*check_rows=False"):
        bags_of(fitted(name), swapped)


def test_other_rows_are_refused_even_by_stumps():
    stumps = sk.RandomForestClassifier(10, max_depth=1, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="not the training rows"):
        bags_of(stumps, table(seed=1))


@pytest.mark.parametrize("name", ["forest", "bagging"])
def test_extra_rows_are_refused_without_the_check_too(name):
    with pytest.raises(ValueError, match="161 rows but the model was fitted on 160"):
        bags_of(fitted(name), X.iloc[[*range(N), 0]], check_rows=False)


def test_a_balanced_forest_knows_its_row_count_from_its_score():
    model = BalancedRandomForestClassifier(60, bootstrap=True, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="OOB scores"):
        model.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="161 rows but the model was fitted on 160"):
        bags_of(model, X.iloc[[*range(N), 0]])


def test_a_balanced_forest_notices_rows_that_no_sampler_could_have_missed():
    model = BalancedRandomForestClassifier(50, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="165 rows but the model was fitted on about 160"):
        bags_of(model, X.iloc[[*range(N), *range(5)]])
    rare = np.arange(N) < 1  # so that the samplers miss the last rows by chance
    assert not bags_of(model.set_params(n_estimators=3).fit(X, rare))[:, -1].any()


@pytest.mark.parametrize(
    ("name", "rows", "code"),
    [
        ("forest", X[:9], "row_count"),
        ("forest", X[::-1], "not_training_rows"),
        ("extra trees", X, "no_bags"),
        ("boosting", X, "no_bags"),
    ],
)
def test_a_refusal_has_a_code_and_a_reason_without_python(name, rows, code):
    with pytest.raises(ValueError, match="kind='inbag'") as refusal:
        bags_of(fitted(name), rows)
    assert refusal.value.code == code
    assert not {"=", "X", "_"} & set(refusal.value.reason)


def test_old_versions_are_strict_too_unless_the_trees_met_nan(monkeypatch):
    monkeypatch.setattr(bagged_trees, "_VERSION", (1, 6))
    order = [N - 1, *range(1, N - 1), 0]
    for name in "forest", "bagged extra trees", "isolation":
        with pytest.raises(ValueError, match="not the training rows"):
            bags_of(fitted(name), X.iloc[order])
    with pytest.warns(UserWarning, match="may not be the training rows"):
        bags_of(fitted("forest", "nan"), table("nan").iloc[order])


def test_a_balanced_forest_has_its_samplers_bags():
    model = fitted("balanced")
    chosen = [np.bincount(sampler.sample_indices_, minlength=N) for sampler in model.samplers_]
    assert_array_equal(bags_of(model), chosen)


def test_a_warm_start_with_more_trees_keeps_its_bags():
    model = fit("forest").set_params(warm_start=True, n_estimators=12).fit(X, y)
    assert_array_equal(bags_of(model)[:8], bags_of(fitted("forest")))


@pytest.mark.parametrize("check_rows", [True, False])
def test_a_warm_start_with_another_sample_size_is_refused(check_rows):
    model = fit("forest").set_params(warm_start=True, n_estimators=12, max_samples=50).fit(X, y)
    with pytest.raises(ValueError, match="not those that its trees saw"):
        bags_of(model, check_rows=check_rows)


def test_a_warm_start_on_other_rows_is_refused():
    other = table(seed=1)
    model = fit("forest").set_params(warm_start=True, n_estimators=12).fit(other, y)
    for rows in X, other:
        with pytest.raises(ValueError, match="not the training rows"):
            bags_of(model, rows)


@pytest.mark.parametrize("name", ["bagging", "isolation on columns"])
def test_a_warm_start_of_bagging_is_refused(name):
    model = fit(name).set_params(warm_start=True, n_estimators=9).fit(X, y)
    with pytest.raises(ValueError, match="warm start lost the earlier bags"):
        bags_of(model)


def test_settings_changed_after_the_fit_do_not_change_the_bags():
    assert_array_equal(bags_of(fit("forest").set_params(bootstrap=False)), bags_of(fit("forest")))
    with pytest.raises(ValueError, match="every tree saw every row"):
        bags_of(fit("extra trees").set_params(bootstrap=True))
    with pytest.raises(ValueError, match="what the model recorded about them does not match"):
        bags_of(fit("pasting").set_params(bootstrap=True))


def test_bagging_that_gives_every_tree_every_row_is_refused():
    with pytest.raises(ValueError, match="every tree saw every row"):
        bags_of(sk.BaggingClassifier(bootstrap=False).fit(X, y))


def test_weights_edited_in_place_give_the_right_bags_or_an_error():
    weights = np.linspace(1, 5, N)
    model = sk.RandomForestClassifier(8, random_state=0).fit(X, y, sample_weight=weights)
    before, expected = ensemble_of(model), bags_of(model)
    weights[:] = weights[::-1].copy()
    assert_array_equal(before.bags(before.leaves(X), check_rows=True), expected)
    if hasattr(model, "_sample_weight"):
        with pytest.raises(ValueError, match="not those that its trees saw"):
            bags_of(model)


def test_counts_widen_and_do_not_depend_on_chunks(monkeypatch):
    model = sk.RandomForestRegressor(12, max_samples=470, random_state=1).fit(X[:2], y[:2])
    listed = np.array([np.bincount(rows) for rows in model.estimators_samples_])
    assert listed[0].max() <= 255 < listed.max()
    monkeypatch.setattr(costs, "CELLS_PER_TASK", 1)
    with proximum.config(n_jobs=3):
        assert_array_equal(bags_of(model, X[:2]), listed)


def test_rows_that_a_tree_dropped_raise_no_false_alarm():
    rare = np.where(np.arange(N) % 40 == 0, 3, y)
    tree = DecisionTreeClassifier(class_weight={0: 1, 1: 1, 2: 1, 3: 0})
    model = sk.BaggingClassifier(tree, random_state=0).fit(X, rare)
    assert np.count_nonzero(bags_of(model)[0]) > model[0].tree_.n_node_samples[0]
    with pytest.raises(ValueError, match="not the training rows"):
        bags_of(model, X[::-1])


def test_the_verdict_warns_only_where_the_measure_is_inexact():
    in_order = np.arange(100, dtype=np.uint8)[None]
    swapped = in_order[:, [1, 0, *range(2, 100)]]

    def misplaced(leaves):
        return np.mean(leaves != in_order)

    check_training_rows(in_order, misplaced)
    check_training_rows(in_order, misplaced, exact=False)
    with pytest.raises(ValueError, match="2% of what the model recorded"):
        check_training_rows(swapped, misplaced)
    with pytest.warns(UserWarning, match="check_rows=False"):
        check_training_rows(swapped, misplaced, exact=False)
    with pytest.raises(ValueError, match="100% of what"):
        check_training_rows(in_order[:, ::-1], misplaced, exact=False)
