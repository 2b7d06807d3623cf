"""Fit a prior to several histories, each with equal weight."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.optimize import brentq, minimize
from scipy.special import expit

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.evaluation.labels import label_crashes
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.risk.labeling import MISSING_VECTOR
from comove_detectors.risk.prior import PHASES, SENSITIVITIES, ModelWeights, Prior, TrackRecord

# Just large enough to bound the weights if a feature separates the labels perfectly.
RIDGE_PENALTY = 1e-6
PRIOR_DECIMALS = 4
# Brackets the intercept for any crash rate that a history can have.
MAX_LOG_ODDS = 50

# A feature matrix, and the label of each of its rows.
type TrainingSet = tuple[FloatArray, BoolArray]


def get_feature_matrix(trace: PipelineTrace) -> FloatArray:
    """Return the risk model's features at each block, with NaN where there was no risk."""
    vectors = (features.is_warmed_up and features.vector for features in trace.risk_features)
    return np.array([vector or MISSING_VECTOR for vector in vectors])


def build_training_set(trace: PipelineTrace, feature_matrix: FloatArray) -> TrainingSet:
    """Select the rows of `feature_matrix` that have no NaN and whose label is known."""
    log_index = np.array([features.log_index for features in trace.risk_features])
    labels = label_crashes(log_index, trace.crash_definition)
    labeled_rows = feature_matrix[: len(labels)]
    is_complete = ~np.isnan(labeled_rows).any(axis=1)
    return labeled_rows[is_complete], labels[is_complete]


def fit_logistic(training_sets: Sequence[TrainingSet]) -> FloatArray:
    """Fit a logistic regression. Return the intercept, followed by one slope per feature.

    The slopes are fitted with one intercept per training set, so that they describe changes within
    a market and not differences between markets. The common intercept is the one at which the mean
    probability equals the mean label.
    """
    features, labels = (np.concatenate(arrays) for arrays in zip(*training_sets, strict=True))
    row_counts = np.array([len(set_labels) for _, set_labels in training_sets])
    set_count = len(row_counts)
    design_matrix = np.column_stack([np.eye(set_count).repeat(row_counts, axis=0), features])
    sample_weights = np.repeat(1 / row_counts / set_count, row_counts)

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        log_odds = design_matrix @ weights
        loss = sample_weights @ (np.logaddexp(0, log_odds) - labels * log_odds)
        gradient = (sample_weights * (expit(log_odds) - labels)) @ design_matrix
        return loss + RIDGE_PENALTY * weights @ weights, gradient + 2 * RIDGE_PENALTY * weights

    initial_weights = np.zeros(design_matrix.shape[1])
    slopes = minimize(compute_loss_and_gradient, initial_weights, jac=True, tol=1e-8).x[set_count:]
    scores = features @ slopes

    def compute_bias(intercept: float) -> float:
        return float(sample_weights @ (expit(intercept + scores) - labels))

    bound = MAX_LOG_ODDS + np.abs(scores).max()
    return np.append(brentq(compute_bias, -bound, bound), slopes)


def fit_weights(traces: Mapping[str, PipelineTrace]) -> Prior:
    """Fit a prior without track records. Raise `ValueError` if a history has no crash."""
    training_sets = []
    for name, trace in traces.items():
        training_set = (
            build_training_set(trace, get_feature_matrix(trace)) if trace.risk_features else None
        )
        if training_set is None or not training_set[1].any():
            raise ValueError(f"{name} has no crash after the warm-up, so it cannot be fitted")
        training_sets.append(training_set)
    weights = ModelWeights(*fit_logistic(training_sets).round(PRIOR_DECIMALS).tolist())
    base_rate = float(np.mean([labels.mean() for _, labels in training_sets]))
    return Prior(tuple(traces), weights, round(base_rate, PRIOR_DECIMALS))


def exclude_traces(traces: Mapping[str, PipelineTrace], *names: str) -> dict[str, PipelineTrace]:
    return {name: trace for name, trace in traces.items() if name not in names}


def fit_prior(traces: Mapping[str, PipelineTrace]) -> Prior:
    """Fit a prior with leave-one-out track records. A single history yields no records."""
    prior = fit_weights(traces)
    if len(traces) == 1:
        return prior
    held_out_priors = {name: fit_weights(exclude_traces(traces, name)) for name in traces}
    records = []
    for sensitivity in SENSITIVITIES:
        crash_alerts = [
            trace.replay_risk(held_out_priors[name], sensitivity).crash_alert
            for name, trace in traces.items()
        ]
        records += [
            _pool_records([crash_alert.get_track_record(phase) for crash_alert in crash_alerts])
            for phase in PHASES
        ]
    return replace(prior, records=tuple(records))


def _pool_records(records: Sequence[TrackRecord]) -> TrackRecord:
    """Sum the counts, and average the base rates weighted by the number of alerts."""
    alert_count = sum(record.alert_count for record in records)
    expected_crashes = sum(record.alert_count * record.base_rate for record in records)
    return replace(
        records[0],
        alert_count=alert_count,
        crash_count=sum(record.crash_count for record in records),
        base_rate=round(expected_crashes / max(1, alert_count), PRIOR_DECIMALS),
    )
