"""Finding an adapter, and holding other authors' engines to the contract."""

import subprocess
import sys

import numpy as np
import pytest
from engine_cases import fitted
from numpy.testing import assert_array_equal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from proximum.engines import (
    Branches,
    Category,
    Ensemble,
    LeafRecord,
    Outputs,
    Structure,
    ensemble_of,
    register_engine,
    registry,
)

X = np.zeros((3, 2))
GOOD = {
    "n_leaves": [2, 3],
    "leaves": np.array([[0.0, 2], [1, 0], [1, 1]]).T,
    "bags": [[1, 0, 300], [0, 1, 1]],
    "training_weights": [[0.5, 0, 1], [0, 1, 2]],
    "leaf_values": [[[1], [2]], [[1], [2], [3]]],
    "stored_matrix": np.eye(3),
}


class Answers(dict):
    """A model that is nothing but what its engine is to say."""


class Scripted(Ensemble):
    n_features = 2

    def __init__(self, answers):
        self.answers, self.n_leaves = answers, answers["n_leaves"]

    def leaves(self, X):
        return self.answers["leaves"]

    def fingerprint(self):
        return "scripted"

    def bags(self, leaves, *, check_rows):
        return self.answers["bags"]

    def training_weights(self, leaves, bags, sample_weight):
        return self.answers["training_weights"]

    def leaf_values(self):
        return self.answers["leaf_values"]

    def stored_matrix(self, kind):
        return self.answers["stored_matrix"]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "registered", {})
    register_engine(Answers, Scripted)


def ask_everything(model):
    ensemble = ensemble_of(model)
    leaves = ensemble.leaves(X)
    bags = ensemble.bags(leaves, check_rows=True)
    weights = ensemble.training_weights(leaves, bags, None)
    return leaves, bags, weights, ensemble.leaf_values(), ensemble.stored_matrix("inbag")


STUMP = Branches([-1, 0, 0], [1, -1, -1], [1, 2])
TWO_SPLITS = Branches([-1, 0, 0, 2, 2], [0, -1, 1, -1, -1], [1, 4, 3])
OUTPUTS = Outputs(GOOD["leaf_values"], [0, 1], [0.5, 0], "identity")


def answering(member, answer):
    """The answer that reaches the library from an engine whose `member` gives this one."""
    engine = Scripted(GOOD)
    setattr(engine, member, lambda *_: answer)
    arguments = [2] if member == "leaf_records" else []
    return getattr(ensemble_of(engine), member)(*arguments)


@pytest.mark.parametrize(
    ("member", "answer"),
    [
        ("structure", Structure([0, 1], [STUMP, TWO_SPLITS])),
        ("structure", None),
        ("outputs", OUTPUTS),
        ("leaf_records", [LeafRecord([4, 5], None), LeafRecord(None, [[1], [2], [3]])]),
        ("categories", {1: Category(["a"], True)}),
        ("split_points", {0: [1, 2]}),
        ("values_digest", "own"),
    ],
)
def test_optional_answers_are_passed_on(member, answer):
    np.testing.assert_equal(answering(member, answer), answer)


@pytest.mark.parametrize(
    ("member", "answer"),
    [
        ("structure", Structure([1, 0], [STUMP, TWO_SPLITS])),
        ("structure", Structure([0, 1], [STUMP])),
        *(
            ("structure", Structure([0, 1], [STUMP._replace(**change), TWO_SPLITS]))
            for change in [
                {"parent": [-1, 2, 0]},
                {"parent": [-1, -1, 0]},
                {"parent": [-1, 0, 1]},
                {"column": [2, -1, -1]},
                {"column": [1, -1]},
                {"leaf_nodes": [0, 2]},
                {"leaf_nodes": [1, 3]},
                {"leaf_nodes": [1, 1]},
            ]
        ),
        ("outputs", OUTPUTS._replace(first=[0, 2])),
        ("outputs", OUTPUTS._replace(values=[[[1]], [[1]]])),
        ("outputs", OUTPUTS._replace(base=[np.nan, 0])),
        ("outputs", OUTPUTS._replace(link="probit")),
        ("outputs", OUTPUTS._replace(classes=["a"])),
        ("leaf_records", [LeafRecord([4], None)]),
        ("categories", {"name": Category(None)}),
        ("split_points", {2: [1]}),
        ("split_points", {0: [np.nan]}),
    ],
)
def test_broken_optional_answers_are_refused(member, answer):
    with pytest.raises(ValueError, match=f"The `{member}` of the engine Scripted must be"):
        answering(member, answer)


def test_the_values_digest_of_an_engine_defaults_to_that_of_its_leaf_values():
    changed = GOOD | {"leaf_values": [[[1], [2]], [[1], [2], [4]]]}
    digests = {ensemble_of(Answers(answers)).values_digest() for answers in (GOOD, GOOD, changed)}
    assert len(digests) == 2


def test_answers_are_brought_into_the_promised_form():
    leaves, bags, weights, values, _ = ask_everything(Answers(GOOD))
    assert (leaves.dtype, bags.dtype, weights.dtype) == (np.uint8, np.uint16, np.float64)
    assert leaves.flags.c_contiguous
    assert_array_equal(leaves, GOOD["leaves"])
    assert_array_equal(bags, GOOD["bags"])
    assert_array_equal(values[1], [[1.0], [2.0], [3.0]])
    ensemble = ensemble_of(Answers(GOOD))
    assert (ensemble.name, ensemble.fingerprint()) == ("Scripted", "scripted")
    with pytest.raises(ValueError, match="5 columns"):
        ensemble.leaves(np.zeros((3, 5)))


@pytest.mark.parametrize(
    ("what", "answer"),
    [
        ("n_leaves", []),
        ("n_leaves", 2),
        ("n_leaves", [2, 0]),
        ("n_leaves", [2, 2.5]),
        ("n_leaves", [2, 2**40]),
        ("leaves", GOOD["leaves"].T),
        ("leaves", [[0, 1, 2], [0, 0, 0]]),
        ("leaves", [[0, 1, 256], [0, 0, 0]]),
        ("leaves", [[0, 1, -1], [0, 0, 0]]),
        ("leaves", [[0, 1, 0.5], [0, 0, 0]]),
        ("leaves", [[0, 1, np.nan], [0, 0, 0]]),
        ("leaves", [list("abc"), list("abc")]),
        ("leaves", None),
        ("bags", [[1, 0, -1], [0, 1, 1]]),
        ("bags", [[1, 0, 0.5], [0, 1, 1]]),
        ("bags", [[1, 0, 1]]),
        ("training_weights", [[1, 1, 1], [0, 1, 1]]),
        ("training_weights", [[1, 0, -1], [0, 1, 1]]),
        ("training_weights", [[1, 0, np.inf], [0, 1, 1]]),
        ("leaf_values", [[[1], [2]]]),
        ("leaf_values", [[[1], [2]], [[1], [2]]]),
        ("stored_matrix", np.ones((2, 3))),
    ],
)
def test_a_broken_answer_is_refused(what, answer):
    for model in Answers(GOOD | {what: answer}), Scripted(GOOD | {what: answer}):
        with pytest.raises(ValueError, match=f"`{what}` of the engine Scripted must be"):
            ask_everything(model)


def test_the_most_specific_class_wins():
    class Special(RandomForestClassifier): ...

    register_engine(Special, lambda model: Answers(GOOD))
    register_engine(object, lambda model: None)
    assert ensemble_of(Special()).name == "Scripted"
    assert ensemble_of(fitted("forest")).name == "RandomForestClassifier"


def test_our_own_ensembles_pass_through():
    for ensemble in ensemble_of(fitted("forest")), ensemble_of(Answers(GOOD)):
        assert ensemble_of(ensemble) is ensemble


def test_bad_registrations_are_refused():
    with pytest.raises(TypeError, match="must be a class"):
        register_engine(Answers(), Scripted)
    with pytest.raises(TypeError, match="must be a function"):
        register_engine(Answers, "Scripted")
    for adapter in lambda model: None, lambda model: model:
        register_engine(Answers, adapter)
        with pytest.raises(TypeError, match="must return an Ensemble"):
            ensemble_of(Answers())


def test_what_has_no_trees_is_refused():
    bagged = BaggingClassifier(LogisticRegression(), 2, bootstrap=False).fit(X, [0, 1, 1])
    for model in LogisticRegression(), bagged, "forest.rds", None, X:
        with pytest.raises(TypeError, match="not a tree model"):
            ensemble_of(model)
    with pytest.raises(TypeError, match="fitted instance"):
        ensemble_of(RandomForestClassifier)


def test_no_library_is_imported_before_its_model_arrives():
    script = """
import sys
from proximum.engines import ensemble_of
others = {"xgboost", "lightgbm", "catboost", "imblearn", "sksurv", "quantile_forest", "rdata"}
assert not {"sklearn", *others} & set(sys.modules)
from sklearn.ensemble import RandomForestRegressor
ensemble_of(RandomForestRegressor(2).fit([[0], [1]], [0, 1])).leaves([[0]])
assert not others & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
