"""Limit the rate of REST requests to a venue."""

import asyncio
import time
from collections import defaultdict


class RateLimiter:
    """Spaces requests evenly, and suspends them when the venue requests a delay."""

    def __init__(self) -> None:
        self._next_request_time = 0.0
        self._suspended_until = 0.0

    @property
    def remaining_suspension_seconds(self) -> float:
        return max(0.0, self._suspended_until - time.monotonic())

    def suspend_requests(self, seconds: float) -> None:
        self._suspended_until = max(self._suspended_until, time.monotonic() + seconds)

    async def acquire_slot(self, interval_seconds: float, max_suspension_seconds: float) -> bool:
        """Wait until a request may be sent, and reserve `interval_seconds` before the next one.

        Return False if requests are suspended for more than `max_suspension_seconds`.
        """
        while self.remaining_suspension_seconds <= max_suspension_seconds:
            now = time.monotonic()
            slot_time = max(now, self._next_request_time, self._suspended_until)
            self._next_request_time = slot_time + interval_seconds
            await asyncio.sleep(slot_time - now)
            # Another request may have caused a suspension during the sleep.
            if self._suspended_until <= slot_time:
                return True
        return False


class RateLimiterRegistry:
    """One limiter per REST URL. Venues limit by IP address, so markets on a venue must share it."""

    def __init__(self) -> None:
        self._limiters: defaultdict[str, RateLimiter] = defaultdict(RateLimiter)

    def get_limiter(self, rest_url: str) -> RateLimiter:
        return self._limiters[rest_url]
