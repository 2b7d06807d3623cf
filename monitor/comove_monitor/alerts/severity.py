"""Order alerts by severity."""

from collections.abc import Iterable
from typing import get_args

from comove_monitor.alerts.alert import Alert
from comove_monitor.config.schema import Severity

_SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def get_severity_rank(severity: Severity) -> int:
    return _SEVERITIES.index(severity)


def sort_by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    """Sort stably: firings and notices before resolutions, and then by descending severity."""
    return sorted(
        alerts, key=lambda alert: (alert.status == "resolved", -get_severity_rank(alert.severity))
    )
