"""Compare the latest blocks with the blocks before them, on several time scales."""

import math
from typing import NamedTuple, Self

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.jit import VECTORIZED, compile_loop
from comove_detectors.settings import DetectorSettings

# In spans. No time scale may exceed MAX_SCALE.
BASELINE_SPANS = 3
MAX_SCALE = 1
# A daily short window is about three months, but a daily span is one.
DAILY_SPANS_PER_SHORT_WINDOW = 3


class TimeScales(NamedTuple):
    """The lengths of the tests' periods. `span` is their unit, in blocks."""

    span: int

    @classmethod
    def from_settings(cls, settings: DetectorSettings) -> Self:
        divisor = DAILY_SPANS_PER_SHORT_WINDOW if settings.is_daily else 1
        max_span = settings.long_window // (BASELINE_SPANS + MAX_SCALE)
        return cls(max(1, min(settings.short_window // divisor, max_span)))

    @property
    def baseline_length(self) -> int:
        return BASELINE_SPANS * self.span

    @property
    def history_length(self) -> int:
        """The number of blocks that the longest test reads."""
        return (BASELINE_SPANS + MAX_SCALE) * self.span

    def get_length(self, scale: float) -> int:
        """Convert `scale` from spans to blocks."""
        return max(1, round(scale * self.span))

    def compare_periods(self, series: FloatArray, length: int) -> list[list[float]]:
        """Return each column's mean over the last `length` rows, and over the baseline before them.

        A row that starts with NaN is skipped. Return an empty list if too few rows remain.
        """
        means = np.zeros((2, series.shape[1]))
        return means.tolist() if _compute_means(series, length, self.baseline_length, means) else []


def compute_divergence(variance_ratio: float) -> float:
    """Return twice the Gaussian log-likelihood ratio per block for an increase in variance."""
    return variance_ratio - 1 - math.log(variance_ratio) if variance_ratio > 1 else 0.0


def compute_ratio(recent: float, baseline: float) -> float:
    """Return `recent / baseline`, or 1 if the baseline is zero within rounding error."""
    return recent / baseline if baseline > 1e-12 else 1.0


@compile_loop(**VECTORIZED)
def _compute_means(
    series: FloatArray, length: int, baseline_length: int, means: FloatArray
) -> bool:
    row_count, column_count = series.shape
    recent_count = baseline_count = 0
    for t in range(max(0, row_count - length - baseline_length), row_count):
        if not math.isnan(series[t, 0]):
            period = int(t < row_count - length)
            recent_count += 1 - period
            baseline_count += period
            for column in range(column_count):
                means[period, column] += series[t, column]
    if recent_count == 0 or BASELINE_SPANS * baseline_count < baseline_length:
        return False
    for column in range(column_count):
        means[0, column] /= recent_count
        means[1, column] /= baseline_count
    return True
