"""Deliver one route's messages from the outbox, at least once and in order."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.backlog import Backlog, group_by_market
from comove_monitor.alerts.routes.base import DeliveryError, Route
from comove_monitor.alerts.text import LATE_AFTER_SECONDS, format_alert_names, mark_late
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.outbox import Outbox, OutboxMessage
from comove_streams.network import compute_backoff

logger = logging.getLogger(__name__)

MAX_RETRY_DELAY_SECONDS = 60.0
# After this many rejections, a message no longer blocks the later ones.
MAX_REJECTIONS = 5


class DeliveryWorker:
    """Send the pending messages of `route`, and retry failures with exponential backoff.

    A message is dequeued only when the receiver has accepted it, or an `OutageSummary` that
    lists its alerts. Set `wake_event` after enqueuing a message. `get_active_alerts` returns the
    alerts to resend periodically if the route has a `resend_interval_seconds`.
    """

    def __init__(
        self, route: Route, outbox: Outbox, get_active_alerts: Callable[[], list[Alert]]
    ) -> None:
        self.route = route
        self.wake_event = asyncio.Event()
        self.pending_count = 0
        self.is_failing = False
        self.result_counts = {"sent": 0, "failed": 0, "expired": 0, "rejected": 0}
        self._outbox = outbox
        self._get_active_alerts = get_active_alerts
        # Both are keyed by the message's position.
        self._rejection_counts: Counter[int] = Counter()
        self._summarized_positions: set[int] = set()

    async def run(self) -> None:
        """Deliver messages until cancelled."""
        failure_count = 0
        while True:
            self.wake_event.clear()
            try:
                await self._deliver_pending_messages()
            except DeliveryError as error:
                failure_count += 1
                await self._wait_before_retry(error, failure_count)
                continue
            self.is_failing, failure_count = False, 0
            with suppress(TimeoutError):
                async with asyncio.timeout(self.route.resend_interval_seconds):
                    await self.wake_event.wait()

    async def _deliver_pending_messages(self) -> None:
        """Make one pass over the queue. Raise `DeliveryError` if any message remains."""
        rejection = None
        if messages := await self._load_messages():
            for backlog in group_by_market(messages):
                await self._summarize_backlog(backlog)
            rejection = await self._deliver_messages(await self._load_messages())
        if self.route.resend_interval_seconds and (
            alerts := list(filter(self.route.accepts, self._get_active_alerts()))
        ):
            await self.route.send(alerts)
        if rejection:
            raise rejection

    async def _load_messages(self) -> list[OutboxMessage]:
        messages = await asyncio.to_thread(self._outbox.get_pending, self.route.key)
        self.pending_count = len(messages)
        return messages

    async def _deliver_messages(self, messages: Sequence[OutboxMessage]) -> DeliveryError | None:
        """Send `messages` in order. Return the last rejection of a message that was skipped."""
        rejection = None
        # A resolution must not be delivered before its firing.
        blocked_ids: set[str] = set()
        for message in messages:
            alert_ids = {alert.id for alert in message.alerts}
            if alert_ids.isdisjoint(blocked_ids):
                if (error := await self._deliver_message(message)) is None:
                    continue
                rejection = error
            blocked_ids |= alert_ids
        return rejection

    async def _deliver_message(self, message: OutboxMessage) -> DeliveryError | None:
        """Send and delete `message`, or return its rejection if later messages may bypass it."""
        is_late = time.time() - message.queued_at > LATE_AFTER_SECONDS
        try:
            await self.route.send([mark_late(a) if is_late else a for a in message.alerts])
            self.result_counts["sent"] += 1
        except DeliveryError as error:
            if not error.is_rejection:
                raise
            self._rejection_counts[message.position] += 1
            if self._rejection_counts[message.position] < MAX_REJECTIONS:
                raise
            if message.position not in self._summarized_positions:
                return error
            self.result_counts["rejected"] += 1
            names = format_alert_names(message.alerts)
            logger.error(
                "%s rejects %s (%s), and received an OutageSummary instead",
                *(self.route.label, names, error),
            )
        await asyncio.to_thread(self._outbox.delete_message, message.position)
        self._clear_message_state(message.position)
        self.pending_count -= 1
        return None

    async def _summarize_backlog(self, backlog: Backlog) -> None:
        """Send an `OutageSummary` if `backlog` is overdue or has a repeatedly rejected message."""
        rejected_positions = {
            message.position
            for message in backlog.messages
            if self._rejection_counts[message.position] >= MAX_REJECTIONS
        } - self._summarized_positions
        expired_ids = backlog.find_expired_ids(self.route)
        if not (rejected_positions or expired_ids or backlog.is_overdue()):
            return
        label = self.route.label
        description = f"{label} {'rejected' if rejected_positions else 'did not receive'} alerts"
        store = await asyncio.to_thread(MarketStore, self._outbox.database, backlog.market_name)
        summary = await asyncio.to_thread(backlog.create_summary, store, description, label)
        try:
            await self.route.send([summary])
        except DeliveryError as error:
            if not error.is_rejection:
                raise
            # The receiver may still accept the messages themselves.
            self.result_counts["failed"] += 1
            return
        logger.warning("%s: %s", backlog.market_name, summary.summary)
        messages = backlog.remove_expired(expired_ids, self.route)
        await asyncio.to_thread(self._store_summary, store, summary, messages)
        self.result_counts["sent"] += 1
        self.result_counts["expired"] += len(expired_ids)
        self._summarized_positions |= rejected_positions
        for message in messages:
            if not message.alerts:
                self._clear_message_state(message.position)

    def _store_summary(
        self, store: MarketStore, summary: Alert, messages: Sequence[OutboxMessage]
    ) -> None:
        with store.database.transaction():
            store.add_alerts([summary])
            self._outbox.update_messages(messages)

    def _clear_message_state(self, position: int) -> None:
        del self._rejection_counts[position]
        self._summarized_positions.discard(position)

    async def _wait_before_retry(self, error: DeliveryError, failure_count: int) -> None:
        self.is_failing = True
        self.result_counts["failed"] += 1
        delay = max(error.retry_after, compute_backoff(failure_count, 1, MAX_RETRY_DELAY_SECONDS))
        logger.warning(
            "Cannot deliver to %s (%s); retrying in %.0f s", self.route.label, error, delay
        )
        await asyncio.sleep(delay)
