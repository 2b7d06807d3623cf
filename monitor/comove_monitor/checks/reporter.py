"""Run the steps of a check against a deadline, and print their results."""

import asyncio
from collections.abc import Awaitable

from comove_monitor.alerts.routes.base import DeliveryError
from comove_monitor.output.console import escape_control_characters
from comove_streams.errors import InputError, VenueError
from comove_streams.venues.base import RequestRejectedError, RetryableError

EXIT_OK, EXIT_FAILED, EXIT_INVALID_CONFIG = 0, 1, 2


class CheckError(Exception):
    """A step completed with a result that indicates an error."""


_EXPECTED_ERRORS = (
    CheckError,
    InputError,
    VenueError,
    RetryableError,
    RequestRejectedError,
    DeliveryError,
)


class CheckReporter:
    """Print one line for each step, and track the worst exit status."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.exit_status = EXIT_OK
        self._start_time = asyncio.get_running_loop().time()

    def print_result(self, result: str, step_name: str, detail: str) -> None:
        print(escape_control_characters(f"{result:<8}{step_name}: {detail}"), flush=True)

    async def run_step(
        self, name: str, step: Awaitable[str], timeout_fraction: float | None = 1.0
    ) -> bool:
        """Await `step`, which returns its detail, and return whether it succeeded.

        It fails once `timeout_fraction` of `timeout` has elapsed since the check began.
        """
        deadline = timeout_fraction and self._start_time + timeout_fraction * self.timeout
        try:
            async with asyncio.timeout_at(deadline):
                self.print_result("ok", name, await step)
                return True
        except TimeoutError:
            detail, status = "timed out; increase --seconds", EXIT_FAILED
        except _EXPECTED_ERRORS as error:
            detail = str(error)
            status = EXIT_INVALID_CONFIG if isinstance(error, InputError) else EXIT_FAILED
        self.print_result("FAILED", name, detail)
        self.exit_status = max(self.exit_status, status)
        return False

    @property
    def is_expired(self) -> bool:
        return asyncio.get_running_loop().time() >= self._start_time + self.timeout
