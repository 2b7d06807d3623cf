"""The contract that every detector in the registry must satisfy."""

import pytest

from comove_detectors.contract.checks import (
    CONTRACT_CHECKS,
    check_false_alerts,
    check_memory,
    run_detectors,
)
from comove_detectors.contract.simulation import simulate_eventful_prices
from comove_detectors.pipeline import Pipeline
from comove_detectors.registry import DETECTORS, READING_FIELDS
from tests.support.markets import (
    HOURLY_SETTINGS,
    SMALL_SETTINGS,
    collect_transitions,
    compute_firing_shares,
    compute_prices,
    iter_blocks,
    run_pipeline,
    simulate_returns,
)

for_each_detector = pytest.mark.parametrize("detector_class", DETECTORS)


@pytest.fixture(scope="module")
def prices():
    return simulate_eventful_prices()


# The test of a stationary market below is stricter than `check_false_alerts`.
@for_each_detector
@pytest.mark.parametrize(
    "check",
    [
        pytest.param(check, marks=[pytest.mark.slow] * (check is check_memory))
        for check in CONTRACT_CHECKS
        if check is not check_false_alerts
    ],
)
@pytest.mark.slow
def test_detector_satisfies_the_contract(detector_class, check):
    check(detector_class)


@for_each_detector
def test_detector_fills_its_fields_and_explains_its_alerts(detector_class, prices):
    results = run_detectors([detector_class], iter_blocks(prices))
    field_names = [*detector_class.reading_fields, f"{detector_class.key}_score"]
    assert all(results[-1].reading[name] is not None for name in field_names)
    assert set(results[-1].reading) == set(READING_FIELDS)
    fired, resolved, *_ = (
        transition
        for transition in collect_transitions(results)
        if transition.name == detector_class.alert_name
    )
    assert (fired.status, resolved.status) == ("firing", "resolved")
    assert fired.fired_at == resolved.fired_at
    assert any(character.isdigit() for character in fired.summary)
    assert fired.evidence["score"] >= fired.evidence["threshold"]


@pytest.mark.slow
@pytest.mark.parametrize(("symbol_count", "correlation"), [(100, 0.2), (20, 0.6)])
def test_alerts_rarely_fire_on_a_stationary_market(symbol_count, correlation):
    returns = simulate_returns(11, 20_000, symbol_count, correlation)
    results = run_pipeline(compute_prices(returns), HOURLY_SETTINGS)
    assert all(result.reading["risk"] is not None for result in results[700:])
    assert max(compute_firing_shares(results).values(), default=0) < 0.02


@for_each_detector
@pytest.mark.slow
def test_detector_failure_is_reported_and_does_not_affect_other_detectors(detector_class, prices):
    class FailingDetector(detector_class):
        def update(self, market):
            if market.block_count == 180:
                raise RuntimeError("injected failure")
            return super().update(market)

    classes = [FailingDetector if other is detector_class else other for other in DETECTORS]
    pipeline, score_field = Pipeline(SMALL_SETTINGS, classes), f"{detector_class.key}_score"
    results = [pipeline.update(*block) for block in iter_blocks(prices)]
    (failed_result,) = [result for result in results if result.failures]
    assert str(failed_result.failures[detector_class.key]) == "injected failure"
    assert failed_result.reading[score_field] is None
    assert failed_result.reading["risk"] is not None
    assert results[-1].reading[score_field] is not None
    other_fields = [f"{other.key}_score" for other in DETECTORS if other is not detector_class]
    for result, expected in zip(results, run_pipeline(prices, SMALL_SETTINGS), strict=True):
        for name in other_fields:
            assert result.reading[name] == expected.reading[name]
