"""The loss of the current positions at past correlations, and on the market's worst days."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from comove_detectors.arrays import FloatArray
from comove_detectors.portfolio.covariance import compute_deviations, compute_row_weights
from comove_detectors.portfolio.figures import compute_betas
from comove_detectors.portfolio.history import MAX_RETURN, ReturnHistory
from comove_detectors.portfolio.valuation import Valuation

# A correlation window has at least this many rows, and this many days.
MIN_WINDOW_ROWS, MIN_WINDOW_DAYS = 60, 5
STEPS_PER_WINDOW = 4


@dataclass(frozen=True, slots=True)
class StressDay:
    """One of the market's worst days.

    Attributes:
        date: The UTC date, as YYYY-MM-DD.
        loss: The loss of the current positions on that day.
        estimated_share: The share of the gross value that was not listed then, and whose return
            is estimated from its beta.
    """

    date: str
    market_return: float
    loss: float
    estimated_share: float


def compute_correlation_stress(
    returns: FloatArray, values: FloatArray, rows_per_day: int
) -> float | None:
    """Return the factor by which volatility rises at the worst correlations of any past window.

    Each symbol retains its current volatility. The result is at least 1, or None without a full
    window.
    """
    window = max(MIN_WINDOW_ROWS, MIN_WINDOW_DAYS * rows_per_day)
    weights = compute_row_weights(len(returns), rows_per_day)
    variance = weights @ (returns @ values) ** 2
    if len(returns) < window or not variance:
        return None
    exposures = values * compute_deviations(returns, weights)
    step = window // STEPS_PER_WINDOW
    # Scale each symbol to its exposure within each window, one step of the windows at a time.
    steps = returns[len(returns) % step :].T.reshape(len(values), -1, step).swapaxes(0, 1)
    square_sums = np.einsum("sit,sit->si", steps, steps)
    norms = np.sqrt(sliding_window_view(square_sums, STEPS_PER_WINDOW, axis=0).sum(axis=-1))
    factors = (exposures / np.where(norms > 0, norms, np.inf))[:, None]
    variances = sum(
        ((factors @ steps[offset : offset + len(factors)]) ** 2).sum(axis=(1, 2))
        for offset in range(STEPS_PER_WINDOW)
    )
    return float(np.sqrt(max(1.0, np.max(variances) / variance)))


def replay_worst_days(
    history: ReturnHistory, valuation: Valuation, returns: FloatArray
) -> list[StressDay]:
    """Apply the returns of the market's worst days to the positions, worst day first."""
    betas, days = compute_betas(history, returns), []
    all_ratios = history.worst_day_ratios[:, valuation.columns]
    for (start, market_return), ratios in zip(history.worst_days, all_ratios, strict=False):
        is_estimated = np.isnan(ratios)
        day_returns = np.where(is_estimated, betas * market_return, ratios - 1).clip(-1, MAX_RETURN)
        days.append(
            StressDay(
                str(np.datetime64(start, "ns").astype("datetime64[D]")),
                market_return,
                loss=-float(day_returns @ valuation.values),
                estimated_share=float(np.abs(valuation.values) @ is_estimated) / valuation.gross,
            )
        )
    return days
