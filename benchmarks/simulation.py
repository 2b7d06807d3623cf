"""Seeded, simulated market data for the benchmarks."""

import math

import numpy as np

from comove_detectors.arrays import FloatArray

# Each case runs on dense data, and again with a tenth of the values missing.
MISSING_SHARES = (0.0, 0.1)


def simulate_returns(block_count: int, symbol_count: int, missing_share: float = 0.0) -> FloatArray:
    """Simulate fat-tailed returns with a market factor and factors for groups of 40 and of 5."""
    rng = np.random.default_rng(0)
    returns = np.zeros((block_count, symbol_count))
    for group_size, weight in (symbol_count, 0.5), (40, 0.55), (5, 0.5), (1, 0.45):
        factors = rng.standard_t(5, (block_count, math.ceil(symbol_count / group_size)))
        returns += weight * factors.repeat(group_size, axis=1)[:, :symbol_count]
    returns *= 0.01
    returns[rng.random(returns.shape) < missing_share] = np.nan
    return returns


def simulate_prices(block_count: int, symbol_count: int, missing_share: float = 0.0) -> FloatArray:
    """Simulate prices that start near 100. A missing return yields a missing price."""
    returns = simulate_returns(block_count, symbol_count, missing_share)
    return np.where(np.isnan(returns), np.nan, 100 * np.exp(np.nancumsum(returns, axis=0)))


def create_symbols(symbol_count: int) -> list[str]:
    return [f"S{index:04}" for index in range(symbol_count)]
