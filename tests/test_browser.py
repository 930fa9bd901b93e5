"""Reports in real Chromium, and in Firefox where it is installed."""

import ast
import dataclasses
import io
import os
import shutil
from pathlib import Path

import pytest
from planted_maps import half_map_result
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from results import HOSTILE, KINDS, result_of

import featsieve as fs

SAVED = Path(__file__).parent / "saved" / "1"
SWITCH_MEDIA = """([on, off]) => {
  for (const rule of [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules])) {
    const query = rule.media?.mediaText ?? "";
    if (query.includes(on)) rule.media.mediaText = "all";
    else if (query.includes(off)) rule.media.mediaText = "not all";
  }
}"""


def is_firefox(browser):
    return browser.browser_type.name == "firefox"


def emulate(page, setting):
    """Dark or print. A stock Firefox cannot be told to, so there the page's rules are switched."""
    if is_firefox(page.context.browser):
        page.evaluate(SWITCH_MEDIA, [setting, "screen" if setting == "print" else "print"])
    else:
        page.emulate_media(**{"media" if setting == "print" else "color_scheme": setting})


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def browser(request):
    found = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=found)
        elif Path(playwright.firefox.executable_path).exists():
            yield playwright.firefox.launch()
        elif stock := shutil.which("firefox") or shutil.which("firefox-esr"):
            # Playwright sees no load when a page comes back from Firefox's memory.
            reloading = {"browser.sessionhistory.max_total_viewers": 0}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=stock, firefox_user_prefs=reloading
            )
        else:
            pytest.skip("needs Firefox on PATH, or `playwright install firefox`")


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test on any console message, dialog or request."""
    faults, file = [], tmp_path / "report.html"

    def open_page(html, **options):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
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
    page = show(fs.load(SAVED / f"{kind}.json").to_html(), viewport={"width": 375, "height": 700})
    emulate(page, "dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("figure text").count() or kind == "channel_map"
    ink = page.evaluate("getComputedStyle(document.querySelector('figure text, h1')).color")
    assert ink == "rgb(230, 233, 237)"
    page.reload()
    emulate(page, "print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_the_table_sorts_searches_filters_and_opens_by_keyboard(show):
    page = show(fs.load(SAVED / "selection.json").to_html())
    page.get_by_role("button", name="Feature").last.press("Enter")
    assert listed(page) == ["twin", "kind", "b", "a"]
    page.get_by_label("Filter the table").select_option("redundant")
    assert listed(page) == ["twin"]
    page.locator("summary").press("Enter")
    assert "Stand-ins: a." in page.locator("details[open]").inner_text()
    page.get_by_label("Filter the table").select_option("")
    page.get_by_label("Search the table").fill("KIND")
    page.locator("summary").press("Enter")
    page.wait_for_selector("details[open] rect")
    assert (listed(page), page.locator("details[open] rect").count()) == (["kind"], 2)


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


def test_a_chosen_size_survives_going_back_and_printing(show):
    result = fs.load(SAVED / "selection.json")
    page = show(result.to_html())
    page.get_by_label("Try another size").select_option("1")
    page.goto("about:blank")
    page.go_back()
    assert page.get_by_label("Try another size").input_value() == "1"
    assert ast.literal_eval(page.locator("textarea").input_value()) == result.top(1)
    emulate(page, "print")
    assert page.locator("p.on-paper").inner_text().endswith(f". {result.top(1)[0]}")
    assert page.locator("th .on-paper").last.is_visible()


def test_search_ignores_separators_and_finds_stand_ins(show):
    result = fs.load(SAVED / "selection.json")
    rows = [dataclasses.replace(row, feature=f"The_{row.feature}_Area") for row in result.features]
    rows[-1] = dataclasses.replace(rows[-1], stand_ins=("The_b_Area",))
    kept = tuple(row.feature for row in rows if row.kept)
    page = show(dataclasses.replace(result, features=tuple(rows), selected=kept).to_html())
    page.get_by_label("Search the table").fill("the b area")
    assert set(listed(page)) == {"The_b_Area", rows[-1].feature}
    page.get_by_label("Search the table").fill("")
    page.get_by_label("Filter the table").select_option("kept")
    assert set(listed(page)) == set(kept)


def test_a_phone_hides_no_kept_name_and_links_lead_to_sections(show):
    result = fs.load(SAVED / "selection.json")
    rows = [dataclasses.replace(result.features[0], feature=f"long_name_{i}") for i in range(40)]
    many = dataclasses.replace(
        result, features=tuple(rows), selected=tuple(r.feature for r in rows)
    )
    page = show(many.to_html(), viewport={"width": 390, "height": 700})
    assert page.locator(".kept").evaluate("e => e.scrollHeight <= e.clientHeight")
    page.get_by_role("link", name="Every feature").click()
    assert abs(page.get_by_role("heading", name="Every feature").bounding_box()["y"]) < 100


@pytest.mark.slow
@pytest.mark.xdist_group("half map")
def test_the_map_shows_the_picked_feature_in_each_named_cell(show):
    result = half_map_result(0)
    page = show(result.to_html(), viewport={"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "km" in page.locator(".map svg").text_content()
    page.locator(".map select").select_option(label="rain, from 0 to above 0")
    page.locator(".map rect").first.hover()
    row = result.to_frame(by="place").query("feature == 'rain'").iloc[0]
    assert page.locator(".map [role=status]").inner_text().startswith(f"site 0: {row.effect:+.0%}")


def test_every_printed_page_of_the_table_has_its_headings(show, browser):
    if is_firefox(browser):
        pytest.skip("Playwright prints only in Chromium")
    result = fs.load(SAVED / "selection.json")
    rows = [dataclasses.replace(result.features[2], feature=f"spare{i}") for i in range(80)]
    page = show(dataclasses.replace(result, features=(*result.features, *rows)).to_html())
    texts = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages]
    with_rows = [text for text in texts if result.features[2].reason[:12] in text]
    assert len(with_rows) > 1 and all("Verdict" in text for text in with_rows)
