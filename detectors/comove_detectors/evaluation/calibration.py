"""Compare the predicted risk with the observed crash rate.

The field names of the results are keys of the backtest's JSON output.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray

BAND_EDGES = (0.0, 0.03, 0.06, 0.1, 0.2, 0.35, 1.0)


@dataclass(frozen=True, slots=True)
class CalibrationBand:
    """The count, mean risk and crash rate of the blocks whose risk is from `low` to `high`."""

    low: float
    high: float
    blocks: int
    mean_risk: float
    crash_rate: float


@dataclass(frozen=True, slots=True)
class Calibration:
    """The calibration over all scored blocks.

    `brier_skill` is positive if the risk has a lower Brier score than the constant `crash_rate`.
    """

    mean_risk: float
    crash_rate: float
    brier_skill: float | None
    bands: list[CalibrationBand]


def compute_calibration(risk: FloatArray, precedes_crash: BoolArray) -> Calibration:
    """Compute the calibration over the blocks whose `risk` is not NaN."""
    has_risk = ~np.isnan(risk)
    risk, labels = risk[has_risk], precedes_crash[has_risk]
    band_indices = np.digitize(risk, BAND_EDGES[1:-1])
    bands = [
        CalibrationBand(
            low, high, int(mask.sum()), float(risk[mask].mean()), float(labels[mask].mean())
        )
        for index, (low, high) in enumerate(pairwise(BAND_EDGES))
        if (mask := band_indices == index).any()
    ]
    skill = float(1 - np.mean((risk - labels) ** 2) / labels.var()) if labels.var() else None
    return Calibration(float(risk.mean()), float(labels.mean()), skill, bands)
