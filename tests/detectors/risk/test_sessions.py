"""The risk of an intraday market with sessions, and its warm-up from daily history."""

from dataclasses import replace

import numpy as np
import pytest

from comove_detectors.fingerprint import compute_fingerprint
from comove_detectors.pipeline import Pipeline
from comove_detectors.risk.daily_history import DailyHistory
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import restore_state, serialize_state
from tests.support.markets import (
    HOURLY_SETTINGS,
    collect_transitions,
    compute_prices,
    make_symbols,
    simulate_returns,
)

SESSION_BLOCKS = 7
SYMBOLS = make_symbols(12)
HISTORY_SESSIONS = 150


def create_sessions(session_count, stress_start=None):
    """Return the hourly blocks of each weekday. Volatility triples at session `stress_start`."""
    returns = 0.6 * simulate_returns(0, session_count * SESSION_BLOCKS, len(SYMBOLS))
    if stress_start is not None:
        returns[stress_start * SESSION_BLOCKS :] *= 3
    prices = compute_prices(returns).reshape(session_count, SESSION_BLOCKS, -1)
    days = (19_000 + index // 5 * 7 + index % 5 for index in range(session_count))
    return [
        [(day * DAY + (15 + hour) * HOUR, SYMBOLS, row) for hour, row in enumerate(rows)]
        for day, rows in zip(days, prices, strict=True)
    ]


def get_daily_blocks(sessions):
    closes = (blocks[-1] for blocks in sessions)
    return [((end // DAY + 1) * DAY, symbols, prices) for end, symbols, prices in closes]


def create_settings(history_sessions):
    history = DailyHistory.from_blocks(get_daily_blocks(history_sessions))
    return replace(HOURLY_SETTINGS, has_sessions=True, daily_history=history)


def run_sessions(sessions, settings=HOURLY_SETTINGS):
    pipeline = Pipeline(settings, ())
    return [pipeline.update(*block) for blocks in sessions for block in blocks]


def get_closing_risks(results):
    return [result.reading["risk"] for result in results[SESSION_BLOCKS - 1 :: SESSION_BLOCKS]]


@pytest.mark.parametrize(("has_sessions", "session_count"), [(True, 20), (None, 21)])
def test_risk_starts_after_twenty_sessions_as_announced(has_sessions, session_count):
    pipeline, remaining_blocks, risks = (
        Pipeline(replace(HOURLY_SETTINGS, has_sessions=has_sessions), ()),
        [],
        [],
    )
    for blocks in create_sessions(23):
        for block in blocks:
            risks.append(pipeline.update(*block).reading["risk"])
            remaining_blocks.append(pipeline.warm_up_blocks_left)
    first_index = session_count * SESSION_BLOCKS
    assert [risk is None for risk in risks] == [index < first_index for index in range(len(risks))]
    assert remaining_blocks[10 : first_index + 1] == list(range(first_index - 10, -1, -1))


def test_risk_at_the_close_equals_the_risk_of_daily_blocks():
    sessions, daily_pipeline = create_sessions(130), Pipeline(DetectorSettings(DAY, 10, 20), ())
    expected = [daily_pipeline.update(*b).reading["risk"] for b in get_daily_blocks(sessions)]
    assert get_closing_risks(run_sessions(sessions))[-20:] == pytest.approx(
        expected[-20:], rel=0.02
    )


def test_overnight_fall_fires_the_alert_at_the_first_block():
    sessions = create_sessions(41)
    end, symbols, prices = sessions[-1][0]
    sessions[-1] = [(end, symbols, 0.93 * prices)]
    *_, before, after = results = run_sessions(sessions)
    assert after.reading["volatility"] > 1.1 * before.reading["volatility"]
    assert after.reading["risk"] > 2 * before.reading["risk"]
    assert [transition.fired_at for transition in collect_transitions(results)] == [end]
    assert "not validated" not in after.transitions[0].summary


def test_daily_history_yields_the_risk_of_a_long_run_from_the_first_session():
    sessions = create_sessions(HISTORY_SESSIONS + 15, stress_start=HISTORY_SESSIONS + 5)
    settings = create_settings(sessions[:HISTORY_SESSIONS])
    results = run_sessions(sessions[HISTORY_SESSIONS:], settings)
    expected_results = run_sessions(sessions)[-len(results) :]
    assert results[1].reading["risk"] is not None
    assert get_closing_risks(results) == pytest.approx(
        get_closing_risks(expected_results), rel=0.25
    )
    base_rate = expected_results[-1].reading["base_rate"]
    assert results[-1].reading["base_rate"] == pytest.approx(base_rate, abs=0.01)
    fired, expected = (collect_transitions(each)[0] for each in (results, expected_results))
    assert abs(fired.fired_at - expected.fired_at) <= DAY


def test_daily_history_after_the_first_block_is_not_used():
    sessions = create_sessions(HISTORY_SESSIONS + 10)
    past_settings, all_settings = map(create_settings, (sessions[:HISTORY_SESSIONS], sessions))
    live_sessions = sessions[HISTORY_SESSIONS:]
    assert run_sessions(live_sessions, all_settings) == run_sessions(live_sessions, past_settings)
    assert compute_fingerprint(all_settings) != compute_fingerprint(past_settings)


@pytest.mark.parametrize(
    ("first_session", "symbols", "reason"),
    [(75, SYMBOLS, "no returns in the 10 days before"), (60, list("ABCDEFGHIJKL"), "fewer than 3")],
)
def test_unusable_daily_history_is_reported_once_and_yields_no_risk(first_session, symbols, reason):
    sessions = create_sessions(76)
    pipeline = Pipeline(create_settings(sessions[:60]), ())
    for end, _, prices in sessions[first_session]:
        assert pipeline.update(end, symbols, prices).reading["risk"] is None
    assert reason in pipeline.feature_extractor.pop_history_error()
    assert pipeline.feature_extractor.pop_history_error() is None


def test_restored_pipeline_equals_uninterrupted_pipeline_within_a_session():
    sessions = create_sessions(75, stress_start=66)
    settings, results = create_settings(sessions[:60]), []
    pipeline = Pipeline(settings, ())
    for index, block in enumerate(block for blocks in sessions[60:] for block in blocks):
        if index % 5 == 0:
            snapshot, pipeline = serialize_state(pipeline), Pipeline(settings, ())
            restore_state(snapshot, pipeline)
        results.append(pipeline.update(*block))
    assert collect_transitions(results)
    assert results == run_sessions(sessions[60:], settings)


def test_horizon_within_a_session_has_one_period_per_block():
    pipeline = Pipeline(DetectorSettings(HOUR, 10, 20, crash_horizon=4 * HOUR), ())
    results = [pipeline.update(*block) for blocks in create_sessions(8) for block in blocks]
    assert pipeline.crash_definition.horizon_periods == 4
    assert np.isfinite(results[-1].reading["risk"])


def test_outcome_is_reported_after_twenty_sessions_even_if_some_are_short():
    sessions = create_sessions(120)
    for blocks in sessions[40:42]:
        for _, _, prices in blocks:
            prices *= np.exp(0.06 * (-1) ** np.arange(len(SYMBOLS)))
    sessions[60:] = [blocks[: 3 if index % 3 else 7] for index, blocks in enumerate(sessions[60:])]
    session_indices = [index for index, blocks in enumerate(sessions) for _ in blocks]
    rows = list(zip(session_indices, run_sessions(sessions), strict=True))
    last_active_index = max(index for index, result in rows if result.reading["alert"])
    index, outcome = [(i, result.transitions[0]) for i, result in rows if result.transitions][-1]
    assert outcome.evidence["outcome"] == "no crash"
    assert index - last_active_index in (20, 21)
