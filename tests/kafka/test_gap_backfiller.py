"""Which candles `feed` sends for a block with a gap, from a venue whose candles lag."""

import asyncio
from types import SimpleNamespace

import pytest

from comove_streams.block_grid import BlockGrid
from comove_streams.kafka import forwarding_queue, gap_backfiller
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.forwarding_queue import ForwardingQueue
from comove_streams.kafka.gap_backfiller import GapBackfiller
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR, MINUTE, SECOND
from comove_streams.types import TradeBatch
from comove_streams.venues.base import RequestRejectedError, VenueOptions
from comove_streams.venues.coinbase import Coinbase
from tests.kafka.support.trades import START

END = START + HOUR
CANDLE_LAG = 313 * SECOND


class BackfillHarness:
    """Runs the steps of a forwarder on a simulated clock. `sent` collects the rows and gaps."""

    def __init__(self):
        self.now, self.sent, self.trades = START, [], []
        self.error, self.request_count = None, 0
        venue = Coinbase(VenueOptions("ws://127.0.0.1:1", "http://127.0.0.1:1"))
        venue.fetch_candles = self._fetch_candles
        feed = VenueFeed(venue, BlockGrid(HOUR), VenueFeedConfig(symbols=["A", "B"]))
        feed.connection.symbols = ["A", "B"]
        feed.clock = SimpleNamespace(now=lambda: self.now, speed=1)
        self.queue = ForwardingQueue(feed.grid, 15 * SECOND, START, False)
        ingestor = feed.create_ingestor(self.queue)
        self.gaps, self._backfiller = ingestor.gaps, GapBackfiller(feed, ingestor, self.queue)

    def add_trade(self, symbol, time, price, is_received=True):
        self.trades.append((symbol, time, price))
        if is_received:
            self.queue.add_trades(TradeBatch.from_rows([(symbol, time, price, -1)]), time)

    def run_backfill(self, now):
        self.now = now
        backfill = asyncio.run(self._backfiller.backfill_next_gap())
        for event in (*backfill, *self.queue.pop_events(self._backfiller.hold_time)):
            self.sent += [event] if isinstance(event, FeedGap) else event.to_rows()

    def get_prices(self, end):
        rows = [row for row in self.sent if type(row) is tuple and end - HOUR <= row[1] < end]
        return {symbol: price for symbol, _, price, _ in sorted(rows, key=lambda row: row[1])}

    async def _fetch_candles(self, _, symbols, length, start, end):
        self.request_count += 1
        if self.error:
            raise self.error
        closes = {
            (symbol, time - time % length): price
            for symbol, time, price in self.trades
            if symbol in symbols and start <= time < end + length and time <= self.now - CANDLE_LAG
        }
        return [(*key, price, 1.0, price) for key, price in closes.items()]


@pytest.fixture(autouse=True)
def disable_retry_delay(monkeypatch):
    monkeypatch.setattr(gap_backfiller, "CANDLE_POLL_INTERVAL_SECONDS", 0)


def test_stale_candle_does_not_replace_a_received_last_trade():
    harness = BackfillHarness()
    harness.add_trade("A", END - 30 * MINUTE, 97.27, is_received=False)
    harness.add_trade("B", END - 30 * MINUTE, 5.0, is_received=False)
    harness.gaps.continuous_since = END - 20 * MINUTE
    harness.add_trade("A", END - SECOND, 90.0)
    harness.add_trade("A", END + 16 * SECOND, 89.0)
    harness.run_backfill(END + 16 * SECOND)
    assert harness.get_prices(END) == {"A": 90.0, "B": 5.0}
    assert harness.get_prices(END + HOUR) == {"A": 89.0}


def test_later_trades_wait_for_the_candle_of_a_missed_last_trade():
    harness = BackfillHarness()
    harness.add_trade("A", END - 30 * MINUTE, 97.27)
    harness.add_trade("A", END - 20 * SECOND, 90.0, is_received=False)
    harness.gaps.continuous_since = END - 10 * SECOND
    harness.add_trade("B", END - SECOND, 5.0)
    harness.add_trade("A", END + 16 * SECOND, 89.0)
    for seconds in 16, 300:
        harness.run_backfill(END + seconds * SECOND)
        assert not harness.get_prices(END + HOUR)
    assert [event.is_pending for event in harness.sent if type(event) is FeedGap] == [True, True]
    harness.run_backfill(END + 330 * SECOND)
    assert harness.get_prices(END) == {"A": 90.0, "B": 5.0}
    assert harness.get_prices(END + HOUR) == {"A": 89.0}


def test_dead_socket_that_is_detected_after_the_block_end_is_backfilled():
    harness = BackfillHarness()
    harness.gaps.continuous_since = START
    harness.add_trade("A", END - 40 * SECOND, 97.27)
    harness.add_trade("A", END - SECOND, 90.0, is_received=False)
    harness.run_backfill(END + 18 * SECOND)
    harness.gaps.continuous_since = END + 25 * SECOND
    harness.run_backfill(END + 9 * MINUTE)
    assert harness.get_prices(END) == {"A": 90.0}


def test_downtime_is_backfilled_with_one_request_per_symbol():
    harness = BackfillHarness()
    for hour in range(36):
        for symbol in "AB":
            harness.add_trade(symbol, START + hour * HOUR + MINUTE, hour + 1.0, is_received=False)
    harness.run_backfill(START + 36 * HOUR + 20 * MINUTE)
    prices = [harness.get_prices(START + hour * HOUR) for hour in range(1, 37)]
    assert prices == [{"A": hour, "B": hour} for hour in range(1, 37)]
    assert harness.request_count == 2


def test_queue_overflow_is_backfilled(monkeypatch):
    monkeypatch.setattr(forwarding_queue, "MAX_QUEUED_TRADES", 1)
    harness = BackfillHarness()
    harness.gaps.continuous_since = START
    harness.add_trade("A", END - SECOND, 90.0)
    harness.add_trade("A", END + MINUTE, 89.0)
    harness.run_backfill(END + 9 * MINUTE)
    assert harness.get_prices(END) == {"A": 90.0}


def test_failed_backfill_sends_a_gap_record():
    harness = BackfillHarness()
    harness.error = RequestRejectedError("not in this plan")
    harness.run_backfill(END + MINUTE)
    (gap,) = harness.sent
    assert (gap.start, gap.end, gap.is_pending) == (START, END, False)
    assert "not in this plan" in gap.cause
