"""The sign agreement and Pearson matrices of one period."""

import numpy as np
import pandas as pd
import pytest

from comove_detectors.analysis.agreement import SignAgreement, get_min_overlap, pearson, sign_counts
from comove_detectors.market_data.matrices import RollingMatrices
from tests.support.markets import simulate_returns
from tests.support.planted import simulate_hierarchy


@pytest.fixture
def sparse_returns():
    """Return a panel with zeros, missing values, a constant column and an outlier."""
    returns = simulate_returns(0, 120, 12).round(2)
    returns[np.random.default_rng(0).random(returns.shape) < 0.2] = np.nan
    returns[:100, 3], returns[:, 4], returns[7, 5] = np.nan, 0.01, 14.0
    return returns


def test_pearson_matches_pandas(sparse_returns):
    expected = pd.DataFrame(sparse_returns).corr().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(expected, 1)
    np.testing.assert_allclose(pearson(sparse_returns), expected, atol=1e-9)


def test_agreement_matches_rolling_window(sparse_returns):
    window = RollingMatrices(0, 120, get_min_overlap(120))
    window.load_rows(sparse_returns)
    matrix = SignAgreement(sparse_returns).matrix
    np.testing.assert_array_equal(matrix, window.get_symmetric_agreement())


def test_sign_counts_ignore_zero_and_missing_returns(sparse_returns):
    same_sign = sparse_returns[:, :, None] * sparse_returns[:, None, :] > 0
    np.testing.assert_array_equal(sign_counts(sparse_returns), same_sign.sum(axis=0))


def test_threshold_sweep_splits_one_component_into_atoms():
    sweep = SignAgreement(simulate_hierarchy(0)).sweep_threshold()
    assert (sweep[0].groups, sweep[0].largest_group) == (1, 80)
    assert (28, 7, 4) in [(step.symbols, step.groups, step.largest_group) for step in sweep]
