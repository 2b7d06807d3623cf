"""Test the conjecture that a critical supermolecule size precedes a crash by one to two months.

The field names of the results are keys of the backtest's JSON output.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.evaluation.alert_metrics import MONTH, find_runs
from comove_detectors.evaluation.labels import CrashLabels
from comove_detectors.evaluation.null_distribution import compute_p_value, get_shift_offsets

SHARE_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# A threshold with fewer visits has too small a sample to test.
MIN_VISITS = 3
SIGNIFICANCE_LEVEL = 0.05
# The conjecture predicts a crash, not only higher odds, so it requires this crash rate.
MIN_SUPPORTING_CRASH_RATE = 0.8

type Verdict = Literal["supported", "raised odds only", "not supported", "untestable"]


@dataclass(frozen=True, slots=True)
class SizeThresholdResult:
    """The outcome for one threshold on the supermolecule's share.

    Attributes:
        share: The threshold.
        blocks: The number of blocks at or above it.
        visits: The number of periods at or above it that are more than a month apart.
        followed: The share of those blocks after which a crash began in one to two months.
    """

    share: float
    blocks: int
    visits: int
    followed: float


@dataclass(frozen=True, slots=True)
class ConjectureResult:
    """The outcome of the test.

    `p` is corrected for multiple comparisons: each circular shift selects its own best threshold.
    """

    verdict: Verdict
    base_rate: float | None
    best: SizeThresholdResult | None
    p: float | None
    sizes: list[SizeThresholdResult]


def evaluate_conjecture(supermolecule_shares: FloatArray, labels: CrashLabels) -> ConjectureResult:
    """Test the conjecture on the supermolecule's share at each scored block."""
    ends = labels.ends[: len(supermolecule_shares)]
    peak_times = ends[[episode.peak_index for episode in labels.find_episodes()]]
    ends = ends[ends + 2 * MONTH <= ends[-1]]
    if not len(ends):
        return ConjectureResult("untestable", None, None, None, [])
    is_followed = peak_times.searchsorted(ends + 2 * MONTH) > peak_times.searchsorted(ends + MONTH)
    results: list[SizeThresholdResult] = []
    testable_masks: dict[SizeThresholdResult, BoolArray] = {}
    for threshold in SHARE_THRESHOLDS:
        if (mask := supermolecule_shares[: len(ends)] >= threshold).any():
            runs = find_runs(mask)
            visit_count = 1 + int(np.sum(ends[runs[1:, 0]] - ends[runs[:-1, 1]] > MONTH))
            crash_rate = float(is_followed[mask].mean())
            results.append(SizeThresholdResult(threshold, int(mask.sum()), visit_count, crash_rate))
            if visit_count >= MIN_VISITS:
                testable_masks[results[-1]] = mask
    base_rate = float(is_followed.mean())
    if not testable_masks or base_rate in (0, 1):
        return ConjectureResult("untestable", base_rate, None, None, results)
    best = max(testable_masks, key=lambda result: result.followed)
    shifted_labels = (np.roll(is_followed, offset) for offset in get_shift_offsets(len(ends)))
    null_rates = [
        max(shifted[mask].mean() for mask in testable_masks.values()) for shifted in shifted_labels
    ]
    p_value = float(compute_p_value(best.followed, null_rates))
    verdict: Verdict = "not supported"
    if p_value < SIGNIFICANCE_LEVEL:
        verdict = "supported" if best.followed >= MIN_SUPPORTING_CRASH_RATE else "raised odds only"
    return ConjectureResult(verdict, base_rate, best, p_value, results)
