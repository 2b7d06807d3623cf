"""The running sums of every pair of a window's columns, and the matrices derived from them."""

from functools import cached_property

import numpy as np

from comove_detectors.arrays import FactoredMatrix, Float32Array, FloatArray, IndexArray
from comove_detectors.market_data import kernels
from comove_detectors.market_data.kernels import ERROR_BOUND, INVERSE_NORM, MAX_ERROR_RATIO, SQUARES

# The number of pairs that are recomputed at once, which bounds the temporary arrays.
_CHUNK_PAIRS = 2**19
# A product with the window's rows is cheaper than one with the matrix above this many complete
# symbols per row.
MIN_FACTORED_RATIO = 2


class PairSums:
    """The sums of `buffer`, whose owner reports each change. Memory is O(size²).

    The matrices are reused buffers, which the next change invalidates.
    """

    _has_pearson: bool
    _has_agreement: bool
    _factored_pearson: FactoredMatrix | None

    def __init__(self, buffer: FloatArray, min_overlap: int) -> None:
        size = buffer.shape[1]
        self._buffer, self._min_overlap = buffer, min_overlap
        # The docstring of `kernels` describes these arrays.
        self._totals = np.zeros((5, size))
        self._sums = np.zeros((5, size * (size + 1) // 2))
        self._counts = np.zeros((3, size * (size + 1) // 2), np.int16)
        self._gap_columns = np.empty(size, np.int64)
        self._scratch = np.empty((4, size)), np.empty((4, size), np.int16), self._gap_columns
        self._no_scores = np.empty((0, size))
        self.recompute_columns(np.arange(size))

    def replace_row(self, new_row: FloatArray, old_row: FloatArray) -> None:
        """Update the sums after `new_row` has replaced `old_row` in the buffer."""
        self._invalidate_matrices()
        totals = self._totals
        if kernels.update_sums(new_row, old_row, totals, self._sums, self._counts, *self._scratch):
            # Include the symbols at half of the limit: a batch costs little more than one symbol.
            limits = MAX_ERROR_RATIO / 2 * totals[SQUARES]
            self.recompute_columns(np.flatnonzero(totals[ERROR_BOUND] > limits))

    def recompute_columns(self, columns: IndexArray) -> None:
        """Recompute from the buffer every sum that involves one of `columns`."""
        self._invalidate_matrices()
        size, is_missing = self._buffer.shape[1], np.isnan(self._buffer)
        values, gaps = np.where(is_missing, 0.0, self._buffer), is_missing.astype(np.float64)
        squares, presences, signs = values * values, 1.0 - gaps, np.sign(values, dtype=np.float32)
        for total, terms in zip(self._totals, (presences, values, squares, squares), strict=False):
            total[columns] = terms[:, columns].sum(axis=0)
        # In the order of the rows of `sums` and `counts`: the factors of x and of y.
        factors = [(values, values), (values, gaps), (squares, gaps), (gaps, values)]
        factors += [(gaps, squares), (gaps, presences), (signs, signs), (np.abs(signs),) * 2]
        indices = np.arange(size)
        offsets = indices * (2 * size - indices - 1) // 2
        other_columns = np.setdiff1d(indices, columns, assume_unique=True)
        chunk_size = max(1, _CHUNK_PAIRS // max(1, size))
        for start in range(0, len(columns), chunk_size):
            chunk = columns[start : start + chunk_size]
            for x_columns, y_columns in (chunk, indices[chunk.min() :]), (other_columns, chunk):
                is_pair = x_columns[:, None] < y_columns
                pairs = (offsets[x_columns, None] + y_columns)[is_pair]
                for target, (x, y) in zip([*self._sums, *self._counts], factors, strict=True):
                    target[pairs] = (x[:, x_columns].T @ y[:, y_columns])[is_pair]

    def get_upper_pearson(self) -> FloatArray:
        if not self._has_pearson:
            _, gap_columns = self._classify_symbols()
            self._compute_pearson(gap_columns, self._no_scores, self._pearson)
            self._has_pearson = True
        return self._pearson

    def get_factored_pearson(self) -> FactoredMatrix:
        if self._factored_pearson is None:
            complete_count, gap_columns = self._classify_symbols()
            if complete_count > max(MIN_FACTORED_RATIO * len(self._buffer), len(gap_columns)):
                rows, scores = self._factors
                self._compute_pearson(gap_columns, scores, rows)
                is_factored = self._totals[INVERSE_NORM] > 0
                self._factored_pearson = FactoredMatrix(rows, scores, is_factored)
            else:
                self._factored_pearson = FactoredMatrix.from_upper(self.get_upper_pearson())
        return self._factored_pearson

    def get_upper_agreement(self) -> Float32Array:
        if not self._has_agreement:
            kernels.compute_agreement(self._counts, self._min_overlap, self._agreement)
            self._has_agreement = True
        return self._agreement

    @cached_property
    def _pearson(self) -> FloatArray:
        return np.zeros((self._buffer.shape[1],) * 2)

    @cached_property
    def _factors(self) -> tuple[FloatArray, FloatArray]:
        return np.zeros((self._buffer.shape[1],) * 2), np.empty_like(self._buffer)

    @cached_property
    def _agreement(self) -> Float32Array:
        return np.zeros((self._buffer.shape[1],) * 2, np.float32)

    def _invalidate_matrices(self) -> None:
        self._has_pearson = self._has_agreement = False
        self._factored_pearson = None

    def _classify_symbols(self) -> tuple[int, IndexArray]:
        complete_count, gap_count = kernels.classify_symbols(
            self._totals, len(self._buffer), self._min_overlap, self._gap_columns
        )
        return complete_count, self._gap_columns[:gap_count]

    def _compute_pearson(
        self, gap_columns: IndexArray, scores: FloatArray, out: FloatArray
    ) -> None:
        arrays = self._buffer, self._totals, self._sums, self._counts
        kernels.compute_pearson(*arrays, gap_columns, self._min_overlap, scores, out)
