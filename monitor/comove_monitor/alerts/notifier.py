"""Enqueue alerts for delivery, deduplicated against those already enqueued."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence

from msgspec import convert
from msgspec.structs import replace

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.text import LATE_AFTER_SECONDS, mark_late, parse_alert_time
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.outbox import Outbox
from comove_monitor.store.schema import ACTIVE_ALERTS_KEY, RECIPIENTS_KEY, RESOLVED_IDS_KEY
from comove_streams.feed import Clock
from comove_streams.times import SECOND

MAX_RESOLVED_IDS = 1_000


def enqueue_alerts(outbox: Outbox, routes: Sequence[Route], alerts: Sequence[Alert]) -> None:
    """Enqueue one market's `alerts` for each route that accepts them."""
    for route in routes:
        _enqueue_messages(
            outbox, route.key, list(filter(route.accepts, alerts)), route.merges_alerts
        )


def _enqueue_messages(outbox: Outbox, route_key: str, alerts: list[Alert], merge: bool) -> None:
    for message in [alerts] if merge and alerts else ([alert] for alert in alerts):
        outbox.enqueue(route_key, message)


class Notifier:
    """Enqueue each of one market's firings and resolutions once. Call it inside a transaction.

    `active_alerts` contains, by `Alert.key`, the firings that were enqueued and have no resolution
    yet. `get_clock` returns the clock on which the alerts' times are measured.
    """

    def __init__(
        self, store: MarketStore, routes: Sequence[Route], get_clock: Callable[[], Clock] = Clock
    ) -> None:
        self._get_clock = get_clock
        self.active_alerts = convert(store.get_metadata(ACTIVE_ALERTS_KEY) or {}, dict[str, Alert])
        self._store = store
        self._routes = routes
        # Format 1 did not record the recipients.
        self._recipients: dict[str, list[str]] = {
            key: self._find_route_keys(firing) for key, firing in self.active_alerts.items()
        } | (store.get_metadata(RECIPIENTS_KEY) or {})
        self._resolved_ids: list[str] = store.get_metadata(RESOLVED_IDS_KEY) or []

    def set_routes(self, routes: Sequence[Route]) -> None:
        """Use `routes` from now on, and enqueue the active alerts for those that lack them."""
        self._routes = routes
        self.notify_alerts(list(self.active_alerts.values()))

    def notify_alerts(self, alerts: Sequence[Alert]) -> None:
        """Enqueue the notices in `alerts`, and each transition for the routes that lack it.

        A resolution is sent to the routes that received its firing, regardless of their filters.
        """
        active_alerts, recipients = dict(self.active_alerts), dict(self._recipients)
        resolved_ids, alerts_by_route_key = list(self._resolved_ids), defaultdict(list)
        for alert in alerts:
            if alert.status == "notice":
                outgoing, route_keys = alert, self._find_route_keys(alert)
            elif alert.status == "firing":
                outgoing = active_alerts.get(alert.key) or _assign_unused_id(alert, resolved_ids)
                active_alerts[alert.key] = outgoing
                notified_keys = recipients.get(alert.key, [])
                route_keys = [k for k in self._find_route_keys(outgoing) if k not in notified_keys]
                recipients[alert.key] = notified_keys + route_keys
            elif firing := active_alerts.pop(alert.key, None):
                # After a recomputation, the episode's id may differ from the one that was sent.
                outgoing, route_keys = alert.link_to_firing(firing), recipients.pop(alert.key)
                resolved_ids.append(firing.id)
            else:
                continue
            for route_key in route_keys:
                alerts_by_route_key[route_key].append(self._mark_if_late(outgoing))
        outbox = Outbox(self._store.database)
        merging_keys = {route.key for route in self._routes if route.merges_alerts}
        for route_key, route_alerts in alerts_by_route_key.items():
            _enqueue_messages(outbox, route_key, route_alerts, route_key in merging_keys)
        if (active_alerts, recipients) != (self.active_alerts, self._recipients):
            self._store.set_metadata(ACTIVE_ALERTS_KEY, active_alerts)
            self._store.set_metadata(RECIPIENTS_KEY, recipients)
            self.active_alerts, self._recipients = active_alerts, recipients
        if resolved_ids != self._resolved_ids:
            self._resolved_ids = resolved_ids[-MAX_RESOLVED_IDS:]
            self._store.set_metadata(RESOLVED_IDS_KEY, self._resolved_ids)

    def resolve_active_alerts(self, time: str, summary: str) -> None:
        """Resolve every active alert at its receivers. The stored alerts do not change."""
        firings = self.active_alerts.values()
        self.notify_alerts([create_resolution(each, time, summary) for each in firings])

    def reconcile_alerts(
        self, latest_alerts: Mapping[str, Alert], time: str, notices: Sequence[Alert] = ()
    ) -> None:
        """Make `active_alerts` match `latest_alerts` after blocks that notified nothing.

        An active alert that a recomputation removed is resolved at `time`. `notices` are sent
        first, in the same message where a route merges alerts.
        """
        resolutions = []
        for key, firing in self.active_alerts.items():
            latest = latest_alerts.get(key)
            if not latest or (latest.status == "resolved" and latest.time < firing.since):
                summary = "It does not fire after the readings were recomputed."
                resolutions.append(create_resolution(firing, time, summary))
            # The notified episode may have ended and a new one begun, both without notification.
            elif latest.since > firing.since and (
                stored := self._store.get_alert(firing.id, "resolved")
            ):
                resolutions.append(stored)
        self.notify_alerts([*notices, *resolutions, *latest_alerts.values()])

    def _find_route_keys(self, alert: Alert) -> list[str]:
        return [route.key for route in self._routes if route.accepts(alert)]

    def _mark_if_late(self, alert: Alert) -> Alert:
        clock = self._get_clock()
        age = clock.now() - parse_alert_time(alert.time)
        is_late = age > clock.scale_duration(int(LATE_AFTER_SECONDS * SECOND))
        return mark_late(alert) if is_late else alert


def _assign_unused_id(firing: Alert, resolved_ids: Container[str]) -> Alert:
    """Rehash the id of a `firing` that is active again, or receivers discard it as a duplicate."""
    alert_id = firing.id
    while alert_id in resolved_ids:
        alert_id = hashlib.sha256(alert_id.encode()).hexdigest()[: len(alert_id)]
    return replace(firing, id=alert_id)


def create_resolution(firing: Alert, time: str, summary: str) -> Alert:
    """Resolve `firing` at `time`, without any of its figures."""
    return replace(
        firing,
        status="resolved",
        time=time,
        summary=summary,
        evidence={},
        title="",
        trading_date="",
    )
