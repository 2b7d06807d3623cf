"""Each evaluation metric, on small or simulated histories whose expected result is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from comove_detectors.evaluation.alert_metrics import MONTH, compute_alert_metrics
from comove_detectors.evaluation.auc import (
    compute_auc,
    compute_confidence_interval,
    evaluate_signal,
)
from comove_detectors.evaluation.baselines import compute_baselines
from comove_detectors.evaluation.calibration import compute_calibration
from comove_detectors.evaluation.conjecture import evaluate_conjecture
from comove_detectors.evaluation.fitting import fit_logistic
from comove_detectors.evaluation.labels import CrashLabels, label_crashes
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.settings import DAY
from tests.support.markets import simulate_returns


def make_definition(horizon):
    return CrashDefinition(0.1, horizon, "", has_sessions=True, is_validated=False)


def make_labels(crash_indices, block_count):
    """Label a daily index that rises slowly, and falls by 20% at each of `crash_indices`."""
    returns = np.full(block_count, 1e-5)
    returns[list(crash_indices)] = -0.22
    log_index, definition = returns.cumsum(), make_definition(10)
    precedes_crash = label_crashes(log_index, definition)
    return CrashLabels(
        crash_definition=definition,
        start_index=0,
        scored_slice=slice(0, len(precedes_crash)),
        ends=np.arange(block_count) * DAY,
        log_index=log_index,
        precedes_crash=precedes_crash,
        is_calm=np.ones(len(precedes_crash), bool),
    )


@given(st.lists(st.floats(-0.3, 0.3), min_size=1, max_size=30), st.integers(2, 9))
def test_block_is_labeled_if_the_next_horizon_reaches_the_crash_depth(log_index, horizon):
    definition = make_definition(horizon)
    assert label_crashes(np.array(log_index), definition).tolist() == [
        log_index[index] - min(log_index[index + 1 : index + 1 + horizon]) >= definition.log_depth
        for index in range(len(log_index) - horizon)
    ]


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1))
def test_auc_equals_the_share_of_correctly_ordered_pairs(rows):
    ranks, is_positive = map(np.array, zip(*rows, strict=True))
    pairs = [(1 + np.sign(a - b)) / 2 for a in ranks[is_positive] for b in ranks[~is_positive]]
    expected = pytest.approx(np.mean(pairs) if pairs else np.nan, nan_ok=True)
    assert compute_auc(ranks, is_positive, np.ones(len(rows))) == expected


def test_predictive_signal_is_significant_and_noise_is_not():
    rng = np.random.default_rng(0)
    labels = make_labels(rng.choice(3000, 25), 3000)
    noise = rng.normal(size=len(labels.is_calm))
    signal_result = evaluate_signal(noise + 2 * labels.precedes_crash, labels)
    noise_result = evaluate_signal(noise, labels)
    assert signal_result.p_calm < 0.01 < noise_result.p_calm
    low, high = compute_confidence_interval(signal_result.bootstrap_aucs)
    assert 0.85 < low < signal_result.auc_calm < high
    low, high = compute_confidence_interval(noise_result.bootstrap_aucs)
    assert low < 0.5 < high


def test_missing_values_rank_lowest():
    labels = make_labels([50, 150], 210)
    signal = np.where(labels.precedes_crash, np.nan, np.random.default_rng(0).normal(size=200))
    assert evaluate_signal(signal, labels).auc_calm == 0


def test_alert_metrics_are_computed_per_crash():
    labels = make_labels([50, 150], 210)
    is_firing = np.zeros(200, bool)
    is_firing[44:47] = is_firing[100:107] = True
    metrics = compute_alert_metrics(is_firing, labels)
    episodes = [(episode.peak_index, episode.threshold_index) for episode in labels.find_episodes()]
    assert episodes == [(49, 50), (149, 150)]
    assert (metrics.time_in_alarm, metrics.firings, metrics.lead_blocks) == (0.05, 2, [6, None])
    assert (metrics.warned, metrics.lift_calm) == (0.5, pytest.approx(3))
    assert metrics.false_per_month == pytest.approx(MONTH / (200 * DAY))


def test_tail_coverage_counts_only_an_alert_that_was_active_before_the_move():
    labels = make_labels([50, 150], 210)
    assert labels.find_tail_indices().tolist() == [49, 149]
    assert compute_alert_metrics(np.isin(np.arange(200), [49, 150]), labels).tail_coverage == 0.5


def test_warning_between_two_legs_does_not_count_for_the_first_leg():
    metrics = compute_alert_metrics(np.arange(200) == 55, make_labels([50, 62], 210))
    assert (metrics.warned, metrics.warned_first_leg, metrics.lead_blocks) == (1, 0, [7])


def test_periodic_alert_warns_of_every_crash_also_when_shifted():
    metrics = compute_alert_metrics(np.arange(200) % 5 == 0, make_labels([50, 150], 210))
    assert metrics.warned == metrics.warned_chance == metrics.warned_first_leg == 1


def test_calibration_distinguishes_a_correct_risk_from_an_overestimate():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0, 0.4, 50_000)
    precedes_crash = rng.random(len(risk)) < risk
    result = compute_calibration(risk, precedes_crash)
    assert all(band.crash_rate == pytest.approx(band.mean_risk, abs=0.02) for band in result.bands)
    assert compute_calibration(2.5 * risk, precedes_crash).brier_skill < 0 < result.brier_skill


@pytest.mark.parametrize(("lead_days", "verdict"), [(45, "supported"), (5, "not supported")])
def test_conjecture_is_supported_only_for_a_lead_of_one_to_two_months(lead_days, verdict):
    crash_indices = np.array([300, 720, 1500, 1830, 2600, 3333, 3700])
    labels = make_labels(crash_indices, 4000)
    shares = np.full(len(labels.is_calm), 0.35)
    shares[crash_indices - lead_days] = 0.75
    result = evaluate_conjecture(shares, labels)
    assert result.verdict == verdict
    assert (result.best.share, result.best.visits) == (0.4, len(crash_indices))


def test_conjecture_is_untestable_on_less_than_two_months():
    assert evaluate_conjecture(np.full(40, 0.5), make_labels([20], 50)).verdict == "untestable"


def test_logistic_fit_recovers_the_weights_and_weights_training_sets_equally():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50_000, 2))
    labels = rng.random(len(features)) < expit(features @ [1, -0.5] - 2)
    assert fit_logistic([(features, labels)]) == pytest.approx([-2, 1, -0.5], abs=0.05)
    unequal_sets = [(np.empty((900, 0)), np.ones(900, bool)), (np.empty((9, 0)), np.zeros(9, bool))]
    assert fit_logistic(unequal_sets) == pytest.approx([0], abs=1e-4)


def test_logistic_fit_ignores_a_slope_that_exists_only_between_training_sets():
    rng = np.random.default_rng(0)
    training_sets = [
        (rng.normal(mean, size=(20_000, 1)), rng.random(20_000) < crash_rate)
        for mean, crash_rate in [(-2, 0.1), (2, 0.3)]
    ]
    intercept, slope = fit_logistic(training_sets)
    assert (expit(intercept), slope) == pytest.approx((0.2, 0), abs=0.03)


def test_baselines_have_no_look_ahead_and_rise_with_volatility_and_correlation():
    returns = simulate_returns(0, 1000, 12).astype(np.float32)
    returns[:, 0], returns[:300, 1] = 0, np.nan
    returns[900:, 2:] = 3 * simulate_returns(1, 100, 10, 0.8)
    log_index = np.nanmean(returns, axis=1, dtype=float).cumsum()
    truncated_signals = compute_baselines(returns[:853], log_index[:853], 20)
    for name, signal in compute_baselines(returns, log_index, 20).items():
        np.testing.assert_allclose(truncated_signals[name], signal[:853], rtol=1e-6, err_msg=name)
        assert signal[960:].mean() > np.nanquantile(signal[:900], 0.75), name
