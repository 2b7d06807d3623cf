"""Convert fetches to blocks, from a topic of trades or a topic that `reduce` writes."""

import logging
import math
from collections.abc import Sequence
from itertools import islice

import msgspec

from comove_streams.errors import InputError, VenueError
from comove_streams.kafka.aggregation.checkpoint import TopicCheckpoint, encode_checkpoint
from comove_streams.kafka.aggregation.config import BlockConfig, BlockSpec
from comove_streams.kafka.aggregation.merger import BlockMerger
from comove_streams.kafka.aggregation.messages import (
    GAP_CAUSE,
    UPDATE_PREFIX,
    PartitionUpdate,
    decode_update,
)
from comove_streams.kafka.aggregation.partition_reducer import PartitionReducer
from comove_streams.kafka.aggregation.watermarks import WatermarkTracker
from comove_streams.kafka.codecs.decoder import DecodeResult, RejectedRecord, TradeDecoder
from comove_streams.kafka.transport.records import (
    FetchedRecords,
    FetchResult,
    RecordMarker,
    describe_compaction,
    describe_offset_reset,
)
from comove_streams.symbols import normalize_symbol
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP
from comove_streams.types import Block

log = logging.getLogger(__name__)

# To bound memory, a partition is paused once it is this far ahead of the slowest lagging one.
MAX_BLOCKS_AHEAD = 48


class TopicProcessor:
    """Accumulates `blocks`, `rejected_records` and `gap_messages` until the caller removes them.

    The caller must store the result of `serialize_checkpoint` atomically with `blocks`.
    `parse_errors` is keyed by partition, and `drop_causes` by reason.
    """

    def __init__(
        self, checkpoint: TopicCheckpoint, config: BlockConfig, decoder: TradeDecoder
    ) -> None:
        self.merger = BlockMerger(config, checkpoint.merger)
        self.blocks: list[Block] = []
        self.rejected_records: list[RejectedRecord] = []
        self.trade_count = 0
        self.gap_messages: list[str] = []
        self.drop_causes: dict[str, str] = {}
        self.parse_errors: dict[int, str] = {}
        self._idle_causes: dict[int, str | None] = {}
        self.has_parsed = any(
            progress.last_trade_time > MIN_TIMESTAMP
            for progress in self.watermarks.progress.values()
        )
        # Whether updates that were in the topic at startup are still unread.
        self.has_update_backlog = checkpoint.source_topic is not None
        self._initial_end_offset = math.inf
        self._checkpoint = checkpoint
        self._config = config
        self._decoder = decoder
        self._reducers: dict[int, PartitionReducer] = {}

    @property
    def source_topic(self) -> str | None:
        """The trades topic behind a blocks topic, or None when reading trades directly."""
        return self._checkpoint.source_topic

    @property
    def watermarks(self) -> WatermarkTracker:
        return self.merger.state.watermarks

    @property
    def parse_error(self) -> str | None:
        """Why a record was rejected, as long as none has parsed."""
        return None if self.has_parsed else next(iter(self.parse_errors.values()), None)

    @property
    def has_selected_trades(self) -> bool:
        """Whether any trade has passed the filters, including a monitor's own `--symbols`."""
        is_filtered_here = self.source_topic and self._decoder.symbol_filter
        return bool(self._checkpoint.seen_symbols) if is_filtered_here else self.has_parsed

    @property
    def idle_cause(self) -> str | None:
        """Why the latest records had no usable trade, if that is known."""
        if self.trade_count and not self.has_selected_trades:
            return "the filter --symbols excludes its trades"
        return next((cause for _, cause in sorted(self._idle_causes.items()) if cause), None)

    def find_missing_symbols(self) -> list[str]:
        """Return the requested symbols that have never had a trade."""
        return self._decoder.symbol_filter.find_missing(self._checkpoint.seen_symbols)

    def get_record_markers(self) -> dict[int, RecordMarker | None]:
        if self.source_topic:
            return {0: self._checkpoint.last_record}
        return {partition: reducer.last_record for partition, reducer in self._reducers.items()}

    def get_fetch_positions(self, partition_count: int) -> dict[int, int | None]:
        """Return the next offset of each partition that should be fetched now."""
        checkpoint, topic = self._checkpoint, self._checkpoint.topic
        if self.source_topic:
            return {0: checkpoint.position}
        if partition_count < (known_count := self.watermarks.partition_count):
            # A broker with stale metadata reports this too, so the error is retriable.
            raise VenueError(
                f"{topic} has {partition_count} partitions, but had {known_count}. If it was "
                "recreated, add the missing partitions, or use another --market or --state"
            )
        for partition in range(len(self._reducers), partition_count):
            self._reducers[partition] = PartitionReducer(
                topic, partition, self._config, self._decoder, checkpoint.partitions.get(partition)
            )
        lagging = [
            reducer
            for reducer in self._reducers.values()
            if reducer.lag and reducer.watermark > MIN_TIMESTAMP
        ]
        slowest = min((reducer.watermark for reducer in lagging), default=MAX_TIMESTAMP)
        limit = slowest + MAX_BLOCKS_AHEAD * self._config.grid.length
        return {
            partition: reducer.position
            for partition, reducer in self._reducers.items()
            if not (reducer.lag and reducer.watermark > limit)
        }

    def process_fetches(
        self, fetches: Sequence[FetchResult], partition_count: int, now: int
    ) -> None:
        if not (self.source_topic or self.has_parsed):
            self._detect_blocks_topic(fetches)
        for fetch in fetches:
            if not self.source_topic:
                reducer = self._reducers[fetch.partition]
                state = self.merger.state
                if fetch.is_recreated:
                    state.covered_until = state.last_closed_end
                self.rejected_records += reducer.process_fetch(
                    fetch, now, state.last_closed_end, state.covered_until
                )
                self._apply_update(reducer.pop_update(partition_count, now))
            elif fetch.partition == 0:
                self._process_updates(fetch)

    def serialize_checkpoint(self) -> bytes:
        for partition, reducer in self._reducers.items():
            if partition_checkpoint := reducer.create_checkpoint():
                self._checkpoint.partitions[partition] = partition_checkpoint
        self._checkpoint.merger = self.merger.export_state()
        return encode_checkpoint(self._checkpoint)

    def _detect_blocks_topic(self, fetches: Sequence[FetchResult]) -> None:
        checkpoint = self._checkpoint
        for fetch in fetches:
            for value in islice(FetchedRecords(fetch).values, 1) if fetch.partition == 0 else ():
                if value and value.startswith(UPDATE_PREFIX):
                    checkpoint.source_topic = self._parse_update(value).topic
                    log.info(
                        "%s holds the reduced blocks of %s", checkpoint.topic, self.source_topic
                    )
                    self.merger.state.watermarks = WatermarkTracker()
                    self._reducers.clear()

    def _process_updates(self, fetch: FetchResult) -> None:
        records, merger, checkpoint = FetchedRecords(fetch), self.merger, self._checkpoint
        if fetch.is_reset:
            lost_count, message = describe_offset_reset(
                checkpoint.topic, checkpoint.position, fetch
            )
            merger.drops["lost"] += lost_count
            self.gap_messages.append(message)
            checkpoint.last_record = None
        if fetch.is_recreated:
            merger.state.covered_until = merger.state.last_closed_end
            self._initial_end_offset = math.inf
        if records.missing_count:
            merger.drops["lost"] += records.missing_count
            self.drop_causes["lost"] = f"{describe_compaction()} for {checkpoint.topic}"
        if fetch.is_reset or records.missing_count:
            for partition, progress in self.watermarks.progress.items():
                merger.open_gap(partition, progress.last_trade_time)
        result = DecodeResult(records, drops=merger.drops)
        for index, value in enumerate(records.values):
            if value and value.startswith(UPDATE_PREFIX):
                self._apply_update(self._parse_update(value))
            else:
                result.reject_record(index, "malformed", "not written by `comove reduce`")
        self.rejected_records += result.rejected.values()
        checkpoint.last_record = records.last_record or checkpoint.last_record
        checkpoint.position = records.next_offset
        self._initial_end_offset = min(self._initial_end_offset, fetch.end_offset)
        self.has_update_backlog = records.next_offset < self._initial_end_offset

    def _parse_update(self, value: bytes) -> PartitionUpdate:
        """Decode an update. Raise `InputError` if it is incompatible with this monitor."""
        topic, expected_spec = self._checkpoint.topic, self._config.spec
        try:
            update = decode_update(value)
            spec = BlockSpec.from_wire(update.block_spec)
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"{topic} was written by another version of comove: {error}") from None
        if spec != expected_spec:
            raise InputError(
                f"{topic} was reduced with {spec}, but this monitor has {expected_spec}. Use the "
                "same settings, or restart the workers with a new --blocks-topic"
            )
        if update.topic != (self.source_topic or update.topic):
            raise InputError(f"{topic} mixes the blocks of {self.source_topic} and {update.topic}")
        if self._config.top and update.prices and update.traded_values is None:
            raise InputError(
                f"--top requires traded values, but {topic} has none; pass --top to its workers too"
            )
        return update

    def _apply_update(self, update: PartitionUpdate) -> None:
        self.trade_count += update.trade_count
        self.has_parsed |= update.trade_count > 0
        if update.progress:
            self._record_causes(update)
        if self._decoder.symbol_filter and self.source_topic:
            is_selected = self._decoder.symbol_filter.matches
            update.prices = [row for row in update.prices if is_selected(row[0])]
            update.traded_values = [
                row for row in update.traded_values or () if is_selected(row[1])
            ]
            update.opening_prices = [row for row in update.opening_prices if is_selected(row[0])]
        if self._decoder.symbol_filter:
            self._checkpoint.seen_symbols.update(normalize_symbol(row[0]) for row in update.prices)
        self.blocks += self.merger.apply_update(update)

    def _record_causes(self, update: PartitionUpdate) -> None:
        self._idle_causes[update.partition] = update.idle_cause
        if update.parse_error:
            self.parse_errors[update.partition] = update.parse_error
        else:
            self.parse_errors.pop(update.partition, None)
        if message := update.causes.pop(GAP_CAUSE, None):
            self.gap_messages.append(message)
        elif update.drops.get("lost") and "lost" not in update.causes:
            self.gap_messages.append(
                f"A worker lost {update.drops['lost']:,} records in partition {update.partition} "
                f"of {update.topic}, so their blocks are a gap; see its log."
            )
        self.drop_causes |= update.causes
