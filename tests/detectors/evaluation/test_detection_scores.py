"""The detectors' evaluation, checked by hand and against an independent implementation."""

import runpy

import numpy as np
import pandas as pd
import pytest

from comove_detectors.evaluation.detection import (
    DetectionMetrics,
    compute_detection_metrics,
    compute_shock_baselines,
    find_baseline_alerts,
    label_events,
)
from comove_detectors.evaluation.structure_events import CrossSection
from tests.support.markets import simulate_returns


def create_section(returns, sectors=None):
    return CrossSection.from_returns(returns, 20, sectors or [None] * returns.shape[1])


def test_metrics_of_known_alerts_and_events():
    # Early by 10, late by 5, late by 6, late by 21, and near no event.
    alerts, events = np.array([90, 305, 506, 721, 900]), np.array([100, 300, 500, 700])
    metrics = compute_detection_metrics(alerts, events, (-10, 5), 20, 1000)
    assert (metrics.recall, metrics.precision, metrics.median_delay) == (2 / 4, 3 / 5, 5)
    assert (metrics.alert_count, metrics.alert_rate) == (5, 10)
    assert metrics.chance == pytest.approx(5 * 16 / 1000, abs=0.03)


def test_metrics_without_a_sample_are_none():
    empty, indices = np.empty(0, np.int64), np.array([50])
    assert compute_detection_metrics(indices, None, (-2, 1), 20, 100) == DetectionMetrics(1, 20)
    assert compute_detection_metrics(indices, empty, (-2, 1), 20, 100) == DetectionMetrics(
        1, 20, precision=0
    )
    assert compute_detection_metrics(empty, indices, (-2, 1), 20, 100) == DetectionMetrics(
        0, 0, recall=0, chance=0
    )


def test_planted_events_are_labeled_at_their_start():
    returns = simulate_returns(0, 400, 60, np.repeat([0.02, 0.7, 0.02], [200, 20, 180]))
    returns[300, :30] += 0.03
    events = label_events(create_section(returns, ["A"] * 30 + ["B"] * 30))
    assert 200 <= events["EigenvalueJump"][0][0] < 210
    assert events["SupermoleculeGrowth"][0] == pytest.approx([200], abs=3)
    assert 300 in events["MarketStateTransition"][0]
    assert label_events(create_section(returns))["MarketStateTransition"][0] is None


def test_baselines_use_only_past_blocks():
    returns = simulate_returns(1, 300, 10)
    truncated_signals = compute_shock_baselines(create_section(returns[:250]))
    for name, signal in compute_shock_baselines(create_section(returns)).items():
        np.testing.assert_allclose(signal[:250], truncated_signals[name])


@pytest.mark.slow
def test_events_baselines_and_metrics_equal_the_reference(data_directory, monkeypatch):
    tools_directory, bars_directory = data_directory.parent / "tools", data_directory / "bars"
    monkeypatch.syspath_prepend(tools_directory)
    reference = runpy.run_path(tools_directory / "detector_referee.py")
    market = reference["load_market"](bars_directory / "us_daily_1990_2014.parquet")
    sectors = pd.read_csv(bars_directory / "us_sectors.csv", index_col="symbol")["sector"]
    section = create_section(
        market.returns.to_numpy(np.float32), list(map(sectors.get, market.returns.columns))
    )
    expected_events = {
        "EigenvalueJump": reference["label_variance_surges"](market),
        "SupermoleculeGrowth": reference["label_agreement_surges"](market),
        "MarketStateTransition": reference["label_rotations"](market, sectors),
    }
    # The absorption shift is slow, and is not computed by the code under test.
    reference["compute_baselines"].__globals__["absorption_shift"] = lambda market: None
    expected_signals = reference["compute_baselines"](market)
    start = int(reference["UNSCORED"] * len(market.move))
    for signal_name, signal in compute_shock_baselines(section).items():
        alerts = find_baseline_alerts(signal, 20)
        assert (
            alerts.tolist() == reference["find_firings"](expected_signals[signal_name], 20).tolist()
        )
        for name, (events, delays) in label_events(section).items():
            assert events.tolist() == expected_events[name]
            scored_alerts, scored_events = (
                each[each >= start] - start for each in (alerts, events)
            )
            metrics = compute_detection_metrics(
                scored_alerts, scored_events, delays, 20, len(market.move) - start
            )
            expected = reference["score_firings"](market, expected_events[name], alerts, delays)
            for key in "recall", "precision", "alert_rate":
                assert getattr(metrics, key) == pytest.approx(expected[key])
            assert metrics.chance == pytest.approx(expected["chance"], abs=0.02)
