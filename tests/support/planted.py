"""Simulated returns with a known cluster structure, for tests of the analysis."""

import numpy as np

ATOMS = [range(start, start + 4) for start in range(0, 28, 4)]
MOLECULES = [range(12), range(12, 24)]


def simulate_factor_returns(seed, block_count, symbol_count, groups, market_share=0.15):
    """Simulate a factor model. Each of `groups` is (columns, variance share of their factor)."""
    rng = np.random.default_rng(seed)
    returns, residual_variance = np.zeros((block_count, symbol_count)), np.ones(symbol_count)
    for columns, share in [(range(symbol_count), market_share), *groups]:
        returns[:, columns] += np.sqrt(share) * rng.normal(size=(block_count, 1))
        residual_variance[columns] -= share
    return 0.01 * (returns + np.sqrt(residual_variance) * rng.normal(size=returns.shape))


def simulate_hierarchy(seed, block_count=600, symbol_count=80):
    """Simulate two molecules of three atoms, one free atom, and symbols with no group factor."""
    groups = [(molecule, 0.4) for molecule in MOLECULES] + [(atom, 0.33) for atom in ATOMS]
    return simulate_factor_returns(seed, block_count, symbol_count, [*groups, (ATOMS[-1], 0.4)])


def simulate_supermolecule(seed):
    """Simulate 150 symbols, of which the first 40 share a factor and contain `MOLECULES`."""
    groups = [(atom, 0.3) for atom in ATOMS[:6]] + [(molecule, 0.4) for molecule in MOLECULES]
    return simulate_factor_returns(seed, 600, 150, [*groups, (range(40), 0.2)], market_share=0.05)


def simulate_state_sequence(seed, block_count, persistence):
    """Simulate states 0 to 3. Each block redraws its state with probability 1 - `persistence`."""
    rng = np.random.default_rng(seed)
    run_indices = np.cumsum(rng.random(block_count) > persistence)
    return rng.integers(0, 4, block_count + 1)[run_indices]


def shuffle_returns(returns, seed):
    """Permute each column independently, which removes all correlation."""
    return np.random.default_rng(seed).permuted(returns, axis=0)


def get_column_sets(groups):
    """Return the column indices of ranges, atoms, molecules or sectors as a set of sets."""
    return {frozenset(map(int, getattr(group, "columns", group))) for group in groups}
