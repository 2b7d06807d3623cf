"""Run the real service on a background thread, with feeds that the test controls."""

import asyncio
import json
import threading
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.live.service import MonitorService
from comove_streams.block_grid import BlockGrid
from comove_streams.feed import Feed
from comove_streams.simulator.market import SimulatedMarket
from comove_streams.times import HOUR, SECOND
from comove_streams.types import Block
from tests.support.network import fetch_url
from tests.support.polling import TIMEOUT_SECONDS, wait_until

START_TIME = 1_700_000_000 // 3_600 * HOUR
SMALL_WINDOWS = {"short_window": 30, "long_window": 60}


class ControlledFeed(Feed):
    """Deliver the simulated market's blocks on request. Blocks with a negative index are calm.

    `symbols` replaces the names of the first symbols, and all prices are multiplied by `scale`.
    """

    def __init__(
        self, first_index=-300, history_count=100, symbol_count=12, symbols=(), simulated=False
    ):
        super().__init__(BlockGrid(HOUR))
        self.market = SimulatedMarket(1, symbol_count, HOUR)
        self.symbols = (*symbols, *self.market.symbols[len(symbols) :])
        self.next_index, self.scale, self.has_open_block = first_index, 1.0, False
        self._history_count, self._simulated = history_count, simulated

    async def fetch_identity(self, is_new):
        return {"source": "test", "simulated": self._simulated}

    async def run(self, sink):
        self._sink, self._loop = sink, asyncio.get_running_loop()
        await sink.write_blocks(self.generate_blocks(self._history_count))
        self.status.is_receiving = True
        await sink.mark_caught_up()
        await asyncio.Event().wait()

    def peek_open_block(self):
        return self._create_block(self.next_index) if self.has_open_block else None

    def generate_blocks(self, count):
        """Return the next `count` blocks, and set the clock to one second after the last."""
        blocks = [self._create_block(self.next_index + offset) for offset in range(count)]
        self.next_index += count
        self.status.watermark = START_TIME + self.next_index * HOUR
        self.clock.feed_origin += self.status.watermark + SECOND - self.clock.now()
        return blocks

    def write_blocks(self, blocks):
        """Pass `blocks` to the service, and wait until it has processed them."""
        asyncio.run_coroutine_threadsafe(self._sink.write_blocks(blocks), self._loop).result()

    def advance(self, count=1):
        self.write_blocks(self.generate_blocks(count))

    def transform_prices(self, prices):
        return prices * self.scale

    def _create_block(self, index):
        prices = self.transform_prices(self.market.generate_blocks(index, index).prices[0, :, -1])
        return Block(START_TIME + (index + 1) * HOUR, self.symbols, prices, "trades")


class ServiceClient:
    """An HTTP client for a running service. `markets` contains its market runners by name."""

    def __init__(self, service, loop):
        self.service, self.loop = service, loop
        self.markets = {market.name: market for market in service.markets}
        self.url = service.url.rstrip("/")

    def get(self, path, headers=None):
        return fetch_url(self.url + path, headers)

    def get_json(self, path):
        status, body = self.get(path)
        assert status == 200, body
        return json.loads(body)

    def get_samples(self, metric_name):
        """Return a metric's values, keyed by label values in the order of the label names."""
        return {
            tuple(value for _, value in sorted(sample.labels.items())): sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"comove_{metric_name}"
        }


@contextmanager
def run_service(
    feeds,
    settings=SMALL_WINDOWS,
    state=None,
    timeout=TIMEOUT_SECONDS,
    settings_by_market=frozendict(),
    **config,
):
    """Yield a `ServiceClient` once all `feeds`, keyed by market name, have caught up."""
    unused_urls = {"ws_url": "ws://127.0.0.1", "rest_url": "http://127.0.0.1"}
    market_configs = [
        MarketConfig(name=name, **unused_urls, **settings | settings_by_market.get(name, {}))
        for name in feeds
    ]
    with TemporaryDirectory() as directory:
        config = {"listen": "127.0.0.1:0", "state": str(state or directory)} | config
        service = MonitorService(Config(markets=market_configs, **config))
        markets = service.markets
        for market in markets:
            market.feed = feeds[market.name]
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_until_complete, args=(service.run(),))
        thread.start()
        try:
            wait_until(
                lambda: all(market.is_caught_up for market in markets) or not thread.is_alive(),
                timeout,
            )
            assert thread.is_alive(), "the service exited"
            yield ServiceClient(service, loop)
        finally:
            loop.call_soon_threadsafe(service.stop_event.set)
            thread.join()
            loop.close()
