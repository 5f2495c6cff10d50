"""Fits saved by R give R's own leaves, bags and matrices, or a clear error."""

import gzip
import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from proximum import runtime
from proximum.engines import code_dtype, read_r_forest
from proximum.engines.r.checked_trees import Damaged, checked_tree
from proximum.engines.r.factor_levels import label_codes
from proximum.engines.r.rds import read_rds

DATA = Path(__file__).parents[1] / "data" / "r"
REFERENCE = DATA.parent / "reference"
ROWS = pd.read_csv(DATA / "rows.csv")  # `gears` comes back as numbers and `answer` as booleans
TRAIN = ROWS[:100]
LEVELS = {
    "colour": ["red", "unused", "green", "Blue", "écru"],
    "size": ["small", "medium", "large"],
    "gears": ["30", "10", "20"],
    "answer": ["TRUE", "FALSE"],
    "many": [f"m{k}" for k in range(53, 0, -1)],
    "word": ["apple", "fig", "pear"],
}
R_LEAVES = {
    f"{table.parent.name}/{name}": nodes.to_numpy()
    for table in sorted(DATA.glob("*/leaves.csv.gz"))
    for name, nodes in pd.read_csv(table, header=None, index_col=0).groupby(level=0)
}


def read(name, **options):
    return read_r_forest(DATA / f"{name}.rds", **options)


@cache
def forest(name):
    """The fit, with the levels of all its factors."""
    columns = read(name).feature_names or ()
    return read(name, levels={column: LEVELS[column] for column in columns if column in LEVELS})


@cache
def in_r(name):
    return read_rds(DATA / f"{name}.rds")


def punched():
    rows = ROWS.copy()
    for first, column in enumerate(["a", "b", "colour"]):
        rows.loc[first::7, column] = np.nan
    return rows


def rows_for(name):
    if name == "randomForest/matrix":
        return ROWS[["a", "b"]].to_numpy()
    return punched() if "missing" in name else ROWS


def training_rows(name):
    if name == "randomForest/omitted":
        return punched()[:100].dropna(subset=["a", "b"])
    rows = ROWS if name == "new_ranger/missing_unseen" else rows_for(name)
    return rows[: 40 if "stored" in name else 100]


def leaves_and_bags(name):
    leaves = forest(name).leaves(training_rows(name))
    return leaves, forest(name).bags(leaves, check_rows=True)


def assert_same_partitions(leaves, nodes):
    assert leaves.shape == nodes.shape
    for ours, theirs in zip(leaves, nodes, strict=True):
        assert_array_equal(pd.factorize(ours)[0], pd.factorize(theirs)[0])


# Leaves


# With more than two classes, "order" keeps only the levels that the training rows had.
NEW_LABELS = ["old_ranger/classes_order", "new_ranger/classes_order", "new_ranger/missing_order"]


@pytest.mark.parametrize("name", NEW_LABELS)
def test_new_labels_take_rangers_route_with_a_warning(name):
    with pytest.warns(UserWarning, match="'many' has values.*after the last"):
        assert_same_partitions(read(name).leaves(rows_for(name)), R_LEAVES[name])


@pytest.mark.parametrize("name", [name for name in R_LEAVES if name not in NEW_LABELS])
def test_leaves_partition_rows_as_in_r(name):
    model = forest(name)
    leaves = model.leaves(rows_for(name))
    assert_same_partitions(leaves, R_LEAVES[name])
    assert leaves.dtype == code_dtype(model.n_leaves)
    assert leaves.flags.c_contiguous
    assert (leaves < model.n_leaves[:, None]).all()


@pytest.mark.parametrize("case", ["births", "gaussian", "iris", "iris_three_trees"])
def test_reference_leaves(case):
    folder = REFERENCE / case
    rows = pd.read_csv(folder / "data.csv", dtype=str)
    rows = rows.apply(lambda column: column.map(float) if column[0][-1].isdigit() else column)
    nodes = pd.read_csv(folder / "leaves_a.csv.gz", header=None).to_numpy().T
    assert_same_partitions(read_r_forest(folder / "a.rds").leaves(rows), nodes)


def categorical(rows):
    text = as_text(rows)
    return text.astype({column: pd.CategoricalDtype(labels) for column, labels in LEVELS.items()})


def as_text(rows):
    return rows.assign(gears=rows.gears.astype(str), answer=rows.answer.astype(str).str.upper())


def as_polars(rows, dtype):
    frame = pl.DataFrame(as_text(rows).to_dict("list"))
    return frame.cast({column: dtype(labels) for column, labels in LEVELS.items()})


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows[rows.columns[::-1]],
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.astype("category"),  # in another order than R's, and numbers too
        lambda rows: rows.astype({"gears": float, "flag": int}),
        lambda rows: rows.iloc[:, :9].to_numpy(),
        lambda rows: rows.iloc[:, :9].set_axis(range(9), axis=1),
        as_text,
        lambda rows: pl.read_csv(DATA / "rows.csv"),
        lambda rows: as_polars(rows, lambda labels: pl.Categorical),
        lambda rows: as_polars(rows, lambda labels: pl.Enum(sorted(labels))),
    ],
)
@pytest.mark.parametrize("name", ["randomForest/classes", "new_ranger/extratrees"])
def test_any_table_gives_the_same_leaves(name, convert):
    assert_same_partitions(forest(name).leaves(convert(ROWS)), R_LEAVES[name])


def test_sparse_rows_are_densified_within_the_budget():
    name, X = "new_ranger/numeric", sparse.csr_array(ROWS[["a", "b"]].to_numpy())
    assert_same_partitions(forest(name).leaves(X), R_LEAVES[name])
    with runtime.config(memory=1000), pytest.raises(MemoryError, match="proximity_stream"):
        forest(name).leaves(X)


@pytest.mark.parametrize("convert", [categorical, lambda rows: as_polars(rows, pl.Enum)])
@pytest.mark.parametrize(
    "name", ["randomForest/classes", "old_ranger/regression_ignore", "old_ranger/extratrees"]
)
def test_categoricals_stand_in_for_levels(name, convert):
    assert_same_partitions(read(name).leaves(convert(ROWS)), R_LEAVES[name])


@pytest.mark.parametrize(
    "name", ["old_ranger/regression_order", "new_ranger/classes_ignore", "new_ranger/partition"]
)
def test_stored_labels_need_no_levels(name):
    assert_same_partitions(read(name).leaves(ROWS), R_LEAVES[name])


def test_a_batch_without_some_levels_keeps_the_codes():
    model, some = forest("randomForest/regression"), (ROWS.colour == "green") & (ROWS.gears == 20)
    assert_array_equal(model.leaves(ROWS[some]), model.leaves(ROWS)[:, some])


@pytest.mark.parametrize(
    ("name", "column", "plain"),
    [
        ("randomForest/classes", "size", ROWS["size"]),  # ordered, through a formula
        ("randomForest/classes", "size", 1),
        ("randomForest/classes", "word", ROWS.word),
        ("randomForest/frame", "word", ROWS.word),
        ("old_ranger/regression_ignore", "colour", ROWS.colour),
        ("old_ranger/regression_ignore", "answer", ROWS.answer),
        ("old_ranger/partition", "gears", ROWS.gears),
    ],
)
def test_labels_that_are_not_stored_are_asked_for(name, column, plain):
    with pytest.raises(ValueError, match=rf"no labels for the column '{column}'.*levels="):
        read(name).leaves(categorical(ROWS).assign(**{column: plain}))


@pytest.mark.parametrize("labels", [ROWS.gears, ROWS.gears // 10 - 1, ROWS.gears // 10 + 1, 20])
def test_numbers_that_look_like_an_unrecorded_factor_are_refused(labels):
    name, rows = "old_ranger/regression_ignore", categorical(ROWS).assign(gears=labels)
    with pytest.raises(ValueError, match="'gears' as the codes 1 to 3") as caught:
        read(name).leaves(rows)
    assert (caught.value.code, caught.value.details["column"]) == ("unknown_levels", "gears")
    assert read(name, levels={"gears": None}).leaves(rows).shape == R_LEAVES[name].shape


def test_codes_of_an_unrecorded_factor_pass():
    name, rows = "old_ranger/regression_ignore", categorical(ROWS)
    leaves = read(name).leaves(rows.assign(gears=rows.gears.cat.codes + 1))
    assert_same_partitions(leaves, R_LEAVES[name])


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("randomForest/classes", ROWS.assign(colour="pink"), "'pink'. Use the labels 'red'"),
        ("new_ranger/partition", ROWS.assign(gears=ROWS.gears // 10), "not among its levels in R"),
        ("old_ranger/partition", ROWS.assign(colour="pink"), "not among its levels in R: 'pink'"),
        ("randomForest/classes", ROWS.assign(a="1,5"), "'a' was numeric.*'1,5'"),
        ("new_ranger/numeric", ROWS.assign(a=pd.Timestamp(0)), "'a' was numeric.*datetime"),
        ("new_ranger/numeric", ROWS.assign(a=1j), "'a' was numeric.*complex"),
        ("randomForest/classes", punched(), "'a' of X has 23 missing values"),
        ("randomForest/classes", ROWS.assign(colour=None), "'colour' of X has 160 missing"),
        ("old_ranger/regression_order", punched(), "'a' of X has 23 missing values"),
        ("new_ranger/partition", punched(), "'colour' of X has 23 missing values"),
        ("randomForest/classes", ROWS.drop(columns="b"), "lacks the model's columns 'b'"),
        ("new_ranger/numeric", ROWS[["a", "b", "a"]], "repeats the columns 'a'"),
        ("new_ranger/numeric", np.ones((4, 3)), "3 columns but the model was fitted on 2"),
        ("randomForest/matrix", ROWS, "13 columns but the model was fitted on 2"),
        ("randomForest/transformed", ROWS, r"lacks the model's columns 'log\(b\)'"),
        ("old_ranger/interaction", ROWS, "lacks the model's columns 'a:b'"),
        ("old_ranger/no_forest", ROWS, "write.forest=TRUE"),
        ("randomForest/stored_no_forest", ROWS, "keep.forest=TRUE, or leave out X"),
    ],
)
def test_rows_without_a_sure_route_are_refused(name, rows, message):
    with pytest.raises(ValueError, match=message):
        forest(name).leaves(rows)


@pytest.mark.parametrize(
    ("name", "levels", "error", "message"),
    [
        ("randomForest/classes", {"shape": ["x"]}, ValueError, "names 'shape'"),
        ("randomForest/classes", {"a": ["x"]}, ValueError, "numeric in R"),
        ("randomForest/classes", {"size": ["small", "large"]}, ValueError, "at least 3"),
        ("randomForest/classes", {"size": ["s", "m", "s"]}, ValueError, "repeated"),
        ("randomForest/classes", {"size": "small"}, TypeError, "list of labels"),
        ("randomForest/classes", {"size": {"s", "m", "l"}}, TypeError, "list of labels"),
        ("randomForest/classes", ["size"], TypeError, "must be a dict"),
        ("old_ranger/partition", {"colour": ["red", "green"]}, ValueError, "at least 4"),
        ("old_ranger/partition", {"colour": range(70)}, ValueError, "at most 53"),
    ],
)
def test_levels_that_contradict_the_fit_are_refused(name, levels, error, message):
    with pytest.raises(error, match=message):
        read(name, levels=levels)


def test_a_converted_label_must_be_unambiguous():
    assert label_codes(["01", "1", 2.0, False], ["1", "01", "2", "F"], "id") == [2, 1, 3, 4]
    with pytest.raises(ValueError, match=r"any of R's levels '1', '01'\. Read that column as text"):
        label_codes([1], ["1", "01"], "id")


# Bags

WITH_BAGS = [
    name
    for name in R_LEAVES
    if (in_r(name)["inbag"] or in_r(name)["inbag.counts"])
    and not name.endswith(("half_bagged", "no_bootstrap"))
]


@pytest.mark.parametrize("name", WITH_BAGS)
def test_the_training_rows_pass(name):
    leaves, bags = leaves_and_bags(name)
    assert (bags.shape, bags.dtype) == (leaves.shape, np.uint8)
    if not name.endswith(("holdout", "unsupervised")):  # these draw from other rows
        assert_array_equal(bags.sum(axis=1), bags.shape[1])


@pytest.mark.parametrize("name", [name for name in WITH_BAGS if not name.endswith("no_split")])
def test_shuffled_rows_are_refused_unless_the_check_is_off(name):
    leaves, bags = leaves_and_bags(name)
    shuffled = np.random.default_rng(0).permutation(leaves, axis=1)
    with pytest.raises(ValueError, match="not the training rows in training order"):
        forest(name).bags(shuffled, check_rows=True)
    assert_array_equal(forest(name).bags(shuffled, check_rows=False), bags)


@pytest.mark.parametrize(
    "name",
    [
        "randomForest/classes",
        "randomForest/combined",
        "randomForest/grown",
        "randomForest/corr_bias",
        "old_ranger/probability",
        "old_ranger/survival",
        "new_ranger/node_stats",
    ],
)
def test_one_swap_is_noticed(name):
    leaves, _ = leaves_and_bags(name)
    pair = [TRAIN.y.idxmin(), TRAIN.y.idxmax()]
    leaves[:, pair] = leaves[:, pair[::-1]]
    with pytest.raises(ValueError, match="not the training rows"):
        forest(name).bags(leaves, check_rows=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("randomForest/xz", "keep.inbag=TRUE"),
        ("old_ranger/do_call", "keep.inbag=TRUE"),
        ("randomForest/half_bagged", "keep.inbag=TRUE"),
        ("old_ranger/no_bootstrap", "none is out of bag"),
        ("randomForest/omitted", "100 rows but the model was fitted on 70"),
    ],
)
def test_bags_that_cannot_be_had(name, message):
    with pytest.raises(ValueError, match=message):
        forest(name).bags(forest(name).leaves(TRAIN), check_rows=False)


def leaf_means(name, y):
    """For each tree and row, the mean of y in its leaf under the training weights."""
    leaves, bags = leaves_and_bags(name)
    weights = forest(name).training_weights(leaves, bags, None)
    mates = (leaves[:, :, None] == leaves[:, None, :]) * weights[:, None, :]
    return mates / mates.sum(axis=2, keepdims=True) @ y, bags == 0


@pytest.mark.parametrize(
    "name", ["randomForest/regression", "randomForest/case_weights", "new_ranger/missing"]
)
def test_training_weights_give_the_out_of_bag_predictions(name):
    means, out = leaf_means(name, TRAIN.y.to_numpy())
    predicted = (in_r(name)["predicted"] or in_r(name)["predictions"]).array()
    assert_allclose(np.ma.array(means, mask=~out).mean(axis=0).filled(np.nan), predicted, 1e-12)


def test_training_weights_give_the_votes_under_classwt():
    name = "randomForest/classwt"
    shares, out = leaf_means(
        name, pd.get_dummies(TRAIN["class"])[["low", "mid", "high"]].to_numpy()
    )
    votes = (np.eye(3)[shares.argmax(axis=2)] * out[:, :, None]).sum(axis=0)
    stored = np.nan_to_num(in_r(name)["votes"].array()) * out.sum(axis=0)[:, None]
    assert_allclose(votes, stored, 1e-12)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("randomForest/unsupervised", "made-up rows"),
        ("randomForest/tied", "leaf without training rows"),
        ("old_ranger/class_weights", "class.weights"),
        ("old_ranger/corrected", "shuffled columns"),
    ],
)
def test_unknown_training_weights_are_refused(name, reason):
    leaves, bags = leaves_and_bags(name)
    with pytest.raises(ValueError, match=f"kind='gap'.*{reason}.*kind='oob'"):
        forest(name).training_weights(leaves, bags, None)


# Stored matrices


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("stored_oob", "oob"),
        ("stored_two_trees", "oob"),  # the values fit both kinds
        ("stored_inbag", "inbag"),  # likewise, and the call says oob = F
        ("stored_variable_true", "oob"),
        ("stored_variable_false", "inbag"),
    ],
)
def test_a_stored_matrix_comes_only_under_its_true_kind(name, kind):
    name = f"randomForest/{name}"
    nodes = R_LEAVES[name][:, :40]
    counted = leaves_and_bags(name)[1] == 0 if kind == "oob" else np.ones(nodes.shape, bool)
    both = counted[:, :, None] & counted[:, None, :]
    with np.errstate(invalid="ignore"):
        expected = (both & (nodes[:, :, None] == nodes[:, None, :])).sum(axis=0) / both.sum(axis=0)
    np.fill_diagonal(expected, 1)
    assert np.isnan(expected).any() == (kind == "oob")
    assert_array_equal(forest(name).stored_matrix(kind), expected)
    for other in {"inbag", "oob", "gap", "kerf"} - {kind}:
        with pytest.raises(ValueError, match=rf"Ask for kind='{kind}'.*as_proximity\(model, X\)"):
            forest(name).stored_matrix(other)


def test_zeros_that_may_be_undefined_warn_only_with_few_trees():
    with pytest.warns(UserWarning, match="With 50 trees.*keep.inbag=TRUE"):
        read_r_forest(REFERENCE / "iris_three_trees" / "b.rds").stored_matrix("oob")
    model = forest("randomForest/stored_no_forest")
    assert model.stored_matrix("oob").shape == (40, 40)
    assert len(model.n_leaves) == 200


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("randomForest/stored_combined", r"combine\(\) and grow\(\)"),
        ("randomForest/stored_unknown", "Neither the call nor the values"),
        ("randomForest/classes", "stores no proximity matrix"),
        ("new_ranger/numeric", "stores no proximity matrix"),
    ],
)
@pytest.mark.parametrize("kind", ["inbag", "oob"])
def test_a_matrix_of_no_sure_kind_is_refused(name, message, kind):
    with pytest.raises(ValueError, match=message):
        forest(name).stored_matrix(kind)


# The model and its file


def test_the_model_describes_itself():
    model = read("randomForest/stored_oob")
    assert (model.name, model.independent) == ("randomForest", True)
    assert (model.feature_names, model.n_features) == (["a", "b"], 2)
    assert repr(model) == (
        "<randomForest classification: 8 trees on 2 predictors ('a', 'b'); "
        "holds trees, bags, proximity matrix>"
    )
    assert read("randomForest/matrix").feature_names is None
    bare = read("old_ranger/no_forest")
    assert (bare.name, bare.n_features, len(bare.n_leaves)) == ("ranger", 2, 8)


@pytest.mark.parametrize("name", ["randomForest/stored_oob", "old_ranger/extratrees"])
def test_pickling_keeps_leaves_checks_and_fingerprint(name):
    copy, (leaves, bags) = pickle.loads(pickle.dumps(forest(name))), leaves_and_bags(name)
    assert_array_equal(copy.leaves(training_rows(name)), leaves)
    assert_array_equal(copy.bags(leaves, check_rows=True), bags)
    assert copy.fingerprint() == forest(name).fingerprint()


def test_the_fingerprint_follows_the_model_and_not_the_file():
    names = ["bzip2", "xz", "version2", "grown", "corr_bias", "stored_no_forest"]
    prints = [read(f"randomForest/{name}").fingerprint() for name in names]
    assert_array_equal(pd.factorize(np.array(prints))[0], [0, 0, 0, 1, 2, 3])


def test_a_long_formula_is_read():
    limit = sys.getrecursionlimit()
    assert read("randomForest/wide").leaves(np.zeros((3, 1099))).shape == (2, 3)
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("lm.rds", "class 'lm', not a randomForest or ranger fit"),
        ("vector.rds", "plain R object"),
        ("workspace.RData", r"\.RData workspace.*saveRDS"),
        ("cycle.rds", "invalid links"),
        ("link.rds", "invalid links"),
        ("shared_child.rds", "nodes that form no tree"),
        ("variable.rds", "invalid split variables"),
        ("na_variable.rds", "invalid split variables"),
        ("split.rds", "invalid split points"),
        ("mask.rds", "invalid sets of levels"),
        ("size.rds", "invalid tree sizes"),
        ("bags.rds", "invalid bootstrap counts"),
        ("ancient.rds", "ranger before 0.12"),
        ("part_missing.rds", "missing or malformed parts"),
        ("short_vector.rds", "missing or malformed parts"),
        ("predictions.rds", "missing or malformed parts"),
    ],
)
def test_other_objects_and_damaged_fits_are_refused(file, message):
    with pytest.raises(ValueError, match=message):
        read_r_forest(DATA / "bad" / file)


def test_a_loop_apart_from_the_root_is_no_tree():
    left, right, zeros = np.array([[1, 0, 0, 3, 0], [2, 0, 0, 4, 0], [0, 0, 0, 0, 0]])
    with pytest.raises(Damaged, match="form no tree"):
        checked_tree(left > 0, left, right, zeros, zeros, by_mask=zeros > 0, mask_goes_left=True)


@pytest.mark.parametrize("name", ["version2", "bzip2", "xz", "uncompressed", "ascii"])
def test_a_file_cut_short_is_refused(name, tmp_path):
    data, path = (DATA / "randomForest" / f"{name}.rds").read_bytes(), tmp_path / "cut.rds"
    for length in [0, 1, 20, len(data) // 2, len(data) - 1]:
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"cut\.rds is not a whole \.rds file"):
            read_r_forest(path)


def test_foreign_and_absent_files_are_refused(tmp_path):
    for foreign in [DATA / "rows.csv", DATA / "old_ranger" / "leaves.csv.gz"]:
        with pytest.raises(ValueError, match=r"in another format.*saveRDS"):
            read_r_forest(foreign)
    with pytest.raises(FileNotFoundError, match=r"absent\.rds"):
        read_r_forest(tmp_path / "absent.rds")


@pytest.mark.parametrize("name", ["randomForest/stored_two_trees", "new_ranger/partition"])
def test_changed_bytes_give_leaves_in_range_or_an_error(name, tmp_path):
    whole = np.frombuffer(gzip.decompress((DATA / f"{name}.rds").read_bytes()), np.uint8)
    rng, path, outcomes = np.random.default_rng(0), tmp_path / "changed.rds", set()
    for _ in range(60):
        data = whole.copy()
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data)
        try:
            model = read_r_forest(path)
            outcomes.add(bool((model.leaves(ROWS) < model.n_leaves[:, None]).all()))
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_without_rdata_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match=r"proximum\[r\]"):
        read("randomForest/classes")
