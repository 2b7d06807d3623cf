"""Collect the intervals in which one partition's trades were lost."""

from collections import Counter

import numpy as np

from comove_streams.kafka.aggregation.messages import GAP_CAUSE, PartitionUpdate
from comove_streams.kafka.codecs.decoder import DecodeResult
from comove_streams.kafka.codecs.gap import FeedGap
from comove_streams.kafka.transport.records import (
    FetchResult,
    describe_compaction,
    describe_offset_reset,
)
from comove_streams.times import DAY, MIN_TIMESTAMP, format_time

# Earlier times are placeholders.
_MIN_TRADE_TIME = 365 * DAY


class GapCollector:
    """Accumulates gaps until `move_to_update` is called. Lost records are counted in `drops`."""

    def __init__(self, topic: str, drops: Counter[str]) -> None:
        self._topic = topic
        self._drops = drops
        self._lost_after: int | None = None
        self._intervals: list[tuple[int, int]] = []
        self._causes: dict[str, str] = {}

    def record_reset(self, fetch: FetchResult, position: int | None, last_trade_time: int) -> None:
        lost_count, self._causes[GAP_CAUSE] = describe_offset_reset(self._topic, position, fetch)
        self._drops["lost"] += lost_count
        if self._lost_after is None:
            self._lost_after = last_trade_time

    def record_compaction(self, result: DecodeResult, last_trade_time: int, now: int) -> None:
        """Record a gap from the last trade before the missing offsets to the first one after."""
        self._drops["lost"] += result.records.missing_count
        self._causes["lost"] = describe_compaction()
        empty = [np.empty(0, np.int64)]
        times = np.concatenate(empty + [batch.trades.times for batch in result.batches])
        indices = np.concatenate(empty + [batch.record_indices for batch in result.batches])
        is_plausible = (times >= _MIN_TRADE_TIME) & (times <= now)
        times, indices = times[is_plausible], indices[is_plausible]
        first_row, last_row = indices.searchsorted(result.records.missing_range).tolist()
        start = int(times[first_row - 1]) if first_row else last_trade_time
        if len(times):
            start = int(times[0]) - 1 if start == MIN_TIMESTAMP else start
            self._intervals.append((start, int(times[: last_row + 1].max())))
        if last_row == len(times) and self._lost_after is None:
            self._lost_after = int(times.max(initial=start))

    def record_feed_gap(self, gap: FeedGap) -> None:
        self._intervals.append((gap.start, gap.end - 1))
        self._causes[GAP_CAUSE] = (
            f"The producer of {self._topic} missed trades from {format_time(gap.start)} to "
            f"{format_time(gap.end)}, so those blocks are a gap: {gap.cause}."
        )

    def move_to_update(self, update: PartitionUpdate) -> None:
        update.lost_after, self._lost_after = self._lost_after, None
        update.gaps, self._intervals = self._intervals, []
        update.causes |= self._causes
        self._causes = {}
