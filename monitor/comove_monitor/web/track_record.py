"""Compute the track record of each alert name from the subsequent returns of the index."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_monitor.alerts.alert import Alert
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.queries import iter_alerts_newest_first
from comove_monitor.web.history import RangeSelection, load_columns
from comove_monitor.web.schema.responses import AlertRecord, TrackRecordResponse
from comove_streams.times import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    SECOND,
    datetime_to_timestamp,
    format_time,
)
lazy from comove_detectors.evaluation.alert_metrics import MONTH
lazy from comove_detectors.evaluation.labels import compute_worst_moves

MAX_BLOCKS = 100_000


def compute_track_record(store: MarketStore, crash: CrashDefinition | None) -> TrackRecordResponse:
    """Use the last `MAX_BLOCKS` readings, and the alerts that fired since the first of them."""
    selection = RangeSelection(MIN_TIMESTAMP, MAX_TIMESTAMP, MAX_BLOCKS)
    ends, table = load_columns(store, selection, ("index", "skipped"))
    if crash is None or not len(ends):
        return TrackRecordResponse(store.market_name, None, None, None, 0, None, None, [])
    # As in the risk model, a block that did not update the index is no part of the horizon.
    is_counted = (table[:, 1] == 0) | (np.diff(table[:, 0], prepend=np.nan) != 0)
    worst_moves = compute_worst_moves(np.log(table[is_counted, 0]), crash.horizon)
    crash_indices = np.flatnonzero(worst_moves <= -crash.log_depth)
    alerts_by_name = defaultdict(list)
    for alert in iter_alerts_newest_first(store, int(ends[0])):
        alerts_by_name[alert.name].append(alert)
    return TrackRecordResponse(
        store.market_name,
        format_time(int(ends[0])),
        format_time(int(ends[-1])),
        str(crash),
        crashes=int(np.count_nonzero(np.diff(crash_indices, prepend=-np.inf) > crash.horizon)),
        base_rate=len(crash_indices) / len(worst_moves) if len(worst_moves) else None,
        usual_worst_return=_compute_median(np.expm1(worst_moves)),
        alerts=[
            _compute_alert_record(alerts, ends[is_counted], int(ends[-1]), worst_moves, crash)
            for _, alerts in sorted(alerts_by_name.items())
            if any(alert.status == "firing" for alert in alerts)
        ],
    )


def _compute_alert_record(
    alerts: Sequence[Alert],
    ends: IndexArray,
    last_end: int,
    worst_moves: FloatArray,
    crash: CrashDefinition,
) -> AlertRecord:
    """`alerts` have one name and are newest first. `worst_moves` align with the first `ends`."""
    firings = [alert for alert in reversed(alerts) if alert.status == "firing"]
    resolutions = {alert.id: _parse_time(alert) for alert in alerts if alert.status == "resolved"}
    starts = np.array([_parse_time(alert) for alert in firings])
    stops = np.array([resolutions.get(alert.id, MAX_TIMESTAMP) for alert in firings])
    # Start at the first block end from the firing on, so the move that caused it does not count.
    indices = np.searchsorted(ends, starts)
    moves = worst_moves[indices[indices < len(worst_moves)]]
    # Episodes of different subjects can overlap, so count only the time that each one adds.
    covered_until = np.maximum.accumulate(stops.clip(max=last_end))
    added_times = covered_until - np.maximum(starts, np.r_[starts[0], covered_until[:-1]])
    span = last_end - int(ends[0])
    return AlertRecord(
        name=firings[0].name,
        firings=len(firings),
        per_month=len(firings) * MONTH / span if span else None,
        time_in_alarm=float(added_times.clip(min=0).sum()) / span if span else 0.0,
        median_duration_seconds=_compute_median((stops - starts)[stops < MAX_TIMESTAMP] / SECOND),
        decided=len(moves),
        followed_by_crash=int(np.count_nonzero(moves <= -crash.log_depth)),
        median_worst_return=_compute_median(np.expm1(moves)),
        last_fired=firings[-1].time,
    )


def _parse_time(alert: Alert) -> int:
    return datetime_to_timestamp(datetime.fromisoformat(alert.time))


def _compute_median(values: FloatArray) -> float | None:
    return float(np.median(values)) if len(values) else None
