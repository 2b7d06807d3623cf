"""Both colour schemes, the size of touch targets, the definitions and axe-core's checks."""

import re

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.monitor.web.page.helpers import DEVICES, get_plot, show_state, wait_for_render

pytestmark = pytest.mark.xdist_group("page")

VIEWS = ("health", "record", "symbols", "rules", "portfolio", "overview")
# axe-core spends most of its time on the nodes of plots, which are images with a label.
FIND_VIOLATIONS = """async () => {
    const drawings = [...document.querySelectorAll(".plot > *")];
    const plots = drawings.map((drawing) => drawing.parentNode);
    drawings.forEach((drawing) => drawing.remove());
    const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
    plots.forEach((plot, index) => plot.append(drawings[index]));
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}"""
FIND_SMALL_TARGETS = """() => [...document.querySelectorAll("a, button, input, select, summary")]
    .filter((element) => element.checkVisibility())
    .filter((element) => Math.min(element.offsetWidth, element.offsetHeight) < 44)
    .map((element) => element.outerHTML)"""


def test_every_view_is_accessible(page, device, alerts):
    # The view of an alert includes the sections of Alerts and of Structure.
    states = [{"view": view} for view in VIEWS]
    states += [
        {"view": "symbols", "symbol": "CHIP1-USD"},
        {"alert": alerts["CrashPrecursor"]["id"]},
    ]
    page.evaluate(AXE_SCRIPT)
    for state in states:
        show_state(page, **state)
        page.evaluate("() => document.querySelector('#alert details')?.setAttribute('open', '')")
        assert page.evaluate(FIND_VIOLATIONS) == [], state
        width = page.evaluate("() => document.documentElement.scrollWidth")
        assert width == page.viewport_size["width"], state
        if device == "phone":
            assert page.evaluate(FIND_SMALL_TARGETS) == [], state


def test_page_and_charts_follow_the_scheme(page, device):
    def is_dark(color):
        return max(map(int, re.findall(r"\d+", color)[:3])) < 64

    show_state(page, view="structure")
    try:
        for scheme in "dark", "light":
            page.emulate_media(color_scheme=scheme)
            page.evaluate("() => new Promise(requestAnimationFrame)")
            wait_for_render(page)
            colors = page.locator("body, .card:visible .main-svg:first-child").evaluate_all(
                "(elements) => elements.map((each) => getComputedStyle(each).backgroundColor)"
            )
            assert list(map(is_dark, colors)) == [scheme == "dark"] * 5
            neutral_color = get_plot(page, "#matrix", "data[0].colorscale[1][1]")
            assert neutral_color == get_plot(page, "#matrix", "layout.paper_bgcolor")
    finally:
        page.emulate_media(color_scheme=DEVICES[device]["color_scheme"])


def test_term_shows_its_definition_beside_it(page):
    show_state(page)
    definition = page.locator("#definition")
    for name, expected_text in ("Top eigenvalue", "common factor"), ("Crash risk", "probability"):
        term = page.locator("#tiles").get_by_role("button", name=name)
        term.click()
        expect(definition).to_contain_text(expected_text)
        expect(definition).to_be_in_viewport(ratio=1)
        term_box, box = term.bounding_box(), definition.bounding_box()
        assert -box["height"] - 10 < box["y"] - term_box["y"] < term_box["height"] + 10
        page.keyboard.press("Escape")
        expect(definition).to_be_hidden()
