"""The page, in a real browser."""

import re
import shutil

import numpy as np
import page_cases
import pytest
from page_cases import FORMULA, IMAGE, SCRIPT, embedded

import proximum
from proximum.reporting.number_formats import percent
from proximum.reporting.page import to_html

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
PAPER_MM = {"A4": 210, "Letter": 215.9}
MARGIN_MM = 14

# The colour at the middle of each dot that no other dot covers, with the dot's value.
DOTS = """() => {
  const places = data.ids.map((_, dot) => view.place(dot));
  const density = canvas.width / view.width;
  const apart = (a, b) => a === b || Math.hypot(a[0] - b[0], a[1] - b[1]) > 7;
  const colour = ([x, y]) => [...view.context.getImageData(x * density, y * density, 1, 1).data];
  return places.flatMap((place, dot) => places.every((other) => apart(place, other))
    ? [[valueOf(colouring(), dot), colour(place)]] : []);
}"""

# Text that leaves the page or its cell, and numbers that are broken over two lines.
CUT = """(width) => {
  const cut = [], range = document.createRange();
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (!text.data.trim() || !text.parentElement.checkVisibility()) continue;
    range.selectNodeContents(text);
    const { left, right } = range.getBoundingClientRect();
    const cell = text.parentElement.closest("td, th, dd")?.getBoundingClientRect();
    const isOut = (box) => box && (left < box.left - 1 || right > box.right + 1);
    if (isOut({ left: 0, right: width }) || isOut(cell)) cut.push(text.data);
    for (const number of text.data.matchAll(/(?<!\\S)[−+]?\\d[\\d,.]*%?(?!\\S)/g)) {
      range.setStart(text, number.index);
      range.setEnd(text, number.index + number[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) cut.push(number[0]);
    }
  }
  return cut;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page, which must then log no error and ask for no other file."""
    pages, errors, requests = [], [], []

    def opened(html=None, **device):
        path = tmp_path / "report.html"
        path.write_text(html or page_cases.html_of("plain"), "utf-8")
        pages.append(page := browser.new_page(**device))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", tmp_path.as_uri()))] == []


def find(page, text):
    page.locator("#search").fill(text)
    page.locator("#search").press("Enter")


def place_of(page, dot):
    return np.array(page.evaluate("(dot) => view.place(dot)", dot))


def on_screen(page, dot):
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    return place_of(page, dot) + np.array([box["x"], box["y"]], float)


def loneliest_dot():
    data = embedded(page_cases.html_of("plain"))
    places = np.array(data["x"]) + 1j * np.array(data["y"])
    dot = int(np.sort(abs(places[:, None] - places))[:, 1].argmax())
    return dot, data["ids"][dot]


def colours_by_value(page):
    colours = {}
    for value, colour in page.evaluate(DOTS):
        colours.setdefault(value, set()).add(tuple(colour))
    return colours


def colours_of(key):
    """Return the colours of a legend's dot, or along its bar."""
    background = key.locator("i").evaluate("swatch => getComputedStyle(swatch).background")
    found = re.findall(r"rgb\((\d+), (\d+), (\d+)\)", background)
    return [(*map(int, colour), 255) for colour in found]


def legend(page):
    return {key.inner_text(): set(colours_of(key)) for key in page.locator("#legend .key").all()}


def test_a_row_that_is_found_shows_its_values_segment_and_nearest_rows(opened):
    page, contents = opened(), page_cases.plain()._contents
    X, y, _ = page_cases.loans()
    find(page, " l123 ")
    assert page.inner_text("#row-title") == "Row L123"
    facts = dict(
        zip(*(page.locator(f"#row {t}").all_inner_texts() for t in ("dt", "dd")), strict=True)
    )
    assert {name: facts[name] for name in X} == X.loc["L123"].astype(str).str.removesuffix(
        ".0"
    ).to_dict()
    assert facts["outcome"] == y["L123"]
    predicted = facts[contents.numbers.scale.prediction].strip("<>%")
    assert float(predicted) == pytest.approx(100 * contents.drawn.prediction[123], abs=0.1)
    segment = contents.numbers.segments.groups[contents.drawn.segment[123] - 1]
    assert page.inner_text("#row .rule") == f"Segment {segment.segment} {segment.rule}"

    prox = proximum.as_proximity(page_cases.forest(X, y), X)
    nearest = proximum.neighbors(prox, k=5).query("row == 'L123'")["neighbor"].tolist()
    assert page.locator("#nearest-rows th").all_inner_texts() == nearest
    apart = proximum.contrast(prox, "L123", nearest[-1])["separation"]
    first = page.locator("#nearest-rows tr").last.locator("li").first
    column = first.locator("b").inner_text()
    assert apart[column] == pytest.approx(apart.max())
    assert first.inner_text().endswith(f"({percent(apart[column])})")

    page.locator("#nearest-rows button").first.click()
    assert page.inner_text("#row-title") == f"Row {nearest[0]}"


def test_part_of_an_id_offers_rows_and_an_unknown_id_is_said_to_be(opened):
    page = opened()
    find(page, "L12")
    assert not page.is_visible("#row-title")
    assert page.locator("#matches button").all_inner_texts() == [f"L12{at}" for at in range(8)]
    page.click("#matches button >> text=L125")
    find(page, "nobody")
    assert "No row on the map has the id “nobody”" in page.inner_text("#matches")
    assert page.inner_text("#row-title") == "Row L125"


def test_a_selection_stays_until_it_is_changed(opened):
    page, (dot, name) = opened(), loneliest_dot()
    page.mouse.click(*on_screen(page, dot))
    assert page.inner_text("#row-title") == f"Row {name}"
    page.mouse.move(*on_screen(page, dot - 1))
    assert page.is_visible("#tip")
    page.locator("canvas").click(position={"x": 3, "y": 200})  # in the margin, on no dot
    page.select_option("#colour", label="region")
    page.click("#zoom-in")
    assert page.inner_text("#row-title") == f"Row {name}"
    page.click("#clear")
    assert not page.is_visible("#row-title")


def test_zoom_keeps_the_point_under_the_wheel_and_a_drag_selects_nothing(opened):
    page, (dot, _) = opened(), loneliest_dot()
    page.mouse.move(*(pointer := on_screen(page, dot)))
    here, other = place_of(page, dot), place_of(page, dot - 1)
    page.mouse.wheel(0, -200)
    page.wait_for_selector("text=Zoomed 2.0×")
    assert place_of(page, dot) == pytest.approx(here, abs=3)
    assert place_of(page, dot - 1) - place_of(page, dot) == pytest.approx(2 * (other - here))

    before, step = place_of(page, dot), 20 * np.sign(page.evaluate("view.middle") - here)
    page.mouse.down()
    page.mouse.move(*(pointer + step))
    page.mouse.up()
    assert place_of(page, dot) == pytest.approx(before + step, abs=1)
    assert not page.is_visible("#row-title")
    page.click("#reset")
    assert place_of(page, dot) == pytest.approx(here)


def test_the_keyboard_moves_zooms_and_selects(opened):
    page = opened()
    page.focus("#reset")
    for key in "Tab", "+", "+":
        page.keyboard.press(key)
    assert page.inner_text("#zoom") == "Zoomed 4.0×"
    before = place_of(page, 0)
    page.keyboard.press("ArrowRight")
    assert place_of(page, 0)[0] < before[0]
    page.keyboard.press("Enter")
    assert page.inner_text("#row-title").startswith("Row L")
    for key in "Escape", "0":
        page.keyboard.press(key)
    assert (page.is_visible("#row-title"), page.inner_text("#zoom")) == (False, "")


def test_the_dots_have_the_colours_of_the_legend(opened):
    page = opened()
    page.select_option("#colour", label="region")
    assert list(legend(page)) == ["east", "north", "south"]
    assert colours_by_value(page) == legend(page)

    page.select_option("#colour", label="fees")  # many rows have its lowest and its highest value
    bar, dots = colours_of(page.locator("#legend .ramp")), colours_by_value(page)
    ticks = page.locator("#legend .tick span").all_inner_texts()
    assert (ticks[0], ticks[-1]) == ("0", "4.5")
    assert len(ticks) > 2
    assert (dots["0"], dots["4.5"]) == ({bar[0]}, {bar[-1]})


def test_back_restores_the_colours_the_selection_and_the_zoom(opened, tmp_path):
    page = opened()
    (other := tmp_path / "other.html").write_text("<p>Another page</p>")
    page.select_option("#colour", label="region")
    find(page, "L042")
    before = page.evaluate("canvas.toDataURL()")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_timeout(200)  # forms are restored last
    assert page.inner_text("#colour option:checked") == "region"
    assert list(legend(page)) == ["east", "north", "south"]
    assert page.inner_text("#row-title") == "Row L042"
    assert page.evaluate("canvas.toDataURL()") == before


def test_a_listed_row_leads_to_the_map_and_back_to_the_list(opened):
    page, expect = opened(), pytest.importorskip("playwright.sync_api").expect
    link = page.locator("#labels a").first
    link.click()
    assert page.inner_text("#row-title") == f"Row {link.inner_text()}"
    expect(page.locator("canvas")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()


def test_a_phone_taps_and_pinches(opened):
    page, (dot, name) = opened(**PHONE), loneliest_dot()
    page.touchscreen.tap(*on_screen(page, dot))
    assert page.inner_text("#row-title") == f"Row {name}"
    touch, y = page.context.new_cdp_session(page), page.locator("canvas").bounding_box()["y"] + 170
    for event, reach in ("touchStart", 20), ("touchMove", 40), ("touchMove", 60):
        fingers = [{"x": 180 + side * reach, "y": y} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": fingers})
    page.wait_for_selector("text=Zoomed 3.0×")


@pytest.mark.parametrize("case", ["plain", "marked_up", "wide"])
def test_nothing_is_cut_off_at_any_width(opened, case):
    page = opened(page_cases.html_of(case))
    page.locator("#unusual a").first.click()
    for width in 1280, 880, 600, 360:
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(CUT, width) == [], width


@pytest.mark.parametrize("paper", PAPER_MM)
@pytest.mark.parametrize("case", ["plain", "wide"])
def test_print_cuts_no_cell_and_gives_no_instruction_for_a_screen(opened, case, paper):
    page = opened(page_cases.html_of(case))
    instruction = r"(?i)\b(select|click|tap|scroll|drag|zoom|wheel|keys|find|clear|colour by)\b"
    assert re.search(instruction, page.inner_text("#map"))
    page.emulate_media(media="print")
    assert re.findall(instruction, page.inner_text("body")) == []

    page.locator("#unusual a").first.click()
    width = int((PAPER_MM[paper] - 2 * MARGIN_MM) / 25.4 * 96)
    page.set_viewport_size({"width": width, "height": 1000})
    assert page.evaluate(CUT, width) == []
    scrolled = """[...document.querySelectorAll("main *")].filter((box) =>
      getComputedStyle(box).overflow !== "visible" && box.scrollHeight > box.clientHeight + 1)"""
    assert page.evaluate(scrolled) == []
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) <= 20


def test_users_text_stays_text(opened):
    page = opened(page_cases.html_of("marked_up"))
    for part in "h1", "#segments", "#labels":
        assert SCRIPT in page.inner_text(part)
    assert FORMULA in page.inner_text("#audit")
    assert IMAGE in page.inner_text("#shift")
    page.select_option("#colour", label="region")
    assert f"{SCRIPT}east" in legend(page)
    find(page, f"{IMAGE}L00")
    page.locator("#matches button").first.click()
    assert page.inner_text("#row-title") == f"Row {IMAGE}L000"
    assert FORMULA in page.inner_text("#row")
    page.mouse.move(*on_screen(page, 0))
    assert IMAGE in page.inner_text("#tip")
    assert page.evaluate("[...document.images].map((one) => one.naturalWidth > 0)") == [True, True]
    assert page.evaluate("window.ran") is None


def test_links_stay_within_a_notebooks_frame(opened):
    page = opened(page_cases.plain()._repr_html_())
    frame = page.frame_locator("iframe")
    link = frame.locator("#labels a").first
    link.click()
    assert frame.locator("#row-title").inner_text() == f"Row {link.inner_text()}"
    frame.locator("nav >> text=Audit").click()
    pytest.importorskip("playwright.sync_api").expect(
        frame.locator("#audit h2")
    ).to_be_in_viewport()


def test_a_page_of_aggregates_has_no_map(opened):
    page = opened(to_html(page_cases.plain(rows=False)._contents))
    assert page.locator("canvas, [data-position]").count() == 0
    for link in page.locator("nav a").all():
        assert page.locator(link.evaluate("link => link.hash")).count() == 1
