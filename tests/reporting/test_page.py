"""The page as text, the JSON, and how numbers are printed."""

import html
import json
import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import page_cases
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import proximum
from proximum.reporting.findings import findings
from proximum.reporting.number_formats import fixed, p_value
from proximum.reporting.page import to_html, to_json
from proximum.reporting.records import Omitted, Unaudited
from proximum.reporting.scale_formats import Axis, ScaleFormat


def text_of(page, section):
    markup = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def test_the_first_screen_has_the_model_its_score_and_what_needs_review_first():
    contents, text = page_cases.plain()._contents, text_of(page_cases.html_of("plain"), "overview")
    auroc = contents.numbers.performance.metrics[0]
    for part in "40 trees", "300 rows", f"out of bag AUROC {auroc.value:.3f} no model: 0.500":
        assert part in text
    in_order = sorted(contents.findings, key=lambda finding: text.index(finding.text))
    flags = [finding.review for finding in in_order]
    assert flags == sorted(flags, reverse=True)
    assert f"{sum(flags)} findings need review" in text


def test_scores_that_may_be_of_training_rows_say_so_wherever_they_stand():
    contents = page_cases.plain()._contents
    doubted = replace(contents.numbers.performance, basis="unverified")
    comparison = replace(contents.numbers.comparison, performance=doubted)
    numbers = replace(contents.numbers, performance=doubted, comparison=comparison)
    page = to_html(replace(contents, numbers=numbers, findings=findings(numbers)))
    assert "May be training scores AUROC" in text_of(page, "overview")
    assert "How well it predicts" not in text_of(page, "overview")
    assert "both may be training scores" in text_of(page, "overview")
    assert "may be training scores" in text_of(page, "change")


def test_no_flag_is_not_an_approval():
    page = to_html(replace(page_cases.plain()._contents, findings=[]))
    assert "No finding needs review That is no approval" in text_of(page, "overview")
    assert "no estimate of the number of wrong labels" in text_of(page, "rows")


def test_every_segment_and_audited_group_has_its_size_and_rate():
    page, numbers = page_cases.html_of("plain"), page_cases.plain()._contents.numbers
    for segment in numbers.segments.groups:
        assert re.search(
            rf"{re.escape(segment.rule)} (Weak )?{segment.n_rows} ", text_of(page, "segments")
        )
    _, y, sex = page_cases.loans()
    for group, is_bad in (y == "bad").groupby(sex):
        row = rf" {group} (Review )?{len(is_bad)} \d+% {is_bad.mean():.1%} "
        assert re.search(row, text_of(page, "audit"))


@pytest.mark.parametrize("case", ["plain", "marked_up", "wide"])
def test_no_python_value_shows_through(case):
    page = page_cases.html_of(case)
    assert re.findall(r"\b(?:None|nan|inf|np\.\w+)\b", page[: page.index("</main>")]) == []


def test_a_section_that_cannot_be_had_says_why():
    contents = page_cases.plain()._contents
    names = (
        "performance",
        "segments",
        "labels",
        "unusual",
        "shift",
        "comparison",
        "heatmap",
        "trees",
    )
    omitted = {name: Omitted(omitted=f"No {name} here.") for name in names}
    audit = [Unaudited(column="sex", omitted="No audit here.")]
    numbers = replace(contents.numbers, **omitted, audit=audit)
    page = to_html(replace(contents, numbers=numbers, drawn=None, images={}))
    for name in (*names, "audit"):
        assert f"No {name} here." in page


def test_a_model_without_an_outcome_gets_a_page():
    X, y, sex = page_cases.loans(80)
    page = to_html(proximum.report(page_cases.forest(X, y), X, audit=sex)._contents)
    assert "Not measured" in text_of(page, "overview")
    assert "Rate of" not in page
    assert "Likely wrong labels" not in page


def test_a_page_of_aggregates_names_no_row():
    contents = page_cases.plain(rows=False)._contents
    page = re.sub(r'src="data:[^"]*"', "", to_html(contents))
    assert re.findall(r"L\d{3}", page + to_json(contents)) == []
    assert "rows" not in json.loads(to_json(contents))
    assert "Segment 1" in text_of(page, "segments")


def test_the_json_is_strict_whatever_the_ids_are():
    contents = page_cases.plain()._contents
    ids = [np.int64(2**60 + 1), ("a", 1), Decimal("1.50"), pd.Timestamp("2020-01-02"), np.nan]
    odd = contents.rows.assign(id=ids + contents.drawn.ids[5:], change=np.inf)
    rows = json.loads(to_json(replace(contents, rows=odd)), parse_constant=pytest.fail)["rows"]
    assert set(rows["change"]) == {None}
    assert rows["id"][:6] == [2**60 + 1, ["a", 1], "1.50", "2020-01-02T00:00:00", None, "L005"]
    assert {len(column) for column in rows.values()} == {300}


def test_numbers_are_printed_without_a_false_zero_or_sign():
    shares, prices = ScaleFormat(True, None), ScaleFormat(False, 0)
    assert [shares.value(v) for v in (0, 0.0004, 0.256, 0.9999)] == [
        "0%",
        "0.04%",
        "25.6%",
        ">99.9%",
    ]
    assert [shares.change(v) for v in (-0.123, -1e-5, 0.02)] == ["−12.3", "0.0", "+2.0"]
    assert [prices.value(v) for v in (-1234.4, -0.1, np.nan)] == ["−1,234", "0", "n/a"]
    assert (fixed(-1e-9), p_value(1e-5), p_value(np.nan)) == ("0.000", "<0.001", "n/a")
    assert Axis.of_bars([0.0123, None, -0.0004]).length(-0.0004) == "−0.0004"


@given(st.lists(st.floats(-(2.0**40), 2.0**40, width=32), min_size=1, max_size=8))
def test_an_axis_holds_its_values(values):
    for axis in ScaleFormat(False, None).axis(values), Axis.of_bars(values):
        assert axis.low <= min(values) <= max(values) <= axis.high
        assert axis.low < axis.high
