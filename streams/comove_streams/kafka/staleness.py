"""Maintain a topic feed's status: whether data flows and, if not, why."""

import copy
from collections.abc import Collection
from typing import NamedTuple

from comove_streams.feed import FeedStatus
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.processor import TopicProcessor
from comove_streams.times import HOUR, MIN_TIMESTAMP, SECOND

# Trades are expected from the market's opening plus the feed's delay, which is capped at this.
MAX_FEED_DELAY = HOUR
MAX_LISTED_PARTITIONS = 12


class _ProgressMarker(NamedTuple):
    """The values of which at least one changes while a partition is being read."""

    position: int | None = None
    caught_up_at: int = MIN_TIMESTAMP
    last_trade_time: int = MIN_TIMESTAMP


class TopicStalenessMonitor:
    """Updates a `FeedStatus`. `fetch_error` describes the last fetch if it failed."""

    def __init__(self, topic: str, config: BlockConfig, status: FeedStatus, now: int) -> None:
        self.fetch_error: str | None = None
        self._topic = topic
        self._stale_after = config.stale_after
        # Another thread uses `config.grid`, and a calendar grid extends itself on use.
        self._grid = copy.copy(config.grid)
        self._status = status
        self._fetched_at = self._traded_at = now
        self._has_traded = False
        self._feed_delay = 0
        self._parse_error: str | None = None
        self._idle_cause: str | None = None
        self._awaited_action = "be read"
        # Each partition's marker, and the time at which it last changed.
        self._markers: dict[int, tuple[_ProgressMarker, int]] = {}

    def record_fetch(
        self, processor: TopicProcessor, fetched_partitions: Collection[int], now: int
    ) -> None:
        """Update the status after `processor` has processed a successful fetch."""
        status, watermarks = self._status, processor.watermarks
        self.fetch_error, self._fetched_at = None, now
        self._parse_error = processor.parse_error if watermarks.has_all_partitions else None
        self._idle_cause = processor.idle_cause
        if processor.source_topic:
            self._awaited_action = "be reported by a `comove reduce` worker"
        if processor.trade_count > status.trade_count and watermarks.max_watermark > MIN_TIMESTAMP:
            self._feed_delay = min(max(now - watermarks.max_watermark, 0), MAX_FEED_DELAY)
        self._update_markers(processor, fetched_partitions, now)
        status.trade_count, status.drops = processor.trade_count, processor.merger.drops.copy()
        status.partition_lag = {
            partition: progress.lag for partition, progress in watermarks.progress.items()
        }
        if watermarks.watermark > MIN_TIMESTAMP:
            status.watermark = watermarks.watermark
        self.update_status(now)

    def update_status(self, now: int) -> None:
        is_closed = not (self._grid.is_open(now) and self._grid.is_open(now - self._feed_delay))
        if is_closed:
            self._traded_at = now
        self._status.stale_reason = reason = self._find_stale_reason(now)
        is_healthy = not (reason or self.fetch_error)
        self._status.is_receiving = is_healthy and (self._has_traded or is_closed)

    def is_disconnected(self, now: int) -> bool:
        """Return whether fetches have failed for longer than `stale_after`."""
        return self.fetch_error is not None and now - self._fetched_at > self._stale_after

    def _update_markers(
        self, processor: TopicProcessor, fetched_partitions: Collection[int], now: int
    ) -> None:
        previous_markers, self._markers = self._markers, {}
        for partition in range(processor.watermarks.partition_count):
            marker = _ProgressMarker()
            if progress := processor.watermarks.progress.get(partition):
                marker = _ProgressMarker(
                    progress.position, progress.caught_up_at, progress.last_trade_time
                )
            previous, changed_at = previous_markers.get(partition, (_ProgressMarker(), now))
            is_paused = not processor.source_topic and partition not in fetched_partitions
            self._markers[partition] = (
                marker,
                now if is_paused or marker != previous else changed_at,
            )
            # Duplicate and late trades do not reset the idle timeout.
            has_trades = processor.trade_count and processor.has_selected_trades
            if has_trades and marker.last_trade_time != previous.last_trade_time:
                self._traded_at, self._has_traded = now, True

    def _find_stale_reason(self, now: int) -> str | None:
        cutoff = now - self._stale_after
        if self.is_disconnected(now):
            return self.fetch_error
        if self._parse_error:
            return f"no record of {self._topic} is a trade: {self._parse_error}"
        stalled = [
            str(partition)
            for partition, (_, changed_at) in self._markers.items()
            if changed_at < cutoff
        ]
        if stalled:
            partitions = ", ".join(stalled[:MAX_LISTED_PARTITIONS])
            return f"blocks wait for partition {partitions} to {self._awaited_action}"
        if self._traded_at < cutoff:
            reason = f"no trades on {self._topic} for {(now - self._traded_at) // SECOND} s"
            return f"{reason}: {self._idle_cause}" if self._idle_cause else reason
        return None
