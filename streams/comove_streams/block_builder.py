"""Aggregate batches of trades into blocks."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError
from comove_streams.symbol_columns import MAX_SYMBOLS, NO_COLUMN, SymbolColumns
from comove_streams.times import MIN_TIMESTAMP
from comove_streams.trade_table import TradeTable, find_unique_times
from comove_streams.types import Block, TradeBatch, TradeRow
from comove_streams.validation import TradeValidator

log = logging.getLogger(__name__)


class BlockBuilder:
    """Stores one price per symbol for each open block. The caller decides when to close a block.

    With a `grace`, a trade is late once the watermark is `close_delay` past the end of its block.
    Without one, as for files, trades may arrive in any order. Rejected trades are counted in
    `drops` by reason. While the open blocks contain `MAX_SYMBOLS` symbols, the trades of others are
    dropped or, with `reject_excess_symbols`, raise `InputError`.
    """

    def __init__(
        self,
        grid: BlockGrid,
        grace: int | None = None,
        drops: Counter[str] | None = None,
        *,
        reject_excess_symbols: bool = False,
    ) -> None:
        self.grid = grid
        self.close_delay = grid.lookahead + (grace or 0)
        self.last_closed_end = MIN_TIMESTAMP
        self.drops: Counter[str] = Counter() if drops is None else drops
        self.validator = TradeValidator(grid.length, None if grace is None else self.close_delay)
        self._reject_excess_symbols = reject_excess_symbols
        self._columns = SymbolColumns()
        self._closing_trades = TradeTable()
        self._opening_trades = TradeTable(keep_earliest=True)

    @property
    def open_ends(self) -> list[int]:
        """The ends of the open blocks that have received a trade, oldest first."""
        return sorted(self._closing_trades.row_by_end)

    def add_trades(
        self,
        trades: TradeBatch,
        now: int,
        *,
        sets_open_prices: bool = False,
        allow_1970: bool = False,
        replaced_prices: NDArray[np.float64] | None = None,
    ) -> NDArray[np.intp]:
        """Add a batch, and return the indices of its valid trades.

        A trade more than `CLOCK_TOLERANCE` ahead of `now` is rejected. Use `sets_open_prices` only
        if the input includes each block's first trade, which the closes of bars do not.
        `replaced_prices` receives, for each valid trade, the stored price with the same symbol and
        time, or 0 if the block had no price for the symbol. Other elements are not written.
        """
        ends = self.grid.get_block_ends(trades.times)
        is_valid = self.validator.validate_trades(
            trades, ends, self.last_closed_end, now, self.drops, allow_1970
        )
        indices, columns = self._allocate_columns(trades, np.flatnonzero(is_valid))
        table = self._closing_trades
        if duplicate_count := table.add_trades(trades, ends, indices, columns, replaced_prices):
            self.drops["duplicate"] += duplicate_count
        if sets_open_prices and self.grid.calendar:
            indices_at_open = self._select_interval_starts(ends, indices)
            self._opening_trades.add_trades(trades, ends, indices_at_open, columns)
        return indices

    def add_open_trades(self, trades: TradeBatch) -> None:
        """Add candidates for opening prices only. Ignore those of blocks that have none."""
        ends = self.grid.get_block_ends(trades.times)
        is_valid = (ends > self.last_closed_end) & (trades.prices > 0) & np.isfinite(trades.prices)
        indices = self._select_interval_starts(ends, np.flatnonzero(is_valid))
        self._opening_trades.add_trades(trades, ends, *self._allocate_columns(trades, indices))

    def is_complete(self, end: int) -> bool:
        """Return whether the watermark has reached `end` plus `close_delay`."""
        return self.validator.watermark >= end + self.close_delay

    def peek_block(self, end: int, since: int = MIN_TIMESTAMP) -> Block:
        """Return a block's current prices, omitting those from trades before `since`."""
        table = self._closing_trades
        columns, entry_indices = table.find_entries(end)
        order = self._columns.argsort_columns(columns)
        if since > MIN_TIMESTAMP:
            order = order[table.times[entry_indices[order]] >= since]
        columns, open_prices = columns[order], None
        if end in self._opening_trades.row_by_end and since <= self.grid.get_start(end):
            open_prices = self._get_open_prices(end, columns)
        symbols = tuple(self._columns.get_symbols(columns))
        return Block(end, symbols, table.prices[entry_indices[order]], open_prices=open_prices)

    def close_block(self, end: int, since: int = MIN_TIMESTAMP) -> Block:
        """Return the block as `peek_block` does. Trades for blocks up to `end` are then late."""
        block = self.peek_block(end, since)
        self._release_block(end)
        self.last_closed_end = end
        return block

    def close_all_blocks(self) -> Iterator[Block]:
        """Close the blocks in `open_ends` as the result is iterated."""
        return (self.close_block(end) for end in self.open_ends)

    def get_rows(self, ends: Sequence[int]) -> list[TradeRow]:
        """Return the trades that currently set the prices of the blocks with these `ends`."""
        return self._read_rows(self._closing_trades, ends)

    def get_open_rows(self, ends: Sequence[int]) -> list[TradeRow]:
        """Return the trades that currently set the opening prices of these blocks."""
        return self._read_rows(self._opening_trades, ends)

    def pop_rows(self, ends: Sequence[int]) -> list[TradeRow]:
        """Return `get_rows(ends)`, and clear those blocks and their opening prices unclosed."""
        rows = self.get_rows(ends)
        for end in ends:
            self._release_block(end)
        return rows

    def clear_price(self, end: int, symbol: str) -> None:
        """Remove the price of `symbol` from an open block."""
        columns, entry_indices = self._closing_trades.find_entries(end)
        (column,) = self._columns.get_columns([symbol])
        self._closing_trades.prices[entry_indices[columns == column]] = 0.0

    def _release_block(self, end: int) -> None:
        self._closing_trades.release_block(end)
        self._opening_trades.release_block(end)

    def _read_rows(self, table: TradeTable, ends: Sequence[int]) -> list[TradeRow]:
        if not (entries := [table.find_entries(end) for end in ends if end in table.row_by_end]):
            return []
        columns, entry_indices = map(np.concatenate, zip(*entries, strict=True))
        fields = (
            table.times[entry_indices],
            table.prices[entry_indices],
            table.get_ids(entry_indices),
        )
        symbols = self._columns.get_symbols(columns)
        return list(zip(symbols, *(field.tolist() for field in fields), strict=True))

    def _get_open_prices(self, end: int, columns: NDArray[np.intp]) -> NDArray[np.float64]:
        open_columns, entry_indices = self._opening_trades.find_entries(end)
        positions = np.searchsorted(open_columns, columns).clip(max=len(entry_indices) - 1)
        prices = self._opening_trades.prices[entry_indices[positions]]
        return np.where(open_columns[positions] == columns, prices, np.nan)

    def _select_interval_starts(
        self, ends: NDArray[np.int64], indices: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Return the `indices` whose blocks are the first of a trading interval."""
        unique_ends = find_unique_times(ends[indices])
        first_ends = unique_ends[self.grid.find_interval_starts(unique_ends)]
        return indices[np.isin(ends[indices], first_ends)] if len(first_ends) else indices[:0]

    def _allocate_columns(
        self, trades: TradeBatch, indices: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Return the `indices` whose symbols have a column, and the column of each symbol."""
        columns = self._columns.get_columns(trades.symbols)
        if columns.min(initial=0) != NO_COLUMN:
            return indices, columns
        is_new = np.zeros(len(columns), bool)
        is_new[trades.symbol_indices[indices]] = True
        is_new &= columns == NO_COLUMN
        if not (new_symbols := list(compress(trades.symbols, is_new.tolist()))):
            return indices, columns
        if self._columns.is_release_due(len(new_symbols)):
            used_columns = [
                t.find_used_columns() for t in (self._closing_trades, self._opening_trades)
            ]
            self._columns.release_columns(np.concatenate([columns, *used_columns]).tolist())
        self._columns.add_symbols(new_symbols)
        columns = self._columns.get_columns(trades.symbols)
        has_column = columns[trades.symbol_indices[indices]] != NO_COLUMN
        if excess_count := len(indices) - int(has_column.sum()):
            self._drop_excess_trades(excess_count)
        return indices[has_column], columns

    def _drop_excess_trades(self, count: int) -> None:
        if self._reject_excess_symbols:
            raise InputError(
                f"the input has more than {MAX_SYMBOLS:,} symbols, the limit; "
                "select fewer with --symbols"
            )
        previous_count = self.drops["too_many_symbols"]
        self.drops["too_many_symbols"] = total = previous_count + count
        # Log only when the total passes a power of two, to bound the log volume.
        if total.bit_length() > previous_count.bit_length():
            log.error(
                "Dropped %d trades so far: the open blocks already have %d symbols, the limit; "
                "select fewer with --symbols",
                *(total, MAX_SYMBOLS),
            )
