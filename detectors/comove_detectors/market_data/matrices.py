"""Sign-agreement and Pearson matrices over a rolling window."""

import math

import numpy as np
from numpy.typing import ArrayLike

from comove_detectors.arrays import (
    FactoredMatrix,
    Float32Array,
    FloatArray,
    IndexArray,
    reindex_last_axis,
)
from comove_detectors.jit import compile_loop
from comove_detectors.market_data import kernels
from comove_detectors.market_data.pair_sums import PairSums
from comove_detectors.market_data.similar_pairs import SimilarPair, find_similar_pairs

MAX_WINDOW_LENGTH = np.iinfo(np.int16).max


class RollingMatrices:
    """Maintain both matrices over the last `length` rows of returns, in O(size²) per row.

    A missing return is NaN. A pair with fewer than `min_overlap` shared rows, or with no variance,
    is undefined: its correlation is 0 and its agreement is 0.5.

    If `is_lazy`, the O(size²) time and memory are spent only while a matrix is read after every
    row. A read after unread rows recomputes them from the rows.

    Attributes:
        return_counts: The number of returns that each symbol has in the window.
        change_counts: The number of those that are not zero.

    >>> window = RollingMatrices(size=2, length=3)
    >>> for returns in [0.01, 0.02], [-0.01, -0.02], [0.03, 0.06]:
    ...     window.push(returns)
    >>> window.pearson().round(9).tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """

    def __init__(
        self, size: int, length: int, min_overlap: int = 2, *, is_lazy: bool = False
    ) -> None:
        if not 2 <= min_overlap <= length <= MAX_WINDOW_LENGTH:
            raise ValueError(
                f"expected 2 <= min_overlap <= length <= {MAX_WINDOW_LENGTH}, "
                f"got min_overlap={min_overlap} and length={length}"
            )
        self.length = length
        self.min_overlap = min_overlap
        self._is_lazy, self._was_read = is_lazy, False
        self.load_rows(np.full((length, size), np.nan))

    def load_rows(self, rows: FloatArray) -> None:
        """Replace the whole window with `rows`, oldest first."""
        self.buffer = np.array(rows, np.float64, order="C")
        self.buffer[np.isinf(self.buffer)] = np.nan
        self.oldest_index = 0
        self._evicted_row = np.empty(rows.shape[1])
        self._sums: PairSums | None = None
        self._count_returns()

    def push(self, returns: ArrayLike) -> None:
        """Append one row of returns, and evict the oldest row."""
        new_row = np.ascontiguousarray(returns, np.float64)
        slot = self.buffer[self.oldest_index]
        if new_row.shape != slot.shape:
            raise ValueError(f"expected {len(slot)} returns, got shape {new_row.shape}")
        if self._is_lazy and not self._was_read:
            self._sums = None
        elif self._sums is None:
            self._get_sums()
        self._was_read, self.oldest_index = False, (self.oldest_index + 1) % self.length
        _replace_row(new_row, slot, self._evicted_row, self.return_counts, self.change_counts)
        if self._sums:
            self._sums.replace_row(slot, self._evicted_row)

    def pearson(self) -> FloatArray:
        """Return each pair's correlation over the rows in which both symbols have a return."""
        upper = self.get_upper_pearson()
        matrix = upper + upper.T
        np.fill_diagonal(matrix, 1)
        return matrix

    def agreement(self) -> Float32Array:
        """Return each pair's share of equal signs, among the rows in which both prices changed."""
        matrix = self.get_symmetric_agreement()
        np.fill_diagonal(matrix, 1)
        return matrix

    def get_rows(self, row_count: int | None = None) -> FloatArray:
        """Return a copy of the window's returns, or of its last `row_count` rows, oldest first."""
        start = self.oldest_index - min(row_count or self.length, self.length)
        return self.buffer.take(np.arange(start, self.oldest_index), axis=0)

    def reindex_symbols(self, source_indices: IndexArray) -> None:
        """Move column `source_indices[i]` to index `i`. A source index of -1 adds a column.

        If the size and the indices of the retained columns are unchanged, their sums are retained.
        """
        is_new = source_indices < 0
        is_in_place = is_new | (source_indices == np.arange(len(source_indices)))
        if len(source_indices) == self.buffer.shape[1] and is_in_place.all():
            columns = np.flatnonzero(is_new)
            self.load_columns(columns, np.full((self.length, len(columns)), np.nan))
        else:
            self.load_rows(reindex_last_axis(self.get_rows(), source_indices, np.nan))

    def load_columns(self, columns: IndexArray, rows: FloatArray) -> None:
        """Replace the last `len(rows)` returns of `columns` with `rows`, oldest first."""
        row_indices = np.arange(self.oldest_index - len(rows), self.oldest_index) % self.length
        self.buffer[np.ix_(row_indices, columns)] = rows
        self._count_returns()
        if self._sums:
            self._sums.recompute_columns(columns)

    def get_upper_pearson(self) -> FloatArray:
        """Return a reused buffer with the correlations above the diagonal and zeros elsewhere."""
        return self._get_sums().get_upper_pearson()

    def get_factored_pearson(self) -> FactoredMatrix:
        """Return the correlations in reused buffers, in the form that is cheapest to multiply."""
        return self._get_sums().get_factored_pearson()

    def get_upper_agreement(self) -> Float32Array:
        """Return a reused buffer with the agreements above the diagonal and zeros elsewhere."""
        return self._get_sums().get_upper_agreement()

    def get_symmetric_agreement(self) -> Float32Array:
        """Return a new matrix with the agreements in both triangles and a zero diagonal."""
        upper = self.get_upper_agreement()
        return upper + upper.T

    def get_correlation(self, i: int, j: int) -> float:
        """Return `pearson()[i, j]` for two different columns, without computing the matrix."""
        return kernels.compute_correlation(self.buffer, i, j, self.min_overlap)

    def find_similar_pairs(self, min_pearson: float, min_agreement: float) -> list[SimilarPair]:
        """Return the pairs that reach both minimums, directly or inversely, in column order."""
        return find_similar_pairs(self.buffer, self.min_overlap, min_pearson, min_agreement)

    def _get_sums(self) -> PairSums:
        self._was_read = True
        if self._sums is None:
            self._sums = PairSums(self.buffer, self.min_overlap)
        return self._sums

    def _count_returns(self) -> None:
        self.return_counts = np.count_nonzero(~np.isnan(self.buffer), axis=0)
        self.change_counts = np.count_nonzero(np.abs(self.buffer) > 0, axis=0)


@compile_loop()
def _replace_row(
    new_row: FloatArray,
    slot: FloatArray,
    evicted_row: FloatArray,
    return_counts: IndexArray,
    change_counts: IndexArray,
) -> None:
    for i in range(len(slot)):
        new, old = new_row[i] if math.isfinite(new_row[i]) else np.nan, slot[i]
        slot[i], evicted_row[i] = new, old
        return_counts[i] += math.isnan(old) - math.isnan(new)
        change_counts[i] += (abs(new) > 0) - (abs(old) > 0)
