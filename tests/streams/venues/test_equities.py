"""Test the equity venues: API keys, plans, the connection limit, closed markets and splits."""

import asyncio
import logging
import time

import pytest

from comove_monitor.config.schema import Config
from comove_monitor.live.service import MonitorService
from comove_streams.errors import InputError, VenueError
from comove_streams.times import DAY, MINUTE, format_time
from comove_streams.venues import VENUES
from comove_streams.venues.base import VenueOptions
from tests.support.feeds import get_prices
from tests.support.venues.equity_servers import KEY, KEYS, SECRET
from tests.support.venues.runner import (
    EQUITIES,
    SERVER_CLASSES,
    TUESDAY,
    assert_blocks_match_tape,
    create_market_config,
    create_venue_test_feed,
    run_venue_feed,
    wait_until,
)
from tests.support.venues.tape import parse_new_york_time
from tests.support.venues.virtual_clock import run_with_virtual_clock

pytestmark = pytest.mark.integration

parametrize_equity_venues = pytest.mark.parametrize("venue", EQUITIES)


@pytest.mark.parametrize("variable", KEYS)
def test_missing_api_key_error_names_the_variable(monkeypatch, variable):
    monkeypatch.setenv(variable, " ")
    with pytest.raises(InputError, match=f"variable {variable}, which is not set"):
        VENUES["alpaca" if variable.startswith("APCA") else "massive"](VenueOptions())


def test_polygon_api_key_variable_is_accepted(monkeypatch):
    monkeypatch.delenv("MASSIVE_API_KEY")
    monkeypatch.setenv("POLYGON_API_KEY", "older\n")
    assert VENUES["massive"](VenueOptions()).build_headers() == {"Authorization": "Bearer older"}


@parametrize_equity_venues
def test_invalid_api_key_is_fatal_and_redacted(monkeypatch, venue):
    variable = {"alpaca": "APCA_API_SECRET_KEY", "massive": "MASSIVE_API_KEY"}[venue]
    monkeypatch.setenv(variable, "mistyped-secret")

    async def run_scenario():
        async with SERVER_CLASSES[venue](3) as server:
            feed = create_venue_test_feed(server)
            for coroutine in feed.fetch_identity(is_new=True), feed.connection.run():
                with pytest.raises(VenueError, match=variable) as exception_info:
                    await coroutine
                assert "[key]" in str(exception_info.value)
                assert "mistyped" not in str(exception_info.value)

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize(
    ("venue", "plan", "channel", "advice"),
    [
        ("alpaca", "free", "trades", "--channel bars"),
        ("massive", "starter", "trades", "--channel bars"),
        ("massive", "free", "bars", "paid plan"),
    ],
)
def test_insufficient_plan_error_includes_advice(venue, plan, channel, advice):
    async def run_scenario():
        async with SERVER_CLASSES[venue](31) as server:
            server.plan = plan
            await (feed := create_venue_test_feed(server, channel=channel)).fetch_identity(
                is_new=True
            )
            with pytest.raises(VenueError, match=advice):
                await feed.connection.run()

    run_with_virtual_clock(TUESDAY, run_scenario())


@parametrize_equity_venues
@pytest.mark.parametrize("is_busy_at_start", [True, False])
def test_connection_limit_error_is_retried_until_released(venue, is_busy_at_start):
    async def run_scenario():
        async with SERVER_CLASSES[venue](20) as server:
            server.connection_busy_until = is_busy_at_start and time.monotonic() + 600
            async with run_venue_feed(feed := create_venue_test_feed(server, block="15m")) as sink:
                if not is_busy_at_start:
                    await sink.wait_until(lambda: feed.status.is_receiving)
                    server.connection_busy_until = time.monotonic() + 600
                    await server.clients[0].socket.close()
                await sink.wait_until(lambda: (sink.last_end or 0) > TUESDAY + 30 * MINUTE)
                assert feed.status.is_receiving
        assert any("allows one connection" in reason for reason in sink.stale_reasons)
        assert 5 < server.connection_count < 20
        # Massive's error message contains the tickers FOR and YOU.
        assert (server.violations, feed.status.rejected_symbols) == ([], {})
        assert_blocks_match_tape(server, sink.blocks, 15 * MINUTE)

    run_with_virtual_clock(TUESDAY, run_scenario(), poll_interval=5)


@parametrize_equity_venues
@pytest.mark.parametrize("start", ["2026-11-26 09:00", "2026-11-27 12:20", "2026-11-28 09:00"])
def test_holiday_half_day_and_weekend_are_not_stale(venue, start):
    async def run_scenario():
        async with SERVER_CLASSES[venue](20, history=4 * DAY, poll_interval=2) as server:
            async with run_venue_feed(feed := create_venue_test_feed(server, history="3d")) as sink:
                await sink.wait_until(
                    lambda: time.time_ns() > parse_new_york_time(start) + 100 * MINUTE
                )
                assert feed.status.is_receiving
        assert sink.is_caught_up
        assert sink.last_end == parse_new_york_time(
            "2026-11-25 16:00" if "-26" in start else "2026-11-27 13:00"
        )
        assert (sink.stale_reasons, server.connection_count) == (set(), 1)
        assert_blocks_match_tape(server, sink.blocks)

    run_with_virtual_clock(parse_new_york_time(start), run_scenario(), poll_interval=5)


def test_delayed_feed_is_not_stale_before_its_first_bar():
    async def run_scenario():
        async with SERVER_CLASSES["alpaca"](20) as server:
            server.delay = 15 * MINUTE
            server.silent = True
            async with run_venue_feed(create_venue_test_feed(server, feed="delayed_sip")) as sink:
                await sink.wait_until(
                    lambda: time.time_ns() > parse_new_york_time("2026-12-01 09:46")
                )
                assert not sink.stale_reasons
                await sink.wait_until(
                    lambda: time.time_ns() > parse_new_york_time("2026-12-01 09:48")
                )
                assert sink.stale_reasons

    run_with_virtual_clock(parse_new_york_time("2026-12-01 09:20"), run_scenario())


@parametrize_equity_venues
def test_overnight_closure_and_stock_split_raise_no_alert(tmp_path, monkeypatch, caplog, venue):
    """Run the warmed-up service from one afternoon to the next noon."""
    monkeypatch.setattr("comove_monitor.live.market_runner.CHECK_INTERVAL_SECONDS", 20)
    monkeypatch.setattr("comove_monitor.live.display.REFRESH_INTERVAL_SECONDS", 600)
    caplog.set_level(logging.DEBUG, "comove_streams")
    start, morning, noon = (
        parse_new_york_time("2026-12-01 15:20"),
        parse_new_york_time("2026-12-02 10:00"),
        parse_new_york_time("2026-12-02 12:00"),
    )

    async def run_scenario():
        async with SERVER_CLASSES[venue](
            16, history=141 * DAY, future=DAY, poll_interval=5
        ) as server:
            is_after_split = server.tape.times[3] > parse_new_york_time("2026-12-02 00:00")
            server.tape.prices[3][is_after_split] /= 10
            markets = [create_market_config(server, history="140d")]
            service = MonitorService(
                Config(state=str(tmp_path), listen="127.0.0.1:0", markets=markets)
            )
            (market,), blocks = service.markets, {}
            write_blocks = market.write_blocks

            async def record_blocks(new_blocks, metadata=None):
                blocks.update((block.end, block) for block in new_blocks)
                await write_blocks(new_blocks, metadata)

            market.write_blocks = record_blocks
            service_task = asyncio.create_task(service.run())
            await wait_until(
                service_task, lambda: noon in blocks, timeout_seconds=86_400, poll_interval=60
            )
            alerts, status = market.store.get_alerts(1_000), market.status
            service.stop_event.set()
            await service_task
        assert_blocks_match_tape(
            server, [block for end, block in blocks.items() if end > start - DAY]
        )
        assert (
            get_prices(blocks[morning])["YOU"]
            < get_prices(blocks[parse_new_york_time("2026-12-01 16:00")])["YOU"] / 9
        )
        assert not status.warm_up_blocks_left
        assert market.engine.pipeline.market.get_outlier_times() == {"YOU": morning}
        assert [alert for alert in alerts if alert.time > format_time(start)] == []
        assert (server.connection_count, server.violations) == (1, [])

    run_with_virtual_clock(start, run_scenario(), poll_interval=10)
    persisted_text = caplog.text + "".join(path.read_text("latin-1") for path in tmp_path.iterdir())
    assert SECRET not in persisted_text
    assert KEY not in persisted_text
