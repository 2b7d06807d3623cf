"""Build the messages of `CrashPrecursor` and of its notices. The evidence keys are public."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from comove_detectors.base import Explanation
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.outcomes import CrashWarning
from comove_detectors.risk.prior import Prior, TrackRecord
from comove_detectors.text import MAX_EVIDENCE_NAMES, format_block_time

CRASH_ALERT_NAME = "CrashPrecursor"
ESCALATION_NAME = "RiskEscalation"
OUTCOME_NAME = "CrashOutcome"

# With fewer alerts, the market's own track record is less informative than the prior's.
MIN_MARKET_ALERTS = 10
SUMMARY_SYMBOL_COUNT = 3
NOT_VALIDATED_MESSAGE = "The risk is not validated for this kind of market, block and crash."


class RiskReport(NamedTuple):
    """The figures of one block. `symbols` are above their baseline volatility, highest first."""

    features: RiskFeatures
    risk: float
    base_rate: float
    symbols: Sequence[str]


def create_firing(
    report: RiskReport,
    threshold: float,
    weights: Mapping[str, float],
    market_record: TrackRecord,
    prior: Prior,
    firing_alerts: Sequence[str],
) -> AlertTransition:
    features, definition = report.features, report.features.crash_definition
    record_sentence, record = _describe_track_record(market_record, prior)
    summary = _join_sentences(
        features,
        f"The chance of {definition} is {report.risk:.1%}{_compare_with_base_rate(report)}.",
        _describe_volatility(report),
        record_sentence,
        "" if definition.is_validated else NOT_VALIDATED_MESSAGE,
    )
    # The volatility ratio scales both the volatility and the downside.
    volatility_weight = weights["volatility"] + weights["downside"]
    drawdown_share = min(features.log_drawdown / definition.log_depth, 1.0)
    odds_factors = {
        "volatility": features.volatility_ratio**volatility_weight,
        "drawdown": math.exp(weights["drawdown"] * drawdown_share),
    }
    evidence = _build_evidence(report) | {
        "threshold": round(threshold, 6),
        "driver": max(odds_factors, key=odds_factors.__getitem__),
        "odds_factors": {name: round(factor, 3) for name, factor in odds_factors.items()},
        "record": record,
        "also_firing": list(firing_alerts),
    }
    title = f"Crash risk {report.risk:.1%}{_compare_with_base_rate(report)}"
    return AlertTransition(CRASH_ALERT_NAME, "firing", features.end, summary, evidence, title)


def create_escalation(
    report: RiskReport, warning: CrashWarning, previous_risk: float
) -> AlertTransition:
    """Report that the risk has risen from `previous_risk`, the figure in the last message."""
    features = report.features
    change = f"from {previous_risk:.1%} to {report.risk:.1%}"
    summary = _join_sentences(
        features,
        f"The chance of {features.crash_definition} has risen {change}"
        f"{_compare_with_base_rate(report)}.",
        _describe_volatility(report),
    )
    evidence = _build_evidence(report) | {
        "previous_risk": previous_risk,
        "fired_at": _format_timestamp(warning.fired_at),
    }
    title = f"Crash risk up {change}"
    return AlertTransition(
        ESCALATION_NAME, "notice", features.end, summary, evidence, title, severity="critical"
    )


def create_resolution(
    features: RiskFeatures, warning: CrashWarning, risk: float | None, peak_risk: float
) -> AlertTransition:
    risk_text = "can no longer be measured" if risk is None else f"is {risk:.1%}"
    if warning.has_crashed:
        outcome, outcome_text = "crash", f"A crash followed: the index fell {warning.fall:.1%}."
    else:
        outcome = "open"
        outcome_text = f"Its outcome will be reported within {warning.horizon_text}."
    summary = _join_sentences(
        features,
        f"The {_format_warning_name(features, warning)} has ended.",
        f"The risk {risk_text}, and peaked at {peak_risk:.1%}.",
        outcome_text,
    )
    evidence = {
        "outcome": outcome,
        "fall": round(warning.fall, 6),
        "blocks": warning.block_count,
        "risk": risk,
        "peak_risk": peak_risk,
    }
    title = f"Crash warning ended: the risk {risk_text}"
    return AlertTransition(CRASH_ALERT_NAME, "resolved", warning.fired_at, summary, evidence, title)


def create_outcome(features: RiskFeatures, warning: CrashWarning) -> AlertTransition:
    """Report whether a crash followed. The notice shares the time at which `warning` fired."""
    name, depth = _format_warning_name(features, warning), f"{100 * warning.depth:g}%"
    if warning.has_crashed:
        outcome, fall = "crash", f"{warning.fall:.1%}"
        title = f"A crash followed the warning: down {fall}"
        sentence = (
            f"A crash followed the {name}: the index has fallen {fall} "
            f"within {warning.horizon_text}."
        )
    else:
        # Rounding must not make the fall equal to the depth that it did not reach.
        decimals = 1 if warning.depth - warning.fall > 0.0005 else 3
        outcome, fall = "no crash", f"{warning.fall:.{decimals}%}"
        title = f"No crash followed the warning: down {fall} at most"
        sentence = (
            f"No crash followed the {name}: the largest fall within {warning.horizon_text} "
            f"was {fall}, short of {depth}."
        )
    evidence = {
        "outcome": outcome,
        "fall": round(warning.fall, 6),
        "blocks": warning.block_count,
        "fired_at": _format_timestamp(warning.fired_at),
        "crash_depth": warning.depth,
        "crash_horizon_blocks": warning.horizon,
    }
    summary = _join_sentences(features, sentence)
    return AlertTransition(OUTCOME_NAME, "notice", warning.fired_at, summary, evidence, title)


def _join_sentences(features: RiskFeatures, *sentences: str) -> str:
    """Join the sentences that are not empty. A daily block's trading date precedes them."""
    prefix = f"{format_block_time(features.end, is_daily=True)}: " if features.is_daily else ""
    return prefix + " ".join(filter(None, sentences))


def _format_warning_name(features: RiskFeatures, warning: CrashWarning) -> str:
    return f"warning of {format_block_time(warning.fired_at, features.is_daily)}"


def _format_timestamp(end: int) -> str:
    return f"{datetime.fromtimestamp(end // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _compare_with_base_rate(report: RiskReport) -> str:
    return f", {report.risk / report.base_rate:.1f} times the base rate" if report.base_rate else ""


def _describe_volatility(report: RiskReport) -> str:
    names = ", ".join(report.symbols[:SUMMARY_SYMBOL_COUNT])
    leaders = f", led by {names}" if names else ""
    return f"Volatility is {report.features.volatility_ratio:.1f} times its usual level{leaders}."


def _build_evidence(report: RiskReport) -> dict[str, Any]:
    features, definition = report.features, report.features.crash_definition
    return {
        "risk": report.risk,
        "base_rate": report.base_rate,
        "volatility_surge": round(features.volatility_ratio, 3),
        "symbols": list(report.symbols[:MAX_EVIDENCE_NAMES]),
        "drawdown": round(-math.expm1(-features.log_drawdown), 6),
        "phase": features.phase,
        "crash_depth": definition.depth,
        "crash_horizon_blocks": definition.horizon,
        "validated": definition.is_validated,
    }


def _describe_track_record(market_record: TrackRecord, prior: Prior) -> Explanation:
    """Describe the market's track record, or the prior's if the market has too few alerts."""
    record, source, scope = market_record, "market", "On this market"
    prior_record = prior.find_record(market_record.sensitivity, market_record.phase)
    if record.alert_count < MIN_MARKET_ALERTS and prior_record:
        record, source, scope = prior_record, "panels", f"On {len(prior.panels)} reference markets"
    evidence = {
        "source": source,
        "alerts": record.alert_count,
        "followed": record.crash_count,
        "base_rate": record.base_rate,
    }
    if not record.alert_count:
        return "", evidence
    counts = f"{record.crash_count} of {record.alert_count}"
    return f"{scope}, {counts} such warnings had a crash within the horizon.", evidence
