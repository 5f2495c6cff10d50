import pickle
from functools import cache

import lightgbm
import naive
import numpy as np
import pytest
from engine_cases import CASES, every_engine, fitted, raw_answers, table
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

import proximum
from proximum import as_proximity, compare
from proximum.engines import ensemble_of

X = table(n=600)
y = X @ [1, 0.5, 1, 0, 1] + np.random.default_rng(1).normal(size=600) > 0


@cache
def booster(seed, subsample=0.7, lost=None):
    settings = {"subsample": subsample, "subsample_freq": 1, "n_jobs": 1, "verbose": -1}
    model = lightgbm.LGBMClassifier(n_estimators=30, random_state=seed, **settings)
    return model.fit(X if lost is None else X.assign(**{lost: 0.0}), y)


@every_engine
def test_the_change_is_that_of_the_engines_own_outputs(name):
    models, rows = [fitted(name, seed=seed) for seed in (0, 1)], table(seed=1, n=50)
    found = compare(*(as_proximity(model, rows) for model in models), n_perm=0)
    if ensemble_of(models[0]).outputs() is None:
        assert found.output_change is None
        assert "outputs are not compared" in found.notes[0]
        return
    before, after = (raw_answers(ensemble_of(model), rows) for model in models)
    assert_allclose(np.reshape(found.output_change, before.shape), after - before, atol=1e-12)
    assert (found.output_change.ndim == 2) == (CASES[name].target == "classes")
    centred = [(values - values.mean(axis=0)).ravel() for values in (before, after)]
    assert_allclose(found.output_correlation, stats.pearsonr(*centred).statistic)


def test_a_refit_of_the_leaf_values_alone_is_a_change():
    model = booster(0).booster_
    inverted = model.refit(X, ~y, decay_rate=0)
    found = compare(as_proximity(model, X), as_proximity(inverted, X))
    assert (found.correlation, found.drift.max()) == pytest.approx((1, 0))
    assert found.output_correlation < -0.9
    change = inverted.predict(X, raw_score=True) - model.predict(X, raw_score=True)
    assert_allclose(found.output_change, change, atol=1e-12)
    assert "the outputs changed" in repr(found)


def test_a_baseline_tells_a_new_seed_from_a_retrain():
    first, *baseline = (as_proximity(booster(seed), X) for seed in range(4))
    reseeded = compare(first, as_proximity(booster(9), X), baseline=baseline)
    assert 0.85 < min(reseeded.change_ratio, reseeded.output_ratio) < 1.15
    assert "no more than a new seed" in repr(reseeded)
    other = booster(9, lost="age")
    retrained = compare(first, as_proximity(other, X), baseline=iter(baseline))
    assert "by more than a new seed" in repr(retrained)

    def changes(model):
        pairs = [naive.pairs(as_proximity(m, X).to_numpy()) for m in (booster(0), model)]
        outputs = [m.predict(X, raw_score=True) for m in (booster(0), model)]
        return 1 - np.corrcoef(*pairs)[0, 1], np.sqrt(np.mean(np.subtract(*outputs) ** 2))

    expected = changes(other) / np.mean([changes(booster(seed)) for seed in (1, 2, 3)], axis=0)
    assert_allclose([retrained.change_ratio, retrained.output_ratio], expected)
    assert expected.min() > 2


def test_a_booster_that_ignores_its_seed_has_no_ratio():
    first, same = (as_proximity(booster(seed, subsample=1.0), X) for seed in (0, 1))
    found = compare(first, as_proximity(booster(0), X), baseline=same)
    assert np.isnan([found.change_ratio, found.output_ratio]).all()
    assert "any change is real" in repr(found)


def test_outputs_on_different_scales_are_not_compared():
    forest = RandomForestClassifier(8, random_state=0).fit(X, y)
    found = compare(as_proximity(forest, X), as_proximity(booster(0), X))
    assert found.output_change is None
    assert np.isnan(found.output_correlation)
    assert "probability and log-odds" in " ".join(found.notes)


def test_outputs_follow_the_labels_and_outlive_the_model(tmp_path):
    a, b = (
        as_proximity(booster(0), X.rename(index=str)),
        as_proximity(booster(1), X.rename(index=str)[::-1]),
    )
    expected = booster(1).predict(X, raw_score=True) - booster(0).predict(X, raw_score=True)
    proximum.save(a, tmp_path / "a.prox")
    found = compare(proximum.load(tmp_path / "a.prox"), pickle.loads(pickle.dumps(b)))
    assert_allclose(found.output_change, expected, atol=1e-12)


def test_a_bad_baseline_is_refused():
    a = as_proximity(fitted("forest"), table())
    with pytest.raises(ValueError, match="`baseline` is empty"):
        compare(a, a, baseline=[])
    with pytest.raises(ValueError, match=r"`baseline\[0\]` covers 9"):
        compare(a, a, baseline=[a.subset(slice(9))])
