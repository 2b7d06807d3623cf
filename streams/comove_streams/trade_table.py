"""A sparse table of one trade for each block and symbol."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comove_streams.errors import InputError
from comove_streams.jit import compile_kernel
from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import NO_ID, TradeBatch

# Entries are allocated in tiles of this many adjacent columns of one block.
TILE_WIDTH = 32
MAX_CELLS = 200_000_000
# The limit of blocks times symbols. The tile index uses 4 bytes for each `TILE_WIDTH` of them.
MAX_INDEXED_CELLS = 2_000_000_000


class TradeTable:
    """Stores the trade closest to each block end or, with `keep_earliest`, each block's first.

    Memory is proportional to the stored trades, so a symbol costs nothing in blocks that lack it.
    Entries are indices into `times` and `prices`. A price of 0 denotes an empty entry.
    """

    def __init__(self, keep_earliest: bool = False) -> None:
        self.row_by_end: dict[int, int] = {}
        self.times = np.zeros(TILE_WIDTH, np.int64)
        self.prices = np.zeros(TILE_WIDTH)
        # Zero means `NO_ID`, so the pages of an input without ids are never committed.
        self._offset_ids = np.zeros(TILE_WIDTH, np.int64)
        self._keep_earliest = keep_earliest
        self._free_rows: list[int] = []
        # The tile of each row and group of columns. Tile 0 is always empty, and means none.
        self._tile_index = np.zeros((0, 0), np.int32)
        # A stack of `_free_tile_count` unused tiles.
        self._free_tiles = np.zeros(1, np.int32)
        self._free_tile_count = 0

    def add_trades(
        self,
        trades: TradeBatch,
        ends: NDArray[np.int64],
        indices: NDArray[np.intp],
        columns: NDArray[np.int64],
        replaced_prices: NDArray[np.float64] | None = None,
    ) -> int:
        """Add the trades at `indices`, and return the number of duplicates.

        `ends` has the block end of each trade, and `columns` the column of each of its symbols.
        """
        if not len(indices):
            return 0
        unique_ends = find_unique_times(ends[indices])
        rows = self._allocate_rows(unique_ends.tolist(), int(columns.max()) + 1)
        batch = (trades.symbol_indices, trades.times, trades.prices, trades.ids, ends)
        duplicate_count = 0
        while True:
            added_count, new_duplicate_count, self._free_tile_count = _update_entries(
                batch,
                indices,
                (unique_ends, rows, columns, self._tile_index, self._free_tiles),
                (self.times, self.prices, self._offset_ids),
                self._free_tile_count,
                self._keep_earliest,
                np.empty(0) if replaced_prices is None else replaced_prices,
            )
            duplicate_count += new_duplicate_count
            if not len(indices := indices[added_count:]):
                return duplicate_count
            self._add_tiles()

    def find_entries(self, end: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the columns that have a trade in the block, ascending, and their entry indices."""
        if (row := self.row_by_end.get(end)) is None:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        (groups,) = self._tile_index[row].nonzero()
        tiles = self._tile_index[row, groups].astype(np.intp)
        tile_positions, offsets = self.prices.reshape(-1, TILE_WIDTH)[tiles].nonzero()
        return (
            groups[tile_positions] * TILE_WIDTH + offsets,
            tiles[tile_positions] * TILE_WIDTH + offsets,
        )

    def find_used_columns(self) -> NDArray[np.intp]:
        """Return the columns that have a trade in any block."""
        rows, groups = self._tile_index.nonzero()
        is_used = np.zeros((self._tile_index.shape[1], TILE_WIDTH), bool)
        has_price = (self.prices > 0).reshape(-1, TILE_WIDTH)
        np.logical_or.at(is_used, groups, has_price[self._tile_index[rows, groups]])
        return np.flatnonzero(is_used)

    def get_ids(self, entry_indices: NDArray[np.intp]) -> NDArray[np.int64]:
        return self._offset_ids[entry_indices] + NO_ID

    def release_block(self, end: int) -> None:
        """Delete a block's trades, so that other blocks can reuse their memory."""
        if (row := self.row_by_end.pop(end, None)) is None:
            return
        tiles = self._tile_index[row][self._tile_index[row] > 0]
        self.prices.reshape(-1, TILE_WIDTH)[tiles] = 0.0
        self._tile_index[row] = 0
        self._push_free_tiles(tiles)
        self._free_rows.append(row)

    def _push_free_tiles(self, tiles: NDArray[Any]) -> None:
        self._free_tiles[self._free_tile_count : self._free_tile_count + len(tiles)] = tiles
        self._free_tile_count += len(tiles)

    def _allocate_rows(self, ends: list[int], column_count: int) -> NDArray[np.int64]:
        """Return the row of each block, assigning one to each new block."""
        row_by_end = self.row_by_end
        for end in ends:
            if end not in row_by_end:
                row_by_end[end] = self._free_rows.pop() if self._free_rows else len(row_by_end)
        height, width = self._tile_index.shape
        row_count, group_count = len(row_by_end), -(-column_count // TILE_WIDTH)
        if row_count > height or group_count > width:
            if row_count * max(column_count, width * TILE_WIDTH // 2) > MAX_INDEXED_CELLS:
                raise InputError(
                    f"{row_count:,} blocks times {column_count:,} symbols exceed the limit of "
                    f"{MAX_INDEXED_CELLS:,}; use a longer block, a shorter period or --symbols"
                )
            shape = (_compute_capacity(height, row_count), _compute_capacity(width, group_count))
            self._tile_index = _resize_array(self._tile_index, shape)
        return np.array([row_by_end[end] for end in ends], np.int64)

    def _add_tiles(self) -> None:
        old_count = len(self.prices) // TILE_WIDTH
        new_count = min(_compute_capacity(old_count, old_count + 8), MAX_CELLS // TILE_WIDTH)
        if new_count <= old_count:
            raise InputError(
                f"{len(self.row_by_end):,} blocks exceed the limit of {MAX_CELLS:,} prices; "
                "use a longer block, a shorter period or --symbols"
            )
        shape = (new_count * TILE_WIDTH,)
        self.times = _resize_array(self.times, shape)
        self.prices = _resize_array(self.prices, shape)
        self._offset_ids = _resize_array(self._offset_ids, shape)
        self._free_tiles = np.zeros(new_count, np.int32)
        self._push_free_tiles(np.arange(old_count, new_count)[::-1])


def find_unique_times(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `np.unique(times)`, faster for nearly sorted input with long runs of equal values."""
    return _collapse_runs(np.sort(_collapse_runs(times)))


def _collapse_runs(times: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([times[:1], times[1:][times[1:] != times[:-1]]])


def _compute_capacity(current: int, required: int) -> int:
    return current if required <= current else max(required, current + current // 2)


def _resize_array(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    resized = np.zeros(shape, array.dtype)
    # Copying zeros, such as the ids of bars, would commit their memory.
    if array.any():
        resized[tuple(map(slice, array.shape))] = array
    return resized


@compile_kernel()
def _update_entries(
    batch: tuple[NDArray[Any], ...],
    indices: NDArray[np.intp],
    layout: tuple[NDArray[Any], ...],
    stored: tuple[NDArray[Any], ...],
    free_tile_count: int,
    keep_earliest: bool,
    replaced_prices: NDArray[np.float64],
) -> tuple[int, int, int]:
    """Store trades until no tile is free. Return the counts of trades, duplicates and free tiles.

    Of two trades at the same time, the later has the higher id or, without ids, the later row.
    """
    symbol_indices, times, prices, ids, ends = batch
    unique_ends, rows, columns, tile_index, free_tiles = layout
    stored_times, stored_prices, stored_ids = stored
    duplicate_count = 0
    end, row = MAX_TIMESTAMP, 0
    for position in range(len(indices)):
        index = indices[position]
        if ends[index] != end:
            end = ends[index]
            row = rows[np.searchsorted(unique_ends, end)]
        column, time = columns[symbol_indices[index]], times[index]
        group = column // TILE_WIDTH
        if tile_index[row, group] == 0:
            if free_tile_count == 0:
                return position, duplicate_count, 0
            free_tile_count -= 1
            tile_index[row, group] = free_tiles[free_tile_count]
        entry_index = tile_index[row, group] * TILE_WIDTH + column % TILE_WIDTH
        stored_time, offset_id = stored_times[entry_index], ids[index] - NO_ID
        if len(replaced_prices) and (stored_prices[entry_index] == 0.0 or time == stored_time):
            replaced_prices[index] = stored_prices[entry_index]
        if stored_prices[entry_index] == 0.0:
            should_replace = True
        elif time != stored_time:
            margin = 0 if keep_earliest else abs(stored_time - end) - abs(time - end)
            should_replace = margin > 0 or (margin == 0 and time < stored_time)
        elif offset_id == 0 or stored_ids[entry_index] == 0:
            should_replace = not keep_earliest
        elif offset_id == stored_ids[entry_index]:
            should_replace = False
            duplicate_count += 1
        else:
            should_replace = (offset_id > stored_ids[entry_index]) != keep_earliest
        if should_replace:
            stored_times[entry_index] = time
            stored_prices[entry_index] = prices[index]
            # Skipping the write of an unchanged zero leaves its page uncommitted.
            if stored_ids[entry_index] != offset_id:
                stored_ids[entry_index] = offset_id
    return len(indices), duplicate_count, free_tile_count
