"""Editing the holdings file of a running market."""

import pytest

from comove_monitor.config.schema import RouteConfig
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.network import WebhookReceiver
from tests.support.polling import wait_until

pytestmark = pytest.mark.integration


def get_gross_values(client):
    return [reading["portfolio_gross"] for reading in client.get_json("/api/readings?limit=3")]


def test_edit_applies_immediately_and_persists_after_invalid_edit_and_recomputation(tmp_path):
    def get_status():
        return client.get_json("/api/status")[0]

    def has_invalid_alert():
        return any(alert["name"] == "HoldingsInvalid" for alert in get_status()["firing"])

    (path := tmp_path / "holdings.csv").write_text("symbol,value\nFUEL1,100\n")
    settings, feed = SMALL_WINDOWS | {"holdings": str(path)}, ControlledFeed()
    with run_service({"m": feed}, settings, tmp_path) as client:
        path.write_text("symbol,value\nFARM1,300\nOTHER,100\n")
        wait_until(lambda: get_status()["portfolios"][0]["coverage"] == 0.75)
        assert get_status()["portfolios"][0]["figures"]["var"] > 0
        wait_until(lambda: feed.select_held_symbols(feed.symbols) == {"FARM1-USD"})
        feed.advance()
        path.write_text("symbol,value\nFARM1,many\n")
        wait_until(has_invalid_alert)
        assert "line 2 has the invalid value 'many'" in str(get_status()["firing"])
        feed.advance()
        assert get_gross_values(client) == [100, 300, 300]
        path.write_text("symbol,value\nFARM1,300\nOTHER,100\n")
        wait_until(lambda: not has_invalid_alert())
    path.write_text("symbol,value\nFARM1,700\n")
    feed = ControlledFeed(feed.next_index, history_count=0)
    with run_service({"m": feed}, settings | {"var_level": 0.95}, tmp_path) as client:
        assert get_gross_values(client) == [100, 300, 300]
        feed.advance()
        assert get_gross_values(client) == [300, 300, 700]
        assert client.get_samples("portfolio_gross") == {("m", ""): 700}


def test_risk_alert_of_the_edited_holdings_is_delivered(tmp_path):
    (path := tmp_path / "holdings.csv").write_text("symbol,value\nFUEL1,100\n")
    feed, receiver = ControlledFeed(), WebhookReceiver()
    routes = [RouteConfig(url=receiver.url, names=["PortfolioRisk"])]
    settings = SMALL_WINDOWS | {"holdings": str(path)}
    with receiver, run_service({"m": feed}, settings, routes=routes) as client:
        path.write_text("symbol,value,portfolio\nFARM1,5000,farms\n")
        wait_until(lambda: len(client.get_json("/api/status")[0]["portfolios"]) == 2)
        feed.scale = [0.3 if symbol == "FARM1-USD" else 1 for symbol in feed.symbols]
        feed.advance()
        (alert,) = wait_until(lambda: receiver.accepted)
    assert (alert["name"], alert["subject"]) == ("PortfolioRisk", "farms")
    assert alert["evidence"]["portfolio"]["profit"] == pytest.approx(-3500, rel=0.05)
