"""Detect an idle feed and jumps of the system clock.

Both use wall time, because monotonic time does not advance during a system suspend.
"""

import time

# While heartbeats arrive, the timeout for trades is this multiple of the idle timeout.
TRADE_TIMEOUT_FACTOR = 10
MAX_BACKWARD_STEP_SECONDS = 1.0


class IdleTimer:
    """Measures the time since the last data, for comparison with `timeout_seconds`."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._last_trade_time = self._last_data_time = time.time()

    @property
    def idle_seconds(self) -> float:
        """The time without any data, or the scaled time without trades if that is longer."""
        now = time.time()
        return max(now - self._last_data_time, (now - self._last_trade_time) / TRADE_TIMEOUT_FACTOR)

    def reset(self) -> None:
        self._last_trade_time = self._last_data_time = time.time()

    def record_heartbeat(self) -> None:
        self._last_data_time = time.time()


class ClockJumpDetector:
    """Detects a system suspend or a clock step between two polls."""

    def __init__(self, max_interval_seconds: float) -> None:
        self._max_interval_seconds = max_interval_seconds
        self._last_poll_time = time.time()

    def reset(self) -> None:
        self._last_poll_time = time.time()

    def measure_jump(self) -> float:
        """Return the signed seconds since the last poll if they indicate a jump, otherwise 0."""
        now = time.time()
        elapsed, self._last_poll_time = now - self._last_poll_time, now
        is_normal = -MAX_BACKWARD_STEP_SECONDS <= elapsed <= self._max_interval_seconds
        return 0.0 if is_normal else elapsed
