"""Run a venue feed against a mock server, on the virtual clock."""

import asyncio
import time
from contextlib import asynccontextmanager

from comove_monitor.config.schema import MarketConfig
from comove_monitor.sources.venue import create_venue_feed
from comove_streams.times import HOUR
from tests.support.feeds import MemorySink, get_prices
from tests.support.venues import crypto_servers, equity_servers
from tests.support.venues.tape import iter_session_blocks, parse_new_york_time

SERVER_CLASSES = {
    "coinbase": crypto_servers.CoinbaseServer,
    "binance": crypto_servers.BinanceServer,
    "kraken": crypto_servers.KrakenServer,
    "bybit": crypto_servers.BybitServer,
    "okx": crypto_servers.OkxServer,
    "alpaca": equity_servers.AlpacaServer,
    "massive": equity_servers.MassiveServer,
}
EQUITIES = ("alpaca", "massive")
TUESDAY = parse_new_york_time("2026-12-01 10:40:20")


def create_market_config(server, **settings):
    (venue,) = (name for name, cls in SERVER_CLASSES.items() if isinstance(server, cls))
    defaults = {"top": len(server.symbols), "history": "1h"}
    urls = {"ws_url": server.ws_url, "rest_url": server.rest_url}
    return MarketConfig(venue=venue, **defaults | urls | settings)


def create_venue_test_feed(server, **settings):
    return create_venue_feed(create_market_config(server, **settings))


async def fetch_history(server, **settings):
    """Start `server`, and return the non-empty blocks of its history."""
    async with server:
        feed = create_venue_test_feed(server, **settings)
        await feed.fetch_identity(is_new=True)
        return [block async for page in feed.iter_history() for block in page if block.symbols]


async def wait_until(task, condition, timeout_seconds=2 * 3_600, poll_interval=5):
    """Poll `condition` in virtual time. Raise the exception of `task` if it fails first."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if task.done():
            task.result()
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        await asyncio.sleep(poll_interval)


@asynccontextmanager
async def run_venue_feed(feed):
    """Run `feed`, and yield a sink whose `wait_until` also collects `stale_reasons`."""
    sink = MemorySink()
    await feed.fetch_identity(is_new=True)
    task = asyncio.create_task(feed.run(sink))

    def check_condition(condition):
        sink.stale_reasons |= {feed.status.stale_reason} - {None}
        return condition()

    sink.stale_reasons = set()
    sink.wait_until = lambda condition: wait_until(task, lambda: check_condition(condition))
    try:
        yield sink
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def assert_blocks_match_tape(server, blocks, length=HOUR):
    """Assert that no block is missing or extra, and that each price is its symbol's last trade."""
    first_end, last_end = blocks[0].end, blocks[-1].end
    intervals = [(end - length, end) for end in range(first_end, last_end + 1, length)]
    if server.has_sessions:
        intervals = list(iter_session_blocks(first_end - 1, last_end, length))
    assert [block.end for block in blocks] == [end for _, end in intervals]
    for block, interval in zip(blocks, intervals, strict=True):
        closes = server.tape.get_closes(*interval)
        expected = {server.symbols[index]: price for index, price in closes.items()}
        assert get_prices(block) == expected
