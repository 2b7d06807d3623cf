"""Distinguish a split from a real jump of the same ratio, by the returns that follow it.

A real jump is followed by high volatility. A split changes only the units.
"""

import math

import numpy as np

from comove_detectors.arrays import Float32Array, IndexArray
from comove_detectors.market_data.outliers import OUTLIER_THRESHOLD, find_split_factor

# The rows before a jump that determine the baseline size of a return, and how many must have one.
REFERENCE_ROWS, MIN_REFERENCE_RETURNS = 60, 10
MIN_CONFIRMATION_ROWS = 5
# Falls by a third are common after earnings, so a 3-for-2 split counts as a real move.
MIN_JUMP_FACTOR = 1.8
# After a split, the mean absolute return is at most this multiple of the earlier one.
MAX_VOLATILITY_RATIO = 2.0
# More jumps than this in one row are a move of the market.
MAX_SIMULTANEOUS_SPLITS = 3


def get_confirmation_rows(rows_per_day: int) -> int:
    """Return how many rows must follow a jump. Until then, the daily profit includes it."""
    return max(MIN_CONFIRMATION_ROWS, rows_per_day)


def find_splits(
    ratios: Float32Array, indices: IndexArray, later_count: int, allow_stock_splits: bool
) -> dict[int, float]:
    """Return the new units per old unit, by column, for the row `indices[-later_count - 1]`.

    `indices` selects the rows of `ratios` in time order.
    """
    row = ratios[indices[-later_count - 1]]
    columns = np.flatnonzero((row > MIN_JUMP_FACTOR) | (row < 1 / MIN_JUMP_FACTOR))
    if not 0 < len(columns) <= min(MAX_SIMULTANEOUS_SPLITS, len(row) // 2):
        return {}
    other_ratios = np.delete(row, columns)
    moved_ratios = other_ratios[other_ratios != 1]
    market_move = math.log(np.median(moved_ratios)) if len(moved_ratios) else 0.0
    factors = {}
    for column in columns.tolist():
        sizes = np.abs(np.log(ratios[indices, column], dtype=np.float64))
        # A row without a price has the ratio 1, so a halt must not count as low volatility.
        earlier, later = (x[x > 0] for x in (sizes[: -later_count - 1], sizes[-later_count:]))
        if len(earlier) < MIN_REFERENCE_RETURNS or 2 * len(later) < later_count:
            continue
        noise, excess_move = float(earlier.mean()), math.log(row[column]) - market_move
        is_isolated = later.mean() <= MAX_VOLATILITY_RATIO * noise
        if (
            is_isolated
            and abs(excess_move) > OUTLIER_THRESHOLD * noise
            and (factor := find_split_factor(excess_move, noise, allow_stock_splits))
        ):
            factors[column] = factor
    return factors
