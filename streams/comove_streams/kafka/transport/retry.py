"""The retry loop that the feed, the workers and the producer share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from comove_streams.kafka.transport.client import RETRIABLE_ERRORS, ConnectionConfig
from comove_streams.network import compute_backoff

log = logging.getLogger(__name__)

INITIAL_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 10.0


@dataclass(slots=True)
class RetryLoop:
    """Retries an operation with exponential backoff. `action` names the retry in the log.

    `on_error` receives the description of each transient error, and may raise to end the loop.
    """

    connection: ConnectionConfig
    action: str
    on_error: Callable[[str], None] | None = None
    max_delay: float = MAX_DELAY_SECONDS
    _failure_count: int = field(default=0, init=False)

    def reset_backoff(self) -> None:
        """Record that a long-running operation has made progress."""
        self._failure_count = 0

    async def run[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        """Call `operation` until it returns. Raise `InputError` for a permanent error."""
        while True:
            try:
                return await operation()
            except RETRIABLE_ERRORS as error:
                reason = self.connection.describe_error(error)
            if self.on_error:
                self.on_error(reason)
            self._failure_count += 1
            delay = compute_backoff(self._failure_count, INITIAL_DELAY_SECONDS, self.max_delay)
            log.warning("%s; %s in %.0f s", reason, self.action, delay)
            await asyncio.sleep(delay)
