"""Label, with hindsight, the events that the three detectors exist to detect.

The labels use only the returns, never a detector's output. Lengths are in multiples of `span`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_detectors.arrays import FloatArray, IndexArray

MIN_VARIANCE_RATIO = 2.5
MIN_AGREEMENT_GAIN = 0.06
ROTATION_QUANTILE = 0.995
MIN_SECTOR_SIZE = 10
# A symbol with less than this multiple of the median volatility is pegged.
MIN_RELATIVE_VOLATILITY = 0.15
CLIP_MULTIPLE = 8

type Matrix = NDArray[np.floating[Any]]


@dataclass(frozen=True, slots=True)
class CrossSection:
    """Statistics across the symbols, for each block. A value is NaN where it is undefined.

    Attributes:
        index_return: The mean return.
        agreement: The share of equal signs among the pairs of symbols that moved.
        mean: The mean of the standardized returns.
        variance: Their variance.
        sector_dispersion: The standard deviation of the sectors' means of them.
    """

    span: int
    index_return: FloatArray
    agreement: FloatArray
    mean: FloatArray
    variance: FloatArray
    sector_dispersion: FloatArray

    @classmethod
    def from_returns(cls, returns: Matrix, span: int, sectors: Sequence[str | None]) -> Self:
        """Summarize `returns`, with one row per block and one column per entry of `sectors`."""
        up_counts, down_counts = (returns > 0).sum(axis=1), (returns < 0).sum(axis=1)
        pair_counts = (up_counts + down_counts) * (up_counts + down_counts - 1) / 2
        # NumPy warns about each block without returns, whose NaN result is intended.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            values = _standardize_returns(returns, span)
            return cls(
                span,
                np.nanmean(returns, axis=1, dtype=float),
                np.nan_to_num(1 - up_counts * down_counts / pair_counts, nan=0.5),
                np.nanmean(values, axis=1, dtype=float),
                np.nanvar(values, axis=1, dtype=float, ddof=1),
                _compute_sector_dispersion(values, sectors),
            )


def label_variance_surges(section: CrossSection) -> IndexArray:
    """Return the onsets of surges in the common variance relative to the residual variance.

    The onset is the block by which a quarter of the next span's common variance has accumulated.
    """
    span, common = section.span, np.nan_to_num(section.mean**2)
    common_before, common_after = _compute_means_around(common, span)
    residual_before, residual_after = _compute_means_around(np.nan_to_num(section.variance), span)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (common_after / residual_after) / (common_before / residual_before)
    peaks = _find_peaks(ratios, MIN_VARIANCE_RATIO, 2 * span)
    totals = common[peaks[:, None] + np.arange(span)].cumsum(axis=1)
    onsets: IndexArray = peaks + (totals >= totals[:, -1:] / 4).argmax(axis=1)
    return onsets


def label_agreement_surges(section: CrossSection) -> IndexArray:
    """Return the blocks from which the sign agreement is markedly higher for one span."""
    before, after = _compute_means_around(section.agreement, section.span)
    return _find_peaks(after - before, MIN_AGREEMENT_GAIN, 2 * section.span)


def label_rotations(section: CrossSection) -> IndexArray | None:
    """Return the blocks with the largest dispersion between sectors, or None without sectors."""
    ratios = divide_by_trailing_mean(section.sector_dispersion, 3 * section.span)
    if not np.isfinite(ratios).any():
        return None
    threshold = float(np.quantile(ratios[np.isfinite(ratios)], ROTATION_QUANTILE))
    return _find_peaks(ratios, threshold, max(1, section.span // 2))


def compute_trailing_mean(values: Matrix, half_life: float, min_count: int = 1) -> Matrix:
    """Return each column's exponential mean up to each row, including it."""
    frame = pl.from_numpy(values.reshape(len(values), -1), orient="row").fill_nan(None)
    means = pl.all().ewm_mean(half_life=half_life, min_samples=min_count).forward_fill()
    return frame.select(means).to_numpy().reshape(values.shape)


def divide_by_trailing_mean(values: FloatArray, half_life: float) -> FloatArray:
    """Divide each value by the exponential mean of the values before it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return values / _shift_rows(compute_trailing_mean(values, half_life))


def _shift_rows(values: Matrix) -> Matrix:
    shifted = np.roll(values, 1, axis=0)
    shifted[0] = np.nan
    return shifted


def _standardize_returns(returns: Matrix, span: int) -> Matrix:
    """Divide by trailing volatility, drop pegged symbols, and clip single outliers."""
    scales = _shift_rows(compute_trailing_mean(np.abs(returns), 6 * span, span))
    is_usable = scales > MIN_RELATIVE_VOLATILITY * _compute_row_medians(scales)
    values = np.where(is_usable, returns / scales, np.nan)
    limits = CLIP_MULTIPLE * np.maximum(_compute_row_medians(np.abs(values)), 1)
    clipped: Matrix = values.clip(-limits, limits)
    return clipped


def _compute_row_medians(values: Matrix) -> Matrix:
    """Return one column of medians, ignoring NaN. `np.nanmedian` is several times slower."""
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    middle_indices = np.hstack([(counts - 1) // 2, counts // 2])
    middle_values = np.take_along_axis(np.sort(values, axis=1), middle_indices, axis=1)
    medians: Matrix = middle_values.mean(axis=1, keepdims=True)
    return medians


def _compute_sector_dispersion(values: Matrix, sectors: Sequence[str | None]) -> FloatArray:
    names = sorted(set(filter(None, sectors)))
    means = np.full((len(values), len(names)), np.nan)
    for index, name in enumerate(names):
        members = values[:, [sector == name for sector in sectors]]
        is_large = np.count_nonzero(~np.isnan(members), axis=1) >= MIN_SECTOR_SIZE
        means[is_large, index] = np.nanmean(members[is_large], axis=1)
    dispersion: FloatArray = np.nanstd(means, axis=1, ddof=1)
    return dispersion


def _compute_means_around(values: FloatArray, span: int) -> tuple[FloatArray, FloatArray]:
    """Return the means of the three spans before each block, and of the span that it starts."""
    series = pl.Series(values)
    before, after = series.rolling_mean(3 * span).shift(), series.rolling_mean(span).shift(1 - span)
    return before.to_numpy(), after.to_numpy()


def _find_peaks(values: FloatArray, threshold: float, min_distance: int) -> IndexArray:
    """Return the peaks that reach `threshold`. A higher peak suppresses its neighbors."""
    candidates = np.flatnonzero(values >= threshold)
    is_suppressed, peaks = np.zeros(len(values), np.bool_), []
    for index in candidates[np.argsort(-values[candidates], kind="stable")].tolist():
        if not is_suppressed[index]:
            peaks.append(index)
            is_suppressed[max(0, index - min_distance) : index + min_distance] = True
    return np.array(sorted(peaks), np.int64)
