"""Seeded simulated markets."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.settings import HOUR

START_TIME = 1_700_000_000 // 3600 * HOUR

# The arguments of `Pipeline.update`: the end, the symbols and the prices.
type BlockArguments = tuple[int, list[str], FloatArray]


def make_symbols(symbol_count: int) -> list[str]:
    return [f"S{index:03}" for index in range(symbol_count)]


def simulate_returns(
    seed: int, block_count: int, symbol_count: int, correlation: ArrayLike = 0.2
) -> FloatArray:
    """Simulate returns of constant volatility. `correlation` is a scalar or one value per block."""
    rng = np.random.default_rng(seed)
    correlations = np.broadcast_to(np.asarray(correlation, np.float64), block_count)[:, None]
    common = rng.normal(size=(block_count, 1))
    idiosyncratic = rng.normal(size=(block_count, symbol_count))
    returns: FloatArray = np.sqrt(correlations) * common + np.sqrt(1 - correlations) * idiosyncratic
    return 0.01 * returns


def simulate_state_returns(seed: int, sequence: IndexArray, symbol_count: int) -> FloatArray:
    """Simulate returns in which block `t` has the pattern `sequence[t]`. Pattern 0 is all zeros."""
    rng = np.random.default_rng(seed)
    patterns = rng.normal(size=(max(sequence) + 1, symbol_count))
    patterns[0] = 0
    return simulate_returns(seed + 1, len(sequence), symbol_count) + 0.007 * patterns[sequence]


def compute_prices(returns: FloatArray) -> FloatArray:
    return 100 * np.exp(np.cumsum(returns, axis=0))


def simulate_eventful_prices() -> FloatArray:
    """Simulate a rotation, a correlation spike, new states, gaps, a listing and a delisting."""
    rng = np.random.default_rng(5)
    sequence = np.r_[rng.integers(1, 3, 260), rng.integers(3, 5, 240)]
    returns = simulate_state_returns(5, sequence, 30)
    returns[240:244] += 0.05 * np.sign(returns[:260][sequence[:260] == 1].mean(axis=0))
    returns[300:340] += rng.normal(0, 0.03, (40, 1))
    prices = compute_prices(returns)
    prices[rng.random(prices.shape) < 0.02] = np.nan
    prices[:200, 3], prices[150:, 8], prices[220:223] = np.nan, np.nan, np.nan
    return prices


def iter_blocks(
    prices: FloatArray, symbols: Sequence[str] | None = None, block_length: int = HOUR
) -> Iterator[BlockArguments]:
    """Yield one block for each row of `prices`, omitting NaN prices."""
    names = np.array(symbols or make_symbols(prices.shape[1]), object)
    for index, row in enumerate(prices):
        has_price = ~np.isnan(row)
        yield START_TIME + index * block_length, names[has_price].tolist(), row[has_price]
