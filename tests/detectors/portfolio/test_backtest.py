"""The tests of violations, and the simulated cut of exposure."""

import numpy as np
import pytest
from scipy import stats

from comove_detectors.portfolio.backtest import (
    PortfolioTrace,
    run_violation_tests,
    simulate_exposure_cut,
)
from comove_detectors.settings import HOUR
from tests.detectors.portfolio.helpers import create_tracker
from tests.support.markets import compute_prices, simulate_returns


def test_p_values_match_scipys_likelihood_ratio_tests():
    violations = np.zeros(500, np.bool_)
    violations[[50, 51, 52, 200, 300, 301, 400, 420, 440]] = True
    tests = run_violation_tests(violations, 0.99)
    rate = stats.power_divergence([9, 491], [5, 495], lambda_="log-likelihood")
    transitions = [[484, 6], [6, 3]]
    independence = stats.chi2_contingency(transitions, correction=False, lambda_="log-likelihood")
    assert (tests.kupiec_p, tests.independence_p) == pytest.approx(
        (rate.pvalue, independence.pvalue)
    )
    assert tests.conditional_coverage_p == pytest.approx(
        stats.chi2.sf(rate.statistic + independence.statistic, 2)
    )


def test_absence_of_violations_rejects_only_the_rate():
    tests = run_violation_tests(np.zeros(1000, np.bool_), 0.99)
    assert (tests.kupiec_p < 0.001, tests.independence_p) == (True, 1)


def test_cut_pays_a_fee_on_exit_and_reentry():
    profits = np.array([5.0, -40, 10, -7])
    cut = simulate_exposure_cut("A", [False, True, True, False], profits, np.full(4, 1000.0), 0.01)
    assert (cut.trades, cut.losses_avoided, cut.gains_missed) == (2, 20, 5)
    assert (cut.fees, cut.net_gain, cut.time_share) == (10, 5, 0.5)


def test_hourly_forecasts_are_scored_on_the_next_days_loss_and_alerts_act_one_block_later():
    prices = compute_prices(simulate_returns(0, 24 * 10, 1))
    tracker = create_tracker({"A": 100}, HOUR)
    trace, forecasts = PortfolioTrace(tracker.settings), []
    for index, row in enumerate(prices):
        reading, _ = tracker.update((index + 1) * HOUR, ["A"], row, set)
        forecasts.append(reading["portfolio_var"])
        valuation = tracker.compute_valuations()[""]
        trace.record_block(tracker.history, valuation, forecasts[-1], {"Alert": index == 100})
    closes = prices[47:-1:24, 0]
    assert trace.forecasts == forecasts[47::24][:7]
    assert trace.losses == pytest.approx(100 * (1 - closes[1:] / closes[:-1]))
    (cut,) = trace.compute_score("", fee=0).cuts
    assert cut.net_gain == pytest.approx(50 * (1 - prices[101, 0] / prices[100, 0]))
