"""Measure how often an alert fires, and how many crashes it warns of."""

from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import BoolArray, IndexArray
from comove_detectors.evaluation.labels import CrashEpisode, CrashLabels
from comove_detectors.evaluation.null_distribution import get_shift_offsets
from comove_detectors.settings import DAY

MONTH = 365.25 / 12 * DAY


@dataclass(frozen=True, slots=True)
class AlertMetrics:
    """The metrics of one alert. The field names are keys of the backtest's JSON output.

    Attributes:
        false_per_month: The monthly number of firings in which no block preceded a crash.
        lift: The crash rate while firing, divided by the overall crash rate.
        tail_coverage: The share of the index's worst moves that began with the alert active.
        warned: The share of crashes for which the alert was active on a calm block within the
            preceding horizon.
        warned_chance: The mean of `warned` over circular shifts of the alert among calm blocks.
        warned_first_leg: Like `warned`, but without warnings between two legs of one crash.
        lead_blocks: For each crash, the blocks from its first warning until the fall from there
            reached the crash depth, or None if there was no warning.
    """

    time_in_alarm: float
    firings: int
    firings_per_100_blocks: float
    firings_per_month: float
    false_per_month: float
    lift: float | None
    lift_calm: float | None
    tail_coverage: float
    warned: float | None
    warned_chance: float | None
    warned_first_leg: float | None
    lead_blocks: list[int | None]
    median_lead_blocks: float | None


def find_runs(mask: BoolArray) -> IndexArray:
    """Return one row per run of True values, with its start index and exclusive end index."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def compute_warned_share(is_firing: BoolArray, episodes: list[CrashEpisode]) -> float:
    """Return the share of `episodes` for which the alert was active on a preceding calm block."""
    return sum(bool(is_firing[episode.calm_indices].any()) for episode in episodes) / len(episodes)


def compute_alert_metrics(is_firing: BoolArray, labels: CrashLabels) -> AlertMetrics:
    """Compute the metrics of an alert from its status at each scored block."""
    precedes_crash, is_calm = labels.precedes_crash, labels.is_calm
    episodes, runs = labels.find_episodes(), find_runs(is_firing)
    month_count = float(labels.ends[len(is_firing)] - labels.ends[0]) / MONTH
    false_count = sum(not precedes_crash[start:end].any() for start, end in runs)
    leads = [_compute_lead(is_firing, episode, labels) for episode in episodes]
    warned_leads = [lead for lead in leads if lead is not None]
    is_warned_early = [
        is_firing[labels.get_first_leg_indices(episode)].any() for episode in episodes
    ]
    return AlertMetrics(
        time_in_alarm=float(is_firing.mean()),
        firings=len(runs),
        firings_per_100_blocks=100 * len(runs) / len(is_firing),
        firings_per_month=len(runs) / month_count,
        false_per_month=false_count / month_count,
        lift=_compute_lift(is_firing, precedes_crash),
        lift_calm=_compute_lift(is_firing[is_calm], precedes_crash[is_calm]),
        tail_coverage=float(is_firing[labels.find_tail_indices()].mean()),
        warned=compute_warned_share(is_firing, episodes) if episodes else None,
        warned_chance=_compute_null_share(is_firing, is_calm, episodes) if episodes else None,
        warned_first_leg=float(np.mean(is_warned_early)) if episodes else None,
        lead_blocks=leads,
        median_lead_blocks=float(np.median(warned_leads)) if warned_leads else None,
    )


def _compute_lift(is_firing: BoolArray, precedes_crash: BoolArray) -> float | None:
    if not (is_firing.any() and precedes_crash.any()):
        return None
    return float(precedes_crash[is_firing].mean() / precedes_crash.mean())


def _compute_lead(is_firing: BoolArray, episode: CrashEpisode, labels: CrashLabels) -> int | None:
    warning_indices = episode.calm_indices[is_firing[episode.calm_indices]]
    return labels.count_blocks_to_crash(int(warning_indices[0])) if len(warning_indices) else None


def _compute_null_share(
    is_firing: BoolArray, is_calm: BoolArray, episodes: list[CrashEpisode]
) -> float:
    """Return the mean warned share over circular shifts of the alert among the calm blocks."""
    calm_statuses, shifted, shares = is_firing[is_calm], is_firing.copy(), []
    for offset in get_shift_offsets(len(calm_statuses)):
        shifted[is_calm] = np.roll(calm_statuses, offset)
        shares.append(compute_warned_share(shifted, episodes))
    return float(np.mean(shares))
