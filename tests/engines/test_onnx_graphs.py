"""Graphs that are written here node by node, held to ONNX's reference evaluator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from engine_cases import assert_same_leaves
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from proximum.engines import ensemble_of, read_model
from proximum.engines.third_party import Checked
from proximum.runtime.refusals import Refusal

onnx = pytest.importorskip("onnx")
helper = onnx.helper
ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
TINY = float(np.nextafter(np.float32(1), np.float32(2)))
VALUES = [-np.inf, -2.5, 0.0, 1.0, TINY, 3.0, np.inf, np.nan]
seeded = settings(derandomize=True, deadline=None, max_examples=120, database=None)


def forests(modes):
    """Lists of trees, where a tree is None or (mode, feature, value, members, missing, yes, no)."""
    members = st.lists(st.sampled_from([-2.5, 1.0, 3.0]), min_size=1, unique=True)
    question = st.sampled_from(modes), st.integers(0, 2), st.sampled_from(VALUES), members
    trees = st.recursive(
        st.none(), lambda part: st.tuples(*question, st.booleans(), part, part), max_leaves=12
    )
    return st.lists(trees, min_size=1, max_size=3)


def rows(dtype):
    return np.random.default_rng(0).choice([*VALUES, 1 + 1e-12, 0.5], (40, 3)).astype(dtype)


def graph_of(nodes, dtype=np.float32, version=3, constants=(), shape=(None, 3)):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    X, Y = (helper.make_tensor_value_info(n, kind, s) for n, s in [("X", shape), ("Y", None)])
    graph = helper.make_graph(nodes, "test", [X], [Y], list(constants))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets)


def regressor(trees, source="X", **changes):
    """Tree t writes the number of its leaf to target t. Ids count down, and the root is first."""
    table, votes = [], []

    def add(tree, t):
        at, own = len(table), 1000 - len(table)
        table.append((t, own, "LEAF", 0, 0.0, 0, 0, 0))
        if tree is None:
            votes.append((t, own, t, float(len(votes))))
        else:
            mode, feature, value, _, missing, yes, no = tree
            table[at] = (
                t,
                own,
                f"BRANCH_{mode}",
                feature,
                value,
                +missing,
                add(yes, t),
                add(no, t),
            )
        return own

    for t, tree in enumerate(trees):
        add(tree, t)
    parts = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{part}" for part in f"{parts} truenodeids falsenodeids".split()]
    names += [f"target_{part}" for part in ("treeids", "nodeids", "ids", "weights")]
    lists = dict(zip(names, [*zip(*table, strict=True), *zip(*votes, strict=True)], strict=True))
    lists = {"n_targets": len(trees), **lists, **changes}
    return helper.make_node("TreeEnsembleRegressor", [source], ["Y"], domain="ai.onnx.ml", **lists)


def tree_ensemble(trees, dtype, **changes):
    """The same, as the operator of opset 5."""
    table, targets, members, roots = [], [], [], []

    def add(tree, t):
        if tree is None:
            targets.append(t)
            return len(targets) - 1, 1
        mode, feature, value, values, missing, yes, no = tree
        members.extend([*values, np.nan] if mode == "MEMBER" else [])
        at = len(table)
        table.append(None)
        table[at] = (MODES.index(mode), value, feature, +missing, *add(yes, t), *add(no, t))
        return at, 0

    for t, tree in enumerate(trees):
        roots.append(len(table))
        if tree is None:
            table.append((0, 0.0, 0, 0, *add(None, t) * 2))
        else:
            add(tree, t)
    modes, splits, *rest = zip(*table, strict=True)
    parts = "featureids missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
    lists = {f"nodes_{part}": each for part, each in zip(parts.split(), rest, strict=True)}
    tensors = {"nodes_splits": splits, "leaf_weights": range(len(targets))}
    tensors |= {"membership_values": members} if members else {}
    lists |= {k: onnx.numpy_helper.from_array(np.array(v, dtype)) for k, v in tensors.items()}
    lists |= {"nodes_modes": onnx.numpy_helper.from_array(np.array(modes, np.uint8))}
    lists |= {"leaf_targetids": targets, "tree_roots": roots, "n_targets": len(trees), **changes}
    return helper.make_node("TreeEnsemble", ["X"], ["Y"], domain="ai.onnx.ml", **lists)


def assert_as_reference(model, X):
    (expected,) = ReferenceEvaluator(model).run(None, {"X": X})
    ensemble = Checked(ensemble_of(model))
    leaves, outputs = ensemble.leaves(X), ensemble.outputs()
    assert_same_leaves(leaves, expected.T)
    answers = [tree[codes, 0] for tree, codes in zip(outputs.values, leaves, strict=True)]
    assert_allclose(np.transpose(answers) + outputs.base, expected, rtol=1e-6)
    assert list(outputs.first) == list(range(len(leaves)))
    assert ensemble.structure().columns == [0, 1, 2]


types = st.sampled_from([np.float32, np.float64])
aggregates = st.sampled_from(["AVERAGE", "SUM"])


@seeded
@given(forests(MODES[:-1]), types, aggregates)
def test_any_regressor_gives_the_leaves_of_the_reference(trees, dtype, aggregate):
    node = regressor(trees, aggregate_function=aggregate, base_values=[0.25] * len(trees))
    assert_as_reference(graph_of([node], dtype), rows(dtype))


@seeded
@given(forests(MODES), types, st.integers(0, 1))
def test_any_tree_ensemble_gives_the_leaves_of_the_reference(trees, dtype, aggregate):
    # The evaluator finds a tree's only leaf by the place of its root, so the two must agree.
    trees = sorted(trees, key=bool)
    node = tree_ensemble(trees, dtype, aggregate_function=aggregate)
    assert_as_reference(graph_of([node], dtype, version=5), rows(dtype))


STUMP = ("LEQ", 0, 1.0, [1.0], False, None, None)
TREE = ("EQ", 1, 1.0, [1.0], True, STUMP, ("EQ", 1, 3.0, [3.0], False, STUMP, None))


@settings(seeded, max_examples=400)
@given(st.booleans(), st.data())
def test_any_changed_bytes_are_refused_or_give_leaves_in_range(tmp_path_factory, is_new, data):
    node = tree_ensemble([TREE, STUMP], np.float32) if is_new else regressor([TREE, STUMP])
    content = bytearray(graph_of([node], version=3 + 2 * is_new).SerializeToString())
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    file = tmp_path_factory.getbasetemp() / "changed"
    file.write_bytes(content)
    try:
        ensemble = Checked(read_model(file))
        leaves = ensemble.leaves(rows(np.float32))
    except Refusal as refusal:
        message = str(refusal)
        assert "\n" not in message
    else:
        assert (leaves.max(axis=1) < ensemble.n_leaves).all()
        assert len(ensemble.structure().trees) == len(leaves)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"nodes_truenodeids": [1000, 0, 0]}, "form no tree"),
        ({"nodes_truenodeids": [7, 0, 0]}, "invalid links"),
        ({"nodes_nodeids": [1000, 999, 999]}, "same id"),
        ({"nodes_featureids": [3, 0, 0]}, "absent columns"),
        ({"nodes_featureids": [-1, 0, 0]}, "absent columns"),
        ({"nodes_values": [1.0]}, "unequal lengths"),
        ({"nodes_modes": ["BRANCH_NEAR", "LEAF", "LEAF"]}, "malformed"),
        ({"target_ids": [0, 1]}, "invalid targets"),
        ({"target_weights": [0.0, np.nan]}, "invalid leaf values"),
    ],
)
def test_damaged_trees_are_refused(changes, fault):
    with pytest.raises(ValueError, match=f"is damaged.*{fault}"):
        ensemble_of(graph_of([regressor([STUMP], **changes)]))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    content = graph_of([regressor([STUMP])]).SerializeToString()
    for length in range(len(content)):
        (tmp_path / "m").write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"damaged|no tree ensemble"):
            read_model(tmp_path / "m")


def test_trees_without_a_sum_have_leaves_but_no_outputs():
    ensemble = ensemble_of(graph_of([regressor([TREE], aggregate_function="MAX")]))
    assert ensemble.outputs() is None
    assert ensemble.n_leaves.tolist() == [5]


def shifted():
    shift = onnx.numpy_helper.from_array(np.array([1, 0, 2], np.float32), "shift")
    nodes = [helper.make_node("Add", ["X", "shift"], ["Z"]), regressor([TREE], "Z")]
    return graph_of(nodes, constants=[shift])


def test_steps_before_the_trees_are_run_and_belong_to_the_model():
    model = shifted()
    assert_as_reference(model, rows(np.float32))
    ensemble = ensemble_of(model)
    assert ensemble.split_points() == {}
    assert ensemble.fingerprint() != ensemble_of(graph_of([regressor([TREE])])).fingerprint()
    model.Clear()
    copy = pickle.loads(pickle.dumps(ensemble))
    assert copy.fingerprint() == ensemble.fingerprint()
    assert_array_equal(copy.leaves(pd.DataFrame(rows(float))), ensemble.leaves(rows(float)))


def test_values_in_another_file_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(shifted(), "m.onnx", save_as_external_data=True, size_threshold=0, location="data")
    assert (tmp_path / "data").exists()
    with pytest.raises(ValueError, match="'shift' in another file"):
        read_model("m.onnx")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([helper.make_node("Relu", ["X"], ["Y"])], "holds no tree ensemble"),
        ([helper.make_node("Erf", ["X"], ["Z"]), regressor([TREE], "Z")], "cannot run: 'Erf'"),
        (
            [helper.make_node("Abs", ["X"], ["Z"], domain="own"), regressor([TREE], "Z")],
            "cannot run: 'Abs'",
        ),
        ([regressor([TREE]), helper.make_node("Add", ["X", "Y"], ["Z"])], "another model"),
    ],
)
def test_other_graphs_are_refused(nodes, message):
    with pytest.raises(ValueError, match=message):
        ensemble_of(graph_of(nodes))


def test_inputs_must_have_a_width_and_hold_the_values():
    with pytest.raises(ValueError, match="stated number of columns"):
        ensemble_of(graph_of([regressor([TREE])], shape=(None, None)))
    whole = ensemble_of(graph_of([regressor([TREE])], np.int64))
    assert whole.leaves(np.array([[1.0, 1, 1], [2, 1, 1]])).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match=r"takes int64 only, but X holds 1\.5"):
        whole.leaves(np.array([[1.5, 1, 1]]))
