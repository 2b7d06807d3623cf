"""The page of a service that runs fast, loses its feed, needs a token or stops."""

import re

import pytest
from playwright.sync_api import expect

from tests.monitor.web.client import ControlledFeed, run_service
from tests.monitor.web.page.helpers import expect_tone, open_page
from tests.support.processes import ComoveProcess
from tests.support.servers import run_simulated_exchange

pytestmark = pytest.mark.xdist_group("page")


def test_demo_page_updates_shows_alerts_and_reports_shutdown(browser):
    with ComoveProcess("demo") as demo, open_page(browser, demo.url) as page:
        expect(page.locator("#simulated")).to_be_visible()
        expect(page.locator("#tiles")).to_contain_text("against a base rate of")
        age = page.locator("#age")
        expect(age).not_to_have_text(age.inner_text())
        expect_tone(page, "alarm")
        page.locator("#firing").get_by_role("link", name="CrashPrecursor").click()
        expect(page.locator("#alert")).to_contain_text(re.compile("Simulated.*Threshold", re.S))
        for selector in "#timeline .shapelayer path", "#matrix image", "#spectrum .point":
            expect(page.locator(selector).first).to_be_attached()
        expect(page.locator("#molecules")).to_contain_text(re.compile("Atoms|No group"))
        assert page.errors == []

        assert demo.stop() == 0
        assert "Traceback" not in demo.stderr
        assert "leaked" not in demo.stderr
        expect(page.locator("#sentence")).to_contain_text("cannot be reached")
        expect_tone(page, "stale")
        expect(page.locator("#markets")).to_contain_text("Unreachable")
        expect(page).to_have_title("Unreachable · comove")
        # The browser logs each refused connection as an error.
        page.close()
        page.errors.clear()


def test_page_is_stale_until_an_idle_feed_resumes(browser, tmp_path):
    config_path = tmp_path / "comove.toml"
    config_path.write_text('[[markets]]\nstale_after = "3s"\nshort_window = 30\nlong_window = 60\n')
    flags = ("--config", config_path, "--state", tmp_path / "state", "--history", "6d")
    with (
        run_simulated_exchange(1, start_block=-500) as exchange,
        ComoveProcess("watch", *exchange.flags, *flags) as monitor,
        open_page(browser, monitor.url) as page,
    ):
        live_tones = re.compile("calm|caution|alarm")
        expect_tone(page, live_tones)
        exchange.faults.silent = True
        expect(page.locator("#firing")).to_contain_text("FeedStale")
        expect(page.locator("#sentence")).to_contain_text("no warning can be given")
        expect_tone(page, "stale")
        expect(page.locator("#tiles")).to_have_css("filter", "grayscale(1)")
        exchange.faults.silent = False
        expect_tone(page, live_tones)
        page.locator("#recent-alerts").get_by_role("link", name="FeedStale").first.click()
        expect(page.locator("#alert")).to_contain_text("Market data has resumed")


def test_page_switches_between_markets_with_token_authentication(browser, monkeypatch):
    monkeypatch.setenv("COMOVE_TOKEN", "s3cret")
    feeds = {"old": ControlledFeed(), "new & thin": ControlledFeed(history_count=9, simulated=True)}
    credentials = {"username": "", "password": "s3cret"}
    with (
        run_service(feeds) as client,
        open_page(browser, client.url, http_credentials=credentials) as page,
    ):
        expect_tone(page, "calm")
        expect(page.locator("#simulated")).to_be_hidden()
        feeds["old"].has_open_block = True
        expect(page.locator("#tiles")).to_contain_text(re.compile(r"provisional [\d.]+%"))
        page.get_by_role("link", name="new & thin Warming up").click()
        expect_tone(page, "warming")
        expect(page.locator("#simulated")).to_be_visible()
