"""The exponentially weighted covariance of returns, and the allocation of risk by it.

The matrix is `returns.T @ diag(weights) @ returns`, with a zero mean. Being a Gram matrix it is
positive semi-definite, and its product with a vector does not require forming it.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from comove_detectors.arrays import FloatArray

# In trading days. The first reacts to a shock, and the last retains the long-run level.
HALF_LIVES = (3.0, 15.0, 100.0)
# Betas and hedges are ratios, in which the noise of the shortest half-life outweighs its low lag.
REGRESSION_HALF_LIVES = HALF_LIVES[1:]


@lru_cache(maxsize=16)
def compute_row_weights(
    row_count: int, rows_per_day: int, half_lives: tuple[float, ...] = HALF_LIVES
) -> FloatArray:
    """Return the mean of the exponential weights of `half_lives`, oldest first. They sum to 1."""
    ages = np.arange(row_count)[::-1] / rows_per_day
    decays = 0.5 ** (ages / np.array(half_lives)[:, None])
    weights: FloatArray = (decays / decays.sum(axis=1, keepdims=True)).mean(axis=0)
    weights.flags.writeable = False
    return weights


def compute_covariance(
    returns: FloatArray, weights: FloatArray, precision: DTypeLike = np.float64
) -> FloatArray:
    weighted_returns = np.multiply(returns, np.sqrt(weights)[:, None], dtype=precision)
    return np.asarray(weighted_returns.T @ weighted_returns, np.float64)


def compute_deviations(returns: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the square root of the covariance's diagonal."""
    deviations: FloatArray = np.sqrt(np.einsum("t,ti,ti->i", weights, returns, returns))
    return deviations


def compute_risk_shares(returns: FloatArray, weights: FloatArray, values: FloatArray) -> FloatArray:
    """Return each position's share of the variance (Euler allocation), or zeros if it is 0."""
    contributions = values * ((weights * (returns @ values)) @ returns)
    variance = contributions.sum()
    return contributions / variance if variance > 0 else np.zeros(len(values))
