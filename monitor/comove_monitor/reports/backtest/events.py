"""The crashes and alert intervals of a backtest, with formatted timestamps."""

import math
from dataclasses import dataclass
from typing import Literal

from comove_detectors.evaluation.alert_metrics import find_runs
from comove_detectors.evaluation.labels import CrashEpisode
from comove_detectors.evaluation.scorecard import RISK_SIGNAL
from comove_monitor.reports.backtest.runner import BacktestResult

# These values appear in `backtest --json`.
type DetectionOutcome = Literal["warned of", "warned of a later leg", "missed"]


@dataclass(frozen=True, slots=True)
class CrashRecord:
    """One crash, and whether an alert preceded it.

    Attributes:
        threshold_time: When the drawdown from the peak reached the crash depth.
        drawdown: Fractional decline from the peak to the trough.
        lead_blocks: Lead time of the first alert, or None if the crash was missed.
    """

    peak_time: str
    threshold_time: str
    trough_time: str
    drawdown: float
    lead_blocks: int | None
    outcome: DetectionOutcome


@dataclass(frozen=True, slots=True)
class AlertInterval:
    """The first and last block of one `CrashPrecursor`, and whether a crash followed any block."""

    first_time: str
    last_time: str
    precedes_crash: bool


def list_crashes(result: BacktestResult) -> list[CrashRecord]:
    log_index = result.labels.log_index
    lead_times = result.scorecard.signals[RISK_SIGNAL].alarm.lead_blocks
    return [
        CrashRecord(
            result.format_block_time(episode.peak_index),
            result.format_block_time(episode.threshold_index),
            result.format_block_time(episode.trough_index),
            -math.expm1(log_index[episode.trough_index] - log_index[episode.peak_index]),
            lead_blocks,
            _classify_outcome(result, episode),
        )
        for episode, lead_blocks in zip(result.labels.find_episodes(), lead_times, strict=True)
    ]


def _classify_outcome(result: BacktestResult, episode: CrashEpisode) -> DetectionOutcome:
    if result.is_firing[result.labels.get_first_leg_indices(episode)].any():
        return "warned of"
    return "warned of a later leg" if result.is_firing[episode.calm_indices].any() else "missed"


def list_alert_intervals(result: BacktestResult) -> list[AlertInterval]:
    return [
        AlertInterval(
            result.format_block_time(start),
            result.format_block_time(stop - 1),
            bool(result.labels.precedes_crash[start:stop].any()),
        )
        for start, stop in find_runs(result.is_firing).tolist()
    ]
