"""The notices of `CrashPrecursor` in the store, the API and the page."""

import numpy as np
from playwright.sync_api import expect

from tests.monitor.web.client import ControlledFeed, run_service
from tests.monitor.web.page.helpers import open_page
from tests.support.markets import compute_prices, simulate_returns


def test_crash_after_the_resolution_is_reported_with_its_warning(browser, tmp_path):
    returns = simulate_returns(0, 400, 12, correlation=0.0)
    returns[200:230] *= 10
    # The index is constant, except for a dip during the surge and a crash after the resolution.
    returns -= np.log(np.exp(returns).mean(axis=1, keepdims=True))
    returns[220:226] -= 0.02
    returns[290] -= 0.3
    feed = ControlledFeed(history_count=0)
    blocks = feed.generate_blocks(302)
    for block, prices in zip(blocks, compute_prices(returns), strict=False):
        block.prices[:] = prices
    with run_service({"m": feed}, state=tmp_path) as client:
        feed.write_blocks(blocks)
    with (
        run_service({"m": ControlledFeed(2, history_count=0)}, state=tmp_path) as client,
        open_page(browser, f"{client.url}/#view=alerts") as page,
    ):
        alerts = client.get_json("/api/alerts")
        since = next(alert["since"] for alert in alerts if alert["name"] == "CrashPrecursor")
        _, resolved, outcome = (
            alert
            for alert in alerts
            if alert["since"] == since and alert["name"] in ("CrashPrecursor", "CrashOutcome")
        )
        assert [alert["evidence"]["outcome"] for alert in (resolved, outcome)] == ["open", "crash"]
        assert (outcome["status"], outcome["evidence"]["fired_at"]) == ("notice", since)
        assert outcome["id"] != resolved["id"]
        episode = page.locator(f"#alerts [data-key='{resolved['id']}']")
        expect(episode).to_contain_text("a crash followed")
        episode.click()
        expect(page.locator("#alert")).to_contain_text(outcome["summary"])
