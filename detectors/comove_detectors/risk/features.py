"""The inputs of the risk model and of its alert at one block."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.risk.prior import Phase
from comove_detectors.settings import DAY

# In units of the crash depth. It bounds the logarithm while the index only rises.
DOWNSIDE_OFFSET = 0.01


class FeatureVector(NamedTuple):
    """The model's features in units of the crash depth, so they are comparable across markets."""

    volatility: float
    drawdown: float
    downside: float


@dataclass(frozen=True, slots=True)
class RiskFeatures:
    """The features at one block.

    The model's time step is a period: a session on an intraday market with sessions, and otherwise
    a block. Within a session, each block's features supersede those of the block before it.

    Attributes:
        starts_period: Whether this block is the first of its period.
        log_drawdown: The maximum of `log_index` over the last horizon, minus its current value.
        volatility: `VolatilityEstimate.volatility`, or None if the market is not measurable.
        downside: `VolatilityEstimate.downside`.
        volatility_ratio: `VolatilityEstimate.ratio`.
        ratio_noise: `VolatilityEstimate.ratio_noise`, or 0 if it is unknown.
        history: The features of the daily history, on the first block that follows it.
    """

    end: int
    block_length: int
    crash_definition: CrashDefinition
    starts_period: bool
    log_index: float
    log_drawdown: float
    volatility: float | None
    downside: float
    volatility_ratio: float
    ratio_noise: float
    is_warmed_up: bool
    history: tuple[RiskFeatures, ...] = ()

    @property
    def is_daily(self) -> bool:
        return self.block_length >= DAY

    @property
    def phase(self) -> Phase:
        return "calm" if self.log_drawdown < self.crash_definition.calm_threshold else "falling"

    @property
    def vector(self) -> FeatureVector | None:
        if self.volatility is None:
            return None
        depth = self.crash_definition.log_depth
        scale = math.sqrt(self.crash_definition.horizon_periods) / depth
        return FeatureVector(
            math.log(self.volatility * scale),
            min(self.log_drawdown / depth, 1.0),
            math.log(self.downside * scale + DOWNSIDE_OFFSET),
        )
