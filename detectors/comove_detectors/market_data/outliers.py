"""Find the extreme moves of single symbols, and recognize splits among them."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray, select_upper_median
from comove_detectors.jit import compile_loop

# A move is extreme above this multiple of the symbol's mean absolute return.
OUTLIER_THRESHOLD = 12.0
# A median of fewer moves can itself be a bad print.
MIN_MEDIAN_COUNT = 3
# Extreme moves in one direction confirm each other. Each entry has the minimum share of the
# symbols, and the maximum absolute log move that this share confirms.
MIN_CONFIRMING_COUNT = 3
MAX_PLAUSIBLE_MOVE = math.log(8)
CONFIRMATION_LEVELS = ((0.03, math.log(1.4)), (0.25, MAX_PLAUSIBLE_MOVE))

COMMON_SPLIT_RATIOS = (2, 3, 4)
STOCK_SPLIT_RATIOS = (*COMMON_SPLIT_RATIOS, 1.5, 5, 6, 7, 8, 15, 20, 25, 30, 40, 50)
# A move matches a ratio within this multiple of the symbol's mean absolute return.
SPLIT_NOISE_MULTIPLE = 2.5
MIN_SPLIT_TOLERANCE, MAX_SPLIT_TOLERANCE = 0.01, 0.06
# Trading halts for days around a redenomination, so the tolerance grows with each power of ten.
TOLERANCE_PER_DECADE = 0.05
# A fall by a larger factor in one step is a redenomination, at any ratio.
MAX_FALL = math.log(200)


class RejectionReason(StrEnum):
    """The classification of a rejected move. The values are public: they are in the outputs."""

    UNCONFIRMED = "unconfirmed"
    BAD_PRINT = "reverted"
    SPLIT = "split"
    CONFIRMED = "confirmed"


@dataclass(frozen=True, slots=True)
class RejectedMove:
    """A move that was excluded from the matrices. Only a `CONFIRMED` one counts in the index.

    Attributes:
        time: The end of the block with the move.
        size: The simple return since the symbol's previous price.
        split_factor: New units per old unit, if `size` matches a split or a redenomination.
    """

    time: int
    symbol: str
    size: float
    reason: RejectionReason
    split_factor: float | None = None


def compute_limits(
    moves: FloatArray, mean_abs_returns: FloatArray, absence_counts: IndexArray | None = None
) -> FloatArray:
    """Return the size above which each move is extreme. NaN marks a missing move.

    A limit is proportional to the symbol's mean move over its `absence_counts` plus one blocks,
    and rises with the block's median move.
    """
    limits = np.empty(len(moves))
    if absence_counts is None:
        absence_counts = np.zeros(len(moves), np.int64)
    _fill_limits(moves, mean_abs_returns, absence_counts, np.empty((2, len(moves))), limits)
    return limits


@compile_loop(error_model="numpy")
def _fill_limits(
    moves: FloatArray,
    mean_abs_returns: FloatArray,
    absence_counts: IndexArray,
    scratch: FloatArray,
    limits: FloatArray,
) -> None:
    means, sizes, count, total = scratch[0], scratch[1], 0, 0.0
    for i in range(len(moves)):
        if not math.isnan(moves[i]):
            means[count], sizes[count] = mean_abs_returns[i], abs(moves[i])
            count, total = count + 1, total + abs(moves[i])
    # Without this lower bound, a new or illiquid symbol's normal returns would be outliers.
    min_scale = select_upper_median(means, count)
    if min_scale == 0:
        min_scale = select_upper_median(sizes, count)
    if min_scale == 0:
        min_scale = total / count if total > 0 else 1.0
    index = 0
    for i in range(len(moves)):
        limits[i] = np.nan
        if not math.isnan(moves[i]):
            limits[i] = max(mean_abs_returns[i], min_scale) * math.sqrt(1 + absence_counts[i])
            sizes[index] = abs(moves[i]) / limits[i]
            index += 1
    median_ratio = select_upper_median(sizes, count) if count >= MIN_MEDIAN_COUNT else 1.0
    for i in range(len(moves)):
        limit = OUTLIER_THRESHOLD * max(1.0, median_ratio) * limits[i]
        limits[i] = MAX_PLAUSIBLE_MOVE if limit > MAX_PLAUSIBLE_MOVE else limit


def find_outliers(moves: FloatArray, limits: FloatArray) -> BoolArray:
    """Mark the log `moves` that exceed `limits`, unless enough other symbols confirm them."""
    sizes = np.abs(moves)
    is_outlier = sizes > limits
    if np.count_nonzero(is_outlier) < MIN_CONFIRMING_COUNT:
        return is_outlier
    move_count = np.count_nonzero(~np.isnan(moves))
    for is_extreme in is_outlier & (moves < 0), is_outlier & (moves > 0):
        for min_share, max_size in CONFIRMATION_LEVELS:
            is_candidate = is_extreme & (sizes < max_size)
            if np.count_nonzero(is_candidate) >= max(MIN_CONFIRMING_COUNT, min_share * move_count):
                is_outlier &= ~is_candidate
    return is_outlier


def find_split_factor(excess_move: float, noise: float, allow_stock_splits: bool) -> float | None:
    """Return the new units per old unit that explain `excess_move`, or None if no split does.

    `excess_move` is a log return minus that of the index, and `noise` is the symbol's mean absolute
    return. Powers of ten and `COMMON_SPLIT_RATIOS` always match; others if `allow_stock_splits`.

    >>> find_split_factor(math.log(0.2), 0.01, True), find_split_factor(math.log(0.2), 0.01, False)
    (5, None)
    """
    size = abs(excess_move)
    tolerance = min(max(SPLIT_NOISE_MULTIPLE * noise, MIN_SPLIT_TOLERANCE), MAX_SPLIT_TOLERANCE)
    decade_count = round(size / math.log(10))
    ratios = STOCK_SPLIT_RATIOS if allow_stock_splits else COMMON_SPLIT_RATIOS
    stock_ratio = min(ratios, key=lambda ratio: abs(math.log(ratio) - size))
    decade_error = abs(size - decade_count * math.log(10))
    if decade_count and decade_error <= tolerance + TOLERANCE_PER_DECADE * decade_count:
        ratio = 10.0**decade_count
    elif abs(math.log(stock_ratio) - size) <= tolerance:
        ratio = stock_ratio
    elif excess_move > MAX_PLAUSIBLE_MOVE or excess_move < -MAX_FALL:
        ratio = math.exp(size)
    else:
        return None
    return ratio if excess_move < 0 else 1 / ratio
