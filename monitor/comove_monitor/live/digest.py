"""Describe a market's changes over the last 24 hours, for `DailyDigest`."""

from comove_detectors.base import READING_DECIMALS, Explanation, Reading
from comove_monitor.alerts.text import format_alert_names
from comove_monitor.store.market_store import MarketStore
from comove_streams.times import DAY, format_time

# The label and the format of each compared field of a reading.
_COMPARED_FIELDS = {
    "risk": ("crash risk", "{:.1%}"),
    "supermolecule_share": ("supermolecule", "{:.0%}"),
    "top_eigenvalue_share": ("top eigenvalue", "{:.0%}"),
    "state": ("state", "{}"),
    "symbols": ("symbols", "{}"),
    "portfolio_var": ("value at risk", "{:,.0f}"),
}
_STATUS_LABELS = {"firing": "Fired", "resolved": "Resolved", "notice": "Notices"}


def describe_last_day(store: MarketStore, now: int) -> Explanation:
    """Compare the last reading with the last one before `now` minus a day, and list the alerts."""
    previous_end, previous = next(iter(store.get_last_readings(1, until=now - DAY)), (None, {}))
    current_end, current = next(iter(store.get_last_readings(1)), (None, {}))
    index_change = None
    if previous_end is None:
        sentences = ["There is no reading from 24 hours ago."]
    elif previous_end == current_end:
        sentences = ["No block has closed in the last 24 hours."]
    else:
        changes = _describe_changes(previous, current)
        if (previous_level := previous["index"]) and (current_level := current["index"]):
            index_change = round(current_level / previous_level - 1, READING_DECIMALS)
            changes.insert(0, f"market {index_change:+.1%}")
        sentences = [f"Since yesterday: {', '.join(changes) or 'no change'}."]
    alerts = store.get_alerts_since(format_time(now - DAY))
    for status, label in _STATUS_LABELS.items():
        if names := format_alert_names(alert for alert in alerts if alert.status == status):
            sentences.append(f"{label}: {names}.")
        elif status == "firing":
            sentences.append("No alert fired.")
    evidence = {"index_change": index_change, "previous": previous, "current": current}
    return " ".join(sentences), evidence


def _describe_changes(previous: Reading, current: Reading) -> list[str]:
    changes = []
    for name, (label, template) in _COMPARED_FIELDS.items():
        old_text, new_text = (
            "none" if (value := reading.get(name)) is None else template.format(value)
            for reading in (previous, current)
        )
        if old_text != new_text:
            changes.append(f"{label} from {old_text} to {new_text}")
    return changes
