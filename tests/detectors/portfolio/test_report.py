"""Figures, contributions, stress tests and hedges, on simulated prices."""

import numpy as np
import pytest

from comove_detectors.portfolio.covariance import compute_row_weights
from comove_detectors.portfolio.messages import explain_exposure
from comove_detectors.portfolio.positions import Position
from comove_detectors.portfolio.stress import compute_correlation_stress
from comove_detectors.settings import DAY, HOUR
from tests.detectors.portfolio.helpers import build_report, create_tracker
from tests.support.markets import compute_prices, make_symbols, simulate_returns
from tests.support.planted import simulate_hierarchy

SYMBOLS = make_symbols(8)
PRICES = compute_prices(simulate_returns(0, 400, 8, 0.4))


def test_contributions_are_the_gradient_of_volatility_and_sum_to_the_totals():
    prices = compute_prices(0.01 * simulate_hierarchy(0)[:, :24] / simulate_hierarchy(0).std())
    values = np.random.default_rng(0).normal(50, 100, 24)
    report = build_report(prices, dict(zip(make_symbols(24), values, strict=True)))
    returns = (prices[1:] / prices[:-1] - 1)[-1000:]
    covariance = returns.T * compute_row_weights(len(returns), 1) @ returns
    volatility = np.sqrt(values @ covariance @ values)
    expected = dict(zip(make_symbols(24), values * (covariance @ values) / volatility, strict=True))
    assert report.figures.volatility == pytest.approx(volatility, rel=1e-5)
    assert {each.symbol: each.volatility for each in report.holdings} == pytest.approx(
        expected, abs=1e-5 * volatility
    )
    assert sum(each.var for each in report.holdings) == pytest.approx(report.figures.var)
    for groups in report.by_molecule, report.by_component:
        assert groups[0].number == 1
        assert sum(group.share for group in groups) == pytest.approx(1)


def test_small_position_that_collapses_is_the_main_cause():
    prices = PRICES.copy()
    prices[-3:, 0] *= [0.4, 0.05, 0.01]
    report = build_report(prices, dict.fromkeys(SYMBOLS, 94 / 7) | {"S000": 6})
    assert (report.holdings[0].symbol, report.holdings[0].share > 0.46) == ("S000", True)
    assert report.figures.profit == pytest.approx(-0.8 * 6, abs=2)


@pytest.mark.parametrize(("factor", "expected_profit"), [(3, 200), (20_000, 0)])
def test_profit_includes_a_large_rise_but_no_redenomination(factor, expected_profit):
    prices = PRICES.copy()
    prices[-1, 0] = factor * prices[-2, 0]
    assert build_report(prices, {"S000": 100}).figures.profit == pytest.approx(expected_profit)


def test_quantity_follows_the_price():
    figures = build_report(PRICES, [Position("S000", quantity=-3)]).figures
    by_value = build_report(PRICES, {"S000": -3 * PRICES[-1, 0]}).figures
    assert (figures.value, figures.var) == pytest.approx((-3 * PRICES[-1, 0], by_value.var))
    assert figures.profit == pytest.approx(-3 * (PRICES[-1, 0] - PRICES[-2, 0]), abs=1e-4)


def test_beta_and_effective_bets_reflect_the_correlation():
    holdings = dict.fromkeys(SYMBOLS, 5.0)
    independent = build_report(compute_prices(simulate_returns(1, 400, 8, 0.0)), holdings).figures
    identical = build_report(compute_prices(simulate_returns(1, 400, 8, 1.0)), holdings).figures
    assert independent.effective_bets > 6
    assert (identical.effective_bets, identical.beta, independent.beta) == pytest.approx((1, 1, 1))


def test_supermolecule_share_counts_unwatched_holdings_and_nets_shorts():
    mostly_unwatched = build_report(PRICES, {"S000": 1, "OTHER": 99}, supermolecule=SYMBOLS)
    assert (mostly_unwatched.supermolecule_share, mostly_unwatched.coverage) == (0.01, 0.01)
    assert mostly_unwatched.uncovered == {"OTHER": "no such symbol"}
    pair = build_report(PRICES, {"S000": 50, "S001": -50}, supermolecule=SYMBOLS)
    assert (pair.supermolecule_share, pair.coverage) == (0, 1)


def test_new_stale_and_unpriced_positions_reduce_the_coverage():
    prices = PRICES.copy()
    prices[:-5, 1] = prices[-20:, 2] = np.nan
    positions = [*(Position(symbol, 10) for symbol in SYMBOLS[:3]), Position("X", quantity=7)]
    report = build_report(prices, positions)
    assert (report.coverage, report.figures.gross) == (0.25, 10)
    assert report.uncovered == {
        "X": "no such symbol",
        "S001": "too few returns so far",
        "S002": "no price for over 10 days",
    }


def test_long_portfolio_cannot_lose_more_than_its_value():
    report = build_report(compute_prices(60 * simulate_returns(0, 60, 3)), {"S000": 10})
    assert (report.figures.var, report.figures.expected_shortfall) == (10, 10)


def test_daily_figure_from_hourly_blocks_includes_the_overnight_move():
    # Six hourly moves of 0.2% and a night of 2% make a daily deviation of about 2.06%.
    rng, tracker = np.random.default_rng(0), create_tracker({"A": 100}, HOUR)
    prices = np.ones(1)
    for day in range(200):
        for hour in range(15, 22):
            prices = prices * np.exp(rng.normal(0, 0.02 if hour == 15 else 0.002))
            tracker.add_block(day * DAY + hour * HOUR, ["A"], prices)
    figures = tracker.build_reports(set)[0].figures
    assert figures.volatility == pytest.approx(2.06, rel=0.25)
    assert 2.0 < figures.var / figures.volatility < 3.2


def test_longer_horizon_and_higher_level_raise_the_risk():
    one_day, nine_days, lower_level = (
        build_report(PRICES, {"S000": 1}, **settings).figures
        for settings in ({}, {"days": 9}, {"level": 0.95})
    )
    assert nine_days.volatility == pytest.approx(3 * one_day.volatility)
    assert nine_days.var == pytest.approx(3 * one_day.var, rel=0.3)
    assert lower_level.var < one_day.var < one_day.expected_shortfall


def test_correlation_stress_matches_the_worst_window():
    correlation = np.where((np.arange(400) > 100) & (np.arange(400) < 200), 0.9, 0.0)
    returns, values = simulate_returns(0, 400, 8, correlation), np.arange(1.0, 9)
    weights = compute_row_weights(400, 1)
    exposures, variances = values * np.sqrt(weights @ returns**2), []
    for stop in range(400, 59, -15):
        rows = returns[stop - 60 : stop] / np.linalg.norm(returns[stop - 60 : stop], axis=0)
        variances.append(exposures @ rows.T @ rows @ exposures)
    expected = np.sqrt(max(variances) / (weights @ (returns @ values) ** 2))
    assert compute_correlation_stress(returns, values, 1) == pytest.approx(expected)
    assert expected > 2


def test_worst_day_is_retained_after_eviction_and_estimates_later_listings():
    returns = simulate_returns(0, 1200, 8, 0.9)
    returns[10] = np.log(0.8)
    prices = compute_prices(returns)
    prices[:500, 1] = np.nan
    day = build_report(prices, {"S000": 300, "S001": 100}).worst_days[0]
    assert (day.date, day.estimated_share) == ("2023-11-24", 0.25)
    assert (day.market_return, day.loss) == pytest.approx((-0.2, 80), rel=0.05)


def test_hedge_is_the_correlated_symbol_at_its_regression_size():
    returns = simulate_returns(0, 400, 8, 0.0)
    returns[:, 7] = 2 * returns[:, :4].mean(axis=1)
    prices = compute_prices(returns)
    best_hedge, *others = build_report(prices, dict.fromkeys(SYMBOLS[:4], 25.0)).hedges
    assert (best_hedge.symbol, best_hedge.volatility_reduction > 0.95) == ("S007", True)
    assert (best_hedge.value, best_hedge.quantity * prices[-1, 7]) == pytest.approx(
        (-50, -50), rel=0.02
    )
    assert all(-25 <= hedge.value < 0 for hedge in others)


def test_first_component_is_reported_even_for_uncorrelated_holdings():
    prices = compute_prices(simulate_returns(0, 400, 8, 0.0))
    for holdings in {"S000": 100}, {"S000": 100, "S001": 50}:
        components = build_report(prices, holdings).by_component
        assert [component.number for component in components] == [1, 0]
        assert sum(component.share for component in components) == pytest.approx(1)


def test_market_fall_costs_a_long_portfolio_at_most_its_value():
    prices = compute_prices(simulate_returns(0, 100, 8) / 5)
    prices[-1, 0] *= 0.1
    report = build_report(prices, {"S000": 100})
    assert report.figures.beta * 0.15 > 1
    assert explain_exposure(report, 0.15)[0].endswith("would cost about 100.")
