"""Assign table columns to symbols, and reuse the columns of removed symbols."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

MAX_SYMBOLS = 100_000
NO_COLUMN = -1
# Releasing columns scans the tables, so it waits until their number has doubled.
_MIN_RELEASE_THRESHOLD = 1_024


class SymbolColumns:
    """A two-way mapping between at most `MAX_SYMBOLS` symbols and their columns."""

    def __init__(self) -> None:
        self.column_by_symbol: dict[str, int] = {}
        self._free_columns: list[int] = []
        self._release_threshold = _MIN_RELEASE_THRESHOLD
        self._symbols = np.empty(0, object)
        # The alphabetical rank of each column's symbol, computed on demand.
        self._ranks: NDArray[np.intp] | None = None

    def get_columns(self, symbols: Sequence[str]) -> NDArray[np.int64]:
        """Return the column of each symbol, or `NO_COLUMN`."""
        get_column = self.column_by_symbol.get
        return np.array([get_column(symbol, NO_COLUMN) for symbol in symbols], np.int64)

    def get_symbols(self, columns: NDArray[np.intp]) -> list[str]:
        return list(self._symbols[columns].tolist())

    def argsort_columns(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the indices that sort `columns` by symbol."""
        if self._ranks is None:
            sorted_columns = self.get_columns(sorted(self.column_by_symbol))
            self._ranks = np.zeros(len(self._symbols), np.intp)
            self._ranks[sorted_columns] = np.arange(len(sorted_columns))
        return self._ranks[columns].argsort()

    def is_release_due(self, new_symbol_count: int) -> bool:
        return len(self.column_by_symbol) + new_symbol_count > self._release_threshold

    def release_columns(self, used_columns: Iterable[int]) -> None:
        """Remove the symbols of all columns but `used_columns`."""
        used = set(used_columns)
        for symbol, column in list(self.column_by_symbol.items()):
            if column not in used:
                del self.column_by_symbol[symbol]
                self._symbols[column] = None
                self._free_columns.append(column)
        # The lowest columns are reused first, so that the tiles stay dense.
        self._free_columns.sort(reverse=True)
        threshold = max(2 * len(self.column_by_symbol), _MIN_RELEASE_THRESHOLD)
        self._release_threshold = min(threshold, MAX_SYMBOLS)

    def add_symbols(self, symbols: Iterable[str]) -> None:
        """Assign a column to each new symbol, until there are `MAX_SYMBOLS`."""
        column_by_symbol = self.column_by_symbol
        for symbol in symbols:
            if symbol not in column_by_symbol and len(column_by_symbol) < MAX_SYMBOLS:
                column = self._free_columns.pop() if self._free_columns else len(column_by_symbol)
                if column == len(self._symbols):
                    self._symbols = np.concatenate([self._symbols, np.empty(column + 1, object)])
                column_by_symbol[symbol], self._symbols[column] = column, symbol
                self._ranks = None
