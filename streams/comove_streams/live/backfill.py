"""Build blocks from a venue's completed candles, to load history and to backfill gaps."""

import asyncio
import logging
import math
from collections.abc import Sequence
from itertools import batched, compress

import numpy as np

from comove_streams.block_grid import BlockGrid
from comove_streams.live.candle_page import CandlePage
from comove_streams.live.rest import RestClient
from comove_streams.times import DAY, MAX_TIMESTAMP, MIN_TIMESTAMP, MINUTE, SECOND
from comove_streams.types import NO_ID, TradeBatch, TradeRow
from comove_streams.venues.base import Candle, RequestRejectedError, RetryableError

log = logging.getLogger(__name__)

MAX_CONCURRENT_REQUESTS = 8
# How long a block waits for candles that lack a received trade, and so exceed `Venue.candle_lag`.
MAX_CANDLE_WAIT = 20 * MINUTE
# Every exchange's session times and UTC offset are multiples of the default alignment.
DEFAULT_SESSION_ALIGNMENT = 15 * MINUTE
SESSION_ALIGNMENTS = {"XNYS": 30 * MINUTE}
# The validator rejects timestamps in 1970.
_MIN_CANDLE_TIME = 366 * DAY
_MAX_CANDLE_TIME = MAX_TIMESTAMP // 2

# The symbols of one request.
type _SymbolGroup = tuple[str, ...]


class CandleLoader:
    """Fetches the longest candles that align with `grid`. Raises the errors of `RestClient`."""

    def __init__(self, rest: RestClient, grid: BlockGrid) -> None:
        self._rest = rest
        self._venue = venue = rest.venue
        self._grid = grid
        alignment = grid.length
        if grid.calendar:
            session_alignment = SESSION_ALIGNMENTS.get(grid.calendar, DEFAULT_SESSION_ALIGNMENT)
            alignment = math.gcd(alignment, session_alignment)
        self._candle_length = max(size for size in venue.candle_lengths if alignment % size == 0)
        self._page_duration = venue.candles_per_page * self._candle_length
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        # For each group, a time before which it has no required candles.
        self._listing_times: dict[_SymbolGroup, int] = {}
        self._rejected_groups: set[_SymbolGroup] = set()

    def get_earliest_time(self, now: int) -> int:
        """Return the earliest time for which the venue serves candles."""
        max_count = self._venue.max_candle_history
        return now - (max_count - 1) * self._candle_length if max_count else _MIN_CANDLE_TIME

    def list_page_ends(self, after: int, until: int) -> list[int]:
        """Return the block ends in `(after, until]` that one page covers, or else the first one."""
        first_end = self._grid.get_next_end(after)
        page_end = max(first_end, self._grid.get_start(first_end) + self._page_duration)
        return self._grid.list_ends(after, min(until, page_end), self._venue.candles_per_page)

    async def fetch_page(
        self, symbols: Sequence[str], ends: Sequence[int], now: int, allow_partial: bool = False
    ) -> CandlePage:
        """Fetch the candles of the blocks with these `ends`, which must not be after `now`.

        With `allow_partial`, a transient error is raised only if the requests of all symbols fail.
        """
        start = max(self._grid.get_start(ends[0]), self.get_earliest_time(now))
        start -= start % self._candle_length
        # The candle that opens at the last end shows that the previous one is finished.
        end = ends[-1] + SECOND if now - ends[-1] < 2 * MAX_CANDLE_WAIT else ends[-1]
        page = CandlePage(self._candle_length, end, now - self._venue.candle_lag)
        groups = list(batched(symbols, self._venue.symbols_per_page, strict=False))
        tasks = [
            asyncio.create_task(self._fetch_group(group, start, end, now, allow_partial))
            for group in groups
        ]
        try:
            results = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        if results and all(isinstance(result, RequestRejectedError) for result in results):
            raise RequestRejectedError(f"{self._venue.name} serves no candles ({results[0]})")
        errors = [result for result in results if isinstance(result, RetryableError)]
        if errors and len(errors) == len(results):
            raise errors[0]
        for group, result in zip(groups, results, strict=True):
            if isinstance(result, list):
                self._add_candles(page, group, result)
            elif isinstance(result, RetryableError):
                page.failed_symbols += group
            elif group not in self._rejected_groups:
                self._rejected_groups.add(group)
                log.warning("Backfilled blocks lack %s: %s", ", ".join(group), result)
        return page

    async def fetch_trades(
        self, symbols: Sequence[str], ends: Sequence[int], now: int
    ) -> list[TradeBatch]:
        """Return the candles of these blocks as trades, whether or not they are finished."""
        return (await self.fetch_page(symbols, ends, now)).trades

    async def fetch_finished_trades(
        self, symbols: Sequence[str], end: int, now: int
    ) -> list[TradeBatch] | None:
        """Return one block's candles as trades, or None if they may still lack trades."""
        page = await self.fetch_page(symbols, [end], now)
        return page.trades if page.is_finished(end) else None

    async def _fetch_group(
        self, group: _SymbolGroup, start: int, end: int, now: int, allow_partial: bool
    ) -> list[Candle] | RequestRejectedError | RetryableError:
        candles: list[Candle] = []
        try:
            first_start = max(start, self._listing_times.get(group, start))
            for page_start in range(first_start, end, self._page_duration):
                page_end = min(page_start + self._page_duration, end)
                candles += await self._fetch_candles(group, page_start, page_end)
            if group not in self._listing_times:
                self._listing_times[group] = (
                    0 if _has_volume(candles) else await self._find_listing_time(group, end, now)
                )
        except RequestRejectedError as error:
            return error
        except RetryableError as error:
            if not allow_partial:
                raise
            return error
        return candles

    def _add_candles(self, page: CandlePage, group: _SymbolGroup, candles: list[Candle]) -> None:
        newest_open_times, length = page.newest_open_times, self._candle_length
        newest_open_times |= dict.fromkeys(group, MIN_TIMESTAMP)
        closes: list[TradeRow] = []
        opens: list[TradeRow] = []
        for symbol, open_time, close, volume, open_price in candles:
            newest_open_times[symbol] = max(open_time, newest_open_times.get(symbol, open_time))
            if volume > 0 and open_time <= page.requested_until - length:
                closes.append((symbol, open_time + length - 1, close, NO_ID))
                if self._grid.calendar:
                    opens.append((symbol, open_time, open_price, NO_ID))
        if opens:
            # Only the first block of a trading interval needs the opens, for its opening prices.
            open_times = np.array([row[1] for row in opens])
            ends = self._grid.get_block_ends(open_times)
            is_needed = (open_times < ends) & self._grid.find_interval_starts(ends)
            closes = [*compress(opens, is_needed.tolist()), *closes]
        if closes:
            page.trades.append(TradeBatch.from_rows(closes))

    async def _find_listing_time(self, group: _SymbolGroup, start: int, now: int) -> int:
        """Return a time before which a recently listed group has no candles, or 0 if unknown.

        A binary search over pages avoids requesting each empty page.
        """
        low, high = 0, (now - start) // self._page_duration - 1
        while low < high:
            middle = (low + high) // 2
            page_start = start + middle * self._page_duration
            page_end = page_start + self._page_duration
            if _has_volume(await self._fetch_candles(group, page_start, page_end)):
                high = middle
            elif self._contains_whole_block(page_start):
                low = middle + 1
            else:
                # The page may be empty because the market was closed, as on a long weekend.
                return 0
        listing_time = start + low * self._page_duration
        return listing_time - listing_time % self._candle_length if low else 0

    def _contains_whole_block(self, page_start: int) -> bool:
        first_end = self._grid.get_next_end(page_start)
        return self._grid.get_next_end(first_end) <= page_start + self._page_duration

    async def _fetch_candles(self, group: _SymbolGroup, start: int, end: int) -> list[Candle]:
        rest, length = self._rest, self._candle_length
        async with self._semaphore:
            request = self._venue.fetch_candles(rest.fetch_json, group, length, start, end)
            candles = await rest.call_venue(request)
        if any(abs(candle[1]) > _MAX_CANDLE_TIME for candle in candles):
            raise RetryableError(f"{self._venue.name} sent a candle whose time is out of range")
        return [candle for candle in candles if start <= candle[1] < end]


def _has_volume(candles: Sequence[Candle]) -> bool:
    return any(candle[3] > 0 for candle in candles)
