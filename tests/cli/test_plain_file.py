"""The quick ways through a text agree with splitting every row."""

import csv
import io
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from proximum.cli import plain_file
from proximum.cli.dialect import Dialect
from proximum.cli.plain_file import PlainFile

CELLS = st.sampled_from(["", " ", "a", " b", "é", "c,d", 'e"f', '"', "g\nh", "\n", ",", "1"])
ROWS = st.lists(st.lists(CELLS, min_size=3, max_size=3) | st.lists(CELLS, max_size=5), max_size=6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("dialect") / "t.csv"


@given(
    ROWS,
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
    st.integers(1, 40),
    st.sampled_from([[0], [0, 2], [0, 1, 2]]),
)
def test_no_row_is_lost_padded_or_cut_unnoticed(path, rows, end, quoting, is_ended, size, chosen):
    lines = []
    for row in [list("xyz"), *rows, list("uvw")]:
        csv.writer(line := io.StringIO(), quoting=quoting, lineterminator="\n").writerow(row)
        lines.append(line.getvalue()[:-1])
    path.write_bytes((end.join(lines) + end * is_ended).encode())
    rows = [*rows, list("uvw")]
    file = PlainFile(path, Dialect(",", None, skips_spaces=False), 3)

    misfits = {at: row for at, row in enumerate(rows) if len(row) != 3}
    with patch.object(plain_file, "_BYTES_PER_PIECE", size):
        landmarks = file.landmarks()
    if end != "\r" and is_ended and not misfits:
        assert landmarks[len(rows)] == path.stat().st_size
    for suspect in [-1, *range(len(rows))]:
        odd = file.odd_rows(np.arange(len(rows)) == suspect, landmarks)
        expected = misfits | ({suspect: rows[suspect]} if suspect >= 0 else {})
        assert {at: row.dropna().tolist() for at, row in odd.iterrows()} == expected
    columns = file.columns(chosen, {}, None).to_numpy().tolist()
    assert columns == [[[*row, "", "", ""][at] for at in chosen] for row in rows]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', "\n", "\r", "1,2,3\n"])), st.integers(1, 40))
def test_stray_quotes_hide_no_uneven_row(path, parts, size):
    path.write_bytes(f"x,y,z\n{''.join(parts)}\n".encode())
    _, *rows, last = csv.reader(io.StringIO(path.read_text() + "\n"))
    assume(not last)  # no quote stays open
    file = PlainFile(path, Dialect(",", None, skips_spaces=False), 3)
    with patch.object(plain_file, "_BYTES_PER_PIECE", size):
        odd = file.odd_rows(np.zeros(len(rows), bool), file.landmarks())
    assert odd.index.tolist() == [at for at, row in enumerate(rows) if len(row) != 3]
    assert len(file.columns([0, 1, 2], {}, None)) == len(rows)
