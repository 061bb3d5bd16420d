"""The report in a real browser, and the exports in the readers that people use."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from parts import BINARY, Loadstone, Result, http_server
from playwright.sync_api import Browser, Page, Position, expect, sync_playwright

HOSTILE = "=1+1</script><script>alert(1)</script><img/src=x><a href='http://127.0.0.1:1/'>a</a><b>%{x}&amp;"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SWEEP = "--scenario D(8,4) --rate 20,40 --requests 30 --slo ttft.p99=60s"
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH: install Debian's chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def hostile(loadstone: Loadstone, tmp_path: Path) -> Result:
    """A sweep whose model has a hostile name."""
    with http_server([BINARY, "mock", "--port"], tmp_path, "--model", HOSTILE, "--ttft", "2ms", "--itl", "1ms") as url:
        return loadstone.run(url, SWEEP)


@contextmanager
def opened(browser: Browser, result: Result) -> Iterator[Page]:
    """The report, once it is drawn. It may log no error, open no dialog and ask for nothing but itself."""
    url = (result.folder / "report.html").as_uri()
    seen: list[str] = []
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda message: seen.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: seen.append(str(error)))
        page.on("dialog", lambda dialog: seen.append(dialog.message))
        page.on("request", lambda request: seen.append(request.url))
        page.goto(url)
        if figures := page.locator("figure").count():
            expect(page.locator("body")).to_have_attribute("data-drawn", str(figures))
        yield page
    assert seen == [url]


def test_every_chart_is_drawn_and_the_timeline_zooms_as_one(browser: Browser, loadstone: Loadstone, mock: str) -> None:
    with opened(browser, loadstone.run(mock, SWEEP)) as page:
        assert page.title() == "mock · loadstone"
        captions = set(page.locator("figcaption").all_text_contents())
        assert captions >= {"Time to first token", "Requests", "Server: requests", "Rate asked and achieved"}
        for figure in page.locator("figure").all():
            assert figure.locator(".scatterlayer .point").count() > 0, figure.locator("figcaption").inner_text()

        ranges = "[...document.querySelectorAll('.timeline .plot')].map((plot) => String(plot.layout.xaxis.range))"
        whole, areas = page.evaluate(ranges)[0], page.locator(".timeline .nsewdrag")
        start, end = Position(x=100, y=40), Position(x=300, y=40)
        areas.first.drag_to(areas.first, source_position=start, target_position=end, force=True)
        page.wait_for_function(f"(whole) => new Set({ranges}).size == 1 && {ranges}[0] != whole", arg=whole)
        page.wait_for_timeout(500)  # Or else the drag's release counts as the first click.
        areas.last.dblclick(force=True)
        page.wait_for_function(f"(whole) => {ranges}.every((range) => range == whole)", arg=whole)


def test_charts_follow_the_colour_scheme(browser: Browser, loadstone: Loadstone, mock: str) -> None:
    with opened(browser, loadstone.run(mock, "--scenario D(8,4) --concurrency 1 --requests 5")) as page:
        chart = page.locator(".main-svg").first
        expect(chart).to_have_css("background-color", "rgb(255, 255, 255)")
        page.emulate_media(color_scheme="dark")
        expect(chart).to_have_css("background-color", "rgb(25, 29, 38)")


def test_a_hostile_model_name_stays_text(browser: Browser, hostile: Result) -> None:
    with opened(browser, hostile) as page:
        assert page.locator("h1").text_content() == HOSTILE
        assert page.locator("img, a[href^=http]").count() == 0


def test_a_hostile_label_stays_text_in_legends_and_tooltips(browser: Browser, hostile: Result) -> None:
    # No option of a run names a line today, so the name is put in the page's data as the page would write it.
    report = hostile.folder / "report.html"
    report.write_text(report.read_text().replace('"20/s"', json.dumps(HOSTILE).replace("<", "\\u003c")))
    with opened(browser, hostile) as page:
        assert HOSTILE in page.locator(".legendtext").all_text_contents()
        page.locator(".scatterlayer .point").first.hover(force=True)
        expect(page.locator(".hovertext").first).to_contain_text(HOSTILE)
        assert page.locator("svg a").count() == 0


def test_a_refusal_shows_the_servers_words(browser: Browser, loadstone: Loadstone, mock: str) -> None:
    with opened(browser, loadstone.run(mock, SWEEP, "--model", HOSTILE, exits=3)) as page:
        expect(page.locator("#verdict strong")).to_have_text("Server failed")
        expect(page.locator("#verdict li")).to_contain_text(HOSTILE)


def test_exports_open_in_pandas_and_openpyxl(loadstone: Loadstone, hostile: Result) -> None:
    folder = hostile.folder
    for name in ["jsonl", "csv", "parquet", "xlsx"]:
        loadstone.command("export", folder, "--format", name)
    frames = {
        "jsonl": pd.read_json(folder / "requests.jsonl", lines=True),
        "csv": pd.read_csv(folder / "requests.csv"),
        "parquet": pd.read_parquet(folder / "requests.parquet"),
        "xlsx": pd.read_excel(folder / "result.xlsx", sheet_name="Requests"),
    }
    means = [stage["ms"]["tpot"]["mean"] for stage in hostile.summary["stages"]]
    for name, frame in frames.items():
        assert len(frame) == 60, name
        assert list(frame.groupby("stage")["tpot_ms"].mean()) == pytest.approx(means, abs=1e-4), name
        assert set(frame["model"]) == {"'" + HOSTILE if name == "csv" else HOSTILE}, name
    workbook = openpyxl.load_workbook(folder / "result.xlsx")
    assert workbook["Summary"]["B2"].value == HOSTILE
    assert {cell.data_type for sheet in workbook for row in sheet.iter_rows() for cell in row} == {"s", "n", "b"}
