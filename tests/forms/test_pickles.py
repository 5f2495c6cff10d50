"""Pickles of every release open and work, and new ones depend on no class."""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from form_cases import ALL, FOUR_LEAVES, case
from numpy.testing import assert_allclose, assert_array_equal
from saved_model import NEW, Signs, X
from scipy import sparse

import proximum

SAVED = Path(__file__).parents[1] / "data" / "saved"
PICKLES = sorted(SAVED.glob("version*/pickles/*.pickle"))
TRANSFORMERS = [file for file in PICKLES if file.stem.startswith("transformer")]
PROXIMITIES = [file for file in PICKLES if file not in TRANSFORMERS]


def name_of(file):
    return f"{file.parents[1].name}-{file.stem}"


def expected(file, suffix=""):
    with np.load(file.with_name("expected.npz")) as arrays:
        return arrays[file.stem + suffix]


@pytest.mark.parametrize("file", PROXIMITIES, ids=name_of)
def test_a_kept_proximity_gives_its_entries_and_distances(file, tmp_path):
    prox = pickle.loads(file.read_bytes())
    proximum.save(prox, tmp_path / "file")
    for same in (prox, pickle.loads(pickle.dumps(prox)), proximum.load(tmp_path / "file")):
        assert_allclose(same.to_numpy(), expected(file), 0, 1e-12)
        assert_allclose(same.subset([2, 0]), expected(file)[np.ix_([2, 0], [2, 0])], 0, 1e-12)
        assert same.kind in repr(same)
        if not file.stem.startswith("gap"):
            squares = proximum.as_dissimilarity(same) ** 2
            assert_allclose(squares, expected(file, "_distances") ** 2, 0, 1e-12)


@pytest.mark.parametrize("file", sorted(SAVED.glob("version*/pickles/*.prox")), ids=name_of)
def test_a_kept_file_or_pickle_takes_its_model_back_and_no_other(file, tmp_path):
    proximum.save(pickle.loads(file.with_suffix(".pickle").read_bytes()), tmp_path / "file")
    for path in (file, tmp_path / "file"):
        prox = proximum.load(path, model=Signs())
        assert_allclose(prox.cross(NEW).toarray(), expected(file, "_cross"), 0, 1e-12)
        with pytest.raises(ValueError, match="a different model"):
            proximum.load(path, model=Signs(shift=0.1))


@pytest.mark.parametrize("name", ["inbag", "inbag_weighted", "kerf", "kerf_weighted"])
def test_version_1_gives_the_leaves_and_tree_weights_that_it_holds(name):
    prox = pickle.loads((SAVED / "version1" / "pickles" / f"{name}.pickle").read_bytes())
    assert_array_equal(prox._model_leaves.codes, Signs().leaves(X))
    assert_allclose(prox._form.on_leaves(prox._model_leaves).to_numpy(), prox, 0, 1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", TRANSFORMERS, ids=name_of)
def test_a_kept_transformer_transforms(file):
    found = pickle.loads(file.read_bytes()).transform(NEW)
    assert_allclose(sparse.csr_array(found).toarray(), expected(file), 0, 1e-12)


def test_an_old_pickle_opens_in_a_fresh_interpreter():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).repair.method)"
    old = (SAVED / "version1" / "pickles" / "repaired.pickle").read_bytes()
    done = subprocess.run([sys.executable, "-c", script], input=old, capture_output=True)
    assert done.stdout.strip() == b"clip", done.stderr


@pytest.mark.parametrize("name", ALL)
def test_a_new_pickle_names_one_function_of_ours(name):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(case(name)[0], protocol=2))]
    ours = {word for word in words if isinstance(word, str) and word.startswith("proximum")}
    assert ours == {"proximum.core.persistence restored"}


def test_labels_of_any_type_are_pickled():
    labels = [frozenset([k]) for k in range(4)]
    prox = pickle.loads(pickle.dumps(proximum.from_leaves(FOUR_LEAVES, index=labels)))
    assert prox.index.tolist() == labels
