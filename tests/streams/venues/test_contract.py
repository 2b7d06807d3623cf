"""Contract tests for every venue, against mock servers that enforce the documented limits."""

import time
from contextlib import suppress

import pytest

from comove_streams.errors import VenueError
from comove_streams.times import DAY, HOUR, MINUTE
from comove_streams.venues import VENUES
from tests.support.venues.runner import (
    SERVER_CLASSES,
    TUESDAY,
    assert_blocks_match_tape,
    create_venue_test_feed,
    fetch_history,
    run_venue_feed,
)
from tests.support.venues.virtual_clock import run_with_virtual_clock

pytestmark = pytest.mark.integration

OTHER_FEEDS = [
    ("alpaca", {"feed": "sip", "channel": "trades"}, "paid", 0),
    ("alpaca", {"feed": "delayed_sip"}, "free", 15),
    ("massive", {"feed": "delayed", "channel": "bars"}, "starter", 15),
]
parametrize_venues = pytest.mark.parametrize("venue", VENUES)


async def assert_live_blocks_are_correct(server, **settings):
    async with server:
        feed = create_venue_test_feed(server, block="15m", history="30m", **settings)
        async with run_venue_feed(feed) as sink:
            await sink.wait_until(lambda: sink.blocks and sink.blocks[-1].origin == "trades")
    assert feed.connection.symbols == sorted(server.symbols)
    assert [block.origin for block in sink.blocks[:3]] == ["candles"] * 3
    assert_blocks_match_tape(server, sink.blocks, 15 * MINUTE)
    assert (server.violations, server.connection_count, sink.stale_reasons) == ([], 1, set())
    assert set(+feed.status.drops) <= {"sale_condition", "cancelled", "replayed", "late"}
    return feed


@parametrize_venues
def test_500_symbols_yield_correct_blocks_within_limits(venue):
    async def run_scenario():
        await assert_live_blocks_are_correct(SERVER_CLASSES[venue](500))

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize(("venue", "settings", "plan", "delay"), OTHER_FEEDS)
def test_other_feeds_and_channels_yield_correct_blocks(venue, settings, plan, delay):
    async def run_scenario():
        server = SERVER_CLASSES[venue](500)
        server.plan, server.delay = plan, delay * MINUTE
        await assert_live_blocks_are_correct(server, **settings)

    run_with_virtual_clock(TUESDAY, run_scenario())


@parametrize_venues
def test_multi_page_history_is_complete(venue):
    """In New York the period includes two holidays, a half day and the end of daylight saving."""

    async def run_scenario():
        server = SERVER_CLASSES[venue](3, history=101 * DAY)
        blocks = await fetch_history(server, history="100d")
        assert_blocks_match_tape(server, blocks)
        assert blocks[-1].end == TUESDAY // HOUR * HOUR
        assert blocks[0].end < TUESDAY - (29 if venue == "kraken" else 98) * DAY
        assert server.violations == []

    run_with_virtual_clock(TUESDAY, run_scenario())


@parametrize_venues
def test_most_traded_symbols_in_quote_currency_are_selected(venue):
    async def run_scenario():
        async with SERVER_CLASSES[venue](30) as server:
            await (feed := create_venue_test_feed(server, top=5)).fetch_identity(is_new=True)
            assert feed.connection.symbols == sorted(server.symbols[:5])
            await (
                feed := create_venue_test_feed(server, symbols=[server.unranked_symbol.lower()])
            ).fetch_identity(is_new=True)
            assert feed.connection.symbols == [server.unranked_symbol]

    run_with_virtual_clock(TUESDAY, run_scenario())


@parametrize_venues
def test_rate_limit_response_delays_next_request(venue):
    min_delays = {"coinbase": 1, "binance": 7, "kraken": 5, "bybit": 5, "okx": 2, "alpaca": 30}

    async def run_scenario():
        server = SERVER_CLASSES[venue](3)
        server.throttle_count = 1
        assert_blocks_match_tape(server, await fetch_history(server, history="3h"))
        assert server.request_log[1][0] - server.request_log[0][0] >= min_delays.get(venue, 60)

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize("venue", ["coinbase", "kraken", "okx", "massive"])
def test_mock_servers_detect_rate_limit_violations(venue):
    async def run_scenario():
        server = SERVER_CLASSES[venue](200)
        with suppress(VenueError):
            await fetch_history(server, history="3h", requests_per_second=1_000)
        assert "too many requests" in server.violations

    run_with_virtual_clock(TUESDAY, run_scenario())


@parametrize_venues
def test_idle_socket_is_reported_and_reconnected_within_limits(venue):
    async def run_scenario():
        async with SERVER_CLASSES[venue](20) as server:
            feed = create_venue_test_feed(server, block="15m")
            async with run_venue_feed(feed) as sink:
                await sink.wait_until(lambda: feed.status.is_receiving)
                server.silent = True
                await sink.wait_until(lambda: server.connection_count == 3)
                server.silent, recovered_at = False, time.time_ns()
                await sink.wait_until(
                    lambda: feed.status.is_receiving and sink.last_end > recovered_at
                )
        assert sink.stale_reasons
        assert server.violations == []
        assert_blocks_match_tape(server, sink.blocks, 15 * MINUTE)

    run_with_virtual_clock(TUESDAY, run_scenario(), poll_interval=5)


@pytest.mark.parametrize("venue", ["coinbase", "kraken", "bybit", "okx"])
def test_only_the_rejected_symbol_is_excluded(venue):
    async def run_scenario():
        async with SERVER_CLASSES[venue](25) as server:
            server.delisted = {server.symbols[7]}
            async with run_venue_feed(feed := create_venue_test_feed(server)) as sink:
                await sink.wait_until(lambda: feed.status.is_receiving)
                assert server.clients[0].channels["trades"] == set(server.symbols) - server.delisted
        assert feed.status.rejected_symbols.keys() == server.delisted
        assert server.violations == []

    run_with_virtual_clock(TUESDAY, run_scenario())
