"""A file as people save it reads as the clean one does, or is refused with the way out."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from proximum.cli.database import database
from proximum.cli.read_table import read_cells, typed_table
from proximum.cli.request import Spelling
from proximum.cli.table import Needs

CLEAN = """\
code,town,amount,opened,paid
007,Orléans,1250.5,2024-01-31,true
012,Zürich,-3.25,2024-02-01,false
345,Orléans,,2023-12-05,true
678,,18000,,false
"""
EXPECTED = pd.DataFrame(
    {
        "code": pd.Series(["007", "012", "345", "678"], dtype=object),
        "town": pd.Series(["Orléans", "Zürich", "Orléans", np.nan], dtype=object),
        "amount": [1250.5, -3.25, np.nan, 18000],
        "opened": pd.to_datetime(["2024-01-31", "2024-02-01", "2023-12-05", None]),
        "paid": pd.array([True, False, True, False], "boolean"),
    }
)


def read_table(path, spelling, id_column=None):
    return typed_table(read_cells(path, spelling, Needs), spelling, id_column)


def edit(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def dates(*spellings):
    isos = ["2024-01-31", "2024-02-01", "2023-12-05"]
    return edit(CLEAN, *(text for pair in zip(isos, spellings, strict=True) for text in pair))


EUROPEAN = edit(CLEAN, ",", ";", "1250.5", "1.250,5", "3.25", "3,25", "18000", "18.000")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **spelling):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Spelling(**spelling))

    return read


def assert_clean(frame):
    assert [dtype.kind for dtype in frame.dtypes] == list("OOfMb")
    assert_frame_equal(frame, EXPECTED, check_dtype=False, check_column_type=False)


SAME = {
    "clean": (CLEAN, {}),
    "semicolons": (edit(CLEAN, ",", ";"), {}),
    "tabs": (edit(CLEAN, ",", "\t"), {}),
    "named tab": (edit(CLEAN, ",", "\t"), {"delimiter": "\\t"}),
    "two colons": (edit(CLEAN, ",", "::"), {"delimiter": "::"}),
    "no last line end": (CLEAN.strip(), {}),
    "quotes after padding": (edit(CLEAN, ",", ", ", "Zürich", '"Zürich"'), {}),
    "byte-order mark": ("\ufeff" + CLEAN, {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2).replace("false\n", "false\r"), {}),
    "padding of zero bytes": (edit(CLEAN, "Zürich", "Zürich\0\0"), {}),
    "zero bytes at the end": (CLEAN + "\0" * 30, {}),
    "padding": (edit(CLEAN, ",", " , "), {}),
    "empty rows and columns": (edit(CLEAN, "\n", ",\n", "012", "\n,,,,,\n  \n012"), {}),
    "title": ("Loans,,,,\n,,,,\n" + CLEAN, {}),
    "bare title": ("Loans\n\n" + CLEAN, {}),
    "title with a comma": ("Loans, 2024\n" + EUROPEAN, {}),
    "preamble": ("Loans\nExported,today\n" + CLEAN, {}),
    "counted preamble": ('Loans\n"\n' + CLEAN, {"skip_rows": 2}),
    "comments": ("# by a, b, c, d, e, f, g\n# today\n" + CLEAN, {}),
    "line for Excel": ("sep=;\n" + EUROPEAN, {}),
    "group names": ("Who,,What,,\n" + CLEAN, {}),
    "repeated group names": ("Who,Who,What,What,What\n" + CLEAN, {}),
    "row of units": (edit(CLEAN, "paid\n", "paid\n,-,EUR,,(yes/no)\n"), {}),
    "ruled line": (edit(CLEAN, "paid\n", "paid\n----,----,------,------,----\n"), {}),
    "markdown": (
        edit(CLEAN.strip(), ",", " | ", "\n", " |\n| ", "paid |", "paid |\n|" + ":--|" * 5).join(
            ["| ", " |\n"]
        ),
        {},
    ),
    "joined files": (edit(CLEAN, "345", CLEAN.splitlines()[0] + "\n345"), {}),
    "remarks with commas": (CLEAN + "Source: the bank, 2024\n# rows: 4, columns: 5\n", {}),
    "a count below": (CLEAN + "\nRows:,4\n", {}),
    "crowns": (edit(CLEAN, "1250.5", "SEK 1250.5", "-3.25", "SEK -3.25"), {}),
    "pesos": (edit(CLEAN, "1250.5", "₱1250.5", "-3.25", "-₱3.25"), {}),
    "months in capitals": (dates("31-JAN-2024", "01-FEB-2024", "05-DEC-2023"), {}),
    "dates of SAS": (dates("31JAN2024", "01FEB2024", "05DEC2023"), {}),
    "dates of Stata": (dates("31jan2024", "01feb2024", "05dec2023"), {}),
    "weekdays": (dates("Wed 31 Jan 2024", "Thu 1 Feb 2024", "Tue 5 Dec 2023"), {}),
    "midnight": (
        dates(*(f"{day} 12:00:00 AM" for day in ("1/31/2024", "2/1/2024", "12/5/2023"))),
        {},
    ),
    "code fence": (f"```csv\n{CLEAN}```\n", {}),
    "footer": (CLEAN + "Source: the bank\n", {}),
    "totals and a remark": (CLEAN + "Total,,19247.25,,\n\nSource: the bank,,,,\n", {}),
    "counted footer": (CLEAN + "end\n", {"skip_footer": 1}),
    "separate accents": (unicodedata.normalize("NFD", CLEAN), {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "missing": (edit(CLEAN, "s,,", "s,#DIV/0!,", "678,,18000,", "678,N/A,18000,-"), {}),
    "own missing": (edit(CLEAN, "s,,", "s,-999,"), {"missing": ("-999",)}),
    "decimal comma": (EUROPEAN, {}),
    "named decimal comma": (EUROPEAN, {"decimal": ","}),
    "thousands comma": (edit(CLEAN, "1250.5", '"1,250.5"'), {}),
    "dollars": (edit(CLEAN, "1250.5", '"$1,250.50"', "-3.25", "($3.25)"), {}),
    "euros": (edit(EUROPEAN, "250,5", "250,50 €", "-3,25", "3,25- €"), {}),
    "percentages": (edit(CLEAN, "0.5", "0.5%", ".25", ".25 %", "000", "000%"), {}),
    "full width": (edit(CLEAN, "1250.5", "\uff11250\uff0e5"), {}),
    "typeset numbers": (edit(CLEAN, "18000", "18\u00a0000", "-3.25", "−325e-2"), {}),
    "capitals": (edit(CLEAN, "true", "TRUE"), {}),
    "day first": (dates("31/01/2024", "01/02/2024", "05/12/2023"), {}),
    "month first": (dates("1/31/2024", "2/1/2024", "12/5/2023"), {}),
    "dotted": (dates("31.01.2024", "01.02.2024", "05.12.2023"), {}),
    "month names": (dates("31 Jan 2024", "1 Feb 2024", "5 Dec 2023"), {}),
    "year first": (dates("2024/01/31", "2024/02/01", "2023/12/05"), {}),
    "zones": (dates("2024-01-31T01:00+01:00", "2024-02-01T00:00Z", "2023-12-05"), {}),
    "own format": (dates("310124", "010224", "051223"), {"date_format": ("%d%m%y",)}),
}


@pytest.mark.parametrize(("content", "spelling"), SAME.values(), ids=SAME)
def test_other_spellings_read_as_the_clean_file(read, content, spelling):
    assert_clean(read(content, **spelling).frame)


def column(*cells):
    return "a;b\n" + "".join(f"r{row};{cell}\n" for row, cell in enumerate(cells))


REFUSED = {
    "both marks": (column("1.5", "2,5", "3.5"), r"'b'.*row 2 has '2,5'.*--decimal ,"),
    "comma or thousands": ('a,b\nx,"1,234"\ny,"2,345"\n', r"'b'.*'1,234'.*--decimal"),
    "point or thousands": ("a;b\nx;1.234\ny;856\n", r"'b' holds '1.234'.*--decimal"),
    "day or month": (dates("03/01/2024", "01/02/2024", "05/12/2023"), r"'03/01/2024'.*%d/%m/%Y"),
    "two-digit years": (dates("31/01/24", "01/02/24", "05/12/23"), r"'opened'.*--date-format"),
    "mixed dates": (dates("2024-01-31", "01/02/2024", "2023-12-05"), r"row 2 has '01/02/2024'"),
    "no such date": (edit(CLEAN, "01-31", "02-31"), r"row 1 has '2024-02-31'"),
    "stray word": (edit(CLEAN, "-3.25", "ask"), r"'amount'.*row 2.*--missing 'ask'.*--text"),
    "stray among two": ("a,b\nx,7\ny,7\nz,ask\nw,7\n", r"'b'.*'ask'"),
    "two currencies": (column("$1", "$2", "€3", *(f"${n}.5" for n in range(20))), "'€3'"),
    "two units": (column("5 g", *(f"{n} kg" for n in range(20))), "row 1 has '5 g'"),
    "shares and percentages": (column("0.5", *(f"{n}%" for n in range(20))), "'0.5'"),
    "one typo": (column(*range(40), "1O"), "'1O'"),
    "minutes and hours": (column("59:30", "1:02:10"), "'59:30'"),
    "genotypes": (column(*["AA"] * 20, "Aa"), "'AA'.*'Aa'"),
    "infinity": (edit(CLEAN, "18000", "inf"), r"'amount'.*--missing 'inf'"),
    "two spellings": (edit(CLEAN, "345,Orléans", "345,ORLÉANS"), r"'town'.*ORLÉANS.*--text"),
    "encoding": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "a name is lacking": (edit(CLEAN, "town", ""), "Column 2 has no name.*--skip-rows"),
    "no header": ("1.5,2,x\n3,4,y\n", "looks like data.*--no-header.*--skip-rows 0"),
    "no header, one number": ("Ann,Lee,3.5\nBo,Ray,2\nCy,Fox,4\n", "looks like data"),
    "no header, only words": ("red,big\nblue,small\nred,small\nblue,big\n", "looks like data"),
    "no header, codes": ("X,1.5\n" + "1,2\n2,3\n" * 9 + "X,4\n3,5\n", "looks like data"),
    "cut after words": ("a,b,c\nLe Mans,1,2\nUlm,3,5\nLe Mans,1", "row 3 .*has 2 of 3 cells"),
    "cut short": (CLEAN + "90", "row 5 .*has 1 of 5 cells"),
    "same name": (edit(CLEAN, "town", "code "), "Two columns are named 'code'"),
    "short line": (edit(CLEAN, ",2024-02-01,false", ""), "row 2 .*has 3 of 5 cells"),
    "long last line": (CLEAN + "9,Ulm,1,2,2024-01-01,true\n", "Column 6 has no name.*Ulm"),
    "open quote": (edit(CLEAN, "Zürich", '"Zürich'), "--delimiter"),
    "totals": ("a,b\nx,1\ny,2\nz,4\nAll,7\n", "sum of column 'b'.*--skip-footer 1"),
    "empty": ("", "no rows"),
    "header only": ("a,b\n", "no rows"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_doubt_stops_the_reading(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "spelling", "expected"),
    [
        ("a;b\nx;1.234\ny;856\n", {"decimal": ","}, [1234, 856]),
        ("a;b\nx;1.234\ny;856\n", {"decimal": "."}, [1.234, 856]),
        ("a;b\n0.5;1.234\n2;856\n", {}, [1.234, 856]),
        ("a,b\nx,1\ny,2\nz,4\nw,7\n", {"skip_footer": 0}, [1, 2, 4, 7]),
        ("a,b\nx,1\ny,3+\nz,NA\n", {"text": ("B",)}, ["1", "3+", "NA"]),
        ("a,b\nx,6 May 2024\ny,3 Aug 2024\n", {}, list(pd.to_datetime(["20240506", "20240803"]))),
        ("a;b\n0,5;1.234\n2;856\n", {}, [1234, 856]),
        ("Prices, net\na;b\n1,5;2,5\n3,5;4,5\n", {}, [2.5, 4.5]),
        ("a\tb\n1\tx, y, z\n2\tu, v, w\n", {}, ["x, y, z", "u, v, w"]),
        ("a,b\n1,x;y;z\n2,x\n3,y;z\n", {}, ["x;y;z", "x", "y;z"]),
        (column("12,34,567", "1,000"), {}, [1234567, 1000]),
        (column("3.6%", "0"), {"percent": "fraction"}, [0.036, 0]),
        (column(*(f"{n} kg" for n in range(20))), {}, list(range(20))),
        (column("9:30", "17:45:00", "12:15 AM", "1:00 pm"), {}, [9.5, 17.75, 0.25, 13]),
        (column(0, 1, 2, "3+"), {}, ["0", "1", "2", "3+"]),
        (column(1, 2, 3, "X", "Y"), {}, ["1", "2", "3", "X", "Y"]),
        (column("1.2.3", "1.10.0"), {}, ["1.2.3", "1.10.0"]),
        (column("6 months", "1 year"), {}, ["6 months", "1 year"]),
        (column("Oslo.", *["Oslo"] * 10, "OSLO", "Ulm"), {}, [*["Oslo"] * 12, "Ulm"]),
        (column("Le  Mans", "Le Mans", "Le Mans"), {}, ["Le Mans"] * 3),
        ("a,b\nnone,none\nsome,some\nnone,none\n", {}, ["none", "some", "none"]),
        ("a;b\n(0,1];(2,3]\n(1,2];(3,4]\n(1,2];(3,4]\n", {}, ["(2,3]", "(3,4]", "(3,4]"]),
        ("a,b\n1,2,\n3,4,\n5,7,\n", {}, [2, 4, 7]),
        ('"a" "b"\n"1" "x" 1,5\n"2" "y" 2,5\n"3" "y" 4\n', {}, [1.5, 2.5, 4]),
        ('a,b\n1,"C:\\"\n2,"D:\\x, y"\n', {}, ["C:\\", "D:\\x, y"]),
        ('a,b\n1,5" nail\n2,6" nail\n', {}, ['5" nail', '6" nail']),
        ("  a      b\n  1   10.5\n 20    2.5 \n300      4\n", {}, [10.5, 2.5, 4]),
        ("   a    b\n0  x 10.5\n1 yy    3\n2  z    4\n", {}, [10.5, 3, 4]),
        ('"a" "b" "c"\n"x" 1 "u"\n 2 "v"\n"z" 4 "u"\n', {}, [1, 2, 4]),
        ('"a" "c" "b"\n"x" 1 "u"\n"y"  "v"\n"z" 4 "u"\n', {}, ["u", "v", "u"]),
        ("a b c\nx 1 \n 2 u\nz 4 \n", {}, [1, 2, 4]),
        ("# a b\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", {}, [2.5, 4]),
        ("a,b\nx,y\na,b\nx,z\n", {"skip_rows": 0}, ["y", "b", "z"]),
        (column("1/31/2024 3:05 PM"), {}, [pd.Timestamp("2024-01-31 15:05")]),
        ("a,b\nx,none\ny,some\n", {}, ["none", "some"]),
        ("a,b\nx,36 months\ny,60 months\n", {}, ["36 months", "60 months"]),
        ('a,b\n#1,"two\nlines"\n#2,"5"" nail"\n', {}, ["two\nlines", '5" nail']),
        ("a,b\nx,01/02/2024\n", {"date_format": ("%m/%d/%Y",)}, [pd.Timestamp("2024-01-02")]),
    ],
)
def test_what_is_settled_is_read(read, content, spelling, expected):
    assert read(content, **spelling).frame["b"].tolist() == expected


def test_a_wrong_decimal_mark_is_not_taken_for_thousands(read):
    with pytest.raises(ValueError, match=r"'1250\.5'"):
        read(CLEAN, decimal=",")


def test_every_doubtful_column_is_named_at_once(read):
    names = [f"c{number}" for number in range(12)]
    rows = [names, ["01/02/2024"] * 2 + ["1,234"] * 2 + ["ask"] * 8]
    rows += [["03/04/2024"] * 2 + ["5"] * 2 + [value] * 8 for value in "78"]
    with pytest.raises(
        ValueError, match=r"12 columns.*--date-format.*--decimal.*--missing"
    ) as info:
        read("".join(";".join(row) + "\n" for row in rows))
    assert all(repr(name) in str(info.value) for name in names)


@pytest.mark.parametrize(
    "content",
    [
        '"a" "b"\n"s1" 1.5 "x \\"y\\", z"\n"s2" NA "w"\n"s3" 2 "w"\n',
        'a\tb\ns1\t1.5\tx "y", z\ns2\tNA\tw\ns3\t2\tw\n',
        'Title\n"a","b"\n"s1",1.5,"x ""y"", z"\n"s2",NA,"w"\n"s3",2,"w"\n',
        '"","a","b"\n"s1",1.5,"x ""y"", z"\n"s2",NA,"w"\n"s3",2,"w"\n',
    ],
    ids=["write.table", "with tabs", "under a title", "write.csv"],
)
def test_r_leaves_its_row_names_unnamed(read, content):
    assert read(content).frame.fillna(0).to_dict("list") == {
        "row name": ["s1", "s2", "s3"],
        "a": [1.5, 0, 2],
        "b": ['x "y", z', "w", "w"],
    }


def test_a_table_without_a_header_keeps_its_first_row(read):
    frame = read("Loans\n" + CLEAN.partition("\n")[2], no_header=True).frame
    assert list(frame) == ["V1", "V2", "V3", "V4", "V5"]
    assert_clean(frame.set_axis(EXPECTED.columns, axis=1))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n5,1,2\n7,3,4\n", ["0", "1", "2"]),
        ("size,2023,2024\n5,1,2\n7,3,4\n", ["size", "2023", "2024"]),
        ("text,spam\nHello,ham\nBuy now,spam\n", ["text", "spam"]),
        ("town,2023,2024\nOslo,1.5,2\nUlm,3,4\n", ["town", "2023", "2024"]),
        ("# a,b\n1,2\n3,5\n", ["# a", "b"]),
    ],
)
def test_names_that_resemble_data_or_a_comment(read, content, names):
    frame = read(content).frame
    assert (list(frame), len(frame)) == (names, 2)


def test_a_last_row_with_only_a_name_is_data(read):
    assert len(read("name,age\nAnn Lee,30\nBo Ray,41\nCy Fox,\n").frame) == 3


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/t.csv", content)
        archive.writestr("__MACOSX/data/._t.csv", "")
    return packed.getvalue()


def zstandard(content):
    return pa.compress(content, "zstd", asbytes=True)


PACKERS = {
    "gz": gzip.compress,
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "ZIP": zipped,
    "zst": zstandard,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_is_read_whole_or_not_at_all(read, suffix):
    assert_clean(read(PACKERS[suffix](EUROPEAN.encode()), f"t.csv.{suffix}").frame)
    rows = np.random.default_rng(0).integers(10**6, size=(30_000, 2))
    packed = PACKERS[suffix](("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows)).encode())
    assert (read(packed, f"t.csv.{suffix}").frame.to_numpy() == rows).all()
    with pytest.raises(ValueError, match="could not be read"):
        read(packed[: -len(packed) // 10], f"t.csv.{suffix}")


def test_a_zip_with_a_password_is_refused(read):
    packed = bytearray(zipped(CLEAN))
    packed[packed.index(b"PK\1\2") + 8] |= 1  # the flag for encryption, in the directory
    with pytest.raises(ValueError, match=r"encrypted.*Unpack it"):
        read(bytes(packed), "t.zip")


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    table = read_table(Path("-"), Spelling())
    assert_clean(table.frame)
    assert table.name == "standard input"


LONG = "id,x,kind\n" + "".join(f"{n},{n}.25,{'ab'[n % 2]}\n" for n in range(1, 1_500))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("9,ask,a", "row 1,500 has 'ask'"),
        ("9,inf,a", "finite"),
        ("9,1", "row 1,500 .*has 2 of 3"),
        ("9,1,a,b", "Column 4 has no name.*'9', '1', 'a', 'b'"),
        ("9,1,a,,b", "Column 5 has no name"),
        ("9,1,a,b\n9,1", "Column 4 has no name"),
        pytest.param("\n9,1,a" + "\0" * 5000, "zero bytes", id="a lost block"),
        ('9,1,pipe 2", 3" long', "Column 4 has no name"),
        ('9,1,"a', "could not be split"),
        ('"9,1,a', "could not be split"),
    ],
)
def test_a_fault_far_down_is_found(read, line, message):
    with pytest.raises(ValueError, match=message):
        read(f"{LONG}{line}\n10,2,b\n")


@pytest.mark.parametrize("delimiter", [",", "§", "\\|"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_quotes_far_down_keep_their_text(read, delimiter, end):
    content = edit(f'{LONG}9,1,"c,d"\n9,1,"e\nf"\n', ",", delimiter, "\n", end)
    frame = read(content, delimiter=delimiter).frame
    assert frame["kind"].tolist()[-3:] == ["b", f"c{delimiter}d", "e\nf"]


@pytest.mark.parametrize("gap", ["", "NA", "null", "?"])
@pytest.mark.parametrize("below", ["", "\n", "\n(1501 rows affected)\n"])
def test_a_first_gap_far_down_is_missing(read, gap, below):
    frame = read(f"{LONG}{gap},1.5,a\n\n7,{gap},b\n{below}").frame
    assert_frame_equal(frame.iloc[:-2], read(LONG).frame)
    assert frame.iloc[-2:].fillna(-1).to_numpy().tolist() == [[-1, 1.5, "a"], [7, -1, "b"]]


@pytest.mark.parametrize("line", ["9  a", "9      a  "])
def test_an_empty_cell_far_down_in_aligned_columns_shifts_nothing(read, line):
    with pytest.raises(ValueError, match=r"row 1,500 .*has 2 of 3"):
        read(edit(LONG, ",", " ", "id", "  id") + f"{line}\n10 2 b\n")


def test_long_files_may_be_joined(read):
    table = read(f"\ufeff{LONG}" * 2)
    assert_frame_equal(table.frame, read(LONG + LONG.partition("\n")[2]).frame)
    assert table.notes == ["Skipped 1 of the rows, where the header is repeated."]


@pytest.mark.parametrize("name", ["t.json", "t.feather", "t.DTA", "t.csv.tar.gz"])
def test_another_format_is_not_blamed_on_the_encoding(read, name):
    with pytest.raises(ValueError, match="format that is not read"):
        read(b"\xff", name)


def test_parquet_under_the_name_in_the_manual_of_pandas(tmp_path):
    EXPECTED.to_parquet(path := tmp_path / "t.parquet.gzip", compression="gzip")
    assert_clean(read_table(path, Spelling()).frame)


def test_durations_in_a_workbook_may_pass_a_day(tmp_path):
    rows = [["a", "b"], *(["x", dt.timedelta(hours=hours)] for hours in (2.5, 24, 78.25))]
    path = workbook(tmp_path / "t.xlsx", Data=rows)
    assert read_table(path, Spelling()).frame["b"].tolist() == [2.5, 24, 78.25]


def test_a_long_file_may_end_in_totals_and_remarks(read):
    table = read(f"{LONG}  \n,,\nTotal,1124624.75,\nSource: the bank\n")
    assert_frame_equal(table.frame, read(LONG).frame)
    assert "'Total', 'Source: the bank'" in table.notes[0]
    assert_frame_equal(read(f"{LONG}Total,5,a\n" + ",,\n" * 30).frame, table.frame)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_only_the_needed_columns_are_read(tmp_path, name):
    frame = pd.DataFrame({"a": ["1", "2", "ask"], "b": [4, 5, 7], "c": list("xyz")})
    write = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    write[name[2:]](tmp_path / name, index=False)
    cells = read_cells(tmp_path / name, Spelling(), lambda names: Needs(["b"]))
    assert (cells.header, list(cells.frame)) == (["a", "b", "c"], ["b"])
    assert typed_table(cells, Spelling()).frame.to_dict("list") == {"b": [4, 5, 7]}


def test_notes_tell_what_was_set_aside(read):
    table = read("Loans,,,,\n" + edit(CLEAN, "s,,", "s,n/a,"), ignore=("Paid",))
    assert "paid" not in table.frame
    named = [note.partition(": ")[2] for note in table.notes]
    assert named == ["'Loans'.", "'paid'.", "'code'.", "'n/a'."]


def test_notes_tell_what_was_understood(read):
    rows = ["a;b;c;d", *["1,5;$3;9:30;Oslo"] * 5, "2;$4;10:00;oslo"]
    assert read("\n".join(rows)).notes == [
        "In column 'd', read 'oslo' as the more common 'Oslo'; --text keeps them apart.",
        "Read with a comma as the decimal mark: 'a'.",
        "Read as numbers, without their '$': 'b'.",
        "Read as times, in hours: 'c'.",
    ]


def test_ids_keep_every_digit(tmp_path):
    (path := tmp_path / "t.csv").write_text("key,x\n12345678901234567891,1\n1.50,2\nNA,3\n")
    ids = read_table(path, Spelling(), "key").frame["key"]
    assert ids.tolist() == ["12345678901234567891", "1.50", "NA"]


def write_parquet(frame, path):
    with database() as db:
        db.from_df(frame).write_parquet(str(path))


def test_parquet_keeps_its_types_and_a_name_is_no_pattern(tmp_path):
    folder = tmp_path / "paid=maybe"
    folder.mkdir()
    write_parquet(EXPECTED, folder / "t[1]*.parquet")
    write_parquet(EXPECTED.head(1), folder / "t1.parquet")
    assert_clean(read_table(folder / "t[1]*.parquet", Spelling(decimal=",")).frame)


def test_a_csv_name_is_no_pattern(read):
    read("a,b\n1,2\n", "t1.csv")
    assert_clean(read(CLEAN, "t[1].csv").frame)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_mixes_typed_cells_and_text(tmp_path):
    rows = [
        [None, "Loans"],
        [],
        [None, "code", "town", "amount", "opened", "paid"],
        [None, "007", "Orléans", 1250.5, dt.date(2024, 1, 31), True],
        [None, "012", "Zürich ", "-3,25", dt.datetime(2024, 2, 1), False],
        [None, 345, "Orléans", "#N/A", "2023-12-05", "TRUE"],
        [None, 678, None, 18000, None, False],
    ]
    path = workbook(tmp_path / "t.XLSX", Empty=[], Notes=[["See"], ["the next sheet"]], Data=rows)
    assert_clean(read_table(path, Spelling()).frame)
    assert_clean(read_table(path, Spelling(sheet="data", decimal=",")).frame)
    with pytest.raises(ValueError, match=r"(?s)one column.*'Notes'.*--sheet"):
        read_table(path, Spelling(sheet="Notes"))
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        read_table(path, Spelling(sheet="Date"))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(ValueError, match=f"{name} is not a"):
        read(CLEAN, name)


def test_many_padded_numbers_are_codes_or_numbers_as_the_user_says(tmp_path):
    (path := tmp_path / "t.csv").write_text("age,g\n" + "".join(f"{k:03},a\n" for k in range(20)))
    with pytest.raises(ValueError, match="--number 'age'"):
        read_table(path, Spelling())
    assert read_table(path, Spelling(number=("AGE",))).frame["age"].tolist() == list(range(20))
    assert read_table(path, Spelling(text=("age",))).frame["age"].iloc[7] == "007"


def test_parquet_columns_that_differ_in_case_keep_their_names(tmp_path):
    columns = {"nested": [{"t": 1, "u": [2]}] * 2, "t": [1, 2], "T": [3, 4], "T_1": [5, 6]}
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", Spelling()).frame
    assert list(frame) == list(columns)
    assert frame.iloc[0, 1:].tolist() == [1, 3, 5]


def test_parquet_decimals_keep_every_digit_of_an_id(tmp_path):
    ids, prices = ["12345678901234567891", "12345678901234567892"], ["1.250", "0.000"]
    columns = {"key": map(Decimal, ids), "price": map(Decimal, prices)}
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", Spelling(), "key").frame
    assert frame.to_dict("list") == {"key": ids, "price": [1.25, 0]}


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/New_York", "UTC"])
@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_parquet_times_keep_the_clock_of_their_zone(tmp_path, zone, writer):
    clock = pd.to_datetime(["2024-01-01 09:00", "2024-07-01 23:30"])
    frame = pd.DataFrame({"a": [[1], [2]], "at": clock.tz_localize(zone), "plain": clock})
    path = tmp_path / "t.parquet"
    if writer == "pandas":
        frame.to_parquet(path)
    else:
        pl.from_pandas(frame).write_parquet(path)
    read = read_table(path, Spelling()).frame
    assert read["at"].tolist() == read["plain"].tolist() == clock.tolist()
    assert read_table(path, Spelling(), "at").frame["at"].tolist() == list(map(str, frame["at"]))


def test_written_times_keep_their_clock_or_the_shift_is_told(read):
    text = "a,at\nx,2024-01-01T09:00:00+05:30\ny,2024-01-02T23:00:00+05:30\n"
    assert read(text).frame["at"].dt.hour.tolist() == [9, 23]
    assert read(text).notes == []
    assert "its times are in UTC" in read(text.replace("+05:30", "Z", 1)).notes[0]


def test_a_number_that_marks_missing_is_found_in_any_spelling(read):
    table = read("a,b\nx,-999.0\ny,-999\nz,2.5\n", missing=("-999",))
    assert table.frame["b"].isna().tolist() == [True, True, False]


def test_merged_cells_hold_their_value_in_every_row(tmp_path):
    rows = [["Sales"], ["town", "a", "b"], ["Oslo", 1, 2], [None, 3], ["Ulm", 5, 6], [], ["Rom", 7]]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", Data=rows))
    for cells in ("A1:C1", "A3:A4", "B4:C4", "A5:A6", "B5:B6", "C5:C6"):
        book.active.merge_cells(cells)
    book.save(path)
    frame = read_table(path, Spelling()).frame.fillna(0)
    assert frame.to_numpy().tolist() == [
        ["Oslo", 1, 2],
        ["Oslo", 3, 3],
        ["Ulm", 5, 6],
        ["Rom", 7, 0],
    ]


def test_merged_cells_of_an_open_document(tmp_path):
    def cell(text, spans=""):
        return f'<table:table-cell office:value-type="string" {spans}><text:p>{text}</text:p>'

    end, covered = "</table:table-cell>", "<table:covered-table-cell/>"
    rows = [
        cell("a") + end + cell("b") + end,
        cell("x") + end + cell("Oslo", 'table:number-rows-spanned="2"') + end,
        cell("y") + end + covered,
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="S">{body}</table:table>'
            "</office:document-content>",
        )
    assert read_table(path, Spelling()).frame["b"].tolist() == ["Oslo", "Oslo"]


def with_formulas(tmp_path, result):
    """A workbook whose column c holds formulas, with this XML for their results."""
    rows = [["a", "b", "c"], [1, 2, "=A2*B2"], [3, 5, "=A3*B3"]]
    source = workbook(tmp_path / "source.xlsx", Other=[["=1+1"]], Data=rows)
    path = tmp_path / "t.xlsx"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(r"<v ?/>|<v></v>", result, old.read(name).decode()))
    return path


@pytest.mark.parametrize("result", ["<v/>", "", "<v>0</v>"], ids=["openpyxl", "none", "XlsxWriter"])
def test_a_formula_without_a_result_is_refused(tmp_path, result):
    path = with_formulas(tmp_path, result)
    with pytest.raises(ValueError, match=r"Cell C2, in column 'c', is a formula.*--ignore 'c'"):
        read_table(path, Spelling(sheet="Data"))
    assert list(read_table(path, Spelling(sheet="Data", ignore=("c",))).frame) == ["a", "b"]


def test_a_formula_with_a_result_is_that_result(tmp_path):
    path = with_formulas(tmp_path, "<v>7</v>")
    assert read_table(path, Spelling(sheet="Data")).frame["c"].tolist() == [7, 7]
