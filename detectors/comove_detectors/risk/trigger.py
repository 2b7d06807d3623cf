"""Decide when `CrashPrecursor` fires and resolves."""

import math
from typing import NamedTuple

from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.prior import Sensitivity
from comove_detectors.state import Stateful, state_field


class RiskThresholds(NamedTuple):
    """The thresholds of one sensitivity.

    Attributes:
        volatility_ratio: The minimum ratio of recent to baseline volatility to fire.
        noise_multiple: The minimum logarithm of that ratio, in units of its sampling noise.
        fire_multiple: The minimum ratio of the risk to the base rate to fire.
        keep_firing_multiple: The ratio of the risk to the base rate that alone prevents resolution.
    """

    volatility_ratio: float
    noise_multiple: float
    fire_multiple: float
    keep_firing_multiple: float


# With a `noise_multiple` of 3.4, `normal` is active on over 2% of some stationary daily markets.
THRESHOLDS: dict[Sensitivity, RiskThresholds] = {
    "low": RiskThresholds(1.5, 4.0, 1.5, 3.0),
    "normal": RiskThresholds(1.3, 3.7, 1.05, 2.5),
    "high": RiskThresholds(1.2, 2.5, 1.05, 2.0),
}
# The alert remains active for this many horizons after the firing condition was last true.
HOLD_HORIZONS = 0.15


class RiskTrigger(Stateful):
    """Fire when volatility surges and the risk is above the base rate.

    The alert resolves when the risk is below the base rate, or when the surge has ended and the
    risk is both moderate and falling. It can fire again at the next block.
    """

    is_firing: bool = state_field(False)
    hold_blocks_left: int = state_field(0)
    last_risk: float = state_field(0.0)

    def __init__(self, sensitivity: Sensitivity) -> None:
        self.thresholds = THRESHOLDS[sensitivity]

    def update(self, features: RiskFeatures, risk: float | None, base_rate: float) -> None:
        """Update `is_firing`. `risk` is None if there is none, as during the warm-up."""
        thresholds = self.thresholds
        noise_ratio = math.exp(thresholds.noise_multiple * features.ratio_noise)
        has_surge = features.volatility_ratio >= max(thresholds.volatility_ratio, noise_ratio)
        if not risk or risk < base_rate:
            self.is_firing = False
        elif has_surge and risk >= thresholds.fire_multiple * base_rate:
            self.is_firing = True
            self.hold_blocks_left = max(1, round(HOLD_HORIZONS * features.crash_definition.horizon))
        elif self.hold_blocks_left:
            self.hold_blocks_left -= 1
        elif risk < min(thresholds.keep_firing_multiple * base_rate, self.last_risk):
            self.is_firing = False
        self.last_risk = risk or 0.0
