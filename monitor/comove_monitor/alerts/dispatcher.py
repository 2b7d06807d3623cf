"""Run one delivery worker for each route, and replace the routes at run time."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.backlog import group_by_market
from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.alerts.notifier import Notifier, enqueue_alerts
from comove_monitor.alerts.routes.base import Route
from comove_monitor.store.market_store import MarketStore, get_market_names
from comove_monitor.store.outbox import Outbox
from comove_streams.times import SECOND, format_time

logger = logging.getLogger(__name__)

FLUSH_TIMEOUT_SECONDS = 3.0
FLUSH_POLL_INTERVAL_SECONDS = 0.05


class Dispatcher:
    """Deliver the messages in `outbox`. Call its methods on the event loop.

    `workers` is updated in place, so a reference to it remains valid.
    """

    def __init__(
        self,
        outbox: Outbox,
        routes: Sequence[Route],
        market_names: Collection[str],
        get_active_alerts: Callable[[], list[Alert]],
    ) -> None:
        self.workers: list[DeliveryWorker] = []
        self._outbox = outbox
        self._market_names = market_names
        self._get_active_alerts = get_active_alerts
        self._routes_changed = asyncio.Event()
        self.replace_routes(routes)

    @property
    def is_delivering(self) -> bool:
        return not any(worker.is_failing for worker in self.workers)

    def replace_routes(self, routes: Sequence[Route]) -> None:
        """Use `routes` from now on. One whose URL is unchanged retains its worker and counters."""
        workers = {worker.route.key: worker for worker in self.workers}
        self.workers.clear()
        for route in routes:
            worker = workers.get(route.key) or DeliveryWorker(
                route, self._outbox, self._get_active_alerts
            )
            worker.route = route
            self.workers.append(worker)
        self._routes_changed.set()

    async def run(self) -> None:
        """Run one task for each worker, until cancelled."""
        await asyncio.to_thread(self._resolve_unwatched_markets, self._get_routes())
        tasks: dict[DeliveryWorker, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while await self._routes_changed.wait():
                self._routes_changed.clear()
                for worker in tasks.keys() - self.workers:
                    tasks.pop(worker).cancel()
                for worker in self.workers:
                    if worker not in tasks:
                        tasks[worker] = group.create_task(worker.run())
                await asyncio.to_thread(self._report_removed_routes, self._get_routes())
                self.wake_workers()

    def send_notice(self, notice: Alert) -> None:
        """Enqueue `notice` without storing it in the alert history."""
        enqueue_alerts(self._outbox, self._get_routes(), [notice])
        self.wake_workers()

    def wake_workers(self) -> None:
        for worker in self.workers:
            worker.wake_event.set()

    async def flush_outbox(self) -> None:
        """Wait briefly for the healthy routes. Undelivered messages are sent after a restart."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_TIMEOUT_SECONDS):
                while self._outbox.get_route_keys() & {
                    worker.route.key for worker in self.workers if not worker.is_failing
                }:
                    self.wake_workers()
                    await asyncio.sleep(FLUSH_POLL_INTERVAL_SECONDS)

    def _get_routes(self) -> list[Route]:
        return [worker.route for worker in self.workers]

    def _resolve_unwatched_markets(self, routes: Sequence[Route]) -> None:
        """Resolve the active alerts of each stored market that is not in `market_names`."""
        database, now = self._outbox.database, format_time(time.time_ns() // SECOND * SECOND)
        summary = "comove no longer watches this market, so the state of this alert is unknown."
        for name in get_market_names(database):
            if name not in self._market_names:
                with database.transaction():
                    notifier = Notifier(MarketStore(database, name), routes)
                    notifier.resolve_active_alerts(now, summary)

    def _report_removed_routes(self, routes: Sequence[Route]) -> None:
        """Notify `routes` once of the alerts that are queued for an unconfigured URL."""
        for route_key in self._outbox.get_route_keys() - {route.key for route in routes}:
            for backlog in group_by_market(self._outbox.get_pending(route_key)):
                if backlog.market_name not in self._market_names:
                    continue
                store = MarketStore(self._outbox.database, backlog.market_name)
                description = "A route that was removed did not receive alerts"
                summary = backlog.create_summary(store, description, "removed route")
                alert_ids = {alert.id for alert in backlog.alerts if alert.status != "resolved"}
                if summary.severity == "info" or alert_ids <= _get_summarized_ids(store, summary):
                    continue
                logger.warning("%s: %s", backlog.market_name, summary.summary)
                with store.database.transaction():
                    store.add_alerts([summary])
                    enqueue_alerts(self._outbox, routes, [summary])


def _get_summarized_ids(store: MarketStore, summary: Alert) -> set[str]:
    """Return the ids of the alerts in the stored summaries that have the key of `summary`."""
    return {
        entry["id"]
        for stored in store.get_alerts()
        if stored.key == summary.key
        for entry in stored.evidence["alerts"]
    }
