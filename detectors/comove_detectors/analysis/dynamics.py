"""Dynamics of the state sequence: transitions, memory time, and predictability of returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.analysis.panel import DataError, to_validated_panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray, IndexArray

MAX_STATE_COUNT = 100
MAX_LAG = 100
MEMORY_SHUFFLE_COUNT = 200
PREDICTABILITY_SHUFFLE_COUNT = 20
MARKOV_CHAIN_COUNT = 10
# In standard deviations of the market return.
CRASH_THRESHOLD = 5.0
CRASH_WINDOW_BLOCKS = 10


@dataclass(frozen=True, slots=True)
class MemoryTimes:
    """The memory time τ, in blocks.

    Attributes:
        real: τ of the observed sequence at lags 1, 2, ...
        markov: Mean τ of simulated Markov chains at the same lags.
        shuffled: Mean τ of shuffled sequences, which does not depend on the lag.
        shuffled_spread: Standard deviation of τ over the shuffled sequences.
    """

    real: FloatArray
    markov: FloatArray
    shuffled: float
    shuffled_spread: float


@dataclass(frozen=True, slots=True)
class Predictability:
    """Each symbol's signal-to-noise ratio H at lags 0, 1 and infinity (the noise level)."""

    same_block: FloatArray
    next_block: FloatArray
    noise: FloatArray


@dataclass(frozen=True, slots=True)
class CrashAftermath:
    """The `states` from a crash onward. `move` is the mean log return at the index `block`."""

    block: int
    move: float
    states: tuple[int, ...]


@dataclass(frozen=True, slots=True, repr=False)
class Dynamics(ShortRepr):
    """Statistics of a state sequence. The arrays have one row per state, starting at state 0.

    Attributes:
        transitions: `transitions[a, b]` is the probability that state b follows state a.
        mean_returns: Mean return of each symbol in each state.
        expected_returns: Expected return of each symbol in the block after each state.
    """

    transitions: FloatArray
    mean_returns: FloatArray
    expected_returns: FloatArray
    memory: MemoryTimes
    predictability: Predictability
    crashes: list[CrashAftermath]


def follow_states(returns: Any, sequence: Any, *, seed: int = 0) -> Dynamics:
    """Compute the dynamics of `sequence`, the state of each block of `returns`."""
    returns, sequence = to_validated_panel(returns).values, np.asarray(sequence, np.int64)
    if sequence.shape != (len(returns),) or sequence.min() < 0 or sequence.max() >= MAX_STATE_COUNT:
        raise DataError(
            f"sequence must have one state from 0 to {MAX_STATE_COUNT - 1} for each of "
            f"{len(returns)} blocks"
        )
    rng = np.random.default_rng(seed)
    transitions = estimate_transitions(sequence)
    membership = np.equal.outer(np.arange(len(transitions)), sequence).astype(np.float64)
    counts = membership @ ~np.isnan(returns)
    overall_means = np.nansum(returns, axis=0) / np.maximum(counts.sum(axis=0), 1)
    excess = np.nan_to_num(returns - overall_means)
    means, variances = (membership @ excess**power / np.maximum(counts, 1) for power in (1, 2))
    weights = membership.mean(axis=1)[:, None] / np.where(variances > 0, variances, np.inf)

    def compute_signal_to_noise(forecasts: FloatArray) -> FloatArray:
        squares: FloatArray = (weights * forecasts**2).sum(axis=0)
        return np.sqrt(squares)

    shuffled_ratios = [
        compute_signal_to_noise(estimate_transitions(rng.permutation(sequence)) @ means)
        for _ in range(PREDICTABILITY_SHUFFLE_COUNT)
    ]
    return Dynamics(
        transitions,
        mean_returns=means + overall_means,
        expected_returns=transitions @ means + overall_means,
        memory=_measure_memory(sequence, rng),
        predictability=Predictability(
            same_block=compute_signal_to_noise(means),
            next_block=compute_signal_to_noise(transitions @ means),
            noise=np.mean(shuffled_ratios, axis=0),
        ),
        crashes=_find_crashes(returns, sequence),
    )


def estimate_transitions(sequence: IndexArray, lag: int = 1) -> FloatArray:
    """Return the transition matrix at `lag`. A state without a successor has a row of zeros."""
    size = int(sequence.max()) + 1
    counts = np.bincount(sequence[:-lag] * size + sequence[lag:], minlength=size * size)
    table = counts.reshape(size, size)
    probabilities: FloatArray = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    return probabilities


def estimate_memory_time(sequence: IndexArray, lag: int = 1) -> float:
    """Return τ = -1 / ln |λ₂| of the transition matrix, capped at the length of `sequence`."""
    eigenvalues = np.linalg.eigvals(estimate_transitions(sequence, lag))
    modulus = np.sort(np.abs(np.append(0, eigenvalues)))[-2]
    return 0.0 if modulus < 1e-12 else 1 / max(-float(np.log(modulus)), 1 / len(sequence))


def _measure_memory(sequence: IndexArray, rng: np.random.Generator) -> MemoryTimes:
    lags = range(1, min(MAX_LAG, len(sequence) // 10) + 1)
    shuffled_times = [
        estimate_memory_time(rng.permutation(sequence)) for _ in range(MEMORY_SHUFFLE_COUNT)
    ]
    markov_times = [
        [estimate_memory_time(chain, lag) for lag in lags]
        for chain in _simulate_markov_chains(sequence, rng)
    ]
    return MemoryTimes(
        real=np.array([estimate_memory_time(sequence, lag) for lag in lags]),
        markov=np.mean(markov_times, axis=0),
        shuffled=float(np.mean(shuffled_times)),
        shuffled_spread=float(np.std(shuffled_times)),
    )


def _simulate_markov_chains(sequence: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return first-order Markov chains, one per row, with the transition matrix of `sequence`."""
    # Wrap around, so that the state of the last block has a successor.
    cumulative = estimate_transitions(np.append(sequence, sequence[0])).cumsum(axis=1)[:, :-1]
    chains = np.empty((len(sequence), MARKOV_CHAIN_COUNT), np.int64)
    chains[0] = rng.choice(sequence, MARKOV_CHAIN_COUNT)
    for block, samples in enumerate(rng.random((len(sequence) - 1, MARKOV_CHAIN_COUNT, 1)), 1):
        chains[block] = (samples >= cumulative[chains[block - 1]]).sum(axis=1)
    return chains.T


def _find_crashes(returns: FloatArray, sequence: IndexArray) -> list[CrashAftermath]:
    """Find the local minima of the market return that are below `-CRASH_THRESHOLD` deviations."""
    market = np.nansum(returns, axis=1) / np.maximum((~np.isnan(returns)).sum(axis=1), 1)
    crashes = []
    for block in np.flatnonzero(market < -CRASH_THRESHOLD * market.std()).tolist():
        start, stop = max(0, block - CRASH_WINDOW_BLOCKS + 1), block + CRASH_WINDOW_BLOCKS
        if market[block] == market[start:stop].min():
            states = tuple(sequence[block:stop].tolist())
            crashes.append(CrashAftermath(block, float(market[block]), states))
    return crashes
