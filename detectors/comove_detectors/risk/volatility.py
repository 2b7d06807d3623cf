"""Estimate a market's volatility, its downside, and the ratio of recent to baseline volatility."""

import math
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_detectors.state import Stateful, nested_field, state_field, symbol_field

# Half-lives, in horizons. That of the market's volatility is 1.
RECENT_HALF_LIFE = 0.25
BASELINE_HALF_LIFE = 10
MIN_VOLATILITY = 1e-9
# The mean absolute difference of two independent normal values, in standard deviations.
MEAN_ABS_DIFFERENCE = 2 / math.sqrt(math.pi)


class VolatilityEstimate(NamedTuple):
    """Estimates per period. A value is NaN until it has a sample.

    Attributes:
        volatility: The mean absolute return of the symbols.
        downside: The mean fall of the index, in which a rise counts as zero.
        ratio: The geometric mean of each symbol's recent volatility over its own baseline, which
            a new listing does not change.
        ratio_noise: The standard deviation of the logarithm of `ratio` that sampling alone causes.
        log_ratios: The logarithm of each symbol's ratio, or NaN if it had no return.
    """

    volatility: float
    downside: float
    ratio: float
    ratio_noise: float
    log_ratios: FloatArray


class _EwmMeans(Stateful):
    """Bias-corrected exponentially weighted means that skip NaN, by default one per symbol."""

    totals: FloatArray = symbol_field(0.0)
    weights: FloatArray = symbol_field(0.0)


class _MarketMeans(_EwmMeans):
    """The means of the volatility, the downside and the volatility's absolute log change."""

    HALF_LIVES = (1, RECENT_HALF_LIFE, BASELINE_HALF_LIFE)

    totals: FloatArray = state_field(np.zeros(3))
    weights: FloatArray = state_field(np.zeros(3))


class VolatilityEstimator(Stateful):
    """Maintain the running means from which a `VolatilityEstimate` is computed."""

    market_means: _MarketMeans = nested_field(_MarketMeans)
    recent_volatility: _EwmMeans = nested_field(_EwmMeans)
    # A mean of logarithms, so that one volatile period does not dominate the baseline.
    baseline_log_volatility: _EwmMeans = nested_field(_EwmMeans)
    last_mean_abs_return: float | None = state_field(None)
    ratio: float = state_field(1.0)

    def copy_market_state(self, source: VolatilityEstimator) -> None:
        self.market_means.set_state(source.market_means.get_state())
        self.last_mean_abs_return, self.ratio = source.last_mean_abs_return, source.ratio

    def copy_symbol_state(
        self, source: VolatilityEstimator, source_column: int, column: int
    ) -> None:
        for means, source_means in (
            (self.recent_volatility, source.recent_volatility),
            (self.baseline_log_volatility, source.baseline_log_volatility),
        ):
            means.totals[column] = source_means.totals[source_column]
            means.weights[column] = source_means.weights[source_column]

    def update(
        self, returns: FloatArray, index_return: float, horizon: int, weight: float, commit: bool
    ) -> VolatilityEstimate:
        """Return the estimate that includes one more period, which is retained only if `commit`.

        Args:
            returns: Each symbol's log return in the period, or NaN to omit the symbol.
            index_return: The log return of the index in the period, or NaN to omit it.
            horizon: The crash horizon, in periods.
            weight: The share of a whole period's variance that the returns cover.
        """
        scale, decay = 1 / math.sqrt(weight), 0.5 ** (weight / horizon)
        recent, baseline = self.recent_volatility, self.baseline_log_volatility
        log_ratios = np.empty(len(returns))
        return_count, abs_return_total, ratio_count, log_ratio_total = _update_symbol_means(
            returns,
            scale,
            (recent.totals, recent.weights, decay ** (1 / RECENT_HALF_LIFE)),
            (baseline.totals, baseline.weights, decay ** (1 / BASELINE_HALF_LIFE)),
            weight,
            commit,
            log_ratios,
        )
        mean_abs_return = log_change = math.nan
        if return_count >= MIN_UNIVERSE_SIZE:
            mean_abs_return = max(abs_return_total / return_count, MIN_VOLATILITY)
            if commit:
                log_change = abs(math.log(mean_abs_return / (self.last_mean_abs_return or np.nan)))
                self.last_mean_abs_return = mean_abs_return
        fall = 0.0 if index_return >= 0 else -index_return * scale
        means, values = self.market_means, (mean_abs_return, fall, log_change)
        volatility, downside, mean_log_change = (
            _update_mean(
                means.totals, means.weights, decay ** (1 / half_life), i, values[i], weight, commit
            )
            for i, half_life in enumerate(means.HALF_LIVES)
        )
        if ratio_count >= MIN_UNIVERSE_SIZE:
            self.ratio = math.exp(log_ratio_total / ratio_count)
        # An exponential mean with decay k has (1 - k) / (1 + k) of the variance of its samples.
        recent_decay = 0.5 ** (1 / (RECENT_HALF_LIFE * horizon))
        noise_share = math.sqrt((1 - recent_decay) / (1 + recent_decay))
        ratio_noise = mean_log_change / MEAN_ABS_DIFFERENCE * noise_share
        return VolatilityEstimate(volatility, downside, self.ratio, ratio_noise, log_ratios)


@compile_loop(error_model="numpy")
def _update_mean(
    totals: FloatArray,
    weights: FloatArray,
    decay: float,
    index: int,
    value: float,
    weight: float,
    commit: bool,
) -> float:
    """Return one of the `_EwmMeans` including `value`, which is retained only if `commit`."""
    total, total_weight = decay * totals[index], decay * weights[index]
    if not math.isnan(value):
        total, total_weight = total + weight * value, total_weight + weight
    if commit:
        totals[index], weights[index] = total, total_weight
    return total / total_weight if total_weight > 0 else math.nan


@compile_loop(error_model="numpy")
def _update_symbol_means(
    returns: FloatArray,
    scale: float,
    recent: tuple[FloatArray, FloatArray, float],
    baseline: tuple[FloatArray, FloatArray, float],
    weight: float,
    commit: bool,
    log_ratios: FloatArray,
) -> tuple[int, float, int, float]:
    """Fill `log_ratios`. Return the count and sum of the absolute returns, and of `log_ratios`.

    `recent` and `baseline` have the totals, the weights and the decay of their means.
    """
    return_count, abs_return_total, ratio_count, log_ratio_total = 0, 0.0, 0, 0.0
    for i in range(len(returns)):
        abs_return, log_recent = abs(returns[i]) * scale, math.nan
        volatility = _update_mean(*recent, i, abs_return, weight, commit)
        if not math.isnan(abs_return):
            return_count, abs_return_total = return_count + 1, abs_return_total + abs_return
            log_recent = math.log(volatility) if volatility > MIN_VOLATILITY else math.nan
        log_ratios[i] = log_recent - _update_mean(*baseline, i, log_recent, weight, commit)
        if not math.isnan(log_ratios[i]):
            ratio_count, log_ratio_total = ratio_count + 1, log_ratio_total + log_ratios[i]
    return return_count, abs_return_total, ratio_count, log_ratio_total
