"""Test backfills from candles that lag the trades, and opening prices, on the virtual clock."""

import time

import numpy as np
import pytest

from comove_streams.times import HOUR, MINUTE, SECOND
from comove_streams.venues import VENUES
from tests.support.feeds import get_prices
from tests.support.venues.equity_servers import fake_api_keys  # noqa: F401
from tests.support.venues.runner import (
    EQUITIES,
    SERVER_CLASSES,
    assert_blocks_match_tape,
    create_venue_test_feed,
    fetch_history,
    run_venue_feed,
)
from tests.support.venues.tape import parse_new_york_time
from tests.support.venues.virtual_clock import run_with_virtual_clock

pytestmark = pytest.mark.integration

END = parse_new_york_time("2026-12-01 12:00")


def run_until_block_closes(venue, start, candle_lag):
    """Connect at `start`, and return the server, the feed, its blocks and the delay of `END`."""

    async def run_scenario():
        async with SERVER_CLASSES[venue](8, future=HOUR) as server:
            server.tape.candle_lag = candle_lag
            feed = create_venue_test_feed(server, history="2h", stale_after="10m")
            async with run_venue_feed(feed) as sink:
                await sink.wait_until(lambda: sink.last_end == END)
        assert server.violations == []
        return server, feed, sink.blocks, time.time_ns() - END

    return run_with_virtual_clock(start, run_scenario(), poll_interval=2)


@pytest.mark.parametrize("venue", VENUES)
def test_stale_candle_does_not_replace_the_last_trade(venue):
    server, _, blocks, delay = run_until_block_closes(venue, END - 6 * MINUTE, 313 * SECOND)
    assert_blocks_match_tape(server, blocks)
    assert delay < 3 * MINUTE


@pytest.mark.parametrize("venue", VENUES)
def test_backfill_waits_for_candles_of_trades_that_were_missed(venue):
    lag = VENUES[venue].candle_lag - 10 * SECOND
    server, _, blocks, _ = run_until_block_closes(venue, END + 5 * SECOND, lag)
    assert_blocks_match_tape(server, blocks)


def test_received_trades_detect_a_lag_above_the_venue_candle_lag():
    server, feed, blocks, _ = run_until_block_closes("coinbase", END - MINUTE, 12 * MINUTE)
    assert_blocks_match_tape(server, blocks)
    assert not feed.status.losses.latest


def test_permanently_stale_candles_yield_a_reported_gap_and_no_wrong_price():
    server, feed, blocks, _ = run_until_block_closes("coinbase", END - MINUTE, 30 * MINUTE)
    closes = server.tape.get_closes(END - HOUR, END)
    expected = {server.symbols[index]: price for index, price in closes.items()}
    assert blocks[-1].origin == "gap"
    assert get_prices(blocks[-1]).items() < expected.items()
    for symbol in expected.keys() - set(blocks[-1].symbols):
        assert symbol in feed.status.losses.latest["candle_lag"].message


def test_market_is_live_with_current_prices_while_a_block_waits():
    async def run_scenario():
        async with SERVER_CLASSES["coinbase"](8, future=HOUR) as server:
            server.tape.candle_lag = 7 * MINUTE
            feed = create_venue_test_feed(server, history="2h", stale_after="10m")
            async with run_venue_feed(feed) as sink:
                await sink.wait_until(lambda: time.time_ns() > END + 5 * MINUTE)
                assert (sink.is_caught_up, sink.last_end) == (True, END - HOUR)
                price = server.tape.get_closes(END, feed.status.watermark + 1)[0]
                assert get_prices(feed.peek_open_block())[server.symbols[0]] == price

    run_with_virtual_clock(END + 5 * SECOND, run_scenario())


def test_downloaded_history_omits_a_block_with_unfinished_candles():
    async def run_scenario():
        server = SERVER_CLASSES["coinbase"](3)
        server.tape.candle_lag = 313 * SECOND
        blocks = await fetch_history(server, history="5h")
        assert blocks[-1].end == END - HOUR
        assert_blocks_match_tape(server, blocks)

    run_with_virtual_clock(END + MINUTE, run_scenario())


@pytest.mark.parametrize("venue", EQUITIES)
def test_first_block_of_a_session_has_opening_prices_from_candles_and_from_bars(venue):
    session_opens = [parse_new_york_time(f"2026-12-0{day} 09:30") for day in (1, 2)]

    async def run_scenario():
        async with SERVER_CLASSES[venue](20, history=26 * HOUR) as server:
            feed = create_venue_test_feed(
                server, block="15m", history="24h", channel="bars", stale_after="10m"
            )
            async with run_venue_feed(feed) as sink:
                await sink.wait_until(lambda: (sink.last_end or 0) > session_opens[1])
        return server, [block for block in sink.blocks if block.open_prices is not None]

    server, blocks = run_with_virtual_clock(session_opens[1] - MINUTE, run_scenario(), 2)
    assert [block.origin for block in blocks] == ["candles", "trades"]
    for block, start in zip(blocks, session_opens, strict=True):
        indices = [server.symbol_indices[symbol] for symbol in block.symbols]
        assert block.end == start + 15 * MINUTE
        np.testing.assert_array_equal(
            block.open_prices, [server.tape.get_first_price(index, start) for index in indices]
        )
