"""Kernels that standardize rows of returns and reduce each row to a few statistics.

A return is multiplied by its symbol's entry of `inverse_scales`, which is 0 for an unused symbol.
A row in which under half of the used symbols have a return is invalid, and its result is NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.jit import VECTORIZED, compile_helper, compile_loop

MIN_SYMBOL_COUNT = 3
# A symbol is used only if it has a return in this leading share of the rows.
LISTING_SHARE = 0.2
# Standardized returns are clipped to this multiple of the row's amplitude, or of 1 if greater.
CLIP_MULTIPLE = 8.0
POWER_ITERATIONS = 2


class ModeStatistics(NamedTuple):
    """The columns that `compute_mode_statistics` returns, or their means over a period.

    Attributes:
        mode_return: The top mode's standardized return per symbol. Negative in a fall.
        mode_magnitude: Its absolute value.
        mode_variance: Its square.
        downside_variance: Its square if it is negative, else 0.
        residual_variance: The variance per symbol that the mode does not explain.
        amplitude: The mean absolute standardized return.
        agreement: The share of equal signs among the pairs of symbols that moved.
    """

    mode_return: float
    mode_magnitude: float
    mode_variance: float
    downside_variance: float
    residual_variance: float
    amplitude: float
    agreement: float
    squared_agreement: float

    @property
    def mode_share(self) -> float:
        """The share of the variance that the mode explains."""
        return self.mode_variance / max(self.mode_variance + self.residual_variance, 1e-12)


_MODE_STATISTIC_COUNT = len(ModeStatistics._fields)


def compute_inverse_scales(
    rows: FloatArray, mask: BoolArray, recent_length: int, max_gap: int
) -> FloatArray:
    """Return 1 / mean absolute return for each symbol in `mask`.

    The result is 0 for a recent listing, and for a symbol that lacks more than `max_gap`
    consecutive returns in the last `recent_length` rows.
    """
    inverse_scales, sums = np.zeros(len(mask)), np.zeros((3, len(mask)))
    _fill_inverse_scales(rows, mask, recent_length, max_gap, sums, inverse_scales)
    return inverse_scales


@compile_loop(**VECTORIZED)
def _fill_inverse_scales(
    rows: FloatArray,
    mask: BoolArray,
    recent_length: int,
    max_gap: int,
    sums: FloatArray,
    inverse_scales: FloatArray,
) -> None:
    row_count, size = rows.shape
    totals, counts, gap_lengths = sums[0], sums[1], sums[2]
    for t in range(row_count):
        for i in range(size):
            is_missing = math.isnan(rows[t, i])
            totals[i] += 0.0 if is_missing else abs(rows[t, i])
            counts[i] += 0.0 if is_missing else 1.0
        if t == int(LISTING_SHARE * row_count):
            for i in range(size):
                inverse_scales[i] = 1.0 if mask[i] and counts[i] > 0 else 0.0
    for t in range(max(0, row_count - recent_length), row_count):
        for i in range(size):
            gap_lengths[i] = gap_lengths[i] + 1 if math.isnan(rows[t, i]) else 0.0
            inverse_scales[i] *= gap_lengths[i] <= max_gap
    for i in range(size):
        inverse_scales[i] *= counts[i] / totals[i] if totals[i] > 0 else 0.0


def estimate_loadings(rows: FloatArray, inverse_scales: FloatArray) -> FloatArray:
    """Return the top mode's unit vector, by power iteration from equal weights."""
    loadings, values = np.ones(len(inverse_scales)), np.empty(len(inverse_scales))
    for _ in range(POWER_ITERATIONS):
        products = np.zeros(len(loadings))
        _multiply_covariance(rows, inverse_scales, loadings, values, products)
        loadings = products / math.sqrt(max(float(products @ products), 1e-24))
    return loadings


@compile_loop(**VECTORIZED)
def _multiply_covariance(
    rows: FloatArray,
    inverse_scales: FloatArray,
    loadings: FloatArray,
    values: FloatArray,
    products: FloatArray,
) -> None:
    for t in range(len(rows)):
        # Unweighted, one row with a large amplitude would determine the loadings.
        divisor = max(_standardize_row(rows[t], inverse_scales, values)[1], 1.0)
        weight = compute_dot(values, loadings) / (divisor * divisor)
        for i in range(len(values)):
            products[i] += weight * values[i]


def compute_mode_statistics(
    rows: FloatArray, inverse_scales: FloatArray, loadings: FloatArray
) -> FloatArray:
    """Return the `ModeStatistics` of each row."""
    series = np.zeros((len(rows), _MODE_STATISTIC_COUNT))
    _fill_mode_statistics(rows, inverse_scales, loadings, np.empty(len(loadings)), series)
    return series


@compile_loop(**VECTORIZED)
def _fill_mode_statistics(
    rows: FloatArray,
    inverse_scales: FloatArray,
    loadings: FloatArray,
    values: FloatArray,
    series: FloatArray,
) -> None:
    row_count, size = rows.shape
    for t in range(row_count):
        count, amplitude = _standardize_row(rows[t], inverse_scales, values)
        if count == 0:
            series[t, 0] = np.nan
            continue
        coverage = up_count = down_count = 0.0
        for i in range(size):
            squared_loading = loadings[i] * loadings[i]
            coverage += 0.0 if math.isnan(rows[t, i]) else squared_loading
            up_count += 1.0 if values[i] > 0 else 0.0
            down_count += 1.0 if values[i] < 0 else 0.0
        pair_count = (up_count + down_count) * (up_count + down_count - 1) / 2
        agreement = 1 - up_count * down_count / pair_count if pair_count > 0 else 0.5
        mode_return = compute_dot(values, loadings) / math.sqrt(max(coverage, 1e-12) * count)
        variance = mode_return * mode_return
        series[t, 0], series[t, 1], series[t, 2] = mode_return, abs(mode_return), variance
        series[t, 3] = variance if mode_return < 0 else 0.0
        series[t, 4] = max(compute_dot(values, values) - count * variance, 0.0) / (count - 1)
        series[t, 5], series[t, 6], series[t, 7] = amplitude, agreement, agreement * agreement


def compute_residuals(rows: FloatArray, inverse_scales: FloatArray) -> FloatArray:
    """Return the standardized rows minus their means, with 0 for a missing return."""
    residuals = np.empty(rows.shape)
    _fill_residuals(rows, inverse_scales, residuals)
    return residuals


@compile_loop(**VECTORIZED)
def _fill_residuals(rows: FloatArray, inverse_scales: FloatArray, residuals: FloatArray) -> None:
    row_count, size = rows.shape
    for t in range(row_count):
        count, _ = _standardize_row(rows[t], inverse_scales, residuals[t])
        total = 0.0
        for i in range(size):
            total += residuals[t, i]
        mean, fill_value = (total / count, 0.0) if count else (np.nan, np.nan)
        for i in range(size):
            is_present = (inverse_scales[i] > 0) & (not math.isnan(rows[t, i]))
            residuals[t, i] -= mean if is_present else fill_value


@compile_helper(**VECTORIZED)
def _standardize_row(
    row: FloatArray, inverse_scales: FloatArray, values: FloatArray
) -> tuple[float, float]:
    """Fill `values`. Return the number of returns (0 if the row is invalid) and the amplitude."""
    used_count = count = total = 0.0
    for i in range(len(row)):
        value, weight = row[i] * inverse_scales[i], 1.0 if inverse_scales[i] > 0 else 0.0
        is_missing = math.isnan(value)
        value = 0.0 if is_missing else value
        values[i] = value
        used_count += weight
        count += 0.0 if is_missing else weight
        total += abs(value)
    amplitude = total / max(count, 1.0)
    limit = CLIP_MULTIPLE * max(amplitude, 1.0)
    for i in range(len(row)):
        value = values[i] if values[i] < limit else limit
        values[i] = value if value > -limit else -limit
    is_valid = count >= MIN_SYMBOL_COUNT and 2 * count >= used_count
    return count if is_valid else 0.0, amplitude


@compile_helper(**VECTORIZED)
def compute_dot(first: FloatArray, second: FloatArray) -> float:
    """Return the dot product. Inside a kernel this is cheaper than a call to BLAS."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
