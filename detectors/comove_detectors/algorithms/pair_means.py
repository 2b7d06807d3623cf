"""The mean of a symmetric matrix over the pairs of a subset of its columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comove_detectors.arrays import BoolArray
from comove_detectors.jit import VECTORIZED, compile_loop, to_unsigned


@compile_loop(**VECTORIZED)
def compute_pair_mean(matrix: NDArray[np.floating[Any]], mask: BoolArray) -> float:
    """Read only the upper triangle. `mask` must select at least two columns."""
    total, count = 0.0, 0
    for i in range(len(mask)):
        if mask[i]:
            count += 1
            for j in range(to_unsigned(i + 1), to_unsigned(len(mask))):
                total += np.float64(matrix[i, j]) * mask[j]
    return 2 * total / (count * (count - 1))
