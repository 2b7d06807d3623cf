"""Evaluate the risk, the detectors and the baselines on one history.

The field names of the results are keys of the backtest's JSON output.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.evaluation.alert_metrics import (
    AlertMetrics,
    compute_alert_metrics,
    compute_warned_share,
)
from comove_detectors.evaluation.auc import (
    AucResult,
    ConfidenceInterval,
    compute_confidence_interval,
    evaluate_signal,
)
from comove_detectors.evaluation.baselines import compute_baselines, compute_expanding_rank
from comove_detectors.evaluation.calibration import Calibration, compute_calibration
from comove_detectors.evaluation.conjecture import ConjectureResult, evaluate_conjecture
from comove_detectors.evaluation.labels import CrashLabels
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.registry import get_detector_classes
from comove_detectors.risk.prior import SENSITIVITIES, Sensitivity
from comove_detectors.settings import DetectorSettings

RISK_SIGNAL = "risk"
# A baseline fires while its expanding rank is above this.
BASELINE_RANK_THRESHOLD = 0.9
# A signal that is missing on a larger share of the scored blocks gets no AUC.
MAX_MISSING_SHARE = 0.1
CURVE_THRESHOLDS = (1.0, 0.99, 0.97, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0)

# "rival" is the JSON value for a baseline.
type SignalType = Literal["risk", "detector", "rival", "user"]


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """The share of blocks in which an alert fires, and the share of crashes that it misses."""

    time_in_alarm: float
    missed: float


@dataclass(frozen=True, slots=True)
class SignalScore:
    """The evaluation of one signal.

    Attributes:
        risk_lead: The risk's AUC on calm blocks minus this signal's.
        curve: One point for each of `CURVE_THRESHOLDS`, applied to the signal's expanding rank.
    """

    kind: SignalType
    auc_calm: float | None
    auc_calm_interval: ConfidenceInterval | None
    p_calm: float | None
    auc_all: float | None
    risk_lead: float | None
    risk_lead_interval: ConfidenceInterval | None
    alarm: AlertMetrics
    curve: list[CurvePoint]


@dataclass(frozen=True, slots=True)
class Scorecard:
    """All results for one history.

    Attributes:
        sensitivities: The metrics of `CrashPrecursor`.
        absorption_shift: That baseline's value at each block of the trace.
    """

    signals: dict[str, SignalScore]
    sensitivities: dict[Sensitivity, AlertMetrics]
    calibration: Calibration
    conjecture: ConjectureResult
    absorption_shift: FloatArray


class _Signal(NamedTuple):
    """A signal's value at each block of a trace. `is_firing` is None if it has no alert."""

    kind: SignalType
    values: FloatArray
    is_firing: BoolArray | None


def compute_scorecard(
    trace: PipelineTrace,
    labels: CrashLabels,
    settings: DetectorSettings,
    user_signals: Mapping[str, FloatArray] = frozendict(),
) -> Scorecard:
    """Evaluate all signals. At least one scored block must have a risk."""
    scored = labels.scored_slice
    signals = _collect_signals(trace, labels, settings)
    for name, values in user_signals.items():
        signals[f"your {name}" if name in signals else name] = _Signal("user", values, None)
    risk = signals[RISK_SIGNAL].values[scored]
    risk_auc = evaluate_signal(risk, labels)
    scores = {name: _score_signal(signal, labels, risk_auc) for name, signal in signals.items()}
    sensitivities = {}
    for sensitivity in SENSITIVITIES:
        if sensitivity == settings.sensitivity:
            sensitivities[sensitivity] = scores[RISK_SIGNAL].alarm
        else:
            replay = trace.replay_risk(settings.effective_prior, sensitivity)
            sensitivities[sensitivity] = compute_alert_metrics(replay.is_firing[scored], labels)
    return Scorecard(
        scores,
        sensitivities,
        compute_calibration(risk, labels.precedes_crash),
        evaluate_conjecture(trace.get_series("supermolecule_share")[scored], labels),
        signals["absorption shift"].values,
    )


def _collect_signals(
    trace: PipelineTrace, labels: CrashLabels, settings: DetectorSettings
) -> dict[str, _Signal]:
    signals = {
        RISK_SIGNAL: _Signal("risk", trace.get_series("risk"), trace.get_series("alert") > 0)
    }
    for detector in get_detector_classes(settings):
        scores = trace.get_series(f"{detector.key}_score")
        is_firing = trace.get_firing_mask(detector.alert_name)
        signals[detector.alert_name] = _Signal("detector", scores, is_firing)
    start, horizon = labels.start_index, labels.crash_definition.horizon
    log_index = np.array([features.log_index for features in trace.risk_features[start:]])
    for name, values in compute_baselines(trace.get_returns()[start:], log_index, horizon).items():
        signals[name] = _Signal("rival", np.concatenate([np.full(start, np.nan), values]), None)
    return signals


def _score_signal(signal: _Signal, labels: CrashLabels, risk_auc: AucResult) -> SignalScore:
    scored = labels.scored_slice
    auc, risk_lead, risk_lead_interval = AucResult(None, None, None, np.empty(0)), None, None
    if signal.kind == "risk":
        auc = risk_auc
    elif np.isnan(signal.values[scored]).mean() <= MAX_MISSING_SHARE:
        auc = evaluate_signal(signal.values[scored], labels)
        if risk_auc.auc_calm is not None and auc.auc_calm is not None:
            risk_lead = risk_auc.auc_calm - auc.auc_calm
            differences = risk_auc.bootstrap_aucs - auc.bootstrap_aucs
            risk_lead_interval = compute_confidence_interval(differences)
    ranks = compute_expanding_rank(signal.values)[scored]
    is_firing = (
        ranks > BASELINE_RANK_THRESHOLD if signal.is_firing is None else signal.is_firing[scored]
    )
    return SignalScore(
        kind=signal.kind,
        auc_calm=auc.auc_calm,
        auc_calm_interval=compute_confidence_interval(auc.bootstrap_aucs),
        p_calm=auc.p_calm,
        auc_all=auc.auc_all,
        risk_lead=risk_lead,
        risk_lead_interval=risk_lead_interval,
        alarm=compute_alert_metrics(is_firing, labels),
        curve=_compute_curve(ranks, labels),
    )


def _compute_curve(ranks: FloatArray, labels: CrashLabels) -> list[CurvePoint]:
    if not (episodes := labels.find_episodes()):
        return []
    firing_masks = (ranks > threshold for threshold in CURVE_THRESHOLDS)
    return [
        CurvePoint(float(is_firing.mean()), 1 - compute_warned_share(is_firing, episodes))
        for is_firing in firing_masks
    ]
