"""Reduce the records of one partition to updates."""

import logging

from msgspec import Struct

from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.gaps import GapCollector
from comove_streams.kafka.aggregation.messages import PartitionProgress, PartitionUpdate
from comove_streams.kafka.aggregation.trade_aggregator import TradeAggregator
from comove_streams.kafka.aggregation.watermarks import IdlenessDetector
from comove_streams.kafka.codecs.decoder import (
    DecodedBatch,
    DecodeResult,
    RejectedRecord,
    TradeDecoder,
)
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.kafka.transport.records import FetchedRecords, FetchResult, RecordMarker
from comove_streams.times import MIN_TIMESTAMP

log = logging.getLogger(__name__)


class PartitionCheckpoint(Struct, frozen=True, array_like=True):
    """The state from which a partition resumes after an update.

    Checkpoints and offset commits store it as an array: the field order must not change.
    """

    position: int
    validator_state: list[int]
    timestamp_score: int
    last_trade_time: int
    streak: int
    last_record: RecordMarker | None = None


class PartitionReducer:
    """Accumulates a partition's trades, gaps and progress until `pop_update` is called.

    `position` is the next offset to fetch, or None for the earliest. `parse_error` describes the
    first rejected record.
    """

    def __init__(
        self,
        topic: str,
        partition: int,
        config: BlockConfig,
        decoder: TradeDecoder,
        checkpoint: PartitionCheckpoint | None,
    ) -> None:
        self.partition = partition
        self.position: int | None = None
        self.last_record: RecordMarker | None = None
        self.lag = 0
        self.idleness = IdlenessDetector(config, MIN_TIMESTAMP, 0)
        self.has_parsed = checkpoint is not None
        self.parse_error: str | None = None
        self._topic = topic
        self._config = config
        self._decoder = decoder
        self._trades = TradeAggregator(config, track_amendments=bool(decoder.mapping.cancel))
        self._drops = self._trades.builder.drops
        self._drop_causes: dict[str, str] = {}
        self._gaps = GapCollector(topic, self._drops)
        # Why records without a usable trade arrive, and when the last one did.
        self._idle_cause: tuple[str, int] | None = None
        if checkpoint:
            self.position, self.last_record = checkpoint.position, checkpoint.last_record
            self.idleness = IdlenessDetector(config, checkpoint.last_trade_time, checkpoint.streak)
            self._trades.builder.validator.state = checkpoint.validator_state
            self._trades.timestamp_score = checkpoint.timestamp_score

    @property
    def watermark(self) -> int:
        return self._trades.watermark

    def process_fetch(
        self,
        fetch: FetchResult,
        now: int,
        last_closed_end: int = MIN_TIMESTAMP,
        covered_until: int = MIN_TIMESTAMP,
    ) -> list[RejectedRecord]:
        """Aggregate the records of `fetch`, and return the rejected ones.

        Trades for blocks up to `last_closed_end` are late or, up to `covered_until`, replayed.
        A `VenueError` changes no state.
        """
        records, trades = FetchedRecords(fetch), self._trades
        result = self._decoder.decode_records(records)
        trades.builder.last_closed_end, trades.covered_until = last_closed_end, covered_until
        if fetch.is_reset:
            self._handle_reset(fetch)
        if records.missing_count:
            self._gaps.record_compaction(result, self.idleness.last_trade_time, now)
        self._drops.update(result.drops)
        last_trade_time = self._apply_events(result, now)
        self.has_parsed |= bool(result.batches)
        self.position = records.next_offset
        self.last_record = records.last_record or self.last_record
        self.lag = max(fetch.end_offset - self.position, 0)
        self.idleness.record_fetch(fetch, self.position, last_trade_time, now)
        has_caught_up = self.idleness.has_caught_up
        self._drops["late"] += trades.backlog.end_run_if_due(has_caught_up, self.lag, now)
        rejected = [record for _, record in sorted(result.rejected.items())]
        for record in rejected:
            self._record_rejection(record)
        return rejected

    def pop_update(
        self, partition_count: int, now: int, include_drops: bool = True
    ) -> PartitionUpdate:
        """Return and clear everything accumulated since the previous update.

        Without `include_drops`, the drops are retained for a later update.
        """
        idleness, backlog = self.idleness, self._trades.backlog
        update = PartitionUpdate(
            self._topic,
            self._config.spec.to_wire(),
            self.partition,
            partition_count,
            parse_error=None if self.has_parsed else self.parse_error,
            idle_cause=self.get_idle_cause(now),
        )
        self._trades.move_to_update(update)
        if include_drops:
            update.drops, update.causes = dict(+self._drops), self._drop_causes
            self._drops.clear()
            self._drop_causes = {}
            self._gaps.move_to_update(update)
        should_defer_close = backlog.should_keep_blocks_open(len(update.prices), partition_count)
        update.progress = PartitionProgress(
            created_at=now,
            position=self.position or 0,
            lag=self.lag,
            watermark=MIN_TIMESTAMP if should_defer_close else self.watermark,
            last_trade_time=idleness.last_trade_time,
            caught_up_at=idleness.caught_up_at,
            idle_duration=idleness.idle_duration,
            idle_until=idleness.get_idle_until(),
        )
        return update

    def get_idle_cause(self, now: int) -> str | None:
        """Return why the latest records had no usable trade, if that is still current."""
        cause, recorded_at = self._idle_cause or (None, now)
        is_current = not self.has_parsed or now - recorded_at < self._config.stale_after
        return cause if is_current else None

    def create_checkpoint(self) -> PartitionCheckpoint | None:
        """Return the state to resume from, or None before the first fetch."""
        if self.position is None:
            return None
        return PartitionCheckpoint(
            self.position,
            self._trades.builder.validator.state,
            self._trades.timestamp_score,
            self.idleness.last_trade_time,
            self.idleness.streak,
            self.last_record,
        )

    def _handle_reset(self, fetch: FetchResult) -> None:
        last_trade_time = self.idleness.last_trade_time
        self._gaps.record_reset(fetch, self.position, last_trade_time)
        self.last_record = None
        if fetch.is_recreated:
            self._trades.restart_partition()
            self.idleness = IdlenessDetector(self._config, last_trade_time, 0)

    def _apply_events(self, result: DecodeResult, now: int) -> int | None:
        """Apply the events in order, and return the time of the latest accepted trade, if any."""
        trades, latest = self._trades, MIN_TIMESTAMP
        if result.drops["filtered"]:
            sample = result.filtered_sample
            cause = f"{self._decoder.describe_filters()} excludes its trades, such as {sample!r}"
            self._idle_cause = (cause, now)
        for event in result.iter_events():
            match event:
                case DecodedBatch():
                    timestamps = result.records.batch_timestamps
                    latest = max(latest, trades.add_batch(event, timestamps, now))
                    self._idle_cause = None
                case TradeRetraction():
                    trades.apply_retraction(event)
                case FeedGap(is_pending=True):
                    self.idleness.reset_idle_time(now)
                    self._idle_cause = (f"its producer is backfilling a gap ({event.cause})", now)
                case FeedGap():
                    self._gaps.record_feed_gap(event)
                case _:
                    trades.apply_amendment(event, now)
        return None if latest == MIN_TIMESTAMP else latest

    def _record_rejection(self, record: RejectedRecord) -> None:
        counts = self._decoder.rejection_counts
        counts[record.reason] += 1
        if not self.parse_error:
            self.parse_error = f"{record}; {self._decoder.describe_expected_fields()}"
        # A tombstone has no trade, so it is not a loss. The value may be private, so it is omitted.
        if record.reason != "tombstone":
            self._drop_causes[record.reason] = record.describe_cause()
        # Log at powers of two only.
        if (count := counts[record.reason]).bit_count() == 1:
            log.warning("Skipping a record of %s (%d so far): %s", self._topic, count, record)
