"""The page, in a real browser, made from a table full of text that could be taken for code."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from proximum.reporting import analysis, map_data

SCRIPT = "</script><script>window.ran = 1</script>"
IMAGE = "<img src=x onerror='window.ran = 1'>"
FORMULA = "`a` + I(1/0) $\\frac$ {{ 7*7 }} \x1b[31m"


@pytest.fixture
def hostile(loans, run):
    loans["loan"] = IMAGE + loans["loan"]
    loans["outcome"] = loans["outcome"].replace({"bad": SCRIPT, "good": '$x^$ "好"'})
    names = {"outcome": SCRIPT, "sex": FORMULA, "income": IMAGE}
    loans.rename(columns=names).to_csv("a&<b>.csv", index=False)
    outcome = run("report a&<b>.csv --id loan", "--target", SCRIPT, "--audit", FORMULA)
    assert (outcome.status, outcome.err) == (0, "")
    return outcome


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page()
        browser.close()


def embedded():
    html = Path("report.html").read_text("utf-8")
    return json.loads(re.search(r'id="points">(.*?)</script>', html)[1])


def test_the_terminal_gets_no_control_codes(hostile):
    assert "\x1b" not in hostile.out
    assert "I(1/0) $\\frac$ {{ 7*7 }} \\x1b[31m" in hostile.out


@pytest.mark.usefixtures("hostile")
def test_the_page_works_alone_and_runs_no_text(page, loans):
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := Path("report.html").resolve().as_uri())
    assert SCRIPT in page.inner_text("#findings")
    assert SCRIPT in page.inner_text("#legend")

    canvas = page.locator("canvas")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    page.select_option("#colour", label="region")
    assert page.locator("#legend span").all_inner_texts() == ["east", "north", "south"]
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before
    page.select_option("#colour", label=IMAGE)
    assert str(loans["income"].max()) in page.inner_text("#legend")

    # The dot that is furthest from any other, so that the pointer cannot miss it.
    places = [complex(*place) for place in page.evaluate("places")]
    at = max(range(len(places)), key=lambda i: sorted(abs(places[i] - p) for p in places)[1])
    canvas.hover(position={"x": places[at].real, "y": places[at].imag})
    assert page.inner_text("#row h3") == f"Row {loans['loan'][at]}"
    assert str(loans["debt ratio"][at]) in page.inner_text("#row")

    link = page.locator("#outliers a").first
    link.click()
    assert page.inner_text("#row h3") == f"Row {link.inner_text()}"

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("window.ran") is None
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_a_page_that_would_be_too_large_draws_fewer_rows(loans, report, monkeypatch):
    monkeypatch.setattr(map_data, "_MOST_BYTES", 6_000)
    numbers = report("loans.csv --target outcome")
    drawn = embedded()
    assert len(json.dumps(drawn, separators=(",", ":"))) <= 6_000
    assert {row["position"] for row in numbers["outliers"]["rows"]} < set(drawn["positions"])
    assert f"a sample of {len(drawn['ids'])} is drawn" in Path("report.html").read_text("utf-8")


# The colour at the middle of each dot that no other dot covers, with the dot's label.
DOTS = """() => {
  const column = data.columns[select.value];
  const apart = (a, b) => a === b || Math.hypot(a[0] - b[0], a[1] - b[1]) > 7;
  return places.flatMap((place, at) => places.every(other => apart(place, other))
    ? [[column.labels[column.codes[at]], [...context.getImageData(...place, 1, 1).data]]]
    : []);
}"""


def colours_by_label(page):
    colours = {}
    for label, colour in page.evaluate(DOTS):
        colours.setdefault(label, set()).add(tuple(colour))
    return colours


def legend_colours(key):
    """Return the opaque colours of a legend's dot, or along its bar."""
    background = key.locator("i").evaluate("swatch => swatch.style.background")
    found = re.findall(r"rgb\((\d+), (\d+), (\d+)\)", background)
    return [(*map(int, colour), 255) for colour in found]


def test_common_extremes_have_the_colours_at_the_ends_of_the_legend(loans, run, page):
    fees = np.random.default_rng(1).normal(1, 5, len(loans)).clip(0, 4.5).round(2)
    loans.assign(fees=fees).to_csv("loans.csv", index=False)
    assert run("report loans.csv --target outcome").status == 0
    page.goto(Path("report.html").resolve().as_uri())
    page.select_option("#colour", label="fees")
    bar, dots = legend_colours(page.locator("#legend span")), colours_by_label(page)
    assert page.inner_text("#legend") == "04.5 (by rank)"  # the bar stands between the two
    assert (dots["0"], dots["4.5"]) == ({bar[0]}, {bar[-1]})


def test_after_going_back_the_selector_the_legend_and_the_dots_agree(loans, run, page):
    assert run("report loans.csv --target outcome").status == 0
    Path("other.html").write_text("<p>Another page</p>")
    page.goto(Path("report.html").resolve().as_uri())
    page.select_option("#colour", label="region")
    page.goto(Path("other.html").resolve().as_uri())
    page.go_back()
    page.evaluate("new Promise(done => setTimeout(done, 200))")  # forms are restored last
    keys = page.locator("#legend span").all()
    legend = {key.inner_text(): set(legend_colours(key)) for key in keys}
    assert set(legend) == set(loans[page.inner_text("#colour option:checked")])
    assert colours_by_label(page) == legend


def test_a_community_that_is_not_drawn_shifts_no_colours(loans, report, monkeypatch):
    monkeypatch.setattr(map_data, "_MOST_POINTS", 0)
    monkeypatch.setattr(analysis, "LISTED", 1)
    numbers = report("loans.csv --target income")
    drawn = embedded()
    communities = [numbers["rows"]["community"][at] for at in drawn["positions"]]
    assert len(set(communities)) < len(numbers["communities"]["groups"])
    assert drawn["columns"][0]["codes"] == [number - 1 for number in communities]
    assert len(drawn["columns"][0]["labels"]) == len(numbers["communities"]["groups"])
