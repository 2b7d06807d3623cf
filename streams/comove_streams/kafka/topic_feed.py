"""The feed that reads a Kafka topic."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from comove_streams.errors import InputError, VenueError
from comove_streams.feed import BlockSink, Feed
from comove_streams.kafka.aggregation.checkpoint import (
    FilterSpec,
    TopicCheckpoint,
    decode_checkpoint,
)
from comove_streams.kafka.aggregation.processor import TopicProcessor
from comove_streams.kafka.aggregation.watermarks import MAX_WRITE_SKEW
from comove_streams.kafka.dead_letters import DeadLetterProducer
from comove_streams.kafka.loss_reporter import TopicLossReporter
from comove_streams.kafka.staleness import TopicStalenessMonitor
from comove_streams.kafka.subscription import Subscription
from comove_streams.kafka.transport.fetcher import LATEST, MissingTopicError, TopicFetcher
from comove_streams.kafka.transport.retry import RetryLoop
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND
from comove_streams.types import Block

log = logging.getLogger(__name__)

# The key of the checkpoint in the store's metadata; it must not change.
CHECKPOINT_KEY = "kafka"
# The checkpoint is also stored between blocks, which bounds what is fetched again after a crash.
CHECKPOINT_INTERVAL = 5 * SECOND
# While a backlog has more open blocks, refetching it costs less than storing their prices.
MAX_CHECKPOINT_BLOCKS = 200
PEEK_INTERVAL = SECOND
STATUS_INTERVAL_SECONDS = 0.5

_get_settings = attrgetter("topic", "block_spec", "filters")


class TopicFeed(Feed):
    """Delivers the blocks of a topic, each write together with a checkpoint."""

    def __init__(self, subscription: Subscription) -> None:
        super().__init__(subscription.block_config.grid)
        self.subscription = subscription
        self._config = subscription.block_config
        self._open_block: Block | None = None
        self._is_live = False
        self._stored_at = self._peeked_at = self._block_count = 0
        # When a block last closed, if one has since the sink was marked as caught up.
        self._closed_at = MAX_TIMESTAMP
        self._backlog_read_at: int | None = None
        self._source_end_offsets: dict[int, int] | None = None

    async def fetch_identity(self, is_new: bool) -> dict[str, Any]:
        if is_new:
            await self.subscription.check_access()
        # Stores compare this text with their stored identity; it must not change.
        return {"source": f"Kafka topic {self.subscription.topic}", "simulated": False}

    def peek_open_block(self) -> Block | None:
        return self._open_block if self.status.is_receiving else None

    async def deliver_seed(self, sink: BlockSink) -> Block | None:
        """Write the history that precedes the topic, except its last block, which is returned.

        That block may be incomplete. Subclasses override this; by default there is no seed.
        """
        return None

    async def run(self, sink: BlockSink) -> None:
        subscription = self.subscription
        checkpoint = await self._restore_checkpoint(sink)
        self._processor = await asyncio.to_thread(
            TopicProcessor, checkpoint, self._config, subscription.decoder
        )
        self._processor.merger.select_held_symbols = self._select_held_symbols
        self._loss_reporter = TopicLossReporter(
            subscription.topic, self._processor, self.status.losses
        )
        self._is_first_start = not self._processor.has_parsed
        self._started_at = time.time_ns()
        self._staleness = TopicStalenessMonitor(
            subscription.topic, self._config, self.status, self._started_at
        )
        async with (
            DeadLetterProducer(subscription) as self._dead_letters,
            asyncio.TaskGroup() as tasks,
        ):
            status_task = tasks.create_task(self._run_status_updates())
            await self._read_topic(sink)
            status_task.cancel()
        await self._close_remaining_blocks(sink)

    def _select_held_symbols(self, symbols: Collection[str]) -> Iterable[str]:
        # The monitor replaces the function whenever the holdings change.
        return self.select_held_symbols(symbols) if self.select_held_symbols else ()

    async def _restore_checkpoint(self, sink: BlockSink) -> TopicCheckpoint:
        filters = FilterSpec.from_mapping(self.subscription.decoder.mapping)
        initial = TopicCheckpoint(self.subscription.topic, self._config.spec, filters)
        stored = await sink.get_metadata(CHECKPOINT_KEY)
        checkpoint = decode_checkpoint(stored) if stored else initial
        # Until a block is stored, the topic, the block settings and the filters may change.
        if sink.last_end is None and _get_settings(checkpoint) != _get_settings(initial):
            checkpoint = initial
        if checkpoint.filters != filters:
            log.warning(
                "The stored blocks were read with %s, and remain unchanged. To read the whole "
                "topic with the new filters, use another --market or --state",
                checkpoint.filters,
            )
            checkpoint.seen_symbols &= filters.symbols
        state = checkpoint.merger
        if checkpoint is initial and (block := await self.deliver_seed(sink)):
            prices = dict(zip(block.symbols, block.prices.tolist(), strict=True))
            state.seed_prices[block.end] = prices
            state.last_closed_end = state.covered_until = self.grid.get_start(block.end)
        checkpoint.block_spec, checkpoint.filters = initial.block_spec, filters
        state.last_closed_end = max(state.last_closed_end, sink.last_end or MIN_TIMESTAMP)
        return checkpoint

    async def _run_status_updates(self) -> None:
        while True:
            await asyncio.sleep(STATUS_INTERVAL_SECONDS)
            self._staleness.update_status(time.time_ns())

    async def _read_topic(self, sink: BlockSink) -> None:
        connection = self.subscription.connection
        retry_loop = RetryLoop(connection, "reconnecting", self._handle_fetch_error)

        async def read_until_end() -> None:
            async with TopicFetcher(connection, self.subscription.topic) as fetcher:
                while not await self._poll_topic(fetcher, sink):
                    retry_loop.reset_backoff()

        await retry_loop.run(read_until_end)

    def _handle_fetch_error(self, reason: str) -> None:
        self._staleness.fetch_error = reason
        if self.subscription.until_end and self._staleness.is_disconnected(time.time_ns()):
            raise VenueError(reason)
        self.status.reconnect_count += 1

    async def _poll_topic(self, fetcher: TopicFetcher, sink: BlockSink) -> bool:
        """Fetch, aggregate and store once. Return True at the end of an `until_end` run."""
        processor = self._processor
        positions = processor.get_fetch_positions(fetcher.partition_count)
        if not (fetches := await fetcher.fetch_records(positions, processor.get_record_markers())):
            return False
        now = time.time_ns()
        await asyncio.to_thread(processor.process_fetches, fetches, fetcher.partition_count, now)
        self._staleness.record_fetch(processor, positions, now)
        rejected_records, processor.rejected_records = processor.rejected_records, []
        await self._dead_letters.send_records(rejected_records)
        # Losses are reported before the checkpoint passes them.
        self._loss_reporter.report_losses()
        if processor.blocks or (
            now - self._stored_at > CHECKPOINT_INTERVAL
            and processor.merger.open_block_count <= MAX_CHECKPOINT_BLOCKS
        ):
            await self._store_blocks(sink)
        if self.subscription.until_end:
            return await self._is_at_end()
        if self._has_stopped_closing_blocks() if self._is_live else self._has_read_history(now):
            self._is_live, self._closed_at = True, MAX_TIMESTAMP
            await sink.mark_caught_up()
        # A symbol is missing once the trades of one block length have been read without it.
        if self._is_live and (
            now - self._started_at > self.grid.length
            or (self._is_first_start and self._block_count > 1)
        ):
            self._loss_reporter.report_missing_symbols()
        if self._is_live and now - self._peeked_at > PEEK_INTERVAL:
            self._open_block = await asyncio.to_thread(processor.merger.peek_block)
            self._peeked_at = now
        return False

    async def _store_blocks(self, sink: BlockSink) -> None:
        processor, self._stored_at = self._processor, time.time_ns()
        # Until a trade parses, the settings may be wrong, and corrected ones must reread the topic.
        if processor.has_parsed or processor.blocks:
            blocks, processor.blocks = processor.blocks, []
            self._block_count += len(blocks)
            if blocks:
                self._open_block, self._closed_at = None, self._stored_at
            checkpoint = await asyncio.to_thread(processor.serialize_checkpoint)
            await sink.write_blocks(blocks, {CHECKPOINT_KEY: checkpoint})

    def _has_read_backlog(self) -> bool:
        """Return whether every record that was in the topic at startup has been read."""
        processor, watermarks = self._processor, self._processor.watermarks
        since = MIN_TIMESTAMP + 1 if processor.source_topic else self._started_at
        return (
            watermarks.has_all_partitions
            and all(progress.caught_up_at >= since for progress in watermarks.progress.values())
            and not processor.has_update_backlog
        )

    def _has_read_history(self, now: int) -> bool:
        """Return whether the backlog is read and no old block still awaits idleness detection."""
        if not self._has_read_backlog():
            return False
        processor, config = self._processor, self._config
        self._backlog_read_at = self._backlog_read_at or now
        close_time = processor.merger.next_end + config.close_delay
        has_timed_out = now - self._backlog_read_at > config.stale_after + 3 * MAX_WRITE_SKEW
        return close_time > processor.watermarks.max_watermark or has_timed_out

    def _has_stopped_closing_blocks(self) -> bool:
        """Return whether a run of blocks has ended.

        A producer may write more history at any time. The alerts active at its end must be sent.
        """
        return all(
            progress.caught_up_at > self._closed_at + MAX_WRITE_SKEW
            for progress in self._processor.watermarks.progress.values()
        )

    async def _is_at_end(self) -> bool:
        if not self._has_read_backlog():
            return False
        if self._source_end_offsets is None:
            self._source_end_offsets = await self._fetch_source_end_offsets()
        progress = self._processor.watermarks.progress
        return all(
            partition in progress and progress[partition].position >= end_offset
            for partition, end_offset in self._source_end_offsets.items()
        )

    async def _fetch_source_end_offsets(self) -> dict[int, int]:
        """Return the offsets that the workers must reach, or none without access to their topic."""
        if topic := self._processor.source_topic:
            with suppress(InputError, MissingTopicError):
                async with TopicFetcher(self.subscription.connection, topic) as fetcher:
                    return await fetcher.list_offsets(range(fetcher.partition_count), LATEST)
        return {}

    async def _close_remaining_blocks(self, sink: BlockSink) -> None:
        processor, merger = self._processor, self._processor.merger
        if processor.parse_error:
            raise InputError(self.status.stale_reason)
        if processor.idle_cause and not processor.has_selected_trades:
            raise InputError(f"no trades on {self.subscription.topic}: {processor.idle_cause}")
        self._loss_reporter.report_missing_symbols()
        until = self._started_at - self.grid.lookahead
        processor.blocks += await asyncio.to_thread(merger.close_blocks, until)
        await self._store_blocks(sink)
        await sink.mark_caught_up()
        drops = ", ".join(f"{count:,} {reason}" for reason, count in (+merger.drops).items())
        log.info(
            "Read %s trades to the end; dropped %s", f"{processor.trade_count:,}", drops or "none"
        )
