"""The interface that every route implements, and its error type."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from comove_monitor.alerts.alert import OUTAGE_SUMMARY, Alert
from comove_monitor.alerts.catalog import get_parent_name
from comove_monitor.alerts.severity import get_severity_rank
from comove_monitor.config.schema import RouteConfig, Severity
from comove_streams.network import parse_retry_after

REJECTION_STATUSES = (400, 413, 422)


class DeliveryError(Exception):
    """A message was not delivered.

    `retry_after` is the minimum retry delay, in seconds, that the receiver requested.
    `is_rejection` is true if the message itself is the cause, so a retry is unlikely to succeed.
    """

    def __init__(self, reason: str, retry_after: float = 0.0, is_rejection: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.is_rejection = is_rejection

    @classmethod
    def from_response(cls, status: int, headers: Mapping[str, str]) -> Self:
        """Create the error for an unsuccessful HTTP response."""
        retry_after = parse_retry_after(headers.get("Retry-After"))
        return cls(f"HTTP {status}", retry_after, is_rejection=status in REJECTION_STATUSES)


class Route(ABC):
    """A destination for alerts, at the 1-based `position` in the configuration, or 0 if built in.

    `label` identifies the route in logs and metrics, and `key` in the store. `public_url` and
    `listen_url` are the page's configured and bound addresses, or "" if unknown.
    """

    route_type: ClassVar[str]
    # Whether the alerts of one block are sent as a single message.
    merges_alerts = False
    # Whether the receiver opens an incident for a firing, and closes it on the resolution.
    opens_incidents = False
    # Whether the receiver sends no notification for a firing whose resolution follows immediately.
    ignores_short_episodes: ClassVar[bool] = False
    # How often the receiver must be sent the active alerts again, if at all.
    resend_interval_seconds: ClassVar[float | None] = None

    def __init__(self, config: RouteConfig, position: int) -> None:
        self._config = config
        self.label = f"{self.route_type}-{position}" if position else self.route_type
        self.key = hashlib.sha256(config.url.encode()).hexdigest()[:16]
        self.public_url = self.listen_url = ""

    def accepts(self, alert: Alert) -> bool:
        """Return whether `alert` passes the route's market, name and severity filters.

        An `OutageSummary` also passes if any alert that it lists would have.
        """
        if self._config.markets and alert.market not in self._config.markets:
            return False
        entries = alert.evidence["alerts"] if alert.name == OUTAGE_SUMMARY else ()
        return self._matches_filters(alert.name, alert.severity) or any(
            self._matches_filters(entry["name"], entry["severity"]) for entry in entries
        )

    @abstractmethod
    async def send(self, alerts: Sequence[Alert]) -> None:
        """Send `alerts` as one message, or raise `DeliveryError`."""

    def _matches_filters(self, name: str, severity: Severity) -> bool:
        names = self._config.names
        has_name = not names or name in names or get_parent_name(name) in names
        return has_name and get_severity_rank(severity) >= get_severity_rank(self._config.severity)
