"""Labels travel: when rows are matched by label, when by position, and when not at all."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from form_cases import BAGS, LABELS, LEAVES, N, case, fitted
from numpy.testing import assert_allclose, assert_array_equal
from skbio import DistanceMatrix

import proximum
from proximum.construct.inputs import on_same_rows
from proximum.core.row_matching import RowMatcher

SHUFFLE = np.random.default_rng(0).permutation(N)


def in_line(ours, theirs):
    """The values 0, 1, 2 under the labels `theirs`, as a product sees them."""
    values = np.arange(3) if theirs is None else pd.Series(np.arange(3), theirs)
    return (proximum.from_leaves([0, 1, 2], index=ours) @ values).tolist()


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (list("abc"), list("cab"), [1, 2, 0]),
        ([2, 0, 1], [1, 2, 0], [1, 2, 0]),
        (list("aab"), list("aab"), [0, 1, 2]),
        (None, list("cab"), [0, 1, 2]),
        (None, [2, 0, 1], [0, 1, 2]),
        (list("cab"), None, [0, 1, 2]),
        (range(3), list("cab"), [0, 1, 2]),
        ([9, 8, 7], range(3), [0, 1, 2]),
        ([(1, "a"), (1, "b"), (2, "a")], pd.Index([(2, "a"), (1, "a"), (1, "b")]), [1, 2, 0]),
        (pd.CategoricalIndex(list("abc")), list("cab"), [1, 2, 0]),
        (list("012"), list("201"), [1, 2, 0]),
        (list("012"), list("cab"), [0, 1, 2]),
        (list("012"), range(3), [0, 1, 2]),
        ([9, 8, 7], list("012"), [0, 1, 2]),
    ],
)
def test_rows_are_matched(ours, theirs, expected):
    assert in_line(ours, theirs) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (range(3), [2, 0, 1], r"\.loc.*\.to_numpy\(\)"),
        ([2, 0, 1], range(3), r"\.loc.*\.to_numpy\(\)"),
        (list("abc"), list("abd"), r"only in `prox`: \['c'\]; only in `V`: \['d'\]"),
        (range(3), list("201"), "could be labels or positions"),
        (list("012"), [2, 0, 1], "could be labels or positions"),
        (list("012"), list("123"), r"only in `prox`: \['0'\]"),
        (list("aab"), list("aba"), r"repeated: \['a'\]"),
        ([1, 2, 3], list("123"), r"only in `prox`: \[1, 2, 3\]"),
    ],
)
def test_a_mismatch_is_an_error(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        in_line(ours, theirs)


def longer(ours, theirs):
    """The values 0, 1, ... under the labels `theirs`, as a product with three rows sees them."""
    values = pd.Series(np.arange(len(theirs)), theirs)
    return (proximum.from_leaves([0, 1, 2], index=ours) @ values).tolist()


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (list("abc"), list("cxab"), [2, 3, 0]),
        ([4, 0, 2], range(6), [4, 0, 2]),
        (list("aab"), list("bxya"), [3, 3, 0]),
        (list("abc"), list("xabxc"), [1, 2, 4]),
        ([(1, 1), (1, 2), (2, 1)], pd.Index([(2, 2), (2, 1), (1, 1), (1, 2)]), [2, 3, 1]),
    ],
)
def test_further_rows_are_left_out(ours, theirs, expected):
    assert longer(ours, theirs) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (list("abc"), list("abxy"), r"covers 4 \(only in `prox`: \['c'\]"),
        (list("abc"), list("abcc"), r"repeated: \['c'\]"),
        (list("aab"), list("ab"), "covers 2"),
        (None, range(4), "covers 4"),
        (range(3), range(4), r"new numbering.*V\.loc\[range\(3\)\]"),
    ],
)
def test_further_rows_need_labels_that_find_every_row(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        longer(ours, theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda prox, X, y: proximum.permanova(prox, "~ a", X, strata=y, rng=0).table,
        lambda prox, X, y: proximum.permdisp(prox, y.astype("category"), rng=0).distances,
        lambda prox, X, y: proximum.outliers(prox, y),
        lambda prox, X, y: proximum.local_mean(prox, X.a),
        lambda prox, X, y: proximum.segments(prox, X, k=3).describe(y),
        lambda prox, X, y: proximum.contrast(prox, y == 1),
        lambda prox, X, y: prox.subset(y == 1).to_numpy(),
        lambda prox, X, y: proximum.cka(prox, proximum.from_leaves(X > 0)),
    ],
)
def test_every_call_takes_the_whole_table(call):
    model, X, y, _ = fitted()
    rows = X.index[SHUFFLE * 2]
    prox, y = proximum.as_proximity(model, X.loc[rows]), y.where(X.index.isin(rows), 7)
    assert_array_equal(call(prox, X, y), call(prox, X.loc[rows], y[rows]))


def test_proximities_are_aligned_with_the_first_that_has_labels():
    prox, P = case("oob")
    found, _ = on_same_rows({"a": P, "b": prox, "c": prox.subset(SHUFFLE)})
    for each in found:
        assert_array_equal(each.to_numpy(), P)


def test_tables_and_vectors_of_any_library():
    matcher, expected = RowMatcher(3, pd.Index(list("abc"))), {"v": [1, 2, 3]}
    shuffled = pd.DataFrame({"v": [3, 1, 2]}, list("cab"))
    for table in (shuffled, {"v": shuffled.v}, pl.DataFrame(expected), expected):
        assert matcher.table(table, "data").to_dict("list") == expected
    groups, levels = matcher.groups(pl.Series(["y", "x", "y"]), "y")
    assert ([group.tolist() for group in groups], levels.tolist()) == ([[1], [0, 2]], ["x", "y"])
    with pytest.raises(ValueError, match="missing in 1 of 3 rows"):
        matcher.groups([1, None, 2], "y")


def test_a_labelled_mask_is_aligned():
    mask = pd.Series(np.arange(N) < 4, LABELS).iloc[SHUFFLE]
    assert case("inbag")[0].subset(mask).index.equals(LABELS[:4])


def test_labelled_bags_are_aligned():
    leaves, bags = pd.DataFrame(LEAVES, LABELS), pd.DataFrame(BAGS, LABELS).iloc[SHUFFLE]
    prox = proximum.from_leaves(leaves, inbag=bags, kind="oob")
    assert_array_equal(prox.to_numpy(), naive.proximity(LEAVES, "oob", BAGS))


def test_the_columns_of_a_frame_follow_its_rows():
    prox, P = case("inbag")
    found = proximum.from_matrix(prox.to_frame().iloc[:, SHUFFLE])
    assert found.index.equals(LABELS)
    assert_array_equal(found.to_numpy(), P)


def test_labels_come_from_frames_and_from_scikit_bio():
    model, X, _, _ = fitted()
    assert proximum.as_proximity(model, X).index.equals(X.index)
    assert proximum.as_proximity(model, pl.DataFrame(X.to_dict("list"))).index is None
    D = case("distance")[1]
    named = proximum.from_dissimilarity(DistanceMatrix(D, LABELS))
    assert named.index.tolist() == LABELS.tolist()
    assert_allclose(named.to_numpy(), D)
    assert proximum.from_dissimilarity(DistanceMatrix(D)).index[:2].tolist() == ["0", "1"]


def test_scikit_bio_ids_that_it_made_up_are_still_ids():
    matrix = DistanceMatrix(case("distance")[1])
    inputs = {"a": matrix, "b": matrix.filter(sorted(matrix.ids))}
    found, _ = on_same_rows({name: proximum.from_dissimilarity(D) for name, D in inputs.items()})
    assert_array_equal(found[1].to_numpy(), matrix.data)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Index, pd.Series, pl.Series])
def test_loc_takes_labels_and_masks_in_any_container(wrap):
    prox, P = proximum.from_leaves(LEAVES, index=SHUFFLE), case("inbag")[1]
    part = prox.loc[wrap(SHUFFLE[[4, 1, 4]].tolist())]
    assert_array_equal(part.to_numpy(), P[np.ix_([4, 1, 4], [4, 1, 4])])
    mask = wrap((SHUFFLE < 3).tolist())
    if isinstance(mask, pd.Series):
        mask = mask.set_axis(SHUFFLE).sort_index()
    assert prox.loc[mask].index.tolist() == SHUFFLE[SHUFFLE < 3].tolist()


def test_loc_reads_as_pandas_does():
    prox = case("inbag")[0]
    assert prox.loc["row 2"].index.tolist() == ["row 2"]
    assert prox.loc["row 2":"row 4"].index.equals(LABELS[2:5])
    assert_array_equal(proximum.from_leaves(LEAVES).loc[[3, 1]], prox.subset([3, 1]))
    with pytest.raises(KeyError, match="absent"):
        prox.loc[["row 2", "absent"]]


@pytest.mark.parametrize("wrap", [pd.Series, pd.Index, pd.array, pd.CategoricalIndex])
def test_whole_numbers_that_could_be_labels_or_positions_are_refused(wrap):
    prox, numbers = proximum.from_leaves(LEAVES, index=SHUFFLE), wrap([0, 1, 2])
    for call in (
        prox.subset,
        prox.block,
        lambda cols: prox.block([0], cols),
        lambda rows: proximum.nystrom(prox, landmarks=rows),
    ):
        with pytest.raises(ValueError, match=r"labels or positions.*prox\.loc"):
            call(numbers)
    for index in (None, range(N), LABELS, SHUFFLE + 2):  # one reading, or two that agree
        clear = proximum.from_leaves(LEAVES, index=index)
        assert_array_equal(clear.block(numbers), prox.block([0, 1, 2]))


def test_no_result_can_rename_the_labels():
    prox = proximum.from_leaves(LEAVES, index=LABELS)
    embedding, pair = proximum.embedding(prox), proximum.compare(prox, prox, n_perm=0)
    for index in (prox.index, embedding.index, pair.drift.index, proximum.sparsify(prox).index):
        index.name = "changed"
    assert prox.index.name == "id"
