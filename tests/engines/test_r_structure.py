"""What a fit from R tells about its trees, and what it cannot tell about its columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_r_forests import DATA, LEVELS, ROWS, TRAIN, forest, in_r, leaves_and_bags, read

from proximum.engines.boosters import summed
from proximum.engines.r.factor_levels import look_like_labels
from proximum.engines.structure import Category

R_OUTPUTS = pd.read_csv(DATA / "outputs.csv.gz", index_col=[0, 1], dtype={"output": str})
NUMBERS = pd.read_csv(DATA / "doubts" / "numbers.csv")


@pytest.mark.parametrize("name", R_OUTPUTS.index.unique("fit"))
def test_outputs_are_the_predictions_of_r(name):
    model, expected = pickle.loads(pickle.dumps(forest(name))), R_OUTPUTS.loc[name]
    if len(expected) == 2:
        expected = expected[1:]
    outputs = model.outputs()
    assert_allclose(summed(outputs, model.leaves(ROWS[100:130])), expected.T, atol=1e-12)
    if name.endswith("logical_response"):
        assert outputs.classes == [1]
    else:
        assert (outputs.classes or ["mean"]) == list(expected.index)


@pytest.mark.parametrize("name", ["new_ranger/probability", "new_ranger/unused_class"])
def test_shares_give_the_out_of_bag_predictions(name):
    (leaves, bags), outputs = leaves_and_bags(name), forest(name).outputs()
    shares = np.array([tree[codes] for tree, codes in zip(outputs.values, leaves, strict=True)])
    total, count = (shares * (bags == 0)[:, :, None]).sum(axis=0), (bags == 0).mean(axis=0)
    stored = in_r(name)["predictions"]
    assert_allclose(total[count > 0] / count[count > 0, None], stored.array()[count > 0])
    assert outputs.classes == list(stored.attribute("dimnames"))[1].strings()


@pytest.mark.parametrize(
    "name", ["old_ranger/survival", "randomForest/unsupervised", "old_ranger/no_forest"]
)
def test_a_fit_without_a_mean_prediction_has_no_outputs(name):
    model = forest(name)
    assert (model.outputs(), model.values_digest(), model.leaf_records(3)) == (None, None, [])
    assert (model.structure() is None) == name.endswith("no_forest")


@pytest.mark.parametrize("name", ["randomForest/classes", "new_ranger/partition"])
def test_rows_part_at_a_split_on_the_column_in_which_they_differ(name):
    model = forest(name)
    structure, leaves = model.structure(), model.leaves(ROWS)
    assert structure.columns == model.feature_names
    for at, column in enumerate(structure.columns):
        changed = model.leaves(ROWS.assign(**{column: ROWS[column].to_numpy()[::-1]}))
        assert (changed != leaves).any()
        for tree, before, after in zip(structure.trees, leaves, changed, strict=True):
            moved = before != after
            for one, other in tree.leaf_nodes[np.column_stack([before, after])[moved]]:
                while one != other:
                    one, other = min(one, other), tree.parent[max(one, other)]
                assert tree.column[one] == at


def test_leaf_records_hold_the_sizes_and_means_of_the_drawn_rows():
    for name in "new_ranger/node_stats", "randomForest/regression":
        records, (leaves, bags) = forest(name).leaf_records(2), leaves_and_bags(name)
        for record, codes, bag in zip(records, leaves[:2], bags[:2], strict=True):
            sizes = np.bincount(codes, bag)
            if name.endswith("node_stats"):
                assert_array_equal(record.sizes, sizes)
            else:
                assert_allclose(record.values[:, 0], np.bincount(codes, bag * TRAIN.y) / sizes)


def test_the_digest_follows_the_values_and_not_the_file():
    digests = [read(f"randomForest/{name}").values_digest() for name in ("xz", "version2", "grown")]
    assert digests[0] == digests[1] != digests[2]


def test_factors_are_categories_and_the_rest_have_split_points():
    model = read("randomForest/classes")
    named = {model.feature_names[at]: found for at, found in model.categories().items()}
    stored = {name: Category(LEVELS[name]) for name in ("colour", "gears", "answer", "many")}
    assert named == stored | {"size": Category(None), "word": Category(None)}
    assert [model.feature_names[at] for at in model.split_points()] == ["a", "b", "flag"]
    assert_array_equal(model.split_points()[2], [0.5])


@pytest.mark.parametrize("column", NUMBERS.columns.drop(["rating", "visits"]))  # their own codes
@pytest.mark.parametrize("n_rows", [200, 60])
def test_an_unrecorded_factor_of_numeric_labels_is_refused(column, n_rows):
    levels = {name: np.unique(NUMBERS[name]) for name in NUMBERS if name != column}
    with pytest.raises(ValueError, match="levels=") as caught:
        read("doubts/factors", levels=levels).leaves(NUMBERS[:n_rows])
    assert (caught.value.code, caught.value.details["column"]) == ("unknown_levels", column)


@pytest.mark.parametrize("n_rows", [200, 20, 5, 1])
def test_the_same_columns_as_numbers_pass_in_any_batch(n_rows):
    model = read("doubts/numbers")
    batches = [model.leaves(NUMBERS[start : start + n_rows]) for start in range(0, 60, n_rows)]
    leaves = np.hstack(batches)
    assert_array_equal(leaves, model.leaves(NUMBERS)[:, : leaves.shape[1]])


@pytest.mark.parametrize(
    ("values", "points"),
    [
        ([24] * 5, [*np.arange(1.5, 8), 14.5, 15.5, 16]),  # fitted on 1 to 8, and 24
        ([2900, 3100, 3300, 3600], [2490.5, 2508, 2519.5]),  # only one boundary mattered
    ],
)
def test_a_batch_beyond_the_splits_of_a_number_is_no_factor(values, points):
    n_codes = int(points[-1]) + 1
    assert not look_like_labels(np.array(values, float), n_codes, lambda: np.array(points))


def test_class_weights_that_dots_may_hide_are_refused_where_they_would_matter():
    leaves, bags = leaves_and_bags("doubts/dots_weighted")
    with pytest.raises(ValueError, match=r"class\.weights.*passes on `\.\.\.`"):
        forest("doubts/dots_weighted").training_weights(leaves, bags, None)
    leaves, bags = leaves_and_bags("doubts/dots_pure")
    assert_array_equal(forest("doubts/dots_pure").training_weights(leaves, bags, None), bags)


def test_a_pickle_with_the_earlier_names_keeps_its_checks():
    name = "randomForest/stored_oob"
    data = pickle.dumps(forest(name), protocol=0)
    data = data.replace(b"row_checks", b"witnesses").replace(b"r.stored_matrix", b"r.stored")
    model, (leaves, _) = pickle.loads(data), leaves_and_bags(name)
    assert model.stored_matrix("oob").shape == (40, 40)
    with pytest.raises(ValueError, match="not the training rows"):
        model.bags(leaves[:, ::-1], check_rows=True)
