"""`save` and `load`: labels, old files, damaged files and writes that fail."""

import datetime
import decimal
import json
import pickle
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from form_cases import ALL, FOUR_LEAVES, LABELS, after, case, fitted
from numpy.testing import assert_allclose, assert_array_equal

import proximum
from proximum.storage import archive
from proximum.storage import parts as storage

KEPT = sorted((Path(__file__).parents[1] / "data" / "saved").glob("version*/*.prox"))
DAYS = pd.date_range("2020-03-28", periods=4)
INDEXES = {
    "range": pd.RangeIndex(10, 2, -2, name="n"),
    "large": pd.Index([2**64 - 1, 0, 1, 1], dtype=np.uint64),
    "float": pd.Index([0.1, np.nan, np.inf, -0.0]),
    "bool": pd.Index([True, False, True, True]),
    "text": pd.Index(["a", "", None, "日本\0"], name=("a", 1)),
    "nullable": pd.Index([1, None, 2**62 + 1, 4], dtype="Int64"),
    "nullable text": pd.Index(["a", None, "c", "d"], dtype="string"),
    "mixed": pd.Index([1, "1", (1, ("a", None)), b"\xff"]),
    "objects": pd.Index([DAYS[0], DAYS[0].date(), decimal.Decimal("1.10"), uuid.UUID(int=1)]),
    "clock": pd.Index([datetime.time(hour) for hour in range(4)]),
    "dates": DAYS.insert(1, pd.NaT)[:4],
    "zoned": DAYS.tz_localize("Europe/Rome"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3.5))),
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2020Q1", periods=4, freq="Q-MAR"),
    "intervals": pd.interval_range(0, 4, closed="left"),
    "categories": pd.CategoricalIndex(["b", None, "a", "b"], ["c", "b", "a"], ordered=True),
    "bins": pd.Index(pd.cut([1, 2, 3, 4], 2)),
    "levels": pd.MultiIndex.from_arrays([["a", "a", None, "b"], DAYS], names=["who", None]),
}


@pytest.fixture
def path(tmp_path):
    """A small saved proximity, alone in its folder."""
    proximum.save(proximum.from_leaves(FOUR_LEAVES, index=list("abcd")), tmp_path / "file.prox")
    return tmp_path / "file.prox"


@pytest.mark.parametrize("journey", ["loaded", "mapped"])
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_labels_come_back(index, journey, path):
    loaded = after(journey, proximum.from_leaves(FOUR_LEAVES, index=index), path)
    assert (loaded.index.names, loaded.index.dtype) == (index.names, index.dtype)
    assert loaded.index.equals(index)


def test_a_label_that_would_need_a_pickle_is_refused(path):
    with pytest.raises(TypeError, match="type frozenset cannot be saved"):
        proximum.save(proximum.from_leaves([1], index=[frozenset()]), path)


@pytest.mark.parametrize("file", KEPT, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_release_open_whole(file):
    prox = proximum.load(file)
    with np.load(file.with_name("expected.npz")) as expected:
        assert_allclose(prox.to_numpy(), expected[file.stem], 0, 1e-12)
    if file.stem.replace("_", " ") in ALL:
        original = case(file.stem.replace("_", " "))[0]
        pd.testing.assert_index_equal(prox.index, LABELS, exact=False)
        assert prox._origin.facts() == original._origin.facts()


def test_the_kept_files_hold_every_part_of_the_format():
    current = [file for file in KEPT if file.parent.name == f"version{storage.VERSION}"]
    parts = {part["type"] for file in current for part in archive.read_header(file)["parts"]}
    assert parts == set(storage._PARTS)


@pytest.mark.parametrize("memory", [None, 1], ids=["read", "mapped"])
def test_damage_to_any_byte_is_refused_or_harmless(path, memory):
    whole, original = path.read_bytes(), proximum.load(path)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        (file := path.with_name(str(position))).write_bytes(damaged)
        try:
            with proximum.config(memory=memory):
                prox = proximum.load(file)
        except ValueError as error:
            assert "is damaged" in str(error)  # noqa: PT017
        else:
            assert_array_equal(prox.to_numpy(), original.to_numpy())
            assert (prox.index.tolist(), prox._origin) == (list("abcd"), original._origin)


def test_truncated_and_foreign_files_are_refused(path):
    whole = path.read_bytes()
    np.savez(path.with_name("other.npz"), a=[1])
    foreign = [b"a,b\n1,2\n", pickle.dumps([1]), path.with_name("other.npz").read_bytes()]
    for content in [*(whole[:end] for end in range(0, len(whole), 37)), *foreign]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"is damaged or is not a file that proximum\.save"):
            proximum.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("proximum.json", json.dumps({"version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade proximum"):
        proximum.load(path)


def test_paths_that_lead_nowhere(path):
    prox = proximum.load(path)
    with pytest.raises(FileNotFoundError):
        proximum.load(path.with_name("absent"))
    with pytest.raises(FileNotFoundError, match="Create it first"):
        proximum.save(prox, path.with_name("absent") / "file")
    with pytest.raises(OSError, match="not a regular file"):
        proximum.save(prox, path.parent)
    with pytest.raises(TypeError, match=r"save\(prox, path\)"):
        proximum.save(path, prox)


def test_only_the_same_model_is_attached(path):
    model, X, _, new = fitted()
    with pytest.raises(ValueError, match="leaves or a matrix alone"):
        proximum.load(path, model=model)
    proximum.save(proximum.as_proximity(model, X), path)
    assert proximum.load(path, model=pickle.loads(pickle.dumps(model))).cross(new).nnz
    with pytest.raises(ValueError, match="a different model"):
        proximum.load(path, model=fitted(seed=1)[0])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
def test_saving_over_a_mapped_file_through_a_link_keeps_link_mode_and_map(path):
    prox, P = case("inbag")
    mapped = after("mapped", prox, path)
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    proximum.save(mapped.subset([0]), link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, proximum.load(path).shape) == (0o600, (1, 1))
    assert_array_equal(mapped.to_numpy(), P)


def test_an_interrupted_save_leaves_the_earlier_file_and_no_litter(path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(archive.npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        proximum.save(case("inbag")[0], path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("limit", [2000, 8000], ids=["while spooling", "while saving"])
def test_a_full_disk_leaves_the_earlier_file_and_no_litter(path, limit):
    resource = pytest.importorskip("resource")
    model, X, _, _ = fitted()
    prox, before = proximum.as_proximity(model, X), path.read_bytes()
    script = f"""
import pickle, resource, sys, proximum
model, X = pickle.load(sys.stdin.buffer)
prox = proximum.as_proximity(model, X)
resource.setrlimit({resource.RLIMIT_FSIZE}, ({limit}, {limit}))
for write in (
    lambda: proximum.save(prox, sys.argv[1]),
    lambda: proximum.proximity_stream(model, [X[:60], X[60:]], path=sys.argv[1]),
):
    try:
        write()
    except OSError as error:
        print(error)
"""
    assert 2000 < prox.nbytes < 8000
    command = [sys.executable, "-c", script, path]
    done = subprocess.run(command, input=pickle.dumps((model, X)), capture_output=True, check=True)
    assert done.stdout.decode().count("any earlier file is intact") == 2
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_model_with_refitted_leaf_values_is_refused(path):
    lightgbm = pytest.importorskip("lightgbm")
    _, X, y, _ = fitted()
    model = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 5)
    proximum.save(proximum.as_proximity(model, X), path)
    proximum.save(proximum.load(path).subset([0, 1]), path)  # the digest outlasts the model
    assert proximum.load(path, model=lightgbm.Booster(model_str=model.model_to_string()))
    with pytest.raises(ValueError, match="other splits or leaf values"):
        proximum.load(path, model=model.refit(X, 1 - y))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows locks a mapped file")
@pytest.mark.parametrize("change", ["other rows", "cut short"])
def test_a_mapped_file_that_is_overwritten_is_refused_at_the_next_call(path, change):
    model, X, _, new = fitted()
    proximum.proximity_stream(model, X[::-1], path=path)
    content = path.read_bytes() if change == "other rows" else b""
    mapped = proximum.proximity_stream(model, X, path=path)
    part, map_of_rows = mapped.subset([0, 1]), proximum.embedding(mapped)
    path.write_bytes(content)
    for call in (mapped.to_numpy, lambda: mapped.cross(new), lambda: map_of_rows.transform(new)):
        with pytest.raises(ValueError, match="was overwritten"):
            call()
    assert_array_equal(part, proximum.as_proximity(model, X[:2]))  # it holds a copy


@pytest.mark.parametrize("file", KEPT, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_an_array_that_is_too_short_is_refused_at_load(file, path):
    header, arrays = archive.read_header(file), archive.read_arrays(file, mapped=False)
    for name, array in arrays.items():
        if f'"array": "{name}"' in json.dumps(header["parts"]):
            archive.write(path, header, arrays | {name: array[:-1]})
            with pytest.raises(ValueError, match="is damaged"):
                proximum.load(path)
