"""Reports in real Chromium."""

import ast
import dataclasses
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from results import HOSTILE, KINDS, result_of

import featsieve as fs

SAVED = Path(__file__).parent / "saved" / "1"


@pytest.fixture(scope="module")
def browser():
    found = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test on any console message, dialog or request."""
    faults, file = [], tmp_path / "report.html"

    def open_page(html, **options):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, faults.append)
        page.on(
            "request",
            lambda r: r.url == file.as_uri() or r.url.startswith("data:") or faults.append(r),
        )
        page.goto(file.as_uri())
        return page

    yield open_page
    assert not faults


def listed(page):
    return page.locator("section:last-of-type tbody summary").all_text_contents()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_fits_a_phone_in_the_dark(show, kind):
    page = show(
        fs.load(SAVED / f"{kind}.json").to_html(),
        viewport={"width": 375, "height": 700},
        color_scheme="dark",
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("figure text").count() or kind == "channel_map"
    ink = page.evaluate("getComputedStyle(document.querySelector('figure text, h1')).color")
    assert ink == "rgb(230, 233, 237)"
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_the_table_sorts_searches_filters_and_opens_by_keyboard(show):
    page = show(fs.load(SAVED / "selection.json").to_html())
    page.get_by_role("button", name="Feature").last.press("Enter")
    assert listed(page) == ["twin", "kind", "b", "a"]
    page.get_by_label("Filter by verdict").select_option("redundant")
    assert listed(page) == ["twin"]
    page.locator("summary").press("Enter")
    assert "Stand-ins: a." in page.locator("details[open]").inner_text()
    page.get_by_label("Filter by verdict").select_option("")
    page.get_by_label("Search the table").fill("KIND")
    page.locator("summary").press("Enter")
    page.wait_for_selector("details[open] circle")
    assert (listed(page), page.locator("details[open] circle").count()) == (["kind"], 2)


def test_choosing_a_size_shows_its_set_as_a_python_list(show):
    result = result_of("selection", HOSTILE)
    page = show(result.to_html())
    assert set(ast.literal_eval(page.locator("textarea").input_value())) == set(result.selected)
    page.locator("#size-1-of-8").click()
    assert ast.literal_eval(page.locator("textarea").input_value()) == result.top(1)
    assert f"{result.sizes[0].score:.3f}" in page.locator(".sizes option:checked").inner_text()
    page.get_by_role("button", name="Copy").click()
    page.get_by_label("Search the table").press("ControlOrMeta+V")
    assert ast.literal_eval(page.get_by_label("Search the table").input_value()) == result.top(1)


def test_thousands_of_long_names(show):
    result = fs.load(SAVED / "selection.json")
    idle = dataclasses.replace(result.features[2], verdict="irrelevant")
    rows = [
        dataclasses.replace(idle, feature=f"{'long_' * 30}{i}", rank=5 + i) for i in range(4990)
    ]
    page = show(dataclasses.replace(result, features=(*result.features, *rows)).to_html())
    assert len(listed(page)) == 200
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_label("Search the table").fill("long_4989")
    assert listed(page) == [rows[-1].feature]


def test_two_reports_in_one_notebook_keep_apart(show):
    page = show(2 * fs.load(SAVED / "selection.json")._repr_html_())
    first, second = page.frames[1:]
    first.get_by_label("Search the table").fill("predictable")
    assert (len(listed(first)), len(listed(second))) == (1, 4)
