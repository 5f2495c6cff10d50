"""The page, in a real browser, made from a table full of text that could be taken for code."""

import json
import re
import shutil
from pathlib import Path

import pytest

from proximum.reporting import points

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
    monkeypatch.setattr(points, "_MOST_BYTES", 6_000)
    numbers = report("loans.csv --target outcome")
    drawn = embedded()
    assert len(json.dumps(drawn, separators=(",", ":"))) <= 6_000
    assert {row["position"] for row in numbers["outliers"]["rows"]} < set(drawn["positions"])
    assert f"a sample of {len(drawn['ids'])} is drawn" in Path("report.html").read_text("utf-8")
