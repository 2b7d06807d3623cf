"""The crash definition for each type of market, and the session estimate that selects it."""

import numpy as np
import pytest

from comove_detectors.risk.crash_definition import MAX_HORIZON_BLOCKS, define_crash
from comove_detectors.risk.sessions import SessionEstimator
from comove_detectors.settings import DAY, HOUR, DetectorSettings

TRADING_HOURS = [24 * day + hour for day in range(30) if day % 7 < 5 for hour in range(15, 22)]


def estimate_session_blocks(hours, **overrides):
    """Return the estimate after each hourly block."""
    estimator, estimates = SessionEstimator(DetectorSettings.for_block(HOUR, **overrides)), []
    for hour in hours:
        estimator.record_block(int(hour) * HOUR)
        estimates.append(estimator.session_blocks)
    return estimates


@pytest.mark.parametrize(
    ("block_length", "session_blocks", "depth", "duration", "text", "horizon", "is_validated"),
    [
        (DAY, 1, None, None, "8% within 20 trading days", 20, True),
        (HOUR, None, None, None, "15% within 72 hours", 72, True),
        (HOUR, None, 0.15, 3 * DAY, "15% within 72 hours", 72, True),
        (HOUR, 7, None, None, "8% within 20 trading days", 140, True),
        (HOUR // 12, None, None, None, "15% within 72 hours", 864, False),
        (DAY, 1, 0.1, None, "10% within 20 trading days", 20, False),
        (HOUR, 7, None, 72 * HOUR, "8% within 3 trading days", 21, False),
        (HOUR, 7, None, 4 * HOUR, "8% within 4 hours", 4, False),
        (DAY, 1, None, HOUR, "8% within 2 trading days", 2, False),
        (HOUR, None, None, 36_500 * DAY, "15% within 50000 hours", MAX_HORIZON_BLOCKS, False),
    ],
)
def test_definition_depends_on_market_type_and_settings(
    block_length, session_blocks, depth, duration, text, horizon, is_validated
):
    settings = DetectorSettings.for_block(block_length, crash_depth=depth, crash_horizon=duration)
    definition = define_crash(settings, session_blocks, closes_on_weekends=True)
    assert str(definition) == f"a fall of {text}"
    assert (definition.horizon, definition.is_validated) == (horizon, is_validated)


def test_sessions_are_detected_after_the_first_overnight_gap():
    estimates = estimate_session_blocks(TRADING_HOURS)
    assert (set(estimates[:7]), set(estimates[7:])) == ({None}, {7})


@pytest.mark.parametrize(
    "hours", [range(15, 22), range(23, 30), [2, 3, 4, 6, 7, 8], range(23)], ids=str
)
def test_session_starts_once_a_day_despite_midnight_or_a_short_break(hours):
    estimator, starts = SessionEstimator(DetectorSettings.for_block(HOUR)), set()
    for day in range(4):
        for hour in hours:
            estimator.record_block(day * DAY + hour * HOUR)
            starts.add(estimator.session_start)
    assert starts == {day * DAY + hours[0] * HOUR for day in range(4)}


def test_partial_first_day_and_outage_are_not_detected_as_sessions():
    assert set(estimate_session_blocks(np.r_[20:100, 160:400])) == {None}


@pytest.mark.parametrize(("open_days", "is_validated"), [(5, True), (7, False)])
def test_daily_blocks_are_validated_only_if_the_market_closes_on_weekends(open_days, is_validated):
    settings = DetectorSettings.for_block(DAY)
    estimator = SessionEstimator(settings)
    for day in range(40):
        if day % 7 < open_days:
            estimator.record_block(day * DAY)
    definition = define_crash(settings, estimator.session_blocks, estimator.closes_on_weekends)
    assert definition.is_validated == is_validated


def test_has_sessions_setting_overrides_the_estimate():
    assert set(estimate_session_blocks(TRADING_HOURS, has_sessions=False)) == {None}
    assert set(estimate_session_blocks(TRADING_HOURS, has_sessions=True)) == {7}
    assert estimate_session_blocks(range(1, 100), has_sessions=True)[-1] == 24
