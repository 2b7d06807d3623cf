"""Test significance by circular shifts in time.

A shift preserves a signal's autocorrelation and removes its alignment with the crashes.
"""

from collections.abc import Sequence

import numpy as np

from comove_detectors.arrays import IndexArray

SHIFT_COUNT = 200


def get_shift_offsets(block_count: int) -> IndexArray:
    """Return evenly spaced offsets from 5% to 95% of `block_count`."""
    return (np.linspace(0.05, 0.95, SHIFT_COUNT) * block_count).astype(np.int64)


def compute_p_value(observed: float, null_samples: Sequence[float]) -> float:
    """Return the one-sided permutation p-value, counting `observed` as one of the samples."""
    return (1 + sum(sample >= observed for sample in null_samples)) / (1 + len(null_samples))
