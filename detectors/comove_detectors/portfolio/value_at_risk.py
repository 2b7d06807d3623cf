"""Value at risk and expected shortfall by filtered historical simulation.

Each past loss is divided by the scale that was forecast before it, and the tail of these ratios is
multiplied by the current scale. A tail needs years of data, so it is shrunk towards Student's t.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import stdtrit

from comove_detectors.arrays import FloatArray
from comove_detectors.jit import compile_kernel
from comove_detectors.portfolio.covariance import HALF_LIVES

# In the fastest average, a move's weight rises by this if the market fell, and drops if it rose.
LEVERAGE_EFFECT = 0.5
PRIOR_DEGREES_OF_FREEDOM = 5
# The weights of the priors, in horizons: of the tail, and of the square-root-of-time rule.
TAIL_PRIOR_WEIGHT, AGGREGATION_PRIOR_WEIGHT = 500, 5
# Scales from fewer rows are too noisy to standardize a loss.
BURN_IN_ROWS = 20
# The first move after a flat period is an arbitrarily large multiple of its scale.
MAX_STANDARDIZED_LOSS = 25.0
BASELINE_DAYS = 20


@dataclass(frozen=True, slots=True)
class TailRisk:
    """Losses over the horizon. `risk_ratio` is the current scale over its `BASELINE_DAYS` mean."""

    value_at_risk: float
    expected_shortfall: float
    risk_ratio: float


def estimate_tail_risk(
    profits: FloatArray, market_returns: FloatArray, rows_per_day: int, days: int, level: float
) -> TailRisk:
    """Forecast the loss over `days` from the profit of the current positions in each past row."""
    horizon = rows_per_day * days
    decays = 0.5 ** (1 / (rows_per_day * np.array(HALF_LIVES)))
    scales, horizon_profits = filter_profits(profits, market_returns, decays, horizon)
    past_scales, losses = scales[BURN_IN_ROWS:-horizon], -horizon_profits[BURN_IN_ROWS + horizon :]
    has_scale = past_scales > 0
    losses = np.minimum(losses[has_scale] / past_scales[has_scale], MAX_STANDARDIZED_LOSS)
    multiples = np.array(_compute_prior_tail(level))
    if len(losses):
        weight = len(losses) / (len(losses) + TAIL_PRIOR_WEIGHT * horizon)
        multiples += weight * (np.array(_compute_empirical_tail(losses, level)) - multiples)
    value_at_risk, expected_shortfall = (scales[-1] * multiples.clip(min=0)).tolist()
    baseline = scales[-BASELINE_DAYS * rows_per_day :].mean()
    return TailRisk(
        value_at_risk, expected_shortfall, float(scales[-1] / baseline) if baseline else 1.0
    )


@compile_kernel()
def filter_profits(
    profits: FloatArray, market_returns: FloatArray, decays: FloatArray, horizon: int
) -> tuple[FloatArray, FloatArray]:
    """Return, by row, the forecast absolute profit of the next `horizon` rows, and the last's sum.

    The forecast is the mean of one exponential average of absolute profits per decay. It is scaled
    to the horizon by the measured ratio, which includes overnight moves and autocorrelation.
    """
    scales, sums = np.empty(len(profits)), np.empty(len(profits))
    totals, weights = np.zeros(len(decays)), np.zeros(len(decays))
    running_sum = horizon_total = row_total = 0.0
    for row, profit in enumerate(profits):
        scale = 0.0
        for index, decay in enumerate(decays):
            factor = 1 - LEVERAGE_EFFECT * np.sign(market_returns[row]) if index == 0 else 1.0
            totals[index] = decay * totals[index] + factor * abs(profit)
            weights[index] = decay * weights[index] + 1
            scale += totals[index] / weights[index]
        running_sum += profit - (profits[row - horizon] if row >= horizon else 0.0)
        aggregation = math.sqrt(horizon)
        if row >= horizon:
            horizon_total = decays[-1] * horizon_total + abs(running_sum)
            row_total = decays[-1] * row_total + abs(profit)
            if row_total > 0:
                weight = (row - horizon) / (row - horizon + AGGREGATION_PRIOR_WEIGHT * horizon)
                aggregation += weight * (min(horizon_total / row_total, horizon) - aggregation)
        scales[row], sums[row] = scale / len(decays) * aggregation, running_sum
    return scales, sums


def _compute_empirical_tail(losses: FloatArray, level: float) -> tuple[float, float]:
    """Return the interpolated quantile, and the mean of the losses above it."""
    index, fraction = divmod(level * (len(losses) - 1), 1)
    tail = np.sort(np.partition(losses, int(index))[int(index) :])
    excess_losses = tail[1:] if len(tail) > 1 else tail
    return float(tail[0] + fraction * (excess_losses[0] - tail[0])), float(excess_losses.mean())


@cache
def _compute_prior_tail(level: float) -> tuple[float, float]:
    """Return the quantile and the tail mean of Student's t, over its mean absolute value."""
    degrees = PRIOR_DEGREES_OF_FREEDOM
    quantile = float(stdtrit(degrees, level))
    peak_density = math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2)
    peak_density /= math.sqrt(degrees * math.pi)
    density = peak_density * (1 + quantile**2 / degrees) ** (-(degrees + 1) / 2)
    tail_mean = density * (degrees + quantile**2) / ((degrees - 1) * (1 - level))
    mean_absolute_value = 2 * peak_density * degrees / (degrees - 1)
    return quantile / mean_absolute_value, tail_mean / mean_absolute_value
