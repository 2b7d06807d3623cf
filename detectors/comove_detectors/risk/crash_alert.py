"""Compute the risk, `CrashPrecursor` and its notices from each block's features."""

import math
from collections.abc import Callable, Sequence

from comove_detectors.base import READING_DECIMALS, Reading
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.risk import messages
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.labeling import PeriodLabeler
from comove_detectors.risk.model import OnlineLogisticModel
from comove_detectors.risk.outcomes import OutcomeTracker
from comove_detectors.risk.prior import Phase, Prior, Sensitivity, TrackRecord
from comove_detectors.risk.trigger import RiskTrigger
from comove_detectors.state import Stateful, nested_field, state_field

# `RiskEscalation` is sent when the odds of a crash reach this multiple of those last reported.
ESCALATION_ODDS_RATIO = 2.0


class CrashAlert(Stateful):
    """For each block, train on the elapsed horizons, predict the risk, and update the alert."""

    model: OnlineLogisticModel = nested_field()
    labeler: PeriodLabeler = nested_field(PeriodLabeler)
    trigger: RiskTrigger = nested_field()
    outcome_tracker: OutcomeTracker = nested_field(OutcomeTracker)
    has_sessions: bool = state_field(False)
    # The active alert's risk in its last message, and its highest risk.
    reported_risk: float = state_field(0.0)
    peak_risk: float = state_field(0.0)

    def __init__(self, prior: Prior, sensitivity: Sensitivity) -> None:
        self._prior = prior
        self._sensitivity = sensitivity
        self.model = OnlineLogisticModel(prior)
        self.trigger = RiskTrigger(sensitivity)

    def update(
        self,
        features: RiskFeatures,
        firing_alerts: Sequence[str] = (),
        rank_symbols: Callable[[], list[str]] = list,
    ) -> tuple[Reading, list[AlertTransition]]:
        """Return the risk's part of the reading, and the block's transitions and notices.

        Args:
            firing_alerts: The detectors' active alerts, for the evidence.
            rank_symbols: Returns the symbols whose volatility is above their baseline, highest
                ratio first, for the messages.
        """
        self._train_model(features)
        risk, base_rate = None, round(self.model.base_rate, READING_DECIMALS)
        if features.is_warmed_up and (vector := features.vector):
            risk = round(self.model.predict_probability(vector), READING_DECIMALS)
        self.trigger.update(features, risk, base_rate)
        warning, is_firing = self.outcome_tracker.active_warning, self.trigger.is_firing
        decided_warnings = self.outcome_tracker.update(features, is_firing)
        transitions = [messages.create_outcome(features, each) for each in decided_warnings]
        self.peak_risk = max(self.peak_risk if warning else 0.0, risk or 0.0)
        if warning and not is_firing:
            transitions.append(messages.create_resolution(features, warning, risk, self.peak_risk))
        elif is_firing and risk and (not warning or self._has_escalated(risk)):
            report = messages.RiskReport(features, risk, base_rate, rank_symbols())
            transitions.append(
                messages.create_escalation(report, warning, self.reported_risk)
                if warning
                else self._create_firing(report, firing_alerts)
            )
            self.reported_risk = risk
        return self._build_reading(features, risk, base_rate), transitions

    def get_track_record(self, phase: Phase) -> TrackRecord:
        """Return this market's record of the warnings that fired in `phase`."""
        counts = self.outcome_tracker.count_warnings(phase)
        return TrackRecord(self._sensitivity, phase, *counts, self.labeler.get_crash_rate(phase))

    def _train_model(self, features: RiskFeatures) -> None:
        if features.crash_definition.has_sessions != self.has_sessions:
            # The trained model state applies to a different crash definition.
            self.has_sessions = features.crash_definition.has_sessions
            self.model, self.labeler = OnlineLogisticModel(self._prior), PeriodLabeler()
            self.outcome_tracker.record_counts[:] = 0
        horizon = features.crash_definition.horizon_periods
        for row in (*features.history, features):
            for example in self.labeler.update(row):
                self.model.train_on_example(example.vector, example.has_crashed, horizon)

    def _has_escalated(self, risk: float) -> bool:
        # The odds are cross-multiplied, because a rounded risk can be 1.
        previous_risk = self.reported_risk
        return risk > previous_risk and (
            risk * (1 - previous_risk) >= ESCALATION_ODDS_RATIO * previous_risk * (1 - risk)
        )

    def _create_firing(
        self, report: messages.RiskReport, firing_alerts: Sequence[str]
    ) -> AlertTransition:
        return messages.create_firing(
            report,
            threshold=self.trigger.thresholds.fire_multiple * report.base_rate,
            weights=self.model.weights,
            market_record=self.get_track_record(report.features.phase),
            prior=self._prior,
            firing_alerts=firing_alerts,
        )

    def _build_reading(
        self, features: RiskFeatures, risk: float | None, base_rate: float
    ) -> Reading:
        volatility, period_blocks = features.volatility, features.crash_definition.period_blocks
        block_volatility = volatility and volatility / math.sqrt(period_blocks)
        return {
            "risk": risk,
            "alert": None if risk is None else int(self.trigger.is_firing),
            "base_rate": None if risk is None else base_rate,
            "volatility": block_volatility and float(f"{block_volatility:.{READING_DECIMALS}g}"),
            "drawdown": round(abs(math.expm1(-features.log_drawdown)), READING_DECIMALS),
        }
