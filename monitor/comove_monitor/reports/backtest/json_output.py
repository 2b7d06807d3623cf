"""The output of `backtest --json`.

The keys are a public interface, so they are written explicitly and never derived from field names.
"""

from dataclasses import asdict
from typing import Any

import msgspec

from comove_detectors.evaluation.alert_metrics import AlertMetrics
from comove_detectors.evaluation.calibration import Calibration
from comove_detectors.evaluation.conjecture import ConjectureResult, SizeThresholdResult
from comove_detectors.evaluation.scorecard import SignalScore
from comove_monitor.reports.backtest.detection import serialize_detection
from comove_monitor.reports.backtest.events import list_alert_intervals, list_crashes
from comove_monitor.reports.backtest.runner import BacktestResult
from comove_streams.times import format_duration

type JsonObject = dict[str, Any]


def encode_backtest(result: BacktestResult) -> str:
    labels, settings, scorecard = result.labels, result.settings, result.scorecard
    definition, block_count = labels.crash_definition, len(labels.is_calm)
    document = {
        "market": result.market_name,
        "block": format_duration(settings.block_length),
        "from": result.format_block_time(0),
        "to": result.format_block_time(block_count - 1),
        "blocks": block_count,
        "crash": {
            "depth": definition.depth,
            "horizon": definition.horizon,
            "within": definition.horizon_text,
            "sessions": definition.has_sessions,
            "validated": definition.is_validated,
        },
        "base_rate": float(labels.precedes_crash.mean()),
        "sensitivity": settings.sensitivity,
        "prior": settings.effective_prior.panels,
        "notes": result.warnings,
        "signals": {name: _serialize_signal(score) for name, score in scorecard.signals.items()},
        "sensitivities": {
            sensitivity: _serialize_alert_metrics(metrics)
            for sensitivity, metrics in scorecard.sensitivities.items()
        },
        "detectors": serialize_detection(result.detection, result.format_block_time),
        "calibration": _serialize_calibration(scorecard.calibration),
        "conjecture": _serialize_conjecture(scorecard.conjecture),
        "crashes": [
            {
                "peak": crash.peak_time,
                "hit": crash.threshold_time,
                "trough": crash.trough_time,
                "fall": crash.drawdown,
                "lead_blocks": crash.lead_blocks,
                "outcome": crash.outcome,
            }
            for crash in list_crashes(result)
        ],
        "alerts": [
            {"first": alert.first_time, "last": alert.last_time, "followed": alert.precedes_crash}
            for alert in list_alert_intervals(result)
        ],
        "portfolios": list(map(asdict, result.portfolios)),
        "rules": list(map(asdict, result.rules)),
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def _serialize_signal(score: SignalScore) -> JsonObject:
    return {
        "kind": score.kind,
        "auc_calm": score.auc_calm,
        "auc_calm_interval": score.auc_calm_interval,
        "p_calm": score.p_calm,
        "auc_all": score.auc_all,
        "risk_lead": score.risk_lead,
        "risk_lead_interval": score.risk_lead_interval,
        "alarm": _serialize_alert_metrics(score.alarm),
        "curve": [
            {"time_in_alarm": point.time_in_alarm, "missed": point.missed} for point in score.curve
        ],
    }


def _serialize_alert_metrics(metrics: AlertMetrics) -> JsonObject:
    return {
        "time_in_alarm": metrics.time_in_alarm,
        "firings": metrics.firings,
        "firings_per_100_blocks": metrics.firings_per_100_blocks,
        "firings_per_month": metrics.firings_per_month,
        "false_per_month": metrics.false_per_month,
        "lift": metrics.lift,
        "lift_calm": metrics.lift_calm,
        "tail_coverage": metrics.tail_coverage,
        "warned": metrics.warned,
        "warned_chance": metrics.warned_chance,
        "warned_first_leg": metrics.warned_first_leg,
        "lead_blocks": metrics.lead_blocks,
        "median_lead_blocks": metrics.median_lead_blocks,
    }


def _serialize_calibration(calibration: Calibration) -> JsonObject:
    return {
        "mean_risk": calibration.mean_risk,
        "crash_rate": calibration.crash_rate,
        "brier_skill": calibration.brier_skill,
        "bands": [
            {
                "low": band.low,
                "high": band.high,
                "blocks": band.blocks,
                "mean_risk": band.mean_risk,
                "crash_rate": band.crash_rate,
            }
            for band in calibration.bands
        ],
    }


def _serialize_conjecture(conjecture: ConjectureResult) -> JsonObject:
    return {
        "verdict": conjecture.verdict,
        "base_rate": conjecture.base_rate,
        "best": _serialize_size(conjecture.best) if conjecture.best else None,
        "p": conjecture.p,
        "sizes": [_serialize_size(size) for size in conjecture.sizes],
    }


def _serialize_size(size: SizeThresholdResult) -> JsonObject:
    return {
        "share": size.share,
        "blocks": size.blocks,
        "visits": size.visits,
        "followed": size.followed,
    }
