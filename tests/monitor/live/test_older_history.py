"""Test a first start that loads recent history first, against the mock Coinbase."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest
from msgspec import json

from comove_monitor.alerts.alert import WALL_CLOCK_ALERT_NAMES
from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.config.schema import Config
from comove_monitor.engine import Engine
from comove_monitor.live.older_history import Recomputation
from comove_monitor.live.service import MonitorService
from comove_monitor.store.database import Database
from comove_monitor.store.outbox import Outbox
from comove_streams.live.older_history import HISTORY_REQUEST_KEY, RECENT_BLOCK_COUNT
from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from tests.support.venues.crypto_servers import CoinbaseServer
from tests.support.venues.runner import (
    TUESDAY,
    assert_blocks_match_tape,
    create_market_config,
    wait_until,
)
from tests.support.venues.virtual_clock import run_with_virtual_clock

pytestmark = [pytest.mark.integration, pytest.mark.slow]

# Every symbol of the tape trades in the hour before this time.
END = TUESDAY // HOUR * HOUR + 2 * HOUR
HISTORY_DAYS = 70


@asynccontextmanager
async def run_market(database, server, **settings):
    """Yield a running market, and stop it as a kill would: with no final snapshot."""
    config = create_market_config(
        server, **{"history": f"{HISTORY_DAYS}d", "stale_after": "10m"} | settings
    )
    (market,) = MonitorService(Config(markets=[config])).markets
    market.open_store(database, [TerminalRoute()])
    task = asyncio.create_task(market.run())
    market.wait_until = lambda condition: wait_until(task, condition, poll_interval=0.2)
    try:
        yield market
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def is_history_complete(market):
    return market.is_caught_up and not market.store.get_metadata(HISTORY_REQUEST_KEY)


def get_enqueued_alerts(database):
    messages = Outbox(database).get_pending(TerminalRoute().key)
    return [alert for message in messages for alert in message.alerts]


def assert_results_match_replay(market):
    engine = Engine(market.name, market.engine.settings)
    results = [engine.process_block(block) for block in market.store.iter_blocks()]
    expected = [(result.block.end, json.decode(json.encode(result.reading))) for result in results]
    assert list(market.store.iter_readings()) == expected
    stored_alerts, expected_alerts = (
        [(alert.id, alert.status) for alert in alerts if alert.name not in WALL_CLOCK_ALERT_NAMES]
        for alerts in (market.store.get_alerts(), [a for r in results for a in r.alerts])
    )
    assert stored_alerts == expected_alerts


def test_first_reading_needs_only_recent_history_and_final_results_match_a_replay(tmp_path):
    async def run_scenario(database):
        async with (
            CoinbaseServer(12, history=(HISTORY_DAYS + 1) * DAY) as server,
            run_market(database, server) as market,
        ):
            await market.wait_until(lambda: market.is_caught_up)
            assert market.store.count_blocks() == RECENT_BLOCK_COUNT
            assert market.status.reading["risk"] is not None
            await market.wait_until(lambda: is_history_complete(market))
            assert market.last_end == END - HOUR
            await market.wait_until(lambda: market.last_end == END)
        assert server.violations == []
        assert_blocks_match_tape(server, blocks := list(market.store.iter_blocks()))
        assert len(blocks) == 24 * HISTORY_DAYS + 1
        assert_results_match_replay(market)

    with Database(tmp_path, write=True) as database:
        run_with_virtual_clock(END - 2 * MINUTE, run_scenario(database))


def test_kills_lose_nothing_and_live_blocks_close_during_the_recomputation(tmp_path, monkeypatch):
    async def call_with_delay(function, *arguments):
        """Advance the virtual clock for each page of a recomputation."""
        if isinstance(getattr(function, "__self__", None), Recomputation):
            recomputation_times.append(time.time_ns())
            await asyncio.sleep(90)
        return function(*arguments)

    recomputation_times = []
    monkeypatch.setattr(asyncio, "to_thread", call_with_delay)

    async def run_scenario(database):
        # The venue has less history than requested, so the oldest page starts with empty blocks.
        async with CoinbaseServer(8, history=(HISTORY_DAYS - 5) * DAY) as server:
            for is_kill_due in (
                lambda: market.last_end,
                lambda: market.store.count_blocks() > RECENT_BLOCK_COUNT,
                lambda: len(recomputation_times) == 2,
            ):
                async with run_market(database, server) as market:
                    await market.wait_until(is_kill_due)
            async with run_market(database, server) as market:
                await market.wait_until(lambda: market.last_end == END)
                assert recomputation_times[2] < END
                assert not is_history_complete(market)
                await market.wait_until(lambda: is_history_complete(market))
        assert_blocks_match_tape(server, blocks := list(market.store.iter_blocks()))
        assert len(blocks) == 24 * (HISTORY_DAYS - 5) + 1
        assert_results_match_replay(market)
        counts = Counter((alert.id, alert.status) for alert in get_enqueued_alerts(database))
        assert set(counts.values()) <= {1}

    with Database(tmp_path, write=True) as database:
        run_with_virtual_clock(END - 200 * SECOND, run_scenario(database))


@pytest.mark.parametrize("was_resolved", [False, True])
def test_recomputation_sends_no_alert_twice(tmp_path, monkeypatch, was_resolved):
    """The recomputed alert is still active. The live engine may have resolved it already."""
    process_block, live_engines = Engine.process_block, []
    fired_at = END - 2 * HOUR

    def process_with_alert(engine, block):
        result = process_block(engine, block)
        is_resolved = was_resolved and engine in live_engines and block.end == END
        if block.end == fired_at or is_resolved:
            status = "resolved" if is_resolved else "firing"
            alert = engine.create_alert("Planted", status, ("", {}), since=fired_at, time=block.end)
            result.alerts.append(alert)
        return result

    monkeypatch.setattr(Engine, "process_block", process_with_alert)

    async def run_scenario(database):
        async with (
            CoinbaseServer(3) as server,
            run_market(database, server, history="5h") as market,
        ):
            live_engines.append(market.engine)
            await market.wait_until(lambda: market.last_end == END)
            await market.feed.history_sink.recompute_results({})

    with Database(tmp_path, write=True) as database:
        run_with_virtual_clock(END - 10 * SECOND, run_scenario(database))
        alerts = [alert for alert in get_enqueued_alerts(database) if alert.name == "Planted"]
    expected_statuses = ["firing", "resolved", "firing"] if was_resolved else ["firing"]
    assert [alert.status for alert in alerts] == expected_statuses
    assert len({alert.id for alert in alerts}) == expected_statuses.count("firing")


def test_held_symbols_are_watched_outside_top_and_follow_edits(tmp_path):
    holdings_path = tmp_path / "holdings.csv"
    holdings_path.write_text("symbol,value\nyou,100\nUNLISTED,5\n")
    settings = {"history": "3h", "top": 2, "holdings": str(holdings_path)}

    async def run_scenario(database):
        async with CoinbaseServer(8) as server:
            server.traded_values["YOU-EUR"] = 1e12
            async with run_market(database, server, **settings) as market:
                await market.wait_until(lambda: market.is_ready)
                assert "YOU-USD" in next(market.store.iter_blocks()).symbols
                holdings_path.write_text("symbol,value\nKAA-USD,100\n")
                expected = {"BTC-USD", "DOGE-USD", "KAA-USD"}
                await market.wait_until(
                    lambda: [client.channels["trades"] for client in server.clients] == [expected]
                )
                assert time.time_ns() - TUESDAY < MINUTE
            async with run_market(database, server, top=2) as market:
                await market.wait_until(lambda: market.is_caught_up)
                assert market.feed.connection.symbols == ["BTC-USD", "DOGE-USD"]

    with Database(tmp_path / "state", write=True) as database:
        run_with_virtual_clock(TUESDAY, run_scenario(database))
