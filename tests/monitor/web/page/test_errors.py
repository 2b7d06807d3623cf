"""Outages, invalid addresses, a market without data, and markup in users' text."""

import pytest
from playwright.sync_api import expect

from tests.monitor.web.page.helpers import MARKUP_MARKET, MARKUP_SYMBOLS, expect_tone, show_state

pytestmark = pytest.mark.xdist_group("page")


def test_figure_matches_its_label_during_an_outage_and_loads_on_recovery(page):
    show_state(page, view="structure", matrix="pearson")
    page.route("**/api/**", lambda route: route.abort())
    expect(page.locator("#tone")).to_have_text("Unreachable")
    expect(page.locator("#matrix image")).to_have_count(1)
    page.select_option("[name=matrix]", "agreement")
    expect(page.locator("#matrix .message")).to_contain_text("as soon as the monitor responds")
    assert page.locator("#matrix image").count() == 0
    assert "Correlation" not in page.locator("#matrix").inner_text()
    page.get_by_role("link", name="Health").click()
    expect(page.locator("#health")).to_have_text("Feedunknown: the monitor cannot be reached")
    page.go_back()

    paths = []
    page.on("request", lambda request: paths.append(request.url.partition("?")[0].split("/")[-1]))
    page.unroute_all()
    expect(page.locator("#matrix .caption")).to_contain_text("move the same way")
    # The first poll that succeeds requests the figure. One more may have been aborted.
    assert paths[: paths.index("figure")].count("status") <= 2
    assert all("ERR_FAILED" in error for error in page.errors)
    page.errors.clear()


@pytest.mark.parametrize(
    ("state", "expected_text"),
    [
        ({"market": "nosuch"}, "There is no market named “nosuch”."),
        ({"time": "yesterday"}, "time=yesterday, which is not a time"),
        ({"view": "nosuch"}, "view=nosuch, which is not one of overview"),
    ],
)
def test_invalid_address_is_an_error(page, state, expected_text):
    show_state(page, **state)
    expect(page.locator("#sentence")).to_contain_text(expected_text)
    expect(page).to_have_title("Not found · comove")
    assert page.locator("#cards > :visible, #firing a").count() == 0
    page.get_by_role("link", name="new Warming up").click()
    expect_tone(page, "warming")


@pytest.mark.parametrize("device", ["desktop"])
def test_missing_data_is_explained(page):
    show_state(page, alert="0123")
    expect(page.locator("#alert")).to_contain_text("no alert with the id 0123")
    show_state(page, market="new")
    expect(page.locator("#tiles b").first).to_have_text("\N{EN DASH}")
    for view, section, expected_text in (
        ("structure", "#matrix", "Not enough data yet."),
        ("portfolio", "#portfolio", "has no holdings"),
        ("rules", "#rules", "has no rules"),
        ("record", "#track-record", "No alert has fired."),
    ):
        show_state(page, market="new", view=view)
        expect(page.locator(section)).to_contain_text(expected_text)
    assert page.locator("#matrix image").count() == 0


@pytest.mark.parametrize("device", ["phone"])
def test_markup_in_names_is_rendered_as_text(page, client):
    feed_status = client.markets[MARKUP_MARKET].feed.status
    feed_status.rejected_symbols["<u>R</u>"] = "<s>unknown</s>"
    feed_status.stale_reason = "<script>f()</script>"
    for state, section, expected_texts in (
        ({"view": "health"}, "#exclusions", ["<s>unknown</s> (1)<u>R</u>"]),
        ({"view": "structure"}, "#matrix .plot", MARKUP_SYMBOLS),
        ({"view": "structure"}, "#molecules .plot", MARKUP_SYMBOLS[:1]),
        ({"view": "symbols"}, "#clusters", MARKUP_SYMBOLS),
        ({"view": "symbols", "symbol": MARKUP_SYMBOLS[1]}, "#partners", MARKUP_SYMBOLS[:1]),
        ({"view": "alerts"}, "#sentence", [feed_status.stale_reason]),
    ):
        show_state(page, market=MARKUP_MARKET, **state)
        for text in expected_texts:
            expect(page.locator(section)).to_contain_text(text)
        assert page.locator("img, i, u, s, body script, svg a, a[href='/x']").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") == 390
    page.locator("#firing").get_by_role("link", name="FeedStale").click()
    expect(page.locator("#alert")).to_contain_text(feed_status.stale_reason)
    expect(page.locator("#markets")).to_contain_text(MARKUP_MARKET)
    expect(page.locator("#simulated")).to_be_in_viewport()
    assert "default-src 'none'; script-src 'self';" in page.security_policy
