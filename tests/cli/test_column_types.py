"""Whatever the values, a column that is written in one way is read back as them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from proximum.cli.column_types import Reading, typed
from proximum.cli.read_table import read_cells, typed_table
from proximum.cli.request import Spelling
from proximum.cli.table import Needs
from proximum.cli.terminal import CommandRefusal

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(cells, for_model=False, **spelling):
    column = pd.Series(cells, dtype=object, name="x")
    return typed(column, Reading(Spelling(**spelling)), for_model=for_model)


def spelled(number, places, mark, gap):
    return f"{abs(number):_.{places}f}".replace(".", mark).replace("_", gap)


MARKS = st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")])
CENTS = st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=20)


@seeded
@given(
    CENTS,
    MARKS,
    st.sampled_from(["{}", "${}", "{} €", "CHF {}", "{}%", " {} "]),
    st.sampled_from(["-{}", "−{}", "({})"]),
    st.sampled_from(["", "NA", "-", "#N/A"]),
)
def test_amounts_are_read_in_any_style(cents, marks, unit, negative, gap):
    amounts = [1.25, *(cent / 100 for cent in cents)]
    cells = [
        (negative if x < 0 else "{}").format(unit.format(spelled(x, 2, *marks))) for x in amounts
    ]
    np.testing.assert_array_equal(read([*cells, gap]), [*amounts, np.nan])


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_keep_every_bit_as_text_or_beside_it(numbers):
    assert read(["0.5", *map(repr, numbers)]).tolist() == [0.5, *numbers]
    assert read(["0,5", *numbers]).tolist() == [0.5, *numbers]


@seeded
@given(st.lists(st.integers(1_000, 999_999), min_size=1, max_size=20), st.sampled_from(".,"))
def test_numbers_with_two_readings_are_never_guessed(numbers, gap):
    cells = [spelled(number, 0, "", gap) for number in numbers]
    with pytest.raises(CommandRefusal, match="--decimal"):
        read(cells)
    assert read(cells, decimal=gap).tolist() == [number / 1000 for number in numbers]
    assert read(cells, decimal=",."[gap == ","]).tolist() == numbers


@seeded
@given(
    st.lists(st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2100").date()), min_size=1),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
)
def test_dates_are_right_or_truly_in_doubt(days, form):
    cells = [day.strftime(form) for day in days]
    is_open = all(day.day <= 12 for day in days) and any(day.day != day.month for day in days)
    if is_open and form[:2] != "%Y" and "%m" in form:
        with pytest.raises(CommandRefusal, match="either way round"):
            read(cells)
    else:
        assert read(cells).dt.date.tolist() == days


@seeded
@given(st.lists(st.times(), min_size=1), st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]))
def test_times_of_day_are_hours(times, form):
    hours = [time.hour + time.minute / 60 + time.second / 3600 for time in times]
    assert read([time.strftime(form) for time in times]).tolist() == hours


ANYTHING = st.lists(st.text("0123456789.,-+ :/$%eAa(²)", max_size=6), min_size=1, max_size=15)


def outcome(cells):
    try:
        return [None if pd.isna(value) else value for value in read(cells)]
    except CommandRefusal:
        return None


@settings(seeded, max_examples=300)
@given(ANYTHING)
def test_any_cells_are_typed_or_refused_and_a_copy_of_them_changes_no_number(cells):
    once = outcome(cells)
    if once is not None and any(isinstance(value, float) for value in once):
        assert outcome([*cells[::-1], *cells]) == [*once[::-1], *once]


@seeded
@given(st.lists(st.sampled_from(["Oslo"] * 8 + ["oslo", "Oslo.", "9:30", "5%"]), min_size=6))
def test_the_input_of_a_saved_model_is_never_respelled(cells):
    assert read(["Ulm", *cells], for_model=True).tolist() == ["Ulm", *cells]


def test_a_saved_model_needs_to_be_told_what_a_percentage_is():
    cells = [f"{number}%" for number in range(20)]
    with pytest.raises(CommandRefusal, match="--percent"):
        read(cells, for_model=True)
    assert read(cells, for_model=True, percent="fraction")[7] == 0.07


LATE = ["", "NA", "-", "7", "-0", "0.5", "0,5", "1.234", "1,234", "1e3", " 8", "$5", "X"]


@settings(seeded, max_examples=25)
@given(
    st.sampled_from([("1", "20", "NA"), ("0.5", "12", ""), ("0,5", "1,234", "-")]),
    st.lists(st.sampled_from(LATE), min_size=1, max_size=2),
)
def test_numbers_that_skip_the_text_are_read_as_if_they_had_not(tmp_path_factory, early, late):
    path = tmp_path_factory.mktemp("long") / "t.csv"
    path.write_text("x;y\n" + "".join(f"{cell};a\n" for cell in [*early * 400, *late]))

    def result(written):
        cells = read_cells(path, Spelling(), lambda names: Needs(names, written))
        try:
            table = typed_table(cells, Spelling())
        except CommandRefusal as refusal:
            return pd.DataFrame(), str(refusal)
        return table.frame, table.notes

    (direct, said), (through_text, expected) = result([]), result(["x"])
    assert_frame_equal(direct, through_text)
    assert said == expected
