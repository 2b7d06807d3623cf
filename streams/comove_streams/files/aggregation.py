"""Aggregate the rows of files into blocks, and reject a file with too many dropped rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.files.alignment import AlignedRows
from comove_streams.files.conflicts import ConflictChecker
from comove_streams.files.diagnostics import ReadDiagnostics
from comove_streams.files.errors import FileError
from comove_streams.files.inspection import InspectedFile
from comove_streams.files.row_validation import MAX_LOST_FRACTION, TOLERATED_UNREADABLE_ROWS
from comove_streams.times import DAY, HOUR
from comove_streams.types import Block, TradeBatch

# Without a calendar, a period this long without a block separates two sessions.
MIN_SESSION_GAP = 4 * HOUR

_MIN_DATES_AROUND_1970 = 3
_ADVICE_BY_DROP_REASON = {
    "market_closed": "check --calendar and --timezone",
    "other_symbol": "check the spelling of --symbols",
    "sale_condition": "trades outside regular hours need --extended-hours",
}
_DEFAULT_ADVICE = (
    "rows need a price above zero and a time in the past; remove the others, or select the "
    "columns with --time-column, and --price-column or --close-column"
)


class _SessionGapGrid(BlockGrid):
    """A continuous grid in which a session starts after `MIN_SESSION_GAP` without a block.

    Later trades may fill a gap, so the result is final only once all have been seen.
    """

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._known_ends = np.empty(0, np.int64)

    def find_interval_starts(self, ends: NDArray[np.int64]) -> NDArray[np.bool_]:
        if not np.isin(ends, self._known_ends, assume_unique=True).all():
            self._known_ends = np.union1d(self._known_ends, ends)
        indices = np.searchsorted(self._known_ends, ends)
        gaps = ends - self.length - self._known_ends[indices - 1]
        return np.asarray((indices == 0) | (gaps >= MIN_SESSION_GAP))


class FileAggregator:
    """Add files to one `BlockBuilder`. Rows after `now` are dropped."""

    def __init__(self, grid: BlockGrid, now: int, diagnostics: ReadDiagnostics) -> None:
        if not grid.calendar and not grid.lookahead and grid.length < DAY:
            grid = _SessionGapGrid(grid.length)
        self.builder = BlockBuilder(grid, reject_excess_symbols=True)
        self._now = now
        self._diagnostics = diagnostics
        self._conflicts = ConflictChecker()

    def add_file(self, file: InspectedFile, batches: Iterable[AlignedRows]) -> Iterator[TradeBatch]:
        """Yield each batch once it has been added and checked."""
        previous_drop_counts = self.builder.drops.copy()
        row_count = unfinished_count = 0
        dates_around_1970: set[int] = set()
        for trades, open_prices in batches:
            row_count += len(trades)
            future_count = self.builder.drops["future"]
            if file.bar_length == DAY and trades.times.min() < 730 * DAY:
                dates = trades.times // DAY
                dates_around_1970.update(np.unique(dates[(dates >= -365) & (dates < 730)]).tolist())
            if file.bar_length:
                # Placeholder timestamps are all equal, unlike those of a history that spans 1970.
                allow_1970 = len(dates_around_1970) >= _MIN_DATES_AROUND_1970
                self._add_bars(file, trades, open_prices, allow_1970)
            else:
                indices = self.builder.add_trades(trades, self._now)
                self._add_opens(
                    trades if len(indices) == len(trades) else trades.select_rows(indices)
                )
            if new_count := self.builder.drops["future"] - future_count:
                unfinished_count += new_count - int((trades.times > self._now + 2 * DAY).sum())
            yield trades
        if warning := self._conflicts.finish_file(file):
            self._diagnostics.add_warning(file.path, warning)
        drop_counts = self.builder.drops - previous_drop_counts
        self._check_losses(file, drop_counts, row_count, unfinished_count)

    def close_blocks(self) -> Iterator[Block]:
        """Close all blocks as the result is iterated."""
        ends = np.array(self.builder.open_ends, np.int64)
        are_starts = self.builder.grid.find_interval_starts(ends)
        if not self.builder.grid.calendar:
            # No gap precedes the first block, and in a live feed it would have no opens.
            are_starts[:1] = False
        return (
            block if is_start or block.open_prices is None else replace(block, open_prices=None)
            for block, is_start in zip(self.builder.close_all_blocks(), are_starts, strict=True)
        )

    def _add_bars(
        self,
        file: InspectedFile,
        bars: TradeBatch,
        open_prices: NDArray[np.float64] | None,
        allow_1970: bool,
    ) -> None:
        replaced_prices = np.full(len(bars), np.nan)
        self.builder.add_trades(
            bars, self._now, allow_1970=allow_1970, replaced_prices=replaced_prices
        )
        if open_prices is not None:
            self._add_opens(replace(bars, prices=open_prices))
        elif file.bar_length < self.builder.grid.length:
            # The close of the first of several bars in a block approximates the block's open.
            self._add_opens(bars)
        if revised_count := self._conflicts.check_batch(file, bars, replaced_prices):
            self.builder.drops["revised"] += revised_count

    def _add_opens(self, trades: TradeBatch) -> None:
        grid = self.builder.grid
        if not len(trades) or grid.length == DAY:
            return
        # Most batches of a dense file lie within one session, as their min and max times show.
        extremes = np.array([trades.times.min(), trades.times.max()])
        if (
            grid.calendar
            or extremes[1] - extremes[0] >= MIN_SESSION_GAP
            or grid.find_interval_starts(np.unique(grid.get_block_ends(extremes))).any()
        ):
            self.builder.add_open_trades(trades)

    def _check_losses(
        self, file: InspectedFile, drop_counts: Counter[str], row_count: int, unfinished_count: int
    ) -> None:
        # A file that only repeats another file, or only covers a holiday, is valid.
        del drop_counts["duplicate"], drop_counts["revised"]
        if 2 * drop_counts.pop("market_closed", 0) > row_count:
            self._diagnostics.add_warning(
                file.path, "most rows are outside the sessions; check --calendar and --timezone"
            )
        if 0 < row_count == drop_counts.total():
            raise FileError(f"no row is usable {describe_drops(drop_counts)}")
        lost_count = drop_counts.total() - unfinished_count
        if file.schema.wide_symbols:
            # A wide table may use 0 for the dates on which a symbol was not listed.
            lost_count -= drop_counts["bad_price"]
        if lost_count > max(TOLERATED_UNREADABLE_ROWS, MAX_LOST_FRACTION * row_count):
            raise FileError(
                f"{lost_count:,} of {row_count:,} rows are invalid {describe_drops(drop_counts)}"
            )


def describe_drops(drop_counts: Counter[str]) -> str:
    """Return the counts in parentheses, and the advice for the most common reason."""
    ranked_counts = drop_counts.most_common()
    summary = ", ".join(f"{count:,} {reason}" for reason, count in ranked_counts)
    return f"({summary}); {_ADVICE_BY_DROP_REASON.get(ranked_counts[0][0], _DEFAULT_ADVICE)}"
