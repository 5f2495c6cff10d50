"""The quick ways through a text agree with splitting every row."""

import csv
import io
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proximum.cli import dialect
from proximum.cli.dialect import Dialect, PlainFile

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
    with patch.object(dialect, "_BYTES_PER_PIECE", size):
        landmarks = file.landmarks()
    if end != "\r" and is_ended and not misfits:
        assert landmarks[len(rows)] == path.stat().st_size
    for suspect in [-1, *range(len(rows))]:
        odd = file.odd_rows(np.arange(len(rows)) == suspect, landmarks)
        expected = misfits | ({suspect: rows[suspect]} if suspect >= 0 else {})
        assert {at: row.dropna().tolist() for at, row in odd.iterrows()} == expected
    columns = file.columns(chosen, {}, None).to_numpy().tolist()
    assert columns == [[[*row, "", "", ""][at] for at in chosen] for row in rows]


def test_marks_for_inches_hide_no_short_row(path):
    path.write_text('x,y,z\n1,2" nail,3\n4,5\n6,7" nail,8\n')
    file = PlainFile(path, Dialect(",", None, skips_spaces=False), 3)
    assert file.odd_rows(np.zeros(3, bool), file.landmarks()).index.tolist() == [1]
