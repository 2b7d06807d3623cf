"""Wait for a condition."""

import time

TIMEOUT_SECONDS = 120


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    """Poll `condition` and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return value
