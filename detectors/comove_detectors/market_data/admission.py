"""Decide which symbols have a column in the matrices, whose memory is quadratic in their number."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.market_data.universe import MIN_COVERAGE
from comove_detectors.state import Stateful, state_field

MAX_MATRIX_SYMBOLS = 5_000
# A symbol qualifies by its coverage of this fraction of the short window.
QUALIFYING_FRACTION = 1 / 3
# Free columns are retained for later listings, up to this share of all columns.
MAX_FREE_SHARE = 0.1


class AdmissionQueue(Stateful):
    """Buffer the returns of the symbols that have no column, over the last `length` rows."""

    # By symbol: the numbers of the rows in which it had a return, and those returns.
    row_numbers: dict[str, list[int]] = state_field({})
    returns: dict[str, list[float]] = state_field({})

    def __init__(self, length: int) -> None:
        self._length = length
        self._qualifying_length = max(2, int(QUALIFYING_FRACTION * length))

    def add_row(self, row_number: int, returns: Iterable[tuple[str, float]]) -> list[str]:
        """Buffer each (symbol, return), and return the symbols that qualify, in sorted order."""
        min_count = MIN_COVERAGE.entry_minimum * self._qualifying_length
        qualified_symbols = []
        for symbol, value in returns:
            row_numbers = self.row_numbers.setdefault(symbol, [])
            row_numbers.append(row_number)
            self.returns.setdefault(symbol, []).append(value)
            start = bisect_right(row_numbers, row_number - self._qualifying_length)
            if len(row_numbers) - start >= min_count:
                qualified_symbols.append(symbol)
        if row_number % self._length == 0:
            self._discard_rows(row_number - self._length)
        return sorted(qualified_symbols)

    def pop_rows(self, symbols: Sequence[str], row_number: int) -> FloatArray:
        """Remove `symbols`, and return their `length` rows of returns up to `row_number`."""
        rows = np.full((self._length, len(symbols)), np.nan)
        for column, symbol in enumerate(symbols):
            indices = np.array(self.row_numbers.pop(symbol)) - row_number + self._length - 1
            rows[indices[indices >= 0], column] = np.array(self.returns.pop(symbol))[indices >= 0]
        return rows

    def _discard_rows(self, last_row_number: int) -> None:
        for symbol, row_numbers in list(self.row_numbers.items()):
            count = bisect_right(row_numbers, last_row_number)
            del row_numbers[:count], self.returns[symbol][:count]
            if not row_numbers:
                del self.row_numbers[symbol], self.returns[symbol]


def assign_columns(
    symbols: Sequence[str], is_free: BoolArray, new_symbols: Sequence[str]
) -> list[str]:
    """Return `symbols` with `new_symbols` in the free columns or appended, up to the limit.

    >>> assign_columns(["A", "B", "C"], np.array([False, True, False]), ["D", "E"])
    ['A', 'D', 'C', 'E']
    """
    assigned, free_columns = list(symbols), np.flatnonzero(is_free).tolist()
    for column, symbol in zip(free_columns, new_symbols, strict=False):
        assigned[column] = symbol
    assigned += new_symbols[len(free_columns) :]
    unused_columns = set(free_columns[len(new_symbols) :])
    if len(unused_columns) > MAX_FREE_SHARE * len(assigned):
        return [symbol for column, symbol in enumerate(assigned) if column not in unused_columns]
    return assigned[:MAX_MATRIX_SYMBOLS]
