"""The risk and `CrashPrecursor`, tested through the pipeline."""

import numpy as np
import pytest
from msgspec.structs import replace

from comove_detectors.pipeline import Pipeline
from comove_detectors.risk.messages import CRASH_ALERT_NAME, ESCALATION_NAME, OUTCOME_NAME
from comove_detectors.risk.prior import SENSITIVITIES, ModelWeights, Prior, load_default_prior
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import restore_state, serialize_state
from tests.support.crash_messages import assert_messages_are_true
from tests.support.markets import (
    HOURLY_SETTINGS,
    collect_transitions,
    compute_firing_shares,
    compute_prices,
    find_firing_indices,
    iter_blocks,
    record_trace,
    run_pipeline,
    simulate_crash_returns,
    simulate_returns,
)


def run_risk_model(returns, settings=HOURLY_SETTINGS):
    """Run a pipeline without detectors."""
    return run_pipeline(compute_prices(returns), settings, pipeline=Pipeline(settings, ()))


def select_transitions(results, name):
    return [transition for transition in collect_transitions(results) if transition.name == name]


@pytest.mark.parametrize("volatility", [0.01, 0.015])
@pytest.mark.parametrize("seed", range(3))
def test_alert_fires_as_volatility_rises_and_resolves_after_the_crash(seed, volatility):
    returns = simulate_crash_returns(seed, [600], 900, volatility=volatility, fall_per_block=0.035)
    results = run_risk_model(returns)
    firing_index = find_firing_indices(results, CRASH_ALERT_NAME)[0]
    assert 600 < firing_index < 700
    fired, resolved = select_transitions(results, CRASH_ALERT_NAME)[:2]
    assert (resolved.fired_at, fired.status) == (fired.fired_at, "firing")
    duration = resolved.evidence["blocks"]
    statuses = [result.reading["alert"] for result in results[firing_index - 1 :][: duration + 2]]
    assert statuses == [0, *[1] * duration, 0]
    assert all(result.reading["alert"] for result in results[699:712])
    assert select_transitions(results, OUTCOME_NAME)[-1].evidence["outcome"] == "crash"
    assert select_transitions(results, ESCALATION_NAME)
    assert_messages_are_true(results)


def test_alert_reports_driver_phase_and_the_track_record_of_the_prior():
    results = run_risk_model(simulate_crash_returns(0, [600], 700, volatility=0.012))
    fired = collect_transitions(results)[0]
    drawdown = results[find_firing_indices(results, CRASH_ALERT_NAME)[0]].reading["drawdown"]
    assert (fired.evidence["driver"], fired.evidence["phase"]) == ("volatility", "falling")
    assert fired.evidence["drawdown"] == drawdown > 0.15 / 3
    assert fired.evidence["record"]["source"] == "panels"
    for text in "15% within 72 hours", "times the base rate", "7 reference markets":
        assert text in fired.summary
    assert "not validated" not in fired.summary


def test_alert_before_any_fall_reports_the_calm_phase():
    returns = simulate_crash_returns(1, [600], 700, volatility=0.03, fall_per_block=0)
    # The symbols become volatile, but the index does not.
    returns -= 0.95 * returns.mean(axis=1, keepdims=True)
    fired = collect_transitions(run_risk_model(returns))[0]
    assert (fired.evidence["driver"], fired.evidence["phase"]) == ("volatility", "calm")


def test_sudden_fall_reports_the_drawdown_as_driver_if_the_prior_weights_it_highly():
    prior = load_default_prior()
    prior = replace(prior, weights=replace(prior.weights, drawdown=2.0))
    returns = 1.5 * simulate_returns(0, 620, 40)
    returns[600] -= 0.12
    results = run_risk_model(returns, DetectorSettings.for_block(HOUR, prior=prior))
    (fired,) = collect_transitions(results[:601])
    assert (fired.evidence["driver"], fired.evidence["phase"]) == ("drawdown", "falling")


def test_alert_names_the_symbols_whose_volatility_rose_most():
    returns = 1.5 * simulate_returns(0, 700, 12)
    returns[600:] *= np.r_[[2] * 4, 6, [2] * 7]
    fired = collect_transitions(run_risk_model(returns))[0]
    assert "led by S004, " in fired.summary


def test_false_alert_gets_its_outcome_one_horizon_after_its_last_block():
    returns = simulate_crash_returns(1, [600], 900, volatility=0.02, fall_per_block=0)
    # The symbols become volatile, but the index does not.
    returns -= 0.8 * returns.mean(axis=1, keepdims=True)
    results = run_risk_model(returns)
    last_index = max(index for index, result in enumerate(results) if result.reading["alert"])
    assert results[last_index + 1].transitions[-1].evidence["outcome"] == "open"
    (outcome,) = results[last_index + 72].transitions
    assert (outcome.name, outcome.evidence["outcome"]) == (OUTCOME_NAME, "no crash")
    assert_messages_are_true(results)


def test_market_with_enough_alerts_reports_its_own_track_record():
    returns = simulate_crash_returns(0, range(600, 6000, 300), 6000, 10, volatility=0.012)
    results = run_risk_model(returns, DetectorSettings.for_block(HOUR, sensitivity="high"))
    log_index = np.log([result.reading["index"] for result in results])
    *earlier_indices, last_index = (
        index
        for index in find_firing_indices(results, CRASH_ALERT_NAME)
        if results[index].transitions[-1].evidence["phase"] == "falling"
    )
    earlier_indices = [index for index in earlier_indices if index + 72 <= last_index]
    crash_count = sum(
        log_index[index] - log_index[index : index + 73].min() >= -np.log(0.85)
        for index in earlier_indices
    )
    fired = results[last_index].transitions[-1]
    assert fired.evidence["record"]["source"] == "market"
    expected_text = f"On this market, {crash_count} of {len(earlier_indices)} such"
    assert expected_text in fired.summary


def test_alert_reports_a_custom_crash_definition_as_not_validated():
    settings = DetectorSettings.for_block(HOUR, crash_depth=0.1)
    fired = collect_transitions(
        run_risk_model(simulate_crash_returns(0, [600], 700, volatility=0.01), settings)
    )[0]
    assert "10% within 72 hours" in fired.summary
    assert "not validated" in fired.summary


@pytest.mark.parametrize(
    ("seed", "symbol_count", "correlation"), [(3, 5, 0.5), (3, 20, 0.6), (15, 20, 0.6)]
)
@pytest.mark.slow
def test_alert_rarely_fires_on_a_stationary_daily_market(seed, symbol_count, correlation):
    returns = simulate_returns(seed, 10_000, symbol_count, correlation)
    results = run_risk_model(returns, DetectorSettings.for_block(DAY))
    assert compute_firing_shares(results).get(CRASH_ALERT_NAME, 0) < 0.02


def test_volatile_new_listings_do_not_fire_the_alert():
    returns = np.hstack([0.4 * simulate_returns(0, 1100, 30), 2 * simulate_returns(1, 1100, 25)])
    prices = compute_prices(returns)
    prices[:650, 30:] = np.nan
    results = run_pipeline(prices, pipeline=Pipeline(HOURLY_SETTINGS, ()))
    assert (results[-1].reading["symbols"], collect_transitions(results)) == (55, [])


def test_higher_sensitivity_fires_earlier():
    prices = compute_prices(simulate_crash_returns(0, [600], 720, volatility=0.02))
    trace = record_trace(iter_blocks(prices), detector_classes=())
    low_index, normal_index, high_index = (
        trace.replay_risk(load_default_prior(), sensitivity).is_firing.argmax()
        for sensitivity in SENSITIVITIES
    )
    assert 0 < high_index < normal_index < low_index


def test_model_trains_on_a_block_only_after_its_horizon_has_elapsed():
    prior = Prior((), ModelWeights(0.0, 0.0, 0.0), 0.5)
    pipeline = Pipeline(DetectorSettings.for_block(HOUR, prior=prior), ())
    readings, intercepts = [], []
    for block in iter_blocks(compute_prices(0.2 * simulate_returns(0, 1500, 10))):
        readings.append(pipeline.update(*block).reading)
        intercepts.append(pipeline.crash_alert.model.weights["intercept"])
    volatility_indices = np.flatnonzero([reading["volatility"] or 0 for reading in readings])
    assert np.flatnonzero(intercepts)[0] == volatility_indices[0] + 72 + 1
    assert readings[-1]["risk"] < 0.4
    horizon_count = (len(volatility_indices) - 73) / 72
    assert readings[-1]["base_rate"] == pytest.approx(0.5 * 25 / (25 + horizon_count), abs=1e-6)


def test_restored_pipeline_equals_uninterrupted_pipeline_during_an_alert():
    returns = simulate_crash_returns(2, [600], 900, 10, 0.01, 0.035)
    pipeline, results = Pipeline(HOURLY_SETTINGS, ()), []
    for index, block in enumerate(iter_blocks(compute_prices(returns))):
        if index % 11 == 0:
            snapshot, pipeline = serialize_state(pipeline), Pipeline(HOURLY_SETTINGS, ())
            restore_state(snapshot, pipeline)
        results.append(pipeline.update(*block))
    assert len({transition.name for transition in collect_transitions(results)}) == 3
    assert results == run_risk_model(returns)


def test_alert_resolves_when_the_universe_becomes_too_small():
    prices = compute_prices(simulate_crash_returns(0, [600], 900, 4, 0.015, fall_per_block=0))
    prices[670:, 2:] = np.nan
    results = run_pipeline(prices, pipeline=Pipeline(HOURLY_SETTINGS, ()))
    assert "can no longer be measured" in select_transitions(results, CRASH_ALERT_NAME)[-1].summary
    assert results[-1].reading["risk"] is None


def test_volatility_surge_does_not_fire_the_alert_below_the_base_rate():
    results = run_risk_model(simulate_crash_returns(0, [600], 700, volatility=0.0005))
    assert results[-1].reading["volatility"] > 1.5 * results[600].reading["volatility"]
    assert results[-1].reading["risk"] < results[-1].reading["base_rate"]
    assert collect_transitions(results) == []


def test_move_across_an_outage_counts_for_the_drawdown_but_not_for_volatility():
    prices = compute_prices(0.3 * simulate_returns(0, 701, 10))
    prices[700] *= 0.9
    pipeline = Pipeline(HOURLY_SETTINGS, ())
    *blocks, (end, symbols, last_prices) = iter_blocks(prices)
    before = [pipeline.update(*block) for block in blocks][-1].reading
    after = pipeline.update(end + 48 * HOUR, symbols, last_prices).reading
    assert after["volatility"] == before["volatility"]
    assert after["drawdown"] > 0.09
