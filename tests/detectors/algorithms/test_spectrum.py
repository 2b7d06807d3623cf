"""Compare the Lanczos eigenpair and the Marchenko-Pastur formulas with NumPy's eigenvalues."""

import numpy as np
import pytest

from comove_detectors.algorithms.spectrum import (
    compute_top_eigenpair,
    marchenko_pastur_density,
    marchenko_pastur_edge,
)
from tests.support.markets import simulate_returns


@pytest.mark.parametrize("correlation", [0, 0.05, 0.6])
@pytest.mark.parametrize("size", [4, 40, 300])
def test_top_eigenpair_matches_numpy_over_a_rolling_window(size, correlation):
    returns, vector = simulate_returns(3, 80, size, correlation), np.zeros(size)
    mask = np.arange(size) != 1
    for start in range(8):
        matrix = np.corrcoef(returns[start : start + 72].T)
        value, vector = compute_top_eigenpair(np.triu(matrix, 1), mask, vector)
        expected_values, expected_vectors = np.linalg.eigh(matrix[np.ix_(mask, mask)])
        assert value == pytest.approx(expected_values[-1], rel=1e-7)
        assert abs(vector[mask] @ expected_vectors[:, -1]) == pytest.approx(1, abs=1e-5)
        assert vector[1] == 0


def test_top_eigenpair_converges_from_the_second_eigenvector():
    upper_triangle = np.triu(np.kron(np.diag([0.5, 0.6]), np.ones((10, 10))), 1)
    second_eigenvector = np.repeat([10**-0.5, 0], 10)
    value, _ = compute_top_eigenpair(upper_triangle, np.ones(20, bool), second_eigenvector)
    assert value == pytest.approx(1 + 9 * 0.6)


def test_top_eigenvalue_of_independent_returns_is_near_the_edge():
    top_eigenvalue = np.linalg.eigvalsh(np.corrcoef(simulate_returns(0, 800, 200, 0).T))[-1]
    assert top_eigenvalue == pytest.approx(marchenko_pastur_edge(200, 800), rel=0.04)


@pytest.mark.parametrize(("symbol_count", "block_count"), [(200, 800), (400, 200)])
def test_eigenvalues_of_independent_returns_follow_the_density(symbol_count, block_count):
    values = np.linalg.eigvalsh(np.corrcoef(simulate_returns(0, block_count, symbol_count, 0).T))
    grid = np.linspace(0, 2, 4001)
    expected_share = np.trapezoid(marchenko_pastur_density(grid, symbol_count, block_count), grid)
    assert np.mean((values > 1e-9) & (values < 2)) == pytest.approx(expected_share, abs=0.01)


def test_edges_match_the_values_for_the_rmt_paper_sample_sizes():
    edges = [marchenko_pastur_edge(symbol_count, 1512) for symbol_count in (419, 490, 569)]
    assert np.round(edges, 2).tolist() == [2.33, 2.46, 2.60]
