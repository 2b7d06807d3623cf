"""Decide when each block closes, and whether its prices come from trades or candles."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from comove_streams.block_builder import BlockBuilder
from comove_streams.errors import VenueError
from comove_streams.feed import Clock
from comove_streams.live.backfill import MAX_CANDLE_WAIT, CandleLoader
from comove_streams.live.candle_page import describe_missing_prices
from comove_streams.live.ingestion import TradeIngestor
from comove_streams.times import DAY, MAX_TIMESTAMP, format_time
from comove_streams.types import Block
from comove_streams.venues.base import RequestRejectedError, RetryableError

log = logging.getLogger(__name__)

RETRY_DELAY_SECONDS = 5.0
# How long a backfill may fail, while trades arrive, before its blocks close as gaps.
BACKFILL_TIMEOUT_SECONDS = 300.0
# Blocks older than `HISTORY_AGE` get a longer timeout: many would be lost, and none is refetched.
HISTORY_AGE = 7 * DAY
HISTORY_TIMEOUT_SECONDS = 3_600.0
# While no trades arrive, waiting delays no other block.
OUTAGE_TIMEOUT_SECONDS = 24 * 3_600.0
CANDLE_POLL_INTERVAL_SECONDS = 15.0


class BlockCloser:
    """Closes a builder's blocks in order: by watermark, by timer, or from a backfill.

    `get_safe_time` returns a time that the venue's data is certain to have reached.
    `is_waiting_for_candles` becomes true once a backfill reaches candles that are too recent.
    """

    def __init__(
        self,
        builder: BlockBuilder,
        ingestor: TradeIngestor,
        candle_loader: CandleLoader,
        clock: Clock,
        get_symbols: Callable[[], Sequence[str]],
        get_safe_time: Callable[[], int],
    ) -> None:
        self.is_waiting_for_candles = False
        self._builder = builder
        self._ingestor = ingestor
        self._gaps = ingestor.gaps
        self._losses = ingestor.status.losses
        self._candle_loader = candle_loader
        self._clock = clock
        self._get_symbols = get_symbols
        self._get_safe_time = get_safe_time
        self._retry_at = 0.0
        # When the backfill began to fail, keyed by the value of `status.is_receiving`.
        self._failing_since: dict[bool, float] = {}

    async def close_due_blocks(self) -> list[Block]:
        """Close and return the next blocks that can close now, if any."""
        builder = self._builder
        end = builder.grid.get_next_end(builder.last_closed_end)
        if self._gaps.has_gap(end):
            return await self._backfill_blocks()
        if builder.is_complete(end):
            self._failing_since.clear()
            return [builder.close_block(end)]
        event_time = min(self._ingestor.estimate_event_time(), self._get_safe_time())
        if event_time >= end + builder.close_delay:
            return await self._close_by_timer(end)
        return []

    async def _close_by_timer(self, end: int) -> list[Block]:
        """Close a block of an idle feed. The socket may be dead, so fetch its candles too."""
        if time.monotonic() < self._retry_at:
            return []
        builder = self._builder
        fetch_task = asyncio.create_task(
            self._candle_loader.fetch_page(self._get_symbols(), [end], self._get_safe_time())
        )
        try:
            while not (await asyncio.wait([fetch_task], timeout=0.1))[0]:
                if builder.is_complete(end) or self._gaps.has_gap(end):
                    return []
            page = fetch_task.result()
        except RequestRejectedError:
            return [] if self._gaps.has_gap(end) else [builder.close_block(end)]
        except RetryableError, VenueError:
            self._schedule_retry()
            return []
        finally:
            fetch_task.cancel()
        if builder.is_complete(end) or self._gaps.has_gap(end):
            return []
        (candle_block,) = page.build_blocks(builder.grid, [end])
        rows, closes = builder.get_rows([end]), candle_block.to_dict()
        # The socket worked until the watermark, so it missed no trade closer to `end` than these.
        final_symbols = {
            symbol
            for symbol, trade_time, _, _ in rows
            if builder.validator.watermark
            >= end + min(abs(trade_time - end), builder.grid.lookahead)
        }
        if closes != builder.peek_block(end).to_dict() and not page.is_finished(end, final_symbols):
            self._schedule_retry(CANDLE_POLL_INTERVAL_SECONDS)
            return []
        trade_block = builder.close_block(end)
        if not closes:
            return [trade_block]
        for symbol in final_symbols | page.find_lagging_symbols(end, rows):
            closes.pop(symbol, None)
        return [_reprice_block(candle_block, trade_block.to_dict() | closes)]

    async def _backfill_blocks(self) -> list[Block]:
        """Close up to one page of blocks from candles, or as gaps once the timeout expires."""
        builder, loader, now = self._builder, self._candle_loader, self._get_safe_time()
        ends = loader.list_page_ends(builder.last_closed_end, now - builder.close_delay)
        # Blocks that started after the subscription are priced from trades.
        continuous_since = self._gaps.continuous_since
        ends = ends[: sum(builder.grid.get_start(end) < continuous_since for end in ends) or 1]
        if not ends or time.monotonic() < self._retry_at:
            return []
        timeout_seconds = BACKFILL_TIMEOUT_SECONDS
        allow_partial = self._has_timed_out(timeout_seconds)
        try:
            return await self._close_finished_blocks(ends, now, allow_partial)
        except RequestRejectedError as error:
            reason = str(error)
        except (RetryableError, VenueError) as error:
            reason = str(error)
            if now - ends[0] > HISTORY_AGE:
                timeout_seconds = HISTORY_TIMEOUT_SECONDS
        if not self._failing_since:
            log.warning("Retrying the backfill of block %s: %s", format_time(ends[0]), reason)
        self._failing_since.setdefault(self._ingestor.status.is_receiving, time.monotonic())
        # If the timeout expired during this attempt, retry once with `allow_partial=True`.
        if not (allow_partial and self._has_timed_out(timeout_seconds)):
            self._schedule_retry()
            return []
        self._losses.record_gap(
            "backfill", f"Backfill up to {format_time(ends[-1])} failed, leaving a gap: {reason}."
        )
        return [self._close_from_candles(Block(end, (), np.empty(0), "gap"), {}) for end in ends]

    async def _close_finished_blocks(
        self, ends: Sequence[int], now: int, allow_partial: bool
    ) -> list[Block]:
        """Close the first of `ends` whose candles are finished, if any."""
        builder, grid, symbols = self._builder, self._builder.grid, self._get_symbols()
        # A disconnect during the requests does not make these prices any less final.
        known_prices = {end: self._get_final_prices(end) for end in ends}
        # Opening prices need every candle. So does a retry, in case the others are all delisted.
        if len(ends) == 1 and not grid.is_interval_start(ends[0]) and not self._failing_since:
            symbols = [symbol for symbol in symbols if symbol not in known_prices[ends[0]]]
        page = await self._candle_loader.fetch_page(symbols, ends, now, allow_partial)
        if not page.failed_symbols:
            self._failing_since.clear()
        blocks = []
        for block in page.build_blocks(grid, ends):
            end = block.end
            final_prices = known_prices[end] | self._get_final_prices(end)
            received_trades = builder.get_rows([end, grid.get_next_end(end)])
            lagging_symbols = page.find_lagging_symbols(end, received_trades) - final_prices.keys()
            if not page.is_finished(end, final_prices) or (
                lagging_symbols and now - end < MAX_CANDLE_WAIT
            ):
                self.is_waiting_for_candles = True
                self._schedule_retry(CANDLE_POLL_INTERVAL_SECONDS)
                break
            if lagging_symbols:
                # The lag exceeds `Venue.candle_lag`, so a candle is final only with a successor.
                lagging_symbols = page.find_unconfirmed_symbols(end) - final_prices.keys()
                self._losses.record_gap(
                    "candle_lag", describe_missing_prices(lagging_symbols, end, "still lack trades")
                )
            blocks.append(self._close_from_candles(block, final_prices, lagging_symbols))
        if blocks and page.failed_symbols:
            self._losses.record_gap("backfill", page.describe_failure(blocks[-1].end))
        return blocks

    def _get_final_prices(self, end: int) -> dict[str, float]:
        """Return the prices of the trades that are known to be final for the block."""
        rows = self._builder.get_rows([end]) if self._builder.is_complete(end) else []
        return {symbol: price for symbol, _, price, _ in self._gaps.select_final_trades(end, rows)}

    def _has_timed_out(self, timeout_seconds: float) -> bool:
        """Return whether the backfill has failed for `timeout_seconds`, or longer in an outage."""
        is_receiving, now = self._ingestor.status.is_receiving, time.monotonic()
        scaled_timeout = max(timeout_seconds / self._clock.speed, 2)
        elapsed_seconds = now - self._failing_since.get(is_receiving, now)
        return elapsed_seconds >= (scaled_timeout if is_receiving else OUTAGE_TIMEOUT_SECONDS)

    def _schedule_retry(self, delay_seconds: float = RETRY_DELAY_SECONDS) -> None:
        self._retry_at = time.monotonic() + delay_seconds / self._clock.speed

    def _close_from_candles(
        self,
        candle_block: Block,
        final_prices: Mapping[str, float],
        lagging_symbols: Collection[str] = (),
    ) -> Block:
        """Close a block with `final_prices`, else candles, else this connection's trades."""
        end, closes = candle_block.end, candle_block.to_dict()
        since = self._gaps.continuous_since if self._builder.is_complete(end) else MAX_TIMESTAMP
        trade_prices = self._builder.close_block(end, since).to_dict()
        self._gaps.lossy_ends.discard(end)
        for symbol in lagging_symbols:
            closes.pop(symbol, None)
        block = _reprice_block(candle_block, {**trade_prices, **closes, **final_prices})
        return replace(block, origin="gap") if lagging_symbols or not block.symbols else block


def _reprice_block(block: Block, prices: Mapping[str, float]) -> Block:
    """Return `block` with other symbols and prices, and its opening prices aligned with them."""
    symbols, open_prices = tuple(sorted(prices)), None
    if block.open_prices is not None:
        known_opens = dict(zip(block.symbols, block.open_prices.tolist(), strict=True))
        open_prices = np.array([known_opens.get(symbol, np.nan) for symbol in symbols])
    aligned_prices = np.array([prices[symbol] for symbol in symbols], np.float64)
    return Block(block.end, symbols, aligned_prices, block.origin, open_prices)
