"""Convert each bar to a trade in its last nanosecond."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_grid import BlockGrid
from comove_streams.calendars import SessionGrid
from comove_streams.files.bars import BarSpacing
from comove_streams.files.reader import FileReader, ParsedRows
from comove_streams.files.trading_dates import TradingDateResolver
from comove_streams.files.values.symbols import SymbolIds
from comove_streams.times import DAY, MIN_TIMESTAMP, MINUTE, SECOND, format_duration, format_time
from comove_streams.trade_table import find_unique_times
from comove_streams.types import TradeBatch

STRADDLING_WARNING_THRESHOLD = 0.05

type _Times = NDArray[np.int64]


class AlignedRows(NamedTuple):
    """Trades, or the closes of bars with their opens if the file has any."""

    trades: TradeBatch
    open_prices: NDArray[np.float64] | None = None


class BarAligner:
    """Move the bars that `reader` yields to their last nanosecond, so that they act as trades.

    Drops and warnings are added to those of `reader`. `date_offsets` collects the distance of daily
    timestamps from midnight UTC of their dates, which indicates the zones of the markets.
    """

    def __init__(
        self, grid: BlockGrid, reader: FileReader, spacing: BarSpacing, bar_length: int
    ) -> None:
        self.date_offsets: set[int] = set()
        self._grid = grid
        self._reader = reader
        self._spacing = spacing
        self._bar_length = bar_length
        self._straddling_count = 0

    def align_batches(self, batches: Iterable[ParsedRows]) -> Iterator[AlignedRows]:
        """Yield the aligned bars. Raise at the end if the bar length changes within the file."""
        find_ends = self._find_daily_ends if self._bar_length == DAY else self._find_intraday_ends
        for rows, ends in find_ends(batches):
            self._spacing.update_edges(rows.trades)
            bars, open_prices = replace(rows.trades, times=ends - 1), rows.open_prices
            if not (has_session := ends > MIN_TIMESTAMP).all():
                self._reader.drop_counts["market_closed"] += int(np.count_nonzero(~has_session))
                bars = bars.select_rows(has_session)
                open_prices = None if open_prices is None else open_prices[has_session]
            if len(bars):
                yield AlignedRows(bars, open_prices)
        self._spacing.check_constant_length(self._bar_length)
        if self._straddling_count > STRADDLING_WARNING_THRESHOLD * self._reader.row_count:
            self._reader.warnings.append(
                f"bars of {format_duration(self._bar_length)} cross block boundaries; "
                "each is assigned to the block in which it ends"
            )

    def _find_daily_ends(
        self, batches: Iterable[ParsedRows]
    ) -> Iterator[tuple[ParsedRows, _Times]]:
        reader = self._reader
        # Prices with a spacing of one day are snapshots, which are valid at their timestamps.
        resolver = TradingDateResolver(
            reader.schema.is_timestamp_at_close or not reader.has_bars,
            is_certain=bool(reader.options.bar_stamp),
        )
        zone = self._grid.timezone if isinstance(self._grid, SessionGrid) else None
        if reader.has_dates:
            for rows in batches:
                yield rows, self._get_nominal_ends(rows.trades.times // DAY * DAY)
            return

        def add_evidence(rows: ParsedRows) -> tuple[ParsedRows, _Times]:
            offsets = reader.get_utc_offsets(rows, zone)
            resolver.add_evidence(rows.trades.times + offsets)
            return rows, offsets

        has_warned = False
        # The first batch may span only a few dates, so the evidence includes the next one.
        for (rows, offsets), _ in _iter_with_neighbors(map(add_evidence, batches)):
            times, local_times = rows.trades.times, rows.trades.times + offsets
            dates = resolver.resolve_dates(local_times, is_utc=offsets == 0)
            date_offsets = find_unique_times(times - dates)
            self.date_offsets.update(date_offsets[date_offsets % (15 * MINUTE) == 0].tolist())
            if not has_warned and (is_moved := dates != local_times // DAY * DAY).any():
                index, has_warned = int(is_moved.argmax()), True
                side = "next" if dates[index] > local_times[index] else "previous"
                reader.warnings.append(
                    f"daily bars stamped {format_time(int(local_times[index]))[11:16]} are "
                    f"assigned to the {side} date (see --bar-stamp)"
                )
            yield rows, self._get_nominal_ends(dates)

    def _find_intraday_ends(
        self, batches: Iterable[ParsedRows]
    ) -> Iterator[tuple[ParsedRows, _Times]]:
        is_at_close = self._reader.schema.is_timestamp_at_close or (
            self._spacing.is_before_minute and not self._reader.options.bar_stamp
        )
        for rows, neighbors in _iter_with_neighbors(batches):
            starts = rows.trades.times
            if is_at_close:
                if self._spacing.is_before_minute:
                    starts = (starts + SECOND) // MINUTE * MINUTE
                starts = starts - self._bar_length
            ends = self._get_nominal_ends(starts)
            if not is_at_close:
                nearby_trades = [item.trades for item in (rows, *neighbors)]
                _truncate_at_next_bar(ends, nearby_trades, self._bar_length)
            if not self._grid.lookahead:
                block_ends = self._grid.get_block_ends(starts)
                is_straddling = (block_ends > MIN_TIMESTAMP) & (block_ends < ends)
                self._straddling_count += int(np.count_nonzero(is_straddling))
            yield rows, ends

    def _get_nominal_ends(self, starts: _Times) -> _Times:
        """Return the end of each bar, or `MIN_TIMESTAMP` for a daily bar that has no session."""
        if isinstance(self._grid, SessionGrid):
            return self._grid.get_bar_ends(starts, self._bar_length)
        return starts + self._bar_length


def _iter_with_neighbors[T](items: Iterable[T]) -> Iterator[tuple[T, list[T]]]:
    """Yield each item with the previous and the next one, where they exist."""
    previous = current = None
    for following in chain(items, [None]):
        if current is not None:
            yield current, [item for item in (previous, following) if item is not None]
        previous, current = current, following


def _truncate_at_next_bar(ends: _Times, batches: Sequence[TradeBatch], length: int) -> None:
    """Limit `ends`, those of the first batch, to the start of each symbol's next bar in any."""
    phase = batches[0].times[0] % length
    if all((batch.times % length == phase).all() for batch in batches):
        return
    starts = np.concatenate([batch.times for batch in batches])
    # Only the times that are closer than `length` to another one can overlap.
    unique_starts = find_unique_times(starts)
    is_close = np.diff(unique_starts) < length
    close_starts = unique_starts[np.r_[is_close, False] | np.r_[False, is_close]]
    indices = np.flatnonzero(np.isin(starts, close_starts))
    symbol_ids = SymbolIds()
    ids = np.concatenate([symbol_ids.get_ids(batch)[batch.symbol_indices] for batch in batches])
    # A key orders the bars by symbol and then by start.
    keys = ids[indices] * len(close_starts) + np.searchsorted(close_starts, starts[indices])
    sorted_keys = np.r_[np.sort(keys), -1]
    is_own = indices < len(ends)
    indices, keys = indices[is_own], keys[is_own]
    next_keys = sorted_keys[np.searchsorted(sorted_keys[:-1], keys, side="right")]
    next_ids, next_ranks = np.divmod(next_keys, max(len(close_starts), 1))
    has_next = next_ids == ids[indices]
    indices = indices[has_next]
    ends[indices] = np.minimum(ends[indices], close_starts[next_ranks[has_next]])
