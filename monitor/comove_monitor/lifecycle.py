"""Run a long-lived coroutine until a signal arrives, and unwrap the errors of its tasks."""

import asyncio
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def unwrap_exception_group() -> Iterator[None]:
    """Raise the first leaf exception of a `TaskGroup`'s exception group in place of the group."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


def run_until_signal(coroutine: Coroutine[Any, Any, None], stop_event: asyncio.Event) -> None:
    """Run `coroutine`, and set `stop_event` on SIGINT or SIGTERM.

    A second signal of the same type terminates the process immediately.
    """

    async def run_with_signal_handlers() -> None:
        loop = asyncio.get_running_loop()

        def handle_signal(signal_number: int, _: object) -> None:
            signal.signal(signal_number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop_event.set)

        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, handle_signal)
        await coroutine

    asyncio.run(run_with_signal_handlers())
