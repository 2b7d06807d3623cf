"""Each detector fires on a simulated market with a known change."""

from dataclasses import replace

import numpy as np
import pytest

from comove_detectors.eigenvalue import EigenvalueJump
from comove_detectors.pipeline import Pipeline
from comove_detectors.registry import DETECTORS
from comove_detectors.risk.messages import CRASH_ALERT_NAME, ESCALATION_NAME, OUTCOME_NAME
from comove_detectors.settings import DAY, DetectorSettings
from comove_detectors.supermolecule import SupermoleculeGrowth
from tests.support.markets import (
    HOURLY_SETTINGS,
    collect_transitions,
    compute_prices,
    find_firing_indices,
    make_symbols,
    run_pipeline,
    simulate_returns,
    simulate_state_returns,
)

STATE_ALERT_NAME = "MarketStateTransition"
DAILY_SETTINGS = DetectorSettings.for_block(DAY)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [HOURLY_SETTINGS, DAILY_SETTINGS], ids=["hourly", "daily"])
def test_correlation_step_fires_within_one_short_window(settings):
    detection_counts = dict.fromkeys(["EigenvalueJump", "SupermoleculeGrowth"], 0)
    correlations = np.repeat([0.2, 0.5], [800, settings.short_window])
    for seed in range(100, 120):
        returns = simulate_returns(seed, len(correlations), 100, correlations)
        pipeline = Pipeline(settings, [EigenvalueJump, SupermoleculeGrowth])
        results = run_pipeline(compute_prices(returns), settings, pipeline=pipeline)
        for name in detection_counts:
            indices = find_firing_indices(results, name)
            detection_counts[name] += any(index >= 800 for index in indices)
    assert min(detection_counts.values()) >= 18, detection_counts


@pytest.mark.parametrize("seed", range(0, 16, 2))
@pytest.mark.slow
def test_evidence_names_the_symbols_whose_correlation_rose(seed):
    returns = simulate_returns(seed, 800, 60, 0.1)
    returns[720:, :30] = simulate_returns(seed + 1, 80, 30, 0.85)
    transitions = collect_transitions(run_pipeline(compute_prices(returns))[720:])
    first_evidence = {transition.name: transition.evidence for transition in reversed(transitions)}
    assert max(first_evidence["EigenvalueJump"]["leaders"]) < "S030"
    assert max(first_evidence["SupermoleculeGrowth"]["joined"]) < "S030"


def test_volatility_increase_at_constant_correlation_fires_no_detector():
    returns = simulate_returns(4, 800, 50, 0.3)
    returns[700:] *= 3
    transitions = collect_transitions(run_pipeline(compute_prices(returns))[700:])
    alert_names = {transition.name for transition in transitions}
    assert alert_names <= {CRASH_ALERT_NAME, ESCALATION_NAME, OUTCOME_NAME}


def test_rotation_caused_by_volatility_reports_the_dispersion():
    rotations = []
    for seed in range(3):
        sector_returns = np.random.default_rng(seed + 10).normal(0, 0.005, (340, 6))
        returns = simulate_returns(seed, 340, 60, 0.3) + sector_returns[:, np.arange(60) % 6]
        returns[320:] *= 2
        results = run_pipeline(compute_prices(returns), DAILY_SETTINGS)[320:]
        transitions = collect_transitions(results)
        rotations += [each for each in transitions if each.evidence.get("kind") == "rotation"]
    assert rotations
    for rotation in rotations:
        dispersion = rotation.evidence["dispersion"]
        assert dispersion == pytest.approx(2, abs=0.5)
        assert f"Overall dispersion was {dispersion:.1f} times the usual." in rotation.summary


@pytest.mark.parametrize("settings", [HOURLY_SETTINGS, DAILY_SETTINGS], ids=["hourly", "daily"])
def test_mode_fitted_to_uncorrelated_symbols_does_not_fire(settings):
    returns = simulate_returns(0, settings.warm_up_blocks + 200, 200, 0.0)
    pipeline = Pipeline(settings, [EigenvalueJump])
    results = run_pipeline(compute_prices(returns), settings, pipeline=pipeline)
    assert results[-1].reading["eigenvalue_score"] is not None
    assert find_firing_indices(results, "EigenvalueJump") == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("states_before", "states_after", "max_delay"),
    [
        ([1, 2], [3, 4], 72),
        ([1, 1, 1, 1, 1, 1, 2, 2, 2, 3], [1, 2, 2, 3, 3, 3, 3, 3, 3, 3], 72),
        ([0], [1, 2], 240),
    ],
    ids=["new states", "new frequencies", "first states"],
)
@pytest.mark.slow
def test_change_in_the_state_distribution_fires(states_before, states_after, max_delay, seed):
    rng = np.random.default_rng(seed)
    sequence = np.r_[rng.choice(states_before, 900), rng.choice(states_after, max_delay)]
    results = run_pipeline(compute_prices(simulate_state_returns(seed, sequence, 60)))
    indices = find_firing_indices(results, STATE_ALERT_NAME)
    assert [index for index in indices if index >= 900]
    assert len([index for index in indices if index < 900]) <= 1


@pytest.mark.parametrize("settings", [HOURLY_SETTINGS, DAILY_SETTINGS], ids=["hourly", "daily"])
def test_one_large_fall_fires_in_its_own_block(settings):
    returns = simulate_returns(2, settings.warm_up_blocks + 20, 40, 0.3)
    returns[-1] -= 0.06
    results = run_pipeline(compute_prices(returns), settings)
    assert find_firing_indices(results, "EigenvalueJump")[-1] == len(returns) - 1


@pytest.mark.parametrize("direction", [1, -1])
def test_sector_rotation_fires_in_its_own_block_and_names_the_sectors(direction):
    rng, sector_indices = np.random.default_rng(3), np.arange(60) % 3
    returns = simulate_returns(3, 400, 60) + rng.normal(0, 0.006, (400, 3))[:, sector_indices]
    returns[-1] += direction * np.array([0.03, 0, -0.03])[sector_indices]
    names = np.array(["Energy", "Health", "Banks"])[sector_indices].tolist()
    sectors = dict(zip(map(str.casefold, make_symbols(60)), names, strict=True))
    pipeline = Pipeline(replace(DAILY_SETTINGS, sectors=sectors))
    results = run_pipeline(compute_prices(returns), DAILY_SETTINGS, pipeline=pipeline)
    (transition,) = (each for each in results[-1].transitions if each.name == STATE_ALERT_NAME)
    leading_sector, lagging_sector = ["Energy", "Banks"][::direction]
    assert transition.title.endswith(f": {leading_sector} over {lagging_sector}")
    assert {sectors[name.casefold()] for name in transition.evidence["ahead"]} == {leading_sector}
    assert {sectors[name.casefold()] for name in transition.evidence["behind"]} == {lagging_sector}
    labels = pipeline.get_state_labels()
    assert results[-1].reading["state"] in labels
    assert all(any(name in labels[state] for name in names) for state in labels if state)


def test_listings_and_delistings_do_not_raise_the_scores():
    # The listed symbols are far more correlated than those that they replace.
    returns = np.hstack([simulate_returns(0, 1200, 15, 0.1), simulate_returns(1, 1200, 60, 0.7)])
    prices = compute_prices(returns)
    prices[:600, 15:], prices[1000:, :15] = np.nan, np.nan
    results = run_pipeline(prices)
    assert [results[index].reading["symbols"] for index in (590, 990, 1199)] == [15, 75, 60]
    for detector in DETECTORS:
        assert find_firing_indices(results, detector.alert_name) == []
        assert all(result.reading[f"{detector.key}_score"] is not None for result in results[560:])


def test_scores_exist_when_every_symbol_often_lacks_a_price():
    prices = compute_prices(simulate_returns(0, 700, 60))
    prices[np.random.default_rng(0).random(prices.shape) < 0.14] = np.nan
    for result in run_pipeline(prices)[600:]:
        assert all(result.reading[f"{detector.key}_score"] is not None for detector in DETECTORS)


@pytest.mark.parametrize("detector_class", DETECTORS)
def test_sensitivity_selects_the_threshold_unless_it_is_set(detector_class):
    def get_thresholds(overrides):
        return [
            detector_class(
                replace(HOURLY_SETTINGS, sensitivity=level, thresholds=overrides)
            ).threshold
            for level in ("low", "normal", "high")
        ]

    low, normal, high = get_thresholds({})
    assert low > normal == detector_class.default_threshold > high
    assert get_thresholds({detector_class.key: 7.0}) == [7.0] * 3


def test_states_are_assigned_without_delay_and_retain_their_ids_across_refits():
    sequence = np.random.default_rng(2).integers(1, 4, 2000)
    results = run_pipeline(compute_prices(simulate_state_returns(2, sequence, 100)))
    predicted = np.array([result.reading["state"] for result in results[500:]])
    expected = sequence[500:]
    state_ids = [np.bincount(predicted[expected == state]).argmax() for state in (1, 2, 3)]
    assert sorted(state_ids) == [1, 2, 3]
    assert np.mean(np.array(state_ids)[expected - 1] == predicted) > 0.97
    assert find_firing_indices(results, STATE_ALERT_NAME) == []
