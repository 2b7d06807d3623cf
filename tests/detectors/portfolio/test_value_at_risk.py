"""The tail forecast, on simulated profits."""

import numpy as np
import pytest
from scipy import stats

from comove_detectors.portfolio.value_at_risk import estimate_tail_risk, filter_profits


def test_kernel_matches_numpy_averages():
    profits, market = np.random.default_rng(0).normal(size=(2, 50))
    scales, sums = filter_profits(profits, market, np.array([0.5, 0.9]), 4)
    sizes, ages = np.abs(profits), np.arange(50)[::-1]
    fast = np.average(sizes * (1 - np.sign(market) / 2), weights=0.5**ages)
    slow = np.average(sizes, weights=0.9**ages)
    expected_sums = np.convolve(profits, np.ones(4))[:50]
    ratio = (np.abs(expected_sums) @ (0.9**ages * (ages < 46))) / (sizes[4:] @ 0.9 ** ages[4:])
    np.testing.assert_allclose(sums, expected_sums, atol=1e-12)
    assert scales[-1] == pytest.approx((fast + slow) / 2 * (2 + 45 / 65 * (ratio - 2)))


@pytest.mark.parametrize("level", [0.95, 0.99])
def test_short_history_uses_the_tail_of_students_t(level):
    tail = estimate_tail_risk(np.resize([1.0, -1.0], 20), np.zeros(20), 1, 1, level)
    prior = stats.t(5)
    quantile, mean_size = prior.ppf(level), prior.expect(abs)
    assert tail.value_at_risk == pytest.approx(quantile / mean_size)
    assert tail.expected_shortfall == pytest.approx(
        prior.expect(lb=quantile, conditional=True) / mean_size
    )


@pytest.mark.parametrize(("level", "days"), [(0.99, 1), (0.95, 1), (0.95, 5)])
def test_violation_rate_matches_the_level_under_changing_volatility(level, days):
    rng, count = np.random.default_rng(0), 9_000
    profits = np.exp(np.sin(np.arange(count) / 60)) * rng.standard_t(5, count)
    violations = [
        -profits[day : day + days].sum()
        > estimate_tail_risk(
            profits[day - 1000 : day], np.zeros(1000), 1, days, level
        ).value_at_risk
        for day in range(1000, count - days)
    ]
    assert np.mean(violations) == pytest.approx(1 - level, rel=0.3)


def test_flat_profits_have_no_risk():
    tail = estimate_tail_risk(np.zeros(100), np.ones(100), 1, 1, 0.99)
    assert (tail.value_at_risk, tail.expected_shortfall, tail.risk_ratio) == (0, 0, 1)
