"""Validate one partition's trades, and retain those that price a block."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_builder import BlockBuilder
from comove_streams.jit import compile_kernel
from comove_streams.kafka.aggregation.backlog import BacklogOrder
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.messages import PartitionUpdate, UnmatchedAmendment
from comove_streams.kafka.aggregation.ranking import sum_traded_values
from comove_streams.kafka.aggregation.retractions import (
    AmendmentResolver,
    get_block_end,
    retract_trade,
)
from comove_streams.kafka.codecs.decoder import DecodedBatch
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.times import MILLISECOND, MIN_TIMESTAMP
from comove_streams.types import NO_ID, TradeAmendment, TradeRow
from comove_streams.validation import CLOCK_TOLERANCE, TradeValidator

# After this many consecutive records with trades ahead of the record timestamp, the record
# timestamps are considered wrong.
MAX_TIMESTAMP_SCORE = 8


class TradeAggregator:
    """Accumulates each symbol's best trade in each block until `move_to_update` is called.

    Trades for blocks up to `covered_until` count as `replayed`.
    """

    def __init__(self, config: BlockConfig, track_amendments: bool) -> None:
        self.builder = BlockBuilder(config.grid, config.grace)
        self.backlog = BacklogOrder(config.hold)
        self.covered_until = MIN_TIMESTAMP
        self.timestamp_score = 0
        self._config = config
        self._unordered_validator = TradeValidator(config.grid.length, None)
        self._resolver = AmendmentResolver(config.grid, config.grace) if track_amendments else None
        self._traded_values: Counter[tuple[int, str]] = Counter()
        self._retractions: list[TradeRow] = []
        self._amendments: list[UnmatchedAmendment] = []
        self._trade_count = 0

    @property
    def watermark(self) -> int:
        return self.builder.validator.watermark

    def restart_partition(self) -> None:
        """Reset the watermark, because the partition is read again from its start."""
        grid = self._config.grid
        self.builder.drops["late"] += self.backlog.end_run()
        self.builder.validator = TradeValidator(grid.length, self._config.close_delay)
        self.backlog = BacklogOrder(self._config.hold)
        self._resolver = self._resolver and AmendmentResolver(grid, self._config.grace)

    def add_batch(self, batch: DecodedBatch, record_timestamps: NDArray[np.int64], now: int) -> int:
        """Add `batch`, and return the time of its latest accepted trade."""
        drops, times = self.builder.drops, batch.trades.times
        self._trade_count += len(times)
        is_dropped, self.timestamp_score = _find_future_trades(
            times, batch.record_indices, record_timestamps, self.timestamp_score
        )
        drops["future"] += int(np.count_nonzero(is_dropped))
        if self.covered_until > MIN_TIMESTAMP:
            is_covered = ~is_dropped & (times < self.covered_until + self._config.grid.lookahead)
            # A time of 0 is a placeholder, which the validator reports.
            is_covered &= times != 0
            drops["replayed"] += int(np.count_nonzero(is_covered))
            is_dropped |= is_covered
        if is_dropped.any():
            batch = batch.select_rows(~is_dropped)
        if self._resolver:
            self._resolver.sink.add_trades(batch.trades, now)
            self._resolver.close_complete_blocks()
        late_count = drops["late"]
        accepted_rows, latest = self._add_trades(batch, now)
        is_in_run = drops["late"] > late_count or self.backlog.late_run
        if is_in_run and len(batch.trades) and self.backlog.is_enabled(now):
            latest = max(latest, self._retain_late_trades(batch, accepted_rows, now))
        return latest

    def apply_retraction(self, retraction: TradeRetraction) -> None:
        """Withdraw a trade, unless a trade for its block would be late."""
        builder, backlog = self.builder, self.backlog
        end = get_block_end(builder.grid, retraction.trade)
        is_late = builder.is_complete(end) and not backlog.is_unordered
        if is_late and backlog.late_run:
            backlog.late_run.append(retraction)
        elif is_late or end <= builder.last_closed_end:
            builder.drops["late"] += 1
        else:
            builder.drops["cancelled"] += 1
            retract_trade(builder, retraction.trade)
            # An earlier update may already have passed the trade to the merger.
            self._retractions.append(retraction.trade)

    def apply_amendment(self, amendment: TradeAmendment, now: int) -> None:
        """Reprice the block of a cancelled or corrected trade."""
        events = self._resolver.resolve_amendments([amendment], now) if self._resolver else []
        for event in events:
            if isinstance(event, TradeRetraction):
                self.apply_retraction(event)
            else:
                self.builder.add_trades(event, now)
        # Without an id, an amendment could match any trade at the same price.
        if not events and amendment.id != NO_ID:
            is_unordered = self.backlog.is_unordered
            min_end = MIN_TIMESTAMP if is_unordered else self.watermark - self.builder.close_delay
            trade = (amendment.symbol, amendment.price, amendment.id)
            self._amendments.append(UnmatchedAmendment(*trade, amendment.corrected, min_end))

    def move_to_update(self, update: PartitionUpdate) -> None:
        """Set the trades of `update`, and clear them here."""
        ends = self.builder.open_ends
        update.opening_prices = self.builder.get_open_rows(ends)
        update.prices = self.builder.pop_rows(ends)
        if self._config.top:
            values = self._traded_values.items()
            update.traded_values = [(end, name, float(value)) for (end, name), value in values]
        self._traded_values.clear()
        update.trade_count, self._trade_count = self._trade_count, 0
        update.retractions, self._retractions = self._retractions, []
        update.amendments, self._amendments = self._amendments, []

    def _add_trades(self, batch: DecodedBatch, now: int) -> tuple[NDArray[np.intp], int]:
        """Return the accepted rows, and the latest of their times."""
        times = batch.trades.times
        accepted_rows = self.builder.add_trades(batch.trades, now, sets_open_prices=True)
        if batch.sizes is not None:
            trades, sizes = batch.trades.select_rows(accepted_rows), batch.sizes[accepted_rows]
            self._traded_values.update(sum_traded_values(trades, sizes, self._config.grid))
        if len(accepted_rows) < len(times):
            times = times[accepted_rows]
        return accepted_rows, int(times.max(initial=MIN_TIMESTAMP))

    def _retain_late_trades(
        self, batch: DecodedBatch, accepted_rows: NDArray[np.intp], now: int
    ) -> int:
        """Add the late trades of an unordered backlog, and return the latest of their times."""
        builder, backlog, latest = self.builder, self.backlog, MIN_TIMESTAMP
        ends = builder.grid.get_block_ends(batch.trades.times)
        is_late = self._unordered_validator.validate_trades(
            batch.trades, ends, builder.last_closed_end, now, Counter()
        )
        is_late[accepted_rows] = False
        # Live, late trades for the previous block come from a slow producer, not from history.
        margin = 0 if backlog.is_initial or backlog.is_unordered else builder.grid.length
        is_late &= ends + builder.close_delay + margin <= self.watermark
        retained_events, dropped_count = backlog.classify_trades(batch, is_late, now)
        builder.drops["late"] += dropped_count - int(np.count_nonzero(is_late))
        validator, builder.validator = builder.validator, self._unordered_validator
        for event in retained_events:
            if isinstance(event, TradeRetraction):
                self.apply_retraction(event)
            else:
                latest = max(latest, self._add_trades(event, now)[1])
        builder.validator = validator
        return latest


@compile_kernel()
def _find_future_trades(
    times: NDArray[np.int64],
    record_indices: NDArray[np.intp],
    record_timestamps: NDArray[np.int64],
    score: int,
) -> tuple[NDArray[np.bool_], int]:
    """Mark the trades whose time is after their record's timestamp, and return the new `score`.

    By the wall clock such a trade is in the future only temporarily, so a later consumer would
    accept it. A record's timestamp is the same for every consumer. It is used only while `score`
    is positive, that is, while most recent timestamps have agreed with their trades.
    """
    is_future = np.zeros(len(times), np.bool_)
    record, is_suspect, max_time = -1, False, 0
    for row in range(len(times)):
        if record_indices[row] != record:
            record = record_indices[row]
            max_time = min(record_timestamps[record], 2**42) * MILLISECOND + CLOCK_TOLERANCE
            is_suspect = times[row] > max_time and score > 0 and record_timestamps[record] > 0
            score = max(score - 1, -MAX_TIMESTAMP_SCORE) if times[row] > max_time else score + 1
            score = min(score, MAX_TIMESTAMP_SCORE)
        if is_suspect:
            is_future[row] = times[row] > max_time
    return is_future, score
