"""The watermark policy: when a partition is idle, and which event time the topic has reached.

`IdlenessDetector` runs where a partition is read, and publishes its result in `PartitionProgress`.
`WatermarkTracker` reads only those messages and no clock, so the same updates in the same order
always close the same blocks.
"""

from msgspec import Struct, field

from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.messages import PartitionProgress
from comove_streams.kafka.transport.records import FetchResult
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND

# After a longer interval between fetches, the producers may have been disconnected too.
MAX_FETCH_INTERVAL = 10 * SECOND
# A partition is busy after `BUSY_STREAK` fetches with trades, each within `MAX_STREAK_INTERVAL`
# of the previous one.
BUSY_STREAK = 20
MAX_STREAK_INTERVAL = 5 * SECOND
# Records that are written together can reach their partitions this far apart.
MAX_WRITE_SKEW = 5 * SECOND
MAX_PENDING_WATERMARKS = 16


class IdlenessDetector:
    """Distinguishes an idle partition from one that is lagging, delayed or stalled.

    `streak` counts consecutive fetches with trades. It is 0 until a trade arrives after the
    partition has caught up.
    """

    def __init__(self, config: BlockConfig, last_trade_time: int, streak: int) -> None:
        self.last_trade_time = last_trade_time
        self.streak = streak
        self.caught_up_at = MIN_TIMESTAMP
        self._config = config
        self._active_at = self._fetched_at = MIN_TIMESTAMP
        self._catch_up_target: FetchResult | None = None

    @property
    def has_caught_up(self) -> bool:
        return self.caught_up_at != MIN_TIMESTAMP

    @property
    def idle_duration(self) -> int:
        return max(self.caught_up_at - self._active_at, 0)

    def record_fetch(
        self, fetch: FetchResult, position: int, last_trade_time: int | None, now: int
    ) -> None:
        """Record a fetch. `last_trade_time` is that of its latest accepted trade, if any."""
        if last_trade_time is not None:
            if self.has_caught_up:
                self.streak = self.streak + 1 if now - self._active_at < MAX_STREAK_INTERVAL else 1
            self.last_trade_time = last_trade_time
        was_disconnected = fetch.requested_at - self._fetched_at > MAX_FETCH_INTERVAL
        if last_trade_time is not None or was_disconnected:
            self._active_at = now
        self._fetched_at = now
        # A busy partition may never be at its end offset, but it passes an earlier end offset.
        target = self._catch_up_target
        if position >= fetch.end_offset:
            self.caught_up_at, self._catch_up_target = fetch.requested_at, None
        elif target is None or fetch.is_reset:
            self._catch_up_target = fetch
        elif position >= target.end_offset:
            self.caught_up_at, self._catch_up_target = target.requested_at, fetch

    def reset_idle_time(self, now: int) -> None:
        """Record that the producer is running, although it sends no trades."""
        self._active_at = now

    def get_idle_until(self) -> int | None:
        """Return the event time up to which no trade is expected, or None if it is not idle."""
        config, idle_duration = self._config, self.idle_duration
        if not self.has_caught_up:
            return None
        if self.last_trade_time == MIN_TIMESTAMP or idle_duration >= config.hold:
            return MAX_TIMESTAMP
        if not self.streak:
            return MAX_TIMESTAMP if idle_duration > config.grace else None
        is_stalled = self.streak >= BUSY_STREAK and _expects_trades(config, self.last_trade_time)
        if is_stalled or idle_duration < config.stale_after:
            return None
        # Extrapolate from the partition's own last trade, so that a feed's delay is preserved.
        return self.last_trade_time + idle_duration


class WatermarkTracker(Struct):
    """Tracks the minimum watermark over all partitions. Checkpoints store every `name=`.

    An idle partition uses `idle_watermarks[partition]`, a watermark that the others had reached
    earlier. `pending_watermarks` buffers such (watermark, creation time) pairs until the partition
    has stayed idle for another `MAX_WRITE_SKEW`.
    """

    partition_count: int = field(default=0, name="count")
    progress: dict[int, PartitionProgress] = field(default_factory=dict, name="progress")
    pending_watermarks: dict[int, list[tuple[int, int]]] = field(default_factory=dict, name="asked")
    idle_watermarks: dict[int, int] = field(default_factory=dict, name="excused")

    @property
    def has_all_partitions(self) -> bool:
        return 0 < self.partition_count <= len(self.progress)

    @property
    def watermark(self) -> int:
        if not self.has_all_partitions:
            return MIN_TIMESTAMP
        return min(
            max(progress.watermark, self.idle_watermarks.get(partition, MIN_TIMESTAMP))
            for partition, progress in self.progress.items()
        )

    @property
    def max_watermark(self) -> int:
        return max((item.watermark for item in self.progress.values()), default=MIN_TIMESTAMP)

    def record_progress(
        self, partition: int, progress: PartitionProgress, config: BlockConfig
    ) -> None:
        self.progress[partition] = progress
        if progress.idle_until is None:
            self.pending_watermarks.pop(partition, None)
            self.idle_watermarks.pop(partition, None)
            return
        pending = self.pending_watermarks.setdefault(partition, [])
        while pending and progress.caught_up_at >= pending[0][1] + MAX_WRITE_SKEW:
            self.idle_watermarks[partition] = min(pending.pop(0)[0], progress.idle_until)
        if not pending or (
            len(pending) < MAX_PENDING_WATERMARKS and progress.created_at >= pending[-1][1] + SECOND
        ):
            pending.append((self._estimate_event_time(config), progress.created_at))

    def _estimate_event_time(self, config: BlockConfig) -> int:
        """Return the topic's event time, extrapolated if every partition has long been idle."""
        last_trade_time = max(item.last_trade_time for item in self.progress.values())
        idle_duration = min(item.idle_duration for item in self.progress.values())
        if last_trade_time == MIN_TIMESTAMP or idle_duration < min(config.stale_after, config.hold):
            return self.max_watermark
        if idle_duration < config.hold and _expects_trades(config, last_trade_time):
            return self.max_watermark
        # Close only the last trade's block: a recovering producer needs the later ones open.
        last_end = config.grid.get_next_end(last_trade_time - config.grid.lookahead)
        extrapolated = min(last_trade_time + idle_duration, last_end + config.close_delay)
        return max(self.max_watermark, extrapolated)


def _expects_trades(config: BlockConfig, last_trade_time: int) -> bool:
    """Return whether the market is still open after the trade, so that idleness is a failure."""
    return config.grid.is_open(last_trade_time + config.stale_after)
