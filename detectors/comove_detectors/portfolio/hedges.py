"""Find the single trades that reduce a portfolio's variance most."""

import math
from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import Float32Array, FloatArray, IndexArray
from comove_detectors.jit import compile_kernel
from comove_detectors.portfolio.covariance import REGRESSION_HALF_LIVES, compute_row_weights
from comove_detectors.portfolio.history import MAX_RETURN, ReturnHistory
from comove_detectors.portfolio.valuation import MIN_RETURN_COUNT, Valuation

HEDGE_COUNT = 3
MAX_ROWS = 1_000
# A symbol whose price changes in a smaller share of the rows is too illiquid to trade.
MIN_CHANGED_SHARE = 0.5
# As a multiple of the gross value. It excludes pegged symbols, which would need very large trades.
MAX_HEDGE_SIZE = 2.0
MIN_REDUCTION = 0.02


@dataclass(frozen=True, slots=True)
class Hedge:
    """One trade. The hedges of a portfolio are alternatives, and their effects do not add up.

    Attributes:
        value: The amount to buy, or to sell if negative.
        quantity: The same in units of the symbol, at its latest price.
        volatility_reduction: The estimated share of the volatility that the trade removes.
    """

    symbol: str
    value: float
    quantity: float
    volatility_reduction: float


def find_hedges(history: ReturnHistory, valuation: Valuation, profits: FloatArray) -> list[Hedge]:
    """Return the best minimum-variance hedges of the series `profits`, among all symbols.

    A hedge may close a position, but not reverse it.
    """
    indices = history.get_row_indices(MAX_ROWS)
    weights = compute_row_weights(len(indices), history.rows_per_day, REGRESSION_HALF_LIVES)
    profits = profits[-len(indices) :]
    covariances, variances, changed_shares = accumulate_moments(
        history.ratios.T, indices, weights, profits
    )
    sizes = -covariances / np.where(variances > 0, variances, np.inf)
    position_sizes, values = sizes[valuation.columns], valuation.values
    sizes[valuation.columns] = np.where(
        (position_sizes + values) * values < 0, -values, position_sizes
    )
    is_eligible = (
        (changed_shares >= MIN_CHANGED_SHARE)
        & (np.abs(sizes) <= MAX_HEDGE_SIZE * valuation.gross)
        & (history.return_counts >= MIN_RETURN_COUNT)
        & (history.row_count - 1 - history.last_rows <= history.rows_per_day)
    )
    changes = is_eligible * sizes * (2 * covariances + sizes * variances)
    reductions = 1 - np.sqrt((1 + changes / (weights @ profits**2 or math.inf)).clip(min=0))
    return [
        Hedge(
            history.symbols[column],
            float(sizes[column]),
            float(sizes[column] / history.prices[column]),
            float(reductions[column]),
        )
        for column in np.argsort(-reductions, kind="stable")[:HEDGE_COUNT]
        if reductions[column] >= MIN_REDUCTION
    ]


@compile_kernel()
def accumulate_moments(
    ratios: Float32Array, indices: IndexArray, weights: FloatArray, profits: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each symbol's covariance with `profits`, its variance, and its share of changes.

    `ratios` has one row per symbol, from which `indices` selects the entries.
    """
    moments = np.empty((3, len(ratios)))
    for symbol in range(len(ratios)):
        covariance = variance = changed_share = 0.0
        for row in range(len(indices)):
            value = min(ratios[symbol, indices[row]] - 1.0, MAX_RETURN)
            covariance += weights[row] * profits[row] * value
            variance += weights[row] * value * value
            changed_share += weights[row] * (value != 0)
        moments[:, symbol] = covariance, variance, changed_share
    return moments[0], moments[1], moments[2]
