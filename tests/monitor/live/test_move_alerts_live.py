"""`MarketFalling`, `SymbolMove` and readiness in the running service, and across restarts."""

from dataclasses import replace

import numpy as np
import pytest

from comove_monitor.live import market_runner
from comove_monitor.live.open_block import OpenBlockSampler
from comove_monitor.web.headline import create_headline
from comove_streams.times import HOUR
from comove_streams.types import Block
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.polling import wait_until

NEW_SYMBOLS = tuple(f"NEW{index:02}" for index in range(12))


@pytest.fixture(autouse=True)
def shorten_check_interval(monkeypatch):
    monkeypatch.setattr(market_runner, "CHECK_INTERVAL_SECONDS", 0.02)


def get_alerts(client, name):
    return [alert for alert in client.get_json("/api/alerts") if alert["name"] == name]


def test_sampler_ignores_one_outlier_price_and_resets_with_each_block():
    sampler = OpenBlockSampler()
    blocks = [
        sampler.add_sample(Block(end, ("A",), np.array([price])))
        for end, price in [(1, 10.0), (1, 10.0), (1, 0.01), (1, 9.0), (1, 9.0), (2, 9.0)]
    ]
    assert [block.prices.tolist() for block in blocks] == [[], [], [10.0], [9.0], [9.0], []]
    assert blocks[4].open_prices.tolist() == [10.0]


def test_held_symbol_is_reported_from_the_open_block_and_survives_a_recomputation(tmp_path):
    feed = ControlledFeed(symbol_count=4)
    symbol, holdings_path = feed.symbols[0], tmp_path / "holdings.csv"
    holdings_path.write_text(f"symbol,value\n{symbol},900\n{feed.symbols[1]},100\n")
    settings = SMALL_WINDOWS | {"holdings": str(holdings_path)}
    with run_service({"m": feed}, settings, tmp_path / "state") as client:
        feed.scale, feed.has_open_block = np.array([0.2, 1, 1, 1]), True
        (firing,) = wait_until(lambda: get_alerts(client, "SymbolMove"))
        assert (firing["subject"], firing["severity"]) == (symbol, "critical")
        wait_until(lambda: create_headline(client.markets["m"]).tone == "alarm")
        assert symbol in create_headline(client.markets["m"]).sentence
        feed.advance()
        (move,) = client.get_json("/api/status")[0]["set_aside"]
        assert (move["symbol"], move["reason"]) == (symbol, "unconfirmed")
        assert move["size"] == pytest.approx(-0.8, abs=0.01)
    holdings_path.write_text(f"symbol,value\n{feed.symbols[1]},100\n")
    scale, feed = feed.scale, ControlledFeed(feed.next_index, 1, symbol_count=4)
    feed.scale = scale
    with run_service({"m": feed}, settings | {"short_window": 20}, tmp_path / "state") as client:
        alerts = sorted(get_alerts(client, "SymbolMove"), key=lambda alert: alert["status"])
    assert alerts[0] == firing
    assert [(alert["id"], alert["status"]) for alert in alerts[1:]] == [(firing["id"], "resolved")]


def test_fall_while_the_monitor_was_down_is_stored(tmp_path):
    with run_service({"m": (feed := ControlledFeed())}, state=tmp_path):
        pass
    feed = ControlledFeed(feed.next_index, 36)
    feed.scale = 0.75
    with run_service({"m": feed}, state=tmp_path) as client:
        alerts = {alert["status"]: alert for alert in get_alerts(client, "MarketFalling")}
    assert alerts["firing"]["evidence"]["fall"] == pytest.approx(0.25, abs=0.03)
    assert "is still" in alerts["resolved"]["summary"]


def test_new_symbol_list_is_not_ready_or_calm_and_its_fall_is_reported(tmp_path):
    with run_service({"m": (feed := ControlledFeed())}, state=tmp_path) as client:
        assert client.get("/readyz")[0] == 200
    next_index, feed = feed.next_index, ControlledFeed(feed.next_index, 0, symbols=NEW_SYMBOLS)
    settings = SMALL_WINDOWS | {"symbols": list(NEW_SYMBOLS)}
    with run_service({"m": feed}, settings, tmp_path) as client:
        market = client.markets["m"]
        status, body = client.get("/readyz")
        assert (status, "list of symbols has changed" in body) == (503, True)
        assert create_headline(market).tone == "stale"
        (open_block,) = ControlledFeed(next_index, symbols=NEW_SYMBOLS).generate_blocks(1)
        scales = iter([1.0] * 3)
        feed.peek_open_block = lambda: replace(
            open_block, prices=open_block.prices * next(scales, 0.7)
        )
        feed.clock.feed_origin += HOUR // 2
        (alert,) = wait_until(lambda: get_alerts(client, "MarketFalling"))
        assert alert["evidence"]["fall"] == pytest.approx(0.3, abs=0.02)
        feed.scale = 0.7
        feed.advance(5)
        assert client.get("/readyz")[0] == 503
        feed.advance(20)
        assert client.get("/readyz")[0] == 200
        assert market.status.reading["symbols"] == 12
