"""Array type aliases and shared array operations."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comove_detectors.jit import compile_loop

type FloatArray = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type Int16Array = NDArray[np.int16]
type IndexArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]


class FactoredMatrix(NamedTuple):
    """A correlation matrix in which the block of the `is_factored` columns is `scores.T @ scores`.

    `scores` is 0 in the other columns. Each of those has a row in `rows`, which is valid above the
    diagonal and in the factored columns.
    """

    rows: FloatArray
    scores: FloatArray
    is_factored: BoolArray

    @classmethod
    def from_upper(cls, upper_triangle: FloatArray) -> Self:
        size = len(upper_triangle)
        return cls(upper_triangle, np.empty((0, size)), np.zeros(size, np.bool_))


@compile_loop()
def select_upper_median(values: FloatArray, count: int) -> float:
    """Return the upper median of the first `count` values, by quickselect. Reorders them."""
    low, high, middle = 0, count - 1, count // 2
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    median: float = values[middle] if count else 0.0
    return median


def reindex_last_axis(
    values: NDArray[Any], source_indices: IndexArray, fill_value: float
) -> NDArray[Any]:
    """Return `values[..., source_indices]`, with `fill_value` where the source index is -1."""
    padded = np.empty((*values.shape[:-1], values.shape[-1] + 1), values.dtype)
    padded[..., :-1], padded[..., -1] = values, fill_value
    return padded.take(source_indices, axis=-1)
