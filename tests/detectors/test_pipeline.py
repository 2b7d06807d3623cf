"""The pipeline's crash definition, and its handling of additional detectors."""

import numpy as np
import pytest

from comove_detectors.base import AlertMessage, Detector, DetectorResult
from comove_detectors.pipeline import Pipeline
from comove_detectors.settings import DAY, DetectorSettings
from comove_detectors.state import restore_state, serialize_state, symbol_field
from tests.support.markets import (
    SMALL_SETTINGS,
    collect_transitions,
    compute_prices,
    iter_blocks,
    make_symbols,
    run_pipeline,
    simulate_returns,
)


class LosingStreak(Detector):
    """The example of docs/detectors.md."""

    key = "streak"
    alert_name = "LosingStreak"
    default_threshold = 5.0

    streaks = symbol_field(0.0)

    def update(self, market):
        self.streaks = np.where(market.latest_returns < 0, self.streaks + 1, 0.0)
        score = float(self.streaks[market.universe.mask].mean())
        title = f"The average symbol has fallen for {score:.1f} blocks"
        return DetectorResult({}, score, lambda: AlertMessage(title, f"{title}.", {}))


@pytest.mark.parametrize(("open_days", "is_validated"), [(5, True), (7, False)])
def test_crash_definition_is_the_one_that_the_risk_uses(open_days, is_validated):
    settings = DetectorSettings.for_block(DAY)
    pipeline, restored_pipeline = Pipeline(settings, ()), Pipeline(settings, ())
    for day, row in enumerate(compute_prices(simulate_returns(0, 40, 5))):
        if day % 7 < open_days:
            pipeline.update(day * DAY, make_symbols(5), row)
    restore_state(serialize_state(pipeline), restored_pipeline)
    assert pipeline.crash_definition.is_validated == is_validated
    assert pipeline.crash_definition == pipeline.risk_features.crash_definition
    assert restored_pipeline.crash_definition == pipeline.crash_definition


def test_minimal_detector_subclass_fires_across_a_restore_and_a_listing():
    returns = simulate_returns(0, 160, 10)
    returns[140:150] = -np.abs(returns[140:150])
    prices = compute_prices(returns)
    prices[:142, 0] = np.nan
    expected = run_pipeline(prices, pipeline=Pipeline(SMALL_SETTINGS, [LosingStreak]))
    pipeline, results = Pipeline(SMALL_SETTINGS, [LosingStreak]), []
    for index, block in enumerate(iter_blocks(prices)):
        if index == 143:
            snapshot, pipeline = serialize_state(pipeline), Pipeline(SMALL_SETTINGS, [LosingStreak])
            restore_state(snapshot, pipeline)
        results.append(pipeline.update(*block))
    assert results == expected
    statuses = [item.status for item in collect_transitions(results) if item.name == "LosingStreak"]
    assert statuses == ["firing", "resolved"]


def test_non_finite_score_is_reported_as_a_failure():
    class NanDetector(LosingStreak):
        def update(self, market):
            return DetectorResult({}, np.nan)

    pipeline = Pipeline(SMALL_SETTINGS, [NanDetector])
    for block in iter_blocks(compute_prices(simulate_returns(0, 110, 5))):
        result = pipeline.update(*block)
    assert "streak_score must be finite" in str(result.failures["streak"])


def test_duplicate_detector_keys_are_rejected():
    with pytest.raises(ValueError, match=r"keys must be unique.*streak"):
        Pipeline(SMALL_SETTINGS, [LosingStreak, LosingStreak])
