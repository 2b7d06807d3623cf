"""Summarize a route's undelivered messages, and select those that the summary replaces."""

import time
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from comove_monitor.alerts.alert import OUTAGE_SUMMARY, Alert
from comove_monitor.alerts.outage_summary import (
    MAX_ALERT_AGE_SECONDS,
    Outage,
    create_outage_summary,
)
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.text import mark_late, parse_alert_time
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.outbox import OutboxMessage
from comove_streams.times import SECOND


class Backlog:
    """The pending `messages` of one market for one route, oldest first."""

    def __init__(self, messages: Sequence[OutboxMessage]) -> None:
        self.messages = messages
        self.alerts = [alert for message in messages for alert in message.alerts]
        self.market_name = self.alerts[0].market
        self._now = time.time()

    def is_overdue(self) -> bool:
        """Return whether a firing or notice has waited for over `MAX_ALERT_AGE_SECONDS`."""
        return any(alert.status != "resolved" for alert in self._get_overdue_alerts())

    def find_expired_ids(self, route: Route) -> set[str]:
        """Find the overdue notices and complete episodes, which a summary replaces."""
        overdue_alerts = self._get_overdue_alerts()
        resolved_ids = {alert.id for alert in self.alerts if alert.status == "resolved"}
        episode_ids = {
            alert.id
            for alert in (self.alerts if route.ignores_short_episodes else overdue_alerts)
            if alert.status == "firing" and alert.id in resolved_ids
        }
        return episode_ids | {
            alert.id
            for alert in overdue_alerts
            if alert.status == "notice" and alert.name != OUTAGE_SUMMARY
        }

    def create_summary(self, store: MarketStore, description: str, route_label: str) -> Alert:
        # An alert that was already late when it was enqueued does not set the outage's start.
        current_alerts = [alert for alert in self.alerts if not alert.evidence.get("late")]
        start = int(self.messages[0].queued_at * SECOND)
        # One nanosecond earlier includes the block that caused the first alert.
        index_start = min([start, *(parse_alert_time(alert.time) - 1 for alert in current_alerts)])
        end = max(start, int(self._now * SECOND))
        outage = Outage(description, start, end, index_start, self.alerts, route_label)
        return create_outage_summary(store, outage)

    def remove_expired(self, expired_ids: Container[str], route: Route) -> list[OutboxMessage]:
        """Return the messages as they must be stored once their summary has been delivered."""
        messages = []
        for message in self.messages:
            alerts = [
                alert
                for alert in message.alerts
                # A firing whose request timed out may have opened an incident.
                if alert.id not in expired_ids
                or (route.opens_incidents and alert.status == "resolved")
            ]
            if self._is_overdue(message):
                # The new queue time prevents a second summary of the same outage.
                messages.append(
                    replace(message, alerts=list(map(mark_late, alerts)), queued_at=self._now)
                )
            else:
                messages.append(replace(message, alerts=alerts))
        return messages

    def _get_overdue_alerts(self) -> list[Alert]:
        overdue_messages = filter(self._is_overdue, self.messages)
        return [alert for message in overdue_messages for alert in message.alerts]

    def _is_overdue(self, message: OutboxMessage) -> bool:
        return self._now - message.queued_at > MAX_ALERT_AGE_SECONDS


def group_by_market(messages: Iterable[OutboxMessage]) -> list[Backlog]:
    messages_by_market = defaultdict(list)
    for message in messages:
        messages_by_market[message.alerts[0].market].append(message)
    return list(map(Backlog, messages_by_market.values()))
