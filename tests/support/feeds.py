"""Run a feed in the test's event loop, and compare its blocks with the simulated exchange."""

import asyncio
import time
from contextlib import asynccontextmanager

from comove_streams.block_grid import BlockGrid
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.simulator.exchange import SimulatedExchange
from comove_streams.simulator.market import SimulatedMarket
from comove_streams.times import HOUR, SECOND
from comove_streams.venues.base import VenueOptions
from comove_streams.venues.coinbase import Coinbase

START = 1_700_000_000 // 3_600 * HOUR


class MemorySink:
    """A `BlockSink` that stores blocks and metadata in memory."""

    def __init__(self, last_end=None):
        self.last_end = last_end
        self.blocks = []
        self.metadata = {}
        self.is_caught_up = False

    async def get_metadata(self, key):
        return self.metadata.get(key)

    async def write_blocks(self, blocks, metadata=None):
        self.blocks += blocks
        self.metadata |= metadata or {}
        self.last_end = blocks[-1].end if blocks else self.last_end

    async def mark_caught_up(self):
        self.is_caught_up = True


class FastReconnectCoinbase(Coinbase):
    reconnect_delay_seconds = 0.1


def create_exchange(blocks_per_second, symbol_count=6):
    market = SimulatedMarket(1, symbol_count, HOUR)
    return SimulatedExchange(market, START, 3_600 * blocks_per_second)


def create_feed(server, venue=FastReconnectCoinbase, length=HOUR, rate_limiters=None, **settings):
    config = VenueFeedConfig(**{"history": 3 * HOUR, "stale_after": 30 * SECOND} | settings)
    options = VenueOptions(server.ws_url, server.rest_url)
    return VenueFeed(venue(options), BlockGrid(length), config, rate_limiters)


@asynccontextmanager
async def run_feed(feed, sink=None):
    """Run `feed`, and yield its sink with the added methods `wait_until` and `wait_for_blocks`."""
    sink = sink or MemorySink()
    await feed.fetch_identity(is_new=sink.last_end is None)
    task = asyncio.create_task(feed.run(sink))

    async def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            if task.done():
                task.result()
            assert time.monotonic() < deadline, f"timed out with the status {feed.status}"
            await asyncio.sleep(0.01)

    async def wait_for_blocks(count, origin=None):
        offset = len(sink.blocks)
        await wait_until(
            lambda: sum(origin in (None, block.origin) for block in sink.blocks[offset:]) >= count
        )

    sink.wait_until, sink.wait_for_blocks = wait_until, wait_for_blocks
    try:
        yield sink
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def get_prices(block):
    return dict(zip(block.symbols, block.prices.tolist(), strict=True))


def get_expected_prices(exchange, end):
    """Return each symbol's last price in the hourly block that ends at `end`."""
    trades = exchange.get_trades(end - HOUR - 1, end - 1)
    return {exchange.market.symbols[index]: price for _, index, price, _ in trades}


def assert_blocks_match_exchange(exchange, blocks):
    """Assert that the blocks are consecutive and have the expected prices."""
    assert [block.end for block in blocks] == list(range(blocks[0].end, blocks[-1].end + 1, HOUR))
    for block in blocks:
        assert get_prices(block) == get_expected_prices(exchange, block.end)
