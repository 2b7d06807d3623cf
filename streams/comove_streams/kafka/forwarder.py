"""Forward a venue's trades to a topic, with the candles that backfill its gaps."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from comove_streams.errors import InputError
from comove_streams.kafka.codecs.batches import concatenate_batches
from comove_streams.kafka.codecs.decoder import TradeDecoder
from comove_streams.kafka.codecs.encoder import RecordFormat, encode_gap, encode_retraction
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.forwarding_queue import ForwardingQueue, QueuedEvent
from comove_streams.kafka.gap_backfiller import GapBackfiller
from comove_streams.kafka.sender import send_trades
from comove_streams.kafka.transport.client import RETRIABLE_ERRORS
from comove_streams.kafka.transport.fetcher import LATEST, TopicFetcher
from comove_streams.kafka.transport.producer import TopicProducer
from comove_streams.kafka.transport.topics import RETAINED_BLOCK_COUNT
from comove_streams.live.connection import VenueConnection
from comove_streams.live.ingestion import compile_kernels
from comove_streams.live.venue_feed import POLL_INTERVAL_SECONDS, VenueFeed
from comove_streams.times import MIN_TIMESTAMP, MINUTE
from comove_streams.types import TradeBatch
from comove_streams.validation import CLOCK_TOLERANCE

log = logging.getLogger(__name__)

# If the topic's last trade is unknown, a monitor may have a block open that ended this long ago.
DEFAULT_BACKFILL_WINDOW = 10 * MINUTE


class Forwarder:
    """Sends a venue's trades, queueing them while Kafka is down.

    `feed.fetch_identity` must have been called, since it selects the symbols.
    """

    def __init__(
        self, feed: VenueFeed, producer: TopicProducer, record_format: RecordFormat
    ) -> None:
        self._feed = feed
        self._producer = producer
        self._record_format = record_format
        self._queue = ForwardingQueue(
            feed.grid,
            grace=feed.builder.close_delay - feed.grid.lookahead,
            last_closed_end=feed.clock.now() - feed.venue.delay - DEFAULT_BACKFILL_WINDOW,
            track_amendments=feed.venue.sends_amendments,
        )
        self.ingestor = feed.create_ingestor(self._queue)

    async def run(self) -> None:
        feed, queue = self._feed, self._queue
        connection = VenueConnection(feed.venue, self.ingestor, feed.connection.symbols)
        backfiller = GapBackfiller(feed, self.ingestor, queue)
        await asyncio.to_thread(compile_kernels)
        await self._resume_from_topic()
        async with feed.rest, asyncio.TaskGroup() as tasks:
            tasks.create_task(connection.run())
            tasks.create_task(self._run_ingestor())
            while True:
                backfill = await backfiller.backfill_next_gap()
                await self._send_events([*backfill, *queue.pop_events(backfiller.hold_time)])
                await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _resume_from_topic(self) -> None:
        """Start the backfill at the topic's last trade, so that no downtime leaves a gap."""
        feed, queue, grid = self._feed, self._queue, self._feed.grid
        now, topic = feed.clock.now(), self._producer.topic
        try:
            last_time = await _fetch_last_trade_time(self._producer, feed.connection.symbols, now)
        except (*RETRIABLE_ERRORS, InputError) as error:
            log.warning(
                "Backfilling only the last %d minutes, because %s cannot be read: %s",
                *(DEFAULT_BACKFILL_WINDOW // MINUTE, topic, error),
            )
            return
        if last_time == MIN_TIMESTAMP:
            return
        # Every block that the last trade closes was backfilled before it was sent.
        is_session_end = not grid.is_open(last_time + MINUTE)
        start = grid.get_next_end(last_time) if is_session_end else last_time - queue.close_delay
        earliest_time = max(
            feed.candle_loader.get_earliest_time(now) + grid.length,
            now - RETAINED_BLOCK_COUNT * grid.length,
        )
        queue.last_closed_end = min(max(start, earliest_time), now - feed.venue.delay)
        if grid.get_next_end(start) <= earliest_time:
            cause = f"it was down for longer than the backfill from {feed.venue.name} reaches"
            log.error("This feed leaves a gap in %s: %s", topic, cause)
            end = grid.get_start(grid.get_next_end(earliest_time))
            await self._send_events([FeedGap(start, end, cause)])

    async def _run_ingestor(self) -> None:
        while True:
            self.ingestor.flush()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _send_events(self, events: Sequence[QueuedEvent | FeedGap]) -> None:
        """Send `events`. Trades are sorted by time, but never across another event."""
        for event_type, group in groupby(events, type):
            run: list[Any] = list(group)
            if event_type is TradeBatch:
                trades = concatenate_batches(run)
                await send_trades(self._producer, trades, self._record_format, time_unit=1)
            else:
                encode_record = encode_gap if event_type is FeedGap else encode_retraction
                await self._producer.send(list(map(encode_record, run)))


async def _fetch_last_trade_time(producer: TopicProducer, symbols: Sequence[str], now: int) -> int:
    """Return the latest time of `symbols` in each partition's last record, or `MIN_TIMESTAMP`."""
    decoder, latest = TradeDecoder(FieldMapping(symbols=frozenset(symbols))), MIN_TIMESTAMP
    async with TopicFetcher(producer.connection, producer.topic) as fetcher:
        end_offsets = await fetcher.list_offsets(range(fetcher.partition_count), LATEST)
        for partition, end_offset in end_offsets.items():
            records = await fetcher.fetch_batch(partition, max(end_offset - 1, 0))
            for batch in (await asyncio.to_thread(decoder.decode_records, records)).batches:
                times = batch.trades.times
                latest = int(times[times <= now + CLOCK_TOLERANCE].max(initial=latest))
    return latest
