"""Create the `OutageSummary` notice, which reports the alerts that were not delivered in time."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Any

from msgspec.structs import replace

from comove_detectors.base import READING_DECIMALS
from comove_detectors.market_data.falling import MARKET_FALLING
from comove_detectors.text import format_block_time
from comove_monitor.alerts.alert import OUTAGE_SUMMARY, Alert, create_alert
from comove_monitor.alerts.catalog import get_parent_name
from comove_monitor.alerts.severity import sort_by_urgency
from comove_monitor.alerts.text import SIMULATED_PREFIX, format_alert_names, format_alert_time
from comove_monitor.config.schema import Severity
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.schema import IDENTITY_KEY
from comove_streams.times import DAY, HOUR, MINUTE, SECOND, format_time

# Alerts that are delayed for longer than this are reported in an `OutageSummary`.
MAX_ALERT_AGE_SECONDS = 3_600.0


@dataclass(frozen=True, slots=True)
class Outage:
    """A period, from `start` to `end` in nanoseconds, in which `alerts` were not delivered.

    Attributes:
        description: The start of the summary's first sentence, which its duration completes.
        index_start: The time of the index level from which the fall is measured.
        route_label: The affected route, or "" if the monitor's outage affected all.
        critical_fall: A fall that makes the summary critical even without a critical alert.
    """

    description: str
    start: int
    end: int
    index_start: int
    alerts: Sequence[Alert]
    route_label: str = ""
    critical_fall: float = 1.0


def create_outage_summary(store: MarketStore, outage: Outage) -> Alert:
    """Summarize `outage` with the index levels in `store`. The id depends only on its alerts."""
    resolution_times = {a.id: a.time for a in outage.alerts if a.status == "resolved"}
    firing_ids = {alert.id for alert in outage.alerts if alert.status == "firing"}
    entries = [a for a in outage.alerts if a.status != "resolved" or a.id not in firing_ids]
    worst = next((a for a in sort_by_urgency(entries) if a.status != "resolved"), None)
    deepest_fall, index_change = _measure_index(store, outage)
    severity: Severity = worst.severity if worst else "info"
    if deepest_fall is not None and deepest_fall >= outage.critical_fall:
        severity = "critical"

    duration = _format_duration(outage.end - outage.start)
    start, end = (format_block_time(time, is_daily=False) for time in (outage.start, outage.end))
    sentences = [
        f"{outage.description} for {duration}, from {start} to {end}.",
        *_describe_index(deepest_fall, index_change),
        *_describe_alerts(entries, resolution_times),
    ]
    if worst and worst.title and worst.severity != "info":
        sentences.append(f"The most severe, at {format_alert_time(worst)}: {_get_title(worst)}.")
    title = f"Outage of {duration}: {_format_count(len(entries), 'alert')}"
    if deepest_fall is not None:
        title += f", deepest fall {deepest_fall:.1%}"

    prefix = SIMULATED_PREFIX if (store.get_metadata(IDENTITY_KEY) or {}).get("simulated") else ""
    summary = create_alert(
        store.market_name,
        OUTAGE_SUMMARY,
        "notice",
        since=outage.start,
        time=outage.end,
        title=prefix + title,
        summary=prefix + " ".join(sentences),
        evidence={
            "start": format_time(outage.start),
            "end": format_time(outage.end),
            "deepest_fall": deepest_fall,
            "index_change": index_change,
            "alerts": [_serialize_entry(a, resolution_times.get(a.id)) for a in entries],
        },
        subject=outage.route_label,
        severity=severity,
    )
    # A retry that includes more alerts must not be discarded as a duplicate by its receiver.
    identity = "".join([summary.id, *(alert.id + alert.status for alert in outage.alerts)])
    return replace(summary, id=hashlib.sha256(identity.encode()).hexdigest()[: len(summary.id)])


def _measure_index(store: MarketStore, outage: Outage) -> tuple[float | None, float | None]:
    """Return the maximum drawdown and the net change of the index, or None if unknown."""
    readings = [
        *store.get_last_readings(1, until=outage.index_start),
        *takewhile(lambda row: row[0] <= outage.end, store.iter_readings(outage.index_start)),
    ]
    levels = [level for _, reading in readings if (level := reading.get("index"))]
    # `MarketFalling` also detects the falls that recover within a block.
    falls = [
        alert.evidence["fall"]
        for alert in outage.alerts
        if get_parent_name(alert.name) == MARKET_FALLING and alert.status != "resolved"
        if "fall" in alert.evidence
    ]
    index_change = None
    if len(levels) > 1:
        highs = accumulate(levels, max)
        falls += [1 - level / high for level, high in zip(levels, highs, strict=True)]
        index_change = round(levels[-1] / levels[0] - 1, READING_DECIMALS)
    return round(max(falls), READING_DECIMALS) if falls else None, index_change


def _describe_index(deepest_fall: float | None, index_change: float | None) -> list[str]:
    if deepest_fall is None:
        return []
    change = "" if index_change is None else f", and its net change {index_change:+.1%}"
    return [f"The market's deepest fall was {deepest_fall:.1%}{change}."]


def _describe_alerts(entries: Sequence[Alert], resolved_ids: Container[str]) -> list[str]:
    firings = [alert for alert in entries if alert.status == "firing"]
    groups = {
        "Fired and resolved": [alert for alert in firings if alert.id in resolved_ids],
        "Fired and still active": [alert for alert in firings if alert.id not in resolved_ids],
        "Resolved": [alert for alert in entries if alert.status == "resolved"],
        "Notices": [alert for alert in entries if alert.status == "notice"],
    }
    sentences = [
        f"{label}: {format_alert_names(group)}." for label, group in groups.items() if group
    ]
    return sentences or ["No alert fired."]


def _serialize_entry(alert: Alert, resolution_time: str | None) -> dict[str, Any]:
    fields = ("id", "name", "subject", "status", "severity", "since")
    return {name: getattr(alert, name) for name in fields} | {
        "title": _get_title(alert),
        "resolved": resolution_time,
    }


def _get_title(alert: Alert) -> str:
    return alert.title.removeprefix(SIMULATED_PREFIX).partition(" (as of ")[0]


def _format_duration(duration: int) -> str:
    for minimum, unit, name in (
        (3 * DAY, DAY, "day"),
        (2 * HOUR, HOUR, "hour"),
        (2 * MINUTE, MINUTE, "minute"),
    ):
        if duration >= minimum:
            return _format_count(round(duration / unit), name)
    return _format_count(max(1, round(duration / SECOND)), "second")


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
