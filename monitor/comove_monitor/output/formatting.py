"""Format readings and alerts as lines of text."""

from collections.abc import Mapping

from comove_detectors.base import Reading
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_monitor.alerts.alert import Alert

_FIELD_FORMATS = {
    "risk": "risk {:.1%}",
    "supermolecule_share": "supermolecule {:.0%}",
    "top_eigenvalue_share": "top eigenvalue {:.0%}",
    "state": "state {}{label}",
    "symbols": "{} symbols",
}


def format_reading(
    reading: Reading, warm_up_blocks_left: int, state_labels: Mapping[int, str]
) -> str:
    label = state_labels.get(int(reading["state"] or 0))
    parts = [
        template.format(reading[name], label=f" ({label})" if label else "")
        for name, template in _FIELD_FORMATS.items()
        if reading[name] is not None
    ]
    if reading["risk"] is None:
        parts.append(describe_missing_risk(warm_up_blocks_left))
    return ", ".join(parts)


def describe_missing_risk(warm_up_blocks_left: int) -> str:
    """Return the reason why a reading has no risk."""
    if count := warm_up_blocks_left:
        return f"warming up, {count} more block{'s' * (count > 1)} of returns needed"
    return f"no reading, as fewer than {MIN_UNIVERSE_SIZE} symbols trade enough"


def format_alert(alert: Alert) -> str:
    status = "" if alert.status == "notice" else f" {alert.status}"
    time = alert.trading_date or alert.time
    return f"{time} [{alert.market}] {alert.name}{status}: {alert.summary}"
