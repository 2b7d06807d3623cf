"""Pass a connection's trades to a sink, and update the feed's status."""

import time
from collections.abc import Sequence
from typing import Protocol

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.feed import Clock, FeedStatus
from comove_streams.live.deduplication import TradeIdTracker
from comove_streams.live.gaps import GapTracker
from comove_streams.live.staleness import ClockJumpDetector, IdleTimer
from comove_streams.times import DAY, HOUR, MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND
from comove_streams.types import TradeAmendment, TradeBatch
from comove_streams.validation import CLOCK_TOLERANCE
from comove_streams.venues.base import FrameBuffer, Venue

# A timestamp further ahead than this is corrupt, and does not indicate a wrong local clock.
MAX_CLOCK_ERROR = 60 * DAY
# The drops that no backfill recovers, each with its description and cause.
_RECORD_ADVICE = "the venue's format may have changed; save its frames with `comove check --record`"
_REPORTED_DROPS = {
    "malformed": ("malformed frames", _RECORD_ADVICE),
    "bad_price": ("trades without a positive price", _RECORD_ADVICE),
    "stamped_1970": ("trades with a timestamp in 1970", _RECORD_ADVICE),
}


class TradeSink(Protocol):
    """The consumer of an ingestor's trades: a block builder or a Kafka forwarder."""

    @property
    def last_closed_end(self) -> int:
        """The end of the last block that is final."""

    @property
    def watermark(self) -> int:
        """The event time reached, initially `MIN_TIMESTAMP`."""

    def add_trades(self, trades: TradeBatch, now: int) -> None:
        """Accept deduplicated trades, which are not yet validated."""

    def apply_amendments(self, amendments: Sequence[TradeAmendment], now: int) -> None:
        """Accept cancels and corrections of trades that were added earlier."""

    def advance_watermark(self, time: int) -> None:
        """Record that the venue has sent every trade up to `time`."""


class TradeIngestor:
    """Flushes the connection's `buffer` to a `TradeSink`, tracking gaps and staleness.

    `stale_after` is the idle timeout, and `close_delay` is how long after its end a block accepts
    trades. Both are in nanoseconds.
    """

    def __init__(
        self,
        sink: TradeSink,
        venue: Venue,
        grid: BlockGrid,
        clock: Clock,
        status: FeedStatus,
        *,
        stale_after: int,
        close_delay: int,
    ) -> None:
        self.status = status
        self.buffer = FrameBuffer(drops=status.drops)
        self.gaps = GapTracker(grid)
        # A channel of bars is idle between two bars.
        self.staleness = IdleTimer((stale_after + venue.bar_length) / SECOND)
        # Set until the connection is replaced.
        self.has_clock_jumped = False
        self._sink = sink
        self._venue = venue
        self._grid = grid
        self._clock = clock
        self._close_delay = close_delay
        self._trade_ids = TradeIdTracker()
        self._clock_jumps = ClockJumpDetector(self.staleness.timeout_seconds)
        self._newest_trade_time = MIN_TIMESTAMP
        self._watermark_updated_at = time.time()
        self._disconnect_reason: str | None = None

    def reset_idle_timers(self) -> None:
        self.staleness.reset()
        self._clock_jumps.reset()
        self._watermark_updated_at = time.time()

    def handle_subscription(self) -> None:
        """Start a continuous interval, once the venue has acknowledged every subscription."""
        self.gaps.continuous_since = self._clock.now()
        self._disconnect_reason = None
        self._trade_ids.clear_ids()

    def handle_disconnect(self, reason: str) -> None:
        self.flush()
        self.gaps.mark_interrupted()
        self._disconnect_reason = reason
        self.has_clock_jumped = False
        self.status.reconnect_count += 1
        self.status.is_receiving = False

    def handle_clock_jump(self) -> None:
        """Force a reconnect: a suspend may break the socket, and a wrong clock drops trades."""
        if self.gaps.is_continuous:
            self.gaps.mark_interrupted()
            self.has_clock_jumped = True

    def is_data_expected(self, now: int) -> bool:
        """Return whether the market is open both at `now` and at `now` minus the venue's delay."""
        return self._grid.is_open(now) and self._grid.is_open(now - self._venue.delay)

    def flush(self) -> None:
        """Pass the buffered trades, amendments and heartbeat to the sink, and update `status`."""
        now, previous_watermark = self._clock.now(), self._sink.watermark
        if jump_seconds := self._clock_jumps.measure_jump():
            if jump_seconds < 0:
                self.reset_idle_timers()
            self.handle_clock_jump()
        if self.buffer.rows:
            self._flush_trades(now)
        if self.buffer.amendments:
            amendments, self.buffer.amendments = self.buffer.amendments, []
            self._sink.apply_amendments(amendments, now)
        if self.buffer.has_heartbeat:
            self._flush_heartbeat(now)
        if (watermark := self._sink.watermark) > previous_watermark:
            self._watermark_updated_at, self.status.watermark = time.time(), watermark
        self._update_staleness(now)
        for reason, (description, cause) in _REPORTED_DROPS.items():
            self.status.losses.record_drops(description, self.status.drops[reason], cause)

    def estimate_event_time(self) -> int:
        """Extrapolate the watermark by the time since it last advanced, unless stale."""
        elapsed_seconds, watermark = time.time() - self._watermark_updated_at, self._sink.watermark
        if self.status.stale_reason or elapsed_seconds < 1:
            return watermark
        if watermark == MIN_TIMESTAMP:
            return self._clock.now()
        # A channel of bars is not idle until the next bar is overdue.
        elapsed = self._clock.scale_duration(int(elapsed_seconds * SECOND))
        return watermark + max(0, elapsed - self._venue.bar_length)

    def _update_staleness(self, now: int) -> None:
        if not self.is_data_expected(now):
            self.staleness.reset()
            self.status.is_receiving = self.gaps.is_continuous
        self.status.stale_reason = None
        if (seconds := self.staleness.idle_seconds) > self.staleness.timeout_seconds:
            self.status.stale_reason = self._disconnect_reason or f"no trades for {seconds:.0f} s"
            self.status.is_receiving = False

    def _flush_trades(self, now: int) -> None:
        if not (trades := self._pop_trades()):
            return
        self.status.trade_count += len(trades)
        if self._venue.has_sequential_ids:
            trades = self._deduplicate_trades(trades)
        self._sink.add_trades(trades, now)
        is_future = trades.times > now + CLOCK_TOLERANCE
        if is_future.any():
            # The validator drops these trades, but the local clock may be what is wrong.
            is_plausible = trades.times < now + MAX_CLOCK_ERROR
            self.gaps.mark_lost_trades(trades.times[is_future & is_plausible])
        newest_time = int(trades.times[~is_future].max(initial=MIN_TIMESTAMP))
        # Replayed trades do not reset the idle timer.
        if newest_time > max(self._newest_trade_time, self._sink.last_closed_end):
            self._newest_trade_time = newest_time
            self.staleness.reset()
            self.status.is_receiving = self.gaps.is_continuous

    def _pop_trades(self) -> TradeBatch:
        """Empty the buffered rows into a batch, dropping any whose time or id overflows int64."""
        rows, self.buffer.rows = self.buffer.rows, []
        try:
            return TradeBatch.from_rows(rows)
        except OverflowError:
            valid_rows = [row for row in rows if max(abs(row[1]), abs(row[3])) < MAX_TIMESTAMP]
            self.status.drops["malformed"] += len(rows) - len(valid_rows)
            return TradeBatch.from_rows(valid_rows)

    def _deduplicate_trades(self, trades: TradeBatch) -> TradeBatch:
        """Return `trades` without duplicates, and record the losses that skipped ids reveal."""
        increments = self._trade_ids.record_trades(trades)
        if (follows_loss := increments > 1).any():
            lost_count = int((increments[follows_loss] - 1).sum())
            until = min(int(trades.times[follows_loss].max()), self._clock.now())
            self._record_loss(lost_count, self._sink.last_closed_end, until)
        if not (is_duplicate := increments == 0).any():
            return trades
        self.status.drops["duplicate"] += int(is_duplicate.sum())
        return trades.select_rows(~is_duplicate)

    def _flush_heartbeat(self, now: int) -> None:
        buffer = self.buffer
        if lost_count := self._trade_ids.record_heartbeat(buffer.last_ids):
            self._record_loss(lost_count, self._sink.watermark, now)
        else:
            self.staleness.record_heartbeat()
            self.status.is_receiving = self.gaps.is_continuous
        if buffer.watermark <= now + CLOCK_TOLERANCE:
            self._sink.advance_watermark(buffer.watermark)
        buffer.has_heartbeat, buffer.watermark = False, MIN_TIMESTAMP
        buffer.last_ids.clear()

    def _record_loss(self, lost_count: int, since: int, until: int) -> None:
        self.status.drops["lost"] += lost_count
        since = max(since - self._close_delay, self._sink.last_closed_end)
        self.gaps.mark_lost_interval(since, until)


def compile_kernels() -> None:
    """Compile the numba kernels of ingestion. This blocks for seconds, so call it in a thread."""
    now = MAX_TIMESTAMP // 2
    trades = TradeBatch.from_rows([("", now, 1.0, 1)])
    BlockBuilder(BlockGrid(HOUR)).add_trades(trades, now)
    TradeIdTracker().record_trades(trades)
