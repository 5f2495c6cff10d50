"""`proximity_stream` gives what `as_proximity` gives."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from form_cases import fitted
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

import proximum
from proximum.construct import proximity_stream as stream
from proximum.storage.archive import file_behind


def uneven(X):
    return (X[start:stop] for start, stop in [(0, 1), (1, 1), (1, 70), (70, 120)])


SOURCES = {"table": lambda X: X, "iterator": uneven, "list": lambda X: list(uneven(X))}
SOURCES["dask"] = lambda X: dd.from_pandas(X, npartitions=3, sort=False)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(stream, "_ROWS_PER_BATCH", 50)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf"])
def test_a_stream_equals_the_whole(kind, source, on_disk, tmp_path):
    model, X, _, new = fitted()
    path = tmp_path / "file" if on_disk else None
    whole = proximum.as_proximity(model, X, kind=kind)
    prox = proximum.proximity_stream(model, source(X), kind=kind, path=path)
    assert prox.index.tolist() == X.index.tolist()
    assert_array_equal(prox.to_numpy(), whole.to_numpy())
    assert_array_equal(prox.cross(new).toarray(), whole.cross(new).toarray())
    if on_disk:
        assert list(tmp_path.iterdir()) == [path]
        largest = max(proximum.load(path)._form.arrays().values(), key=lambda array: array.nbytes)
        assert kind in ("gap", "kerf") or file_behind(largest) is not None
        assert_array_equal(proximum.load(path).to_numpy(), whole.to_numpy())


@pytest.mark.parametrize("wrap", [np.array, sparse.coo_array, pl.DataFrame])
def test_tables_without_labels_and_codes_of_two_bytes(wrap, tmp_path):
    X = np.random.default_rng(0).normal(size=(520, 3))
    model = RandomForestRegressor(3, random_state=0).fit(X, X[:, 0])
    prox = proximum.proximity_stream(model, wrap(X), path=tmp_path / "file")
    assert (prox.index, prox.nbytes) == (None, 3 * (2 * 520 + 8))
    assert_array_equal(prox.to_numpy(), proximum.as_proximity(model, X).to_numpy())


def test_batches_that_each_count_from_zero_are_numbered_through():
    model, X, _, _ = fitted()
    batches = (batch.reset_index(drop=True) for batch in uneven(X))
    assert proximum.proximity_stream(model, batches).index.tolist() == list(range(120))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionResetError(104, "source")])
def test_a_broken_stream_leaves_the_earlier_file_and_its_own_error(error, tmp_path):
    model, X, _, _ = fitted()

    def batches():
        yield X
        raise error

    (path := tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises((KeyboardInterrupt, OSError)) as caught:
        proximum.proximity_stream(model, batches(), path=path)
    assert error in (caught.value, caught.type)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"earlier")


def test_refusals(tmp_path):
    model, X, _, _ = fitted()
    for path in (None, tmp_path / "file"):
        with pytest.raises(ValueError, match="used up"):
            proximum.proximity_stream(model, iter([X[:0]]), path=path)
    with pytest.raises(TypeError, match="chunksize"):
        proximum.proximity_stream(model, "rows.csv")
    with pytest.raises(ValueError, match="training order"):
        proximum.proximity_stream(model, [X[60:], X[:60]], kind="oob")
    batches = uneven(X)
    with pytest.raises(FileNotFoundError):
        proximum.proximity_stream(model, batches, path=tmp_path / "absent" / "file")
    assert len(list(batches)) == 4


def test_a_stream_takes_the_options_of_the_whole():
    model, X, _, _ = fitted()
    rows = X[::-1]
    options = {"tree_weights": np.arange(60), "sample_weight": np.ones(120), "check_rows": False}
    for kind in ("oob", "gap"):
        prox = proximum.proximity_stream(model, uneven(rows), kind=kind, **options)
        assert_array_equal(prox, proximum.as_proximity(model, rows, kind=kind, **options))
