"""Backfill the blocks in which a forwarder missed trades, from the venue's finished candles."""

import logging
import time
from itertools import takewhile

from comove_streams.errors import VenueError
from comove_streams.kafka.codecs.gap import MAX_CAUSE_LENGTH, FeedGap
from comove_streams.kafka.forwarding_queue import MAX_QUEUED_TRADES, ForwardingQueue
from comove_streams.live.block_closer import (
    BACKFILL_TIMEOUT_SECONDS,
    CANDLE_POLL_INTERVAL_SECONDS,
    RETRY_DELAY_SECONDS,
)
from comove_streams.live.ingestion import TradeIngestor
from comove_streams.live.venue_feed import VenueFeed
from comove_streams.times import MINUTE, SECOND, format_time
from comove_streams.types import TradeBatch
from comove_streams.venues.base import RequestRejectedError, RetryableError

log = logging.getLogger(__name__)

# How long after its grace a block with a gap waits for the trade that completes it.
COMPLETION_TIMEOUT = 5 * SECOND


class GapBackfiller:
    """Advances `queue.last_closed_end` past each block that is complete or has been backfilled."""

    def __init__(self, feed: VenueFeed, ingestor: TradeIngestor, queue: ForwardingQueue) -> None:
        self._feed = feed
        self._gaps = ingestor.gaps
        self._queue = queue
        # A dead socket is detected only after the idle timeout, and may have lost the last trades.
        self._idle_timeout = int(2 * ingestor.staleness.timeout_seconds * SECOND)
        self._retry_at = 0.0
        self._failing_since: float | None = None

    @property
    def hold_time(self) -> int:
        """The time from which trades must wait, since they would close a block at the consumers."""
        return self._feed.grid.get_next_end(self._queue.last_closed_end) + self._queue.close_delay

    async def backfill_next_gap(self) -> list[TradeBatch] | list[FeedGap]:
        """Return the candles of the next gap if it is due, or else a record that explains it."""
        feed, queue = self._feed, self._queue
        self._mark_overflow()
        now = feed.clock.now() - feed.venue.delay
        while (end := feed.grid.get_next_end(queue.last_closed_end)) <= now:
            has_gap = self._gaps.has_gap(end)
            timeout = COMPLETION_TIMEOUT if has_gap else self._idle_timeout
            if not (queue.is_complete(end) or now > self.hold_time + timeout):
                break
            if has_gap:
                return await self._backfill_blocks(end, now)
            queue.close_blocks(end)
        return []

    def _mark_overflow(self) -> None:
        queue = self._queue
        if queue.overflow_count:
            log.error(
                "Dropped %d trades, because more than %d were queued; backfilling their blocks",
                *(queue.overflow_count, MAX_QUEUED_TRADES),
            )
            self._gaps.lossy_ends |= queue.overflow_ends
            queue.overflow_count, queue.overflow_ends = 0, set()

    async def _backfill_blocks(self, end: int, now: int) -> list[TradeBatch] | list[FeedGap]:
        if time.monotonic() < self._retry_at:
            return []
        ends = self._list_missed_ends(now) or [end]
        try:
            candles = await self._fetch_candles(ends, now)
        except (RetryableError, RequestRejectedError, VenueError) as error:
            # The timeout runs only while the retries delay queued trades.
            if self._failing_since is None or self._queue.is_empty:
                self._failing_since = time.monotonic()
            timeout_seconds = max(BACKFILL_TIMEOUT_SECONDS / self._feed.clock.speed, 2)
            has_timed_out = time.monotonic() - self._failing_since > timeout_seconds
            if not (has_timed_out or isinstance(error, RequestRejectedError)):
                return self._schedule_retry(ends, str(error), RETRY_DELAY_SECONDS)
            log.error("The blocks up to %s may be missing trades: %s", format_time(ends[-1]), error)
            self._close_blocks(ends)
            return [self._create_gap(ends, str(error), is_pending=False)]
        self._failing_since = None
        if candles is None:
            cause = f"the candles of {self._feed.venue.name} are not finished"
            return self._schedule_retry(ends, cause, CANDLE_POLL_INTERVAL_SECONDS)
        self._close_blocks(ends)
        return candles

    def _list_missed_ends(self, now: int) -> list[int]:
        """Return one page of the next blocks that have no trade, and whose candles are finished."""
        feed, queue = self._feed, self._queue
        finished_until = now - max(feed.venue.candle_lag, queue.close_delay)
        ends = feed.candle_loader.list_page_ends(queue.last_closed_end, finished_until)
        return list(
            takewhile(lambda end: self._gaps.has_gap(end) and not queue.get_best_trades(end), ends)
        )

    async def _fetch_candles(self, ends: list[int], now: int) -> list[TradeBatch] | None:
        """Return the candles of symbols whose last trade is unknown, or None if they may lag."""
        feed, gaps, end = self._feed, self._gaps, ends[-1]
        rows = self._queue.get_best_trades(end) if self._queue.is_complete(end) else []
        final_symbols = {row[0] for row in gaps.select_final_trades(end, rows)}
        symbols = [symbol for symbol in feed.connection.symbols if symbol not in final_symbols]
        # These symbols have not traded since the reconnect, so a candle need only reach that time.
        is_reconnected = self._queue.is_complete(end) and end not in gaps.lossy_ends
        missed_until = end
        if is_reconnected and not feed.grid.lookahead:
            missed_until = min(end, gaps.continuous_since)
        loader = feed.candle_loader
        candles: list[TradeBatch] | None
        if now >= missed_until + feed.venue.candle_lag:
            candles = await loader.fetch_trades(symbols, ends, now)
        else:
            candles = await loader.fetch_finished_trades(symbols, end, now)
        if candles is not None and final_symbols and feed.grid.is_interval_start(end):
            # The gap may contain the others' opening trades. An open's time is a whole minute.
            for trades in await loader.fetch_trades(sorted(final_symbols), ends, now):
                candles.append(trades.select_rows(trades.times % MINUTE == 0))
        return candles

    def _schedule_retry(self, ends: list[int], cause: str, delay_seconds: float) -> list[FeedGap]:
        self._retry_at = time.monotonic() + delay_seconds / self._feed.clock.speed
        return [self._create_gap(ends, cause, is_pending=True)]

    def _close_blocks(self, ends: list[int]) -> None:
        self._queue.close_blocks(ends[-1])
        self._gaps.lossy_ends = {end for end in self._gaps.lossy_ends if end > ends[-1]}

    def _create_gap(self, ends: list[int], cause: str, is_pending: bool) -> FeedGap:
        start = self._feed.grid.get_start(ends[0])
        return FeedGap(start, ends[-1], cause[:MAX_CAUSE_LENGTH], is_pending)
