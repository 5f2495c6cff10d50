"""`from_leaves` tells a booster's leaves from a forest's."""

import numpy as np
import pytest
from form_cases import after
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)

import proximum


def is_independent(prox):
    return bool(prox._form.properties.tree_share.independent)


def boosted_leaves(engine, has_classes):
    X, y = (load_iris if has_classes else load_diabetes)(return_X_y=True)
    if engine == "sklearn":
        model = GradientBoostingClassifier if has_classes else GradientBoostingRegressor
        return model(random_state=0).fit(X, y).apply(X).reshape(len(X), -1)
    library = pytest.importorskip(engine)
    task = "Classifier" if has_classes else "Regressor"
    if engine == "xgboost":
        return getattr(library, f"XGB{task}")(n_jobs=1).fit(X, y).apply(X)
    if engine == "lightgbm":
        model = getattr(library, f"LGBM{task}")(n_jobs=1, verbose=-1)
        return model.fit(X, y).predict(X, pred_leaf=True)
    model = getattr(library, f"CatBoost{task}")(thread_count=1, allow_writing_files=False)
    return model.fit(X, y, verbose=False).calc_leaf_indexes(X)


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("engine", ["sklearn", "xgboost", "lightgbm", "catboost"])
def test_a_booster_gets_no_count_of_trees(engine, has_classes):
    with pytest.raises(ValueError, match="not independent"):
        proximum.n_trees_required(proximum.from_leaves(boosted_leaves(engine, has_classes)))


def test_the_verdict_lasts_and_can_be_overruled(tmp_path):
    leaves = boosted_leaves("sklearn", has_classes=False)
    prox = proximum.from_leaves(leaves)
    assert not is_independent(prox.subset([0, 1]))
    assert not is_independent(after("loaded", prox, tmp_path / "file"))
    assert is_independent(proximum.from_leaves(leaves, independent=True))


def test_forests_are_seldom_misjudged():
    X, y = load_diabetes(return_X_y=True)
    leaves = RandomForestRegressor(60, random_state=0).fit(X, y).apply(X[:40])
    rng = np.random.default_rng(0)
    forests = [proximum.from_leaves(leaves[:, rng.permutation(60)[:20]]) for _ in range(200)]
    assert sum(not is_independent(prox) for prox in forests) <= 1
