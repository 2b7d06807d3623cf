"""Compare the per-symbol kernels of a step with plain NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest

from comove_detectors.algorithms.turbulence import TurbulenceModel
from comove_detectors.arrays import select_upper_median
from comove_detectors.market_data.outliers import compute_limits
from comove_detectors.risk.volatility import VolatilityEstimator


def test_upper_median_matches_sorting():
    rng = np.random.default_rng(0)
    for count in [*range(1, 40)] * 5:
        values = rng.integers(0, rng.integers(1, 50), count + 2).astype(float)
        expected = np.sort(values[:count])[count // 2]
        assert select_upper_median(values, count) == expected


@pytest.mark.parametrize(("mean", "unchanged_share"), [(0.002, 0), (0.05, 0), (0, 0), (0, 0.8)])
def test_outlier_limits_match_numpy(mean, unchanged_share):
    rng = np.random.default_rng(1)
    moves = rng.normal(0, 0.01, 41) * (rng.random(41) >= unchanged_share)
    means, absence_counts = mean * rng.lognormal(size=41), rng.integers(0, 3, 41)
    moves[:10] = np.nan
    sizes = np.abs(moves[10:])
    min_scale = np.median(means[10:]) or np.median(sizes) or sizes.mean()
    scales = np.maximum(means[10:], min_scale) * np.sqrt(1 + absence_counts[10:])
    expected = np.minimum(12 * max(1, np.median(sizes / scales)) * scales, np.log(8))
    limits = compute_limits(moves, means, absence_counts)
    np.testing.assert_allclose(limits, [*[np.nan] * 10, *expected])


def test_volatility_estimate_matches_pandas():
    rng = np.random.default_rng(2)
    returns = pd.DataFrame(rng.normal(0, 0.01, (50, 9))).mask(rng.random((50, 9)) < 0.1)
    estimator = VolatilityEstimator()
    estimator.reindex_symbols(np.full(9, -1))
    for row in returns.to_numpy():
        estimator.update(5 * row, 0.0, 8, 0.5, commit=False)
        estimate = estimator.update(row.copy(), 0.0, 8, 1.0, commit=True)
    log_recent = np.log(returns.abs().ewm(halflife=2).mean()).mask(returns.isna())
    log_ratios = (log_recent - log_recent.ewm(halflife=80).mean()).iloc[-1]
    np.testing.assert_allclose(estimate.log_ratios, log_ratios)
    assert estimate.ratio == pytest.approx(np.exp(log_ratios.mean()))
    volatilities = returns.abs().mean(axis=1).ewm(halflife=8).mean()
    assert estimate.volatility == pytest.approx(volatilities.iloc[-1])


@pytest.mark.parametrize("symbol_count", [8, 20, 21, 50])
def test_turbulence_matches_the_inverse_covariance(symbol_count):
    rows = np.random.default_rng(3).normal(size=(21, symbol_count))
    model = TurbulenceModel()
    model.fit_window(rows[:-1], np.arange(symbol_count))
    covariance, deviations = np.cov(rows[:-1].T), rows[-1] - rows[:-1].mean(axis=0)
    covariance = 0.9 * covariance + 0.1 * np.diag(covariance.diagonal())
    expected = deviations @ np.linalg.solve(covariance, deviations) / symbol_count
    assert model.compute_distances(rows[-1]) == pytest.approx(expected)
