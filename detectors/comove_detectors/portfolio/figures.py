"""The risk figures that are computed for each portfolio on every block."""

import math
from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.portfolio.covariance import (
    REGRESSION_HALF_LIVES,
    compute_deviations,
    compute_row_weights,
)
from comove_detectors.portfolio.history import ReturnHistory
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.valuation import Valuation
from comove_detectors.portfolio.value_at_risk import estimate_tail_risk

# A persistent rise by a larger factor within one row is a redenomination, not a profit.
REDENOMINATION_FACTOR = 5.0


@dataclass(frozen=True, slots=True)
class RiskFigures:
    """The risk of the covered positions. Amounts are in the holdings' currency.

    Attributes:
        volatility: Standard deviation of the profit over the horizon.
        var: Value at risk: the loss over the horizon that is exceeded with probability 1 - level.
        expected_shortfall: The mean loss when `var` is exceeded.
        value: Long positions minus short positions.
        gross: Long positions plus short positions.
        profit: The profit of these positions over the last trading day.
        beta: The profit as a share of `gross`, per unit of the equal-weight market's return.
        effective_bets: The number of independent positions of equal risk that would be as
            diversified (the squared diversification ratio), at most the number of positions.
        risk_ratio: The forecast size of a move, over its mean of 20 days for the same positions.
    """

    volatility: float
    var: float
    expected_shortfall: float
    value: float
    gross: float
    profit: float
    beta: float
    effective_bets: float
    risk_ratio: float


def compute_figures(
    history: ReturnHistory, valuation: Valuation, returns: FloatArray, settings: PortfolioSettings
) -> RiskFigures:
    """Compute the figures from `returns`, the history of the positions. `gross` must not be 0."""
    values, gross, rows_per_day = valuation.values, valuation.gross, history.rows_per_day
    profits, market_returns = returns @ values, history.get_market_returns()
    weights = compute_row_weights(len(returns), rows_per_day)
    variance = float(weights @ (profits * profits))
    undiversified_variance = float(np.abs(values) @ compute_deviations(returns, weights)) ** 2
    tail = estimate_tail_risk(profits, market_returns, rows_per_day, settings.days, settings.level)
    max_loss = gross if values.min() >= 0 else math.inf
    return RiskFigures(
        volatility=math.sqrt(variance * rows_per_day * settings.days),
        var=min(tail.value_at_risk, max_loss),
        expected_shortfall=min(tail.expected_shortfall, max_loss),
        value=float(values.sum()),
        gross=gross,
        profit=_compute_daily_profit(history, valuation),
        beta=float(compute_betas(history, profits)) / gross,
        effective_bets=float(
            min(undiversified_variance / variance if variance else 1, len(values))
        ),
        risk_ratio=tail.risk_ratio,
    )


def compute_betas(history: ReturnHistory, returns: FloatArray) -> FloatArray:
    """Regress a series, or each column of a matrix, on the market's returns."""
    market_returns = history.get_market_returns()
    weights = compute_row_weights(len(returns), history.rows_per_day, REGRESSION_HALF_LIVES)
    weighted_returns = weights * market_returns
    betas: FloatArray = weighted_returns @ returns / (weighted_returns @ market_returns or math.inf)
    return betas


def _compute_daily_profit(history: ReturnHistory, valuation: Valuation) -> float:
    """Treat a value as the position at the start of the day, and a quantity as constant."""
    indices = history.get_row_indices(history.rows_per_day)
    rows = history.ratios[np.ix_(indices, valuation.columns)].astype(np.float64)
    is_redenomination = np.minimum(rows, rows.prod(axis=0)) > REDENOMINATION_FACTOR
    ratios = rows.prod(axis=0, where=~is_redenomination)
    quantity_values = valuation.quantities * history.prices[valuation.columns]
    initial_values = valuation.values - quantity_values + quantity_values / ratios
    return float(initial_values @ (ratios - 1))
