"""A persistent FIFO queue of undelivered messages for each route."""

import time
from collections.abc import Iterable, Sequence

from msgspec import Struct, json

from comove_monitor.alerts.alert import Alert
from comove_monitor.store.database import Database


class OutboxMessage(Struct, frozen=True):
    """Alerts of one market that are sent together. `queued_at` is in seconds since the epoch."""

    position: int
    queued_at: float
    alerts: list[Alert]


class Outbox:
    """The queues of all routes. A `route_key` is a hash, because the URL may be a secret."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def enqueue(self, route_key: str, alerts: Sequence[Alert]) -> None:
        statement = "INSERT INTO outbox (route, queued, alerts) VALUES (?, ?, ?)"
        self.database.execute(statement, route_key, time.time(), json.encode(alerts))

    def get_route_keys(self) -> set[str]:
        """Return the keys of the routes that have pending messages."""
        return {key for (key,) in self.database.execute("SELECT DISTINCT route FROM outbox")}

    def get_pending(self, route_key: str) -> list[OutboxMessage]:
        """Return the route's messages, oldest first."""
        statement = "SELECT position, queued, alerts FROM outbox WHERE route = ? ORDER BY position"
        return [
            OutboxMessage(position, queued_at, json.decode(alerts, type=list[Alert]))
            for position, queued_at, alerts in self.database.execute(statement, route_key)
        ]

    def delete_message(self, position: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE position = ?", position)

    def update_messages(self, messages: Iterable[OutboxMessage]) -> None:
        """Overwrite each message, or delete it if it has no alerts. Call this in a transaction."""
        statement = "UPDATE outbox SET queued = ?, alerts = ? WHERE position = ?"
        for message in messages:
            if message.alerts:
                alerts = json.encode(message.alerts)
                self.database.execute(statement, message.queued_at, alerts, message.position)
            else:
                self.delete_message(message.position)
