"""Post alerts to Alertmanager's v2 API."""

import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from typing import Any

from msgspec import json

from comove_monitor.alerts.alert import MONITOR_STARTED, Alert
from comove_monitor.alerts.links import build_alert_url, build_runbook_url
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.routes.http import send_request
from comove_monitor.alerts.text import LATE_AFTER_SECONDS, mark_late, parse_alert_time
from comove_streams.times import MINUTE, SECOND, datetime_to_timestamp, format_time

API_PATH = "/api/v2/alerts"
# Long enough that a restart of the monitor does not make Alertmanager resolve an active alert.
ALERT_TTL = 30 * MINUTE
# How far the times in a request may be behind Alertmanager's clock. They must never be ahead.
CLOCK_TOLERANCE = 5 * SECOND


class AlertmanagerRoute(Route):
    """Post alerts with labels that are equal across replicas, so Alertmanager deduplicates them.

    Alertmanager has no stateless events, so a notice is an alert that expires after `ALERT_TTL`.
    """

    route_type = "alertmanager"
    ignores_short_episodes = True
    # Alertmanager loses its alerts when it restarts, and expires those that are not resent.
    resend_interval_seconds = 10.0
    # A lower bound of Alertmanager's clock minus the local clock, from the last response.
    _clock_offset = 0

    def accepts(self, alert: Alert) -> bool:
        is_opt_in = alert.name == MONITOR_STARTED
        return super().accepts(alert) and (not is_opt_in or alert.name in self._config.names)

    async def send(self, alerts: Sequence[Alert]) -> None:
        estimated_time = (time.time_ns() + self._clock_offset) // SECOND * SECOND
        server_time = await self._post_alerts(alerts, estimated_time)
        # Alertmanager compares `endsAt` with its own clock, and ignores a future resolution.
        if not server_time - CLOCK_TOLERANCE <= estimated_time <= server_time:
            await self._post_alerts(alerts, server_time)

    async def _post_alerts(self, alerts: Sequence[Alert], now: int) -> int:
        """Post `alerts` as of `now`. Return the response's `Date`, or `now` if it has none."""
        body = json.encode([self._build_payload(alert, now) for alert in alerts])
        headers = await send_request(self._config.url, body)
        try:
            server_time = datetime_to_timestamp(parsedate_to_datetime(headers.get("Date", "")))
        except ValueError, TypeError:
            return now
        self._clock_offset = server_time - time.time_ns()
        return server_time

    def _build_payload(self, alert: Alert, now: int) -> dict[str, Any]:
        # Alertmanager repeats the notification of an active alert for as long as it is resent.
        if time.time_ns() - parse_alert_time(alert.time) > LATE_AFTER_SECONDS * SECOND:
            alert = mark_late(alert)
        page_url = self.public_url or self.listen_url
        labels = {
            "alertname": alert.name,
            "market": alert.market,
            "severity": alert.severity,
            "subject": alert.subject,
            "notice": alert.id if alert.status == "notice" else "",
        }
        annotations = {
            "summary": alert.summary,
            "id": alert.id,
            "title": alert.title,
            "trading_date": alert.trading_date,
            "runbook_url": page_url and build_runbook_url(page_url, alert.name),
        }
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {name: value for name, value in annotations.items() if value},
            # The margin ensures that the start precedes the `endsAt` of any later resolution.
            "startsAt": min(alert.since, format_time(now - CLOCK_TOLERANCE - SECOND)),
            "endsAt": format_time(now if alert.status == "resolved" else now + ALERT_TTL),
        } | ({"generatorURL": build_alert_url(page_url, alert)} if page_url else {})
