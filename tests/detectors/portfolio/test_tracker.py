"""Readings and the alert `PortfolioRisk`, on simulated prices."""

import numpy as np
import pytest

from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.portfolio.positions import Position, to_holdings
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.settings import DAY
from comove_detectors.state import restore_state, serialize_state
from tests.detectors.portfolio.helpers import (
    create_settings,
    create_tracker,
    load_tracker,
    run_tracker,
)
from tests.support.markets import compute_prices, iter_blocks, simulate_returns

HOLDINGS = {"S000": 600.0, "S001": 400.0}
SHOCK_INDEX = 120


@pytest.fixture(scope="module")
def prices():
    returns = simulate_returns(0, 200, 6)
    returns[SHOCK_INDEX, 0] = -0.4
    prices = compute_prices(returns)
    prices[:50, 5] = np.nan
    return prices


def list_transitions(results):
    return [(index, each) for index, (_, transitions) in enumerate(results) for each in transitions]


def test_alert_fires_at_a_shock_names_its_cause_and_resolves(prices):
    results = run_tracker(prices, HOLDINGS)
    (index, firing), (_, resolution) = list_transitions(results)
    assert (index, firing.name, firing.status) == (SHOCK_INDEX, "PortfolioRisk", "firing")
    var = results[index][0]["portfolio_var"]
    assert firing.evidence["portfolio"]["var"] == var
    assert f"1-day 99% value at risk is {var:.3g}, " in firing.summary
    assert "of it from S000. The day to the last close lost " in firing.summary
    assert (resolution.status, resolution.fired_at) == ("resolved", firing.fired_at)


def test_alert_is_rare_on_noise():
    results = run_tracker(compute_prices(simulate_returns(1, 1000, 6)), HOLDINGS)
    assert len(list_transitions(results)) <= 2
    assert results[29][0]["portfolio_var"] is None
    assert None not in results[30][0].values()
    assert list(results[30][0]) == list(PORTFOLIO_FIELDS)


def test_each_named_portfolio_has_its_own_fields_and_alert(prices):
    positions = [Position("S000", 10, portfolio="small"), Position("S001", 990, portfolio="large")]
    results = run_tracker(prices, positions)
    reading = results[-1][0]
    assert (reading["portfolio_value"], reading["portfolio_value.small"]) == (1000, 10)
    expected = run_tracker(prices, {"S001": 990})[-1][0]["portfolio_var"]
    assert reading["portfolio_var.large"] == expected
    assert [each.subject for each in results[SHOCK_INDEX][1]] == ["small"]


def test_single_named_portfolio_fires_once(prices):
    results = run_tracker(prices, [Position("S000", 10, portfolio="only")])
    assert [each.subject for each in results[SHOCK_INDEX][1]] == ["only"]


def test_new_holdings_need_no_warm_up_and_apply_only_to_later_blocks(prices):
    blocks, new_holdings = list(iter_blocks(prices, block_length=DAY)), {"S003": -50.0}
    tracker = create_tracker(HOLDINGS)
    tracker.set_holdings(to_holdings(new_holdings), after=blocks[SHOCK_INDEX][0])
    results = [tracker.update(*block, set) for block in blocks]
    split = SHOCK_INDEX + 1
    expected = run_tracker(prices, HOLDINGS)[:split] + run_tracker(prices, new_holdings)[split:]
    assert [reading for reading, _ in results] == [reading for reading, _ in expected]
    assert [each.status for each in results[split][1]] == ["resolved"]


def test_restored_pipeline_with_reversed_symbols_equals_uninterrupted_tracker(prices):
    def create_pipeline():
        pipeline = Pipeline(create_settings())
        pipeline.portfolio.set_holdings(to_holdings(HOLDINGS))
        return pipeline

    pipeline, expected = create_pipeline(), run_tracker(prices, HOLDINGS)
    for index, (end, symbols, row) in enumerate(iter_blocks(prices, block_length=DAY)):
        if index in (1, 40, SHOCK_INDEX + 1):
            snapshot, pipeline = serialize_state(pipeline), create_pipeline()
            restore_state(snapshot, pipeline)
        result = pipeline.update(end, symbols[::-1], row[::-1].copy())
        assert result.reading.items() >= expected[index][0].items()
        assert [each.summary for each in result.transitions if each.name == "PortfolioRisk"] == [
            each.summary for each in expected[index][1]
        ]


def test_failure_is_reported_and_the_market_is_still_assessed(prices, monkeypatch):
    monkeypatch.setattr(PortfolioTracker, "compute_valuations", lambda *_, **__: 1 / 0)
    pipeline = Pipeline(create_settings())
    *_, result = (pipeline.update(*block) for block in iter_blocks(prices, block_length=DAY))
    assert isinstance(result.failures["portfolio"], ZeroDivisionError)
    assert result.reading["top_eigenvalue_share"] > 0


def test_position_weights_need_only_one_price(prices):
    tracker = load_tracker(prices[:1], {"s000": -30, "OTHER": 70})
    assert tracker.get_position_weights() == {"S000": -0.3}


def test_position_weight_refers_to_the_portfolio_in_which_it_is_largest(prices):
    positions = [Position("S000", 10, portfolio="small"), Position("S001", 90)]
    tracker = load_tracker(prices[:1], positions)
    assert tracker.get_position_weights() == {"S000": 1.0, "S001": 0.9}
    assert tracker.get_position_portfolios() == {"S000": "small", "S001": ""}
