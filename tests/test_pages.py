"""The pages in a real browser, with no network."""

import base64
import csv
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from tests.report_rig import SENSOR_NAMES, STATE_NAMES, read_number, results

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 700}
A4 = {"width": 703, "height": 1017}  # inside the page's margins
CHARTS = {"run": 12, "faults": 12, "field": 14, "linear": 12, "log": 9, "design": 3, "compare": 5, "plan": 2}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, kind, viewport=LAPTOP, **options):
    """The page by itself, as when it is sent to someone."""
    requests, errors = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        browser.new_context(offline=True, viewport=viewport, **options) as context,
    ):
        address = Path(shutil.copy(results(kind) / "report.html", folder)).as_uri()
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(address)
        yield page
    assert (requests, errors) == ([address], [])


def point_at(page, selector, across=0.5):
    """Moves the pointer to a share of the way across an element, whatever covers it. Returns the place."""
    element = page.locator(selector).first
    element.scroll_into_view_if_needed()
    settle(page)
    box = element.bounding_box()
    place = box["x"] + across * box["width"], box["y"] + box["height"] / 2
    page.mouse.move(*place)
    return place


def settle(page):
    page.evaluate(
        "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
    )


def ticks(page, chart):
    return [read_number(text) for text in page.locator(f"#{chart} .x-ticks text").all_text_contents()]


# Whatever reaches past the right or left edge: of the window, or for a chart's words, of the chart.
CUT_OFF = """() => [...document.querySelectorAll('figure > svg, text, td, th, button')].filter(each => {
    const own = each.getBoundingClientRect();
    const holder = each.matches('text') ? each.closest('figure > svg') : document.body;
    const frame = holder.getBoundingClientRect();
    return own.width && (own.left < frame.left - 1 || own.right > frame.right + 1);
}).map(each => each.textContent.slice(0, 40))"""
SMALLEST_LETTERS = """() => Math.min(...[...document.querySelectorAll('figure > svg')].map(
    chart => chart.getAttribute('font-size') * chart.getScreenCTM().a))"""


@needs_chromium
@pytest.mark.parametrize(("kind", "charts"), CHARTS.items())
def test_nothing_is_cut_off_on_a_laptop_a_phone_or_paper(browser, kind, charts):
    with opened(browser, kind) as page:
        assert page.locator("figure > svg").count() >= charts
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for viewport, media in ((LAPTOP, "screen"), (PHONE, "screen"), (A4, "print")):
            page.emulate_media(media=media)
            page.set_viewport_size(viewport)
            settle(page)
            assert page.evaluate(CUT_OFF) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
            assert page.evaluate(SMALLEST_LETTERS) > 9.5


@needs_chromium
def test_on_a_phone_each_cell_of_a_wide_table_has_its_heading(browser):
    with opened(browser, "compare", PHONE) as page:
        headings = page.locator(".sortable tbody tr:first-child td").evaluate_all(
            "cells => cells.map(cell => JSON.parse(getComputedStyle(cell, '::before').content))"
        )
        assert len(headings) > 10
        assert headings == page.locator(".sortable th").all_text_contents()


@needs_chromium
@pytest.mark.parametrize("kind", CHARTS)
def test_every_chart_is_saved_from_the_page_alone(browser, kind):
    with opened(browser, kind) as page:
        for figure in page.locator("figure").all():
            with page.expect_download() as saving:
                figure.get_by_role("button", name="Save as SVG").click()
            assert saving.value.suggested_filename == f"{figure.get_attribute('id')}.svg"
            words = [
                each.text or "" for each in ElementTree.parse(saving.value.path()).iterfind(".//{*}text")
            ]
            assert words == figure.locator("svg text").all_text_contents()
            page.wait_for_timeout(150)  # Chromium drops a page's eleventh download within a second


@needs_chromium
def test_a_dark_page_has_light_ink_and_still_saves_light_pictures(browser):
    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{style}")
        return max(map(int, re.findall(r"\d+", colour)))

    with opened(browser, "faults", color_scheme="dark") as page:
        assert brightness("body", "backgroundColor") < 50 < 200 < brightness("body", "color")
        assert brightness("#belief rect", "fill") < 50 < 200 < brightness("#belief text", "fill")
        with page.expect_download() as saving:
            page.locator("#belief").get_by_role("button", name="Save as PNG").click()
        picture = base64.b64encode(Path(saving.value.path()).read_bytes()).decode()
        colours = page.evaluate(
            """async picture => {
                const image = Object.assign(new Image(), {src: `data:image/png;base64,${picture}`});
                await image.decode();
                const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
                canvas.drawImage(image, 0, 0);
                const pixels = canvas.getImageData(0, 0, image.width, image.height).data;
                return [...new Set(new Uint32Array(pixels.buffer))];
            }""",
            picture,
        )
        assert colours[0] == 0xFFFFFFFF and len(colours) > 20


@needs_chromium
@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
def test_a_time_chart_reads_out_the_epoch_under_the_pointer_at_any_zoom(browser, viewport):
    log = pl.read_parquet(results("faults") / "epochs.parquet")

    def epoch_read_out():
        said = page.locator("#hover").inner_text()
        epoch = int(re.match(r"Epoch (\d+)", said)[1])
        assert read_number(re.search(r"Server: (\S+)", said)[1]) == pytest.approx(
            log["kl"][epoch], 0.006, 1e-12
        )
        return epoch

    with opened(browser, "faults", viewport) as page:
        band = "#error-over-time [aria-label^='An outage']"
        point_at(page, band, 0.52)
        assert epoch_read_out() == 40
        assert "An outage cut off the sink from 30 s to 50 s" in page.locator("#hover").inner_text()
        point_at(page, band, -0.5)
        page.mouse.down()
        point_at(page, band, 1.5)
        page.mouse.up()
        assert (
            19 <= ticks(page, "error-over-time")[0] <= 30 and 50 <= ticks(page, "error-over-time")[-1] <= 61
        )
        page.mouse.move(*point_at(page, "#error-over-time .x-ticks text:text-is('40')"))
        assert epoch_read_out() in (39, 40)
        chart = page.locator("#error-over-time")
        chart.get_by_role("button", name="Later").click()
        assert ticks(page, "error-over-time")[0] >= 39
        chart.get_by_role("button", name="Show all").click()
        assert ticks(page, "error-over-time")[:: len(ticks(page, "error-over-time")) - 1] == [0, 200]


@needs_chromium
def test_a_tap_shows_figures_on_a_phone(browser):
    with opened(browser, "log", PHONE, has_touch=True, is_mobile=True) as page:
        page.locator("#readings-1 > svg").scroll_into_view_if_needed()
        settle(page)
        page.locator("#readings-1 > svg").tap()
        assert re.search(r"Reading: [\d.]+\nEstimate: [\d.]+ ± ", page.locator("#hover").inner_text())


@needs_chromium
@pytest.mark.parametrize(
    ("kind", "mark", "expected"),
    [
        ("faults", "#map-energy [aria-label*='Died']", "Died at 2 min"),
        ("faults", "#map-energy .marks > circle:last-child", "Lifetime: "),  # the first battery's ring
        ("field", "#field-mistakes [role=img]", "True: "),
        ("plan", "figure .marks > circle[fill=none]", "Information lost: "),  # the winner's ring
        ("design", "#design-error .marks > path:last-child", "Design error: "),  # the chosen link
    ],
)
def test_the_marks_that_matter_most_answer_the_pointer(browser, kind, mark, expected):
    with opened(browser, kind) as page:
        point_at(page, mark)
        assert page.locator("#hover").is_visible()
        assert expected in page.locator("#hover").inner_text()


@needs_chromium
def test_names_stay_text_on_the_page(browser):
    with opened(browser, "run") as page:
        assert page.title().endswith("with CSMA · Run")
        assert page.locator("script").count() == 1
        assert page.locator("details td:first-child").all_text_contents()[:4] == SENSOR_NAMES
        assert set(SENSOR_NAMES) <= set(page.locator("#traffic-by-node text").all_text_contents())
        lanes = page.locator("#belief text").all_text_contents()
        assert set(STATE_NAMES[1:]) <= set(lanes)
        assert any(label.startswith("<script>") for label in lanes)
        point_at(page, "#map-traffic [role=img]")
        assert page.locator("#hover").inner_text().startswith("<script> (sensor")
        point_at(page, "#belief > svg")
        assert any(f"True state: {name} (" in page.locator("#hover").inner_text() for name in STATE_NAMES)


def test_names_stay_text_in_a_spreadsheet():
    with (results("run") / "nodes.csv").open(newline="", encoding="utf-8") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names[:4] == ["<script>", "'=1+1", *SENSOR_NAMES[2:]]


@needs_chromium
def test_sorting_orders_by_value_and_leaves_failed_rows_last(browser):
    with opened(browser, "compare") as page:
        column = page.locator(".sortable th").all_text_contents().index("Information lost")
        for is_descending in (False, True):
            page.get_by_role("button", name="Information lost").click()
            cells = page.locator(f".sortable td:nth-child({column + 1})").all_text_contents()
            losses = [read_number(cell) for cell in cells[:-2]]
            assert len(set(losses)) > 4
            assert losses == sorted(losses, reverse=is_descending)
            assert all(cell.startswith("Not run: ") for cell in cells[-2:])


@needs_chromium
def test_pointing_at_a_mark_shows_its_figures(browser):
    with opened(browser, "compare") as page:
        point_at(page, "#lost-against-bits [aria-label^='bits = 1, loss = 0.3']")
        assert "Information lost: " in page.locator("#hover").inner_text()
        page.locator("h1").hover()
        assert page.locator("#hover").is_hidden()
