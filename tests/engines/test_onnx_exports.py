"""What the exporters write gives the leaves and the answers of the model that was exported."""

import warnings
from functools import cache

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from engine_cases import assert_same_leaves
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import ensemble as forests
from sklearn import preprocessing as prep
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import proximum
from proximum import costs
from proximum.engines import ensemble_of
from proximum.engines.third_party import Checked

onnx = pytest.importorskip("onnx")
onnxmltools = pytest.importorskip("onnxmltools")
onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4)).astype(np.float32)
X[:, 3] = rng.integers(6, size=150)
GAPPY = np.where(rng.random(X.shape) < 0.1, np.nan, X)
SCORE = X[:, 0] + X[:, 1] * X[:, 2] + 2 * np.isin(X[:, 3], [0, 2, 5])
TARGETS = {
    "number": SCORE,
    "count": np.abs(SCORE).round(),
    "two": (SCORE > 1).astype(int),
    "three": np.digitize(SCORE, [0, 2]),
}
FEW = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
LIGHT = {**FEW, "verbose": -1, "n_jobs": 1, "min_child_samples": 3}
CAT = {**FEW, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
CLASSIFIERS = {
    "forest": lambda: forests.RandomForestClassifier(**FEW),
    "boosting": lambda: forests.GradientBoostingClassifier(**FEW),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**LIGHT),
    "xgboost": lambda: xgboost.XGBClassifier(**FEW, n_jobs=1),
    "catboost": lambda: catboost.CatBoostClassifier(**CAT),
}
CASES = {f"{name} {y}": (make, y) for name, make in CLASSIFIERS.items() for y in ("two", "three")}
CASES |= {
    "forest": (lambda: forests.ExtraTreesRegressor(**FEW), "number"),
    "boosting": (lambda: forests.GradientBoostingRegressor(**FEW), "number"),
    "histograms": (lambda: forests.HistGradientBoostingRegressor(max_iter=4), "number"),
    "lightgbm": (lambda: lightgbm.LGBMRegressor(**LIGHT), "number"),
    "lightgbm counts": (lambda: lightgbm.LGBMRegressor(**LIGHT, objective="poisson"), "count"),
    "lightgbm labels": (lambda: lightgbm.LGBMRegressor(**LIGHT, min_data_per_group=3), "number"),
    "xgboost": (lambda: xgboost.XGBRegressor(**FEW, n_jobs=1), "number"),
    "xgboost counts": (lambda: xgboost.XGBRegressor(**FEW, objective="count:poisson"), "count"),
    "catboost": (lambda: catboost.CatBoostRegressor(**CAT), "number"),
}
LINKS = {"identity": lambda x: x, "log": np.exp, "logit": special.expit}
LINKS["softmax"] = lambda x: special.softmax(x, axis=1)


def exported(model, rows):
    with warnings.catch_warnings(action="ignore"):  # the exporters call what is deprecated
        library = type(model).__module__.partition(".")[0]
        if library == "sklearn":
            return skl2onnx.to_onnx(model, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3})
        if library == "catboost":
            from catboost.utils import convert_to_onnx_object

            return convert_to_onnx_object(model)
        shape = onnxmltools.convert.common.data_types.FloatTensorType([None, 4])
        return getattr(onnxmltools, f"convert_{library}")(model, initial_types=[("X", shape)])


@cache
def case(name):
    make, target = CASES[name]
    rows = GAPPY if name.startswith(("lightgbm", "xgboost", "histograms")) else X
    options = {}
    if name == "lightgbm labels":
        rows, options = X, {"categorical_feature": [3]}
    model = make().fit(rows, TARGETS[target], **options)
    return model, exported(model, rows), rows


def reference_leaves(graph, feeds):
    """The leaves by ONNX's evaluator, whose trees are changed to answer with their leaf's id."""
    found = []
    for at, node in enumerate(graph.graph.node):
        if node.op_type.startswith("TreeEnsemble"):
            lists = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            lists = {name: value for name, value in lists.items() if name.startswith("nodes_")}
            trees, ids = lists["nodes_treeids"], lists["nodes_nodeids"]
            lists.setdefault("nodes_missing_value_tracks_true", [0] * len(ids))
            lists |= {"target_treeids": trees, "target_nodeids": ids, "target_ids": trees}
            lists |= {"target_weights": list(map(float, ids)), "n_targets": max(trees) + 1}
            changed = onnx.ModelProto.FromString(graph.SerializeToString())
            del changed.graph.node[at:]
            changed.graph.node.append(
                onnx.helper.make_node(
                    "TreeEnsembleRegressor", node.input, ["ids"], domain=node.domain, **lists
                )
            )
            found.extend(ReferenceEvaluator(changed).run(["ids"], feeds)[0].T)
    return np.array(found)


def predicted(ensemble, rows):
    outputs = ensemble.outputs()
    raw = np.tile(outputs.base, (len(rows), 1))
    for values, first, codes in zip(
        outputs.values, outputs.first, ensemble.leaves(rows), strict=True
    ):
        raw[:, first : first + values.shape[1]] += values[codes]
    return LINKS[outputs.link](raw)


def split_columns(ensemble):
    structure = ensemble.structure()
    return [{structure.columns[at] for at in tree.column if at >= 0} for tree in structure.trees]


@pytest.mark.parametrize("name", CASES)
def test_an_export_is_the_model(name):
    model, graph, rows = case(name)
    ours, native = Checked(ensemble_of(graph)), ensemble_of(model)
    assert_same_leaves(ours.leaves(rows), native.leaves(rows))
    assert_allclose(predicted(ours, rows), predicted(native, rows), atol=2e-6, rtol=1e-5)
    assert ours.outputs().link == native.outputs().link
    assert ours.outputs().classes == native.outputs().classes
    assert ours.independent == native.independent
    assert split_columns(ours) == split_columns(native)


@pytest.mark.parametrize("name", CASES)
def test_leaves_are_those_of_the_reference_evaluator(name):
    _, graph, _ = case(name)
    ensemble = ensemble_of(graph)
    on_splits = [rng.choice(ensemble.split_points().get(at, [1]), 40) for at in range(4)]
    rows = np.vstack([GAPPY[:60], np.transpose(on_splits)]).astype(np.float32)
    leaves = ensemble.leaves(rows)
    expected = reference_leaves(graph, {graph.graph.input[0].name: rows})
    if name == "lightgbm labels":  # the graph has a copy of a leaf for each label that leads to it
        assert pd.DataFrame({"a": leaves[0]}).groupby(expected[0])["a"].nunique().max() == 1
    else:
        assert_same_leaves(leaves, expected)


@pytest.mark.parametrize("name", ["xgboost counts", "catboost", "forest", "lightgbm labels"])
def test_answers_are_those_of_onnxruntime(name):
    _, graph, rows = case(name)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    (expected,) = session.run(None, {graph.graph.input[0].name: rows})
    assert_allclose(predicted(ensemble_of(graph), rows).ravel(), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        forests.IsolationForest(n_estimators=3, random_state=0),
        forests.AdaBoostClassifier(n_estimators=3, random_state=0),
        forests.BaggingClassifier(n_estimators=3, random_state=0),
    ],
)
def test_a_graph_of_several_operators_has_all_their_trees(model):
    graph = exported(model.fit(X, TARGETS["two"]), X)
    ours, native = Checked(ensemble_of(graph)), ensemble_of(model)
    assert_same_leaves(ours.leaves(X), native.leaves(X))
    assert split_columns(ours) == split_columns(native)
    assert ours.outputs() is None


def test_other_containers_and_chunks_give_the_same_leaves(monkeypatch):
    ensemble = ensemble_of(case("lightgbm labels")[1])
    leaves = ensemble.leaves(X)
    monkeypatch.setattr(costs, "CELLS_PER_TASK", 200)
    for other in X.astype(float), pd.DataFrame(X), pl.DataFrame(X), sparse.csr_array(X):
        assert_array_equal(ensemble.leaves(other), leaves)


def test_boosted_trees_can_be_weighted():
    model, graph, rows = case("xgboost")
    ours, native = (proximum.as_proximity(m, rows, tree_weights="variance") for m in (graph, model))
    assert_allclose(ours.to_numpy(), native.to_numpy(), atol=1e-6)


FRAME = pd.DataFrame(
    {
        "debt (%)": GAPPY[:, 0],
        "age": X[:, 1],
        "region": np.where(SCORE > 1, "north", rng.choice(["south", "east"], 150)),
        "grade": rng.choice(["a", "b", "c"], 150),
        "term": 12 * X[:, 3].astype(np.int64),
    }
)


@cache
def pipeline():
    columns = make_column_transformer(
        (prep.OneHotEncoder(handle_unknown="ignore"), ["region", "term"]),
        (prep.OrdinalEncoder(), ["grade"]),
        (make_pipeline(SimpleImputer(), prep.StandardScaler()), ["debt (%)"]),
        ("passthrough", ["age"]),
    )
    model = make_pipeline(columns, forests.RandomForestRegressor(5, random_state=0))
    return model, exported(model.fit(FRAME, SCORE), FRAME)


def test_a_pipeline_takes_the_users_table():
    model, graph = pipeline()
    ours, native = ensemble_of(graph), ensemble_of(model)
    rows = FRAME.replace("east", "west")
    feeds = {i.name: rows[[c]].to_numpy() for i, c in zip(graph.graph.input, rows, strict=True)}
    assert_same_leaves(ours.leaves(rows), reference_leaves(graph, feeds))
    assert_same_leaves(ours.leaves(FRAME), native.leaves(FRAME))
    assert ours.structure().columns == ["debt____", "age", "region", "grade", "term"]
    for tree, theirs in zip(ours.structure().trees, native.structure().trees, strict=True):
        assert_array_equal(np.sort(tree.column), np.sort(theirs.column))
    assert ours.categories() == native.categories()
    assert list(ours.split_points()) == [1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FRAME.iloc[:, ::-1], "another order"),
        (FRAME.assign(region=1), "'region' takes text"),
        (FRAME.assign(term=np.nan), "'term' takes int64 only"),
        (FRAME.assign(age="old"), "real numbers only"),
    ],
)
def test_a_wrong_table_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        ensemble_of(pipeline()[1]).leaves(rows)


def test_a_feature_of_several_columns_is_named_by_its_place():
    bins = prep.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")
    model = make_pipeline(PCA(2), bins, forests.RandomForestRegressor(**FEW)).fit(X, SCORE)
    ensemble = ensemble_of(exported(model, X))
    assert_same_leaves(ensemble.leaves(X), ensemble_of(model).leaves(X))
    assert ensemble.structure().columns == [0, 1, 2, 3, *(f"feature {at}" for at in range(6))]


def test_trees_that_are_only_part_of_a_model_are_refused():
    members = [("line", LinearRegression()), ("trees", forests.RandomForestRegressor(**FEW))]
    with pytest.raises(ValueError, match="joins its trees with another model"):
        ensemble_of(exported(forests.VotingRegressor(members).fit(X, SCORE), X))
