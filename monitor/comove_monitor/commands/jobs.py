"""Run the long-lived coroutine of `feed` or `reduce`."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from comove_monitor.lifecycle import run_until_signal, unwrap_exception_group


def run_cancellable_job(job: Coroutine[Any, Any, None]) -> None:
    """Run `job` until it returns, or cancel it on SIGINT or SIGTERM."""
    stop_event = asyncio.Event()

    async def run_until_stopped() -> None:
        with unwrap_exception_group():
            async with asyncio.TaskGroup() as tasks:
                task = tasks.create_task(job)
                task.add_done_callback(lambda _: stop_event.set())
                await stop_event.wait()
                task.cancel()

    run_until_signal(run_until_stopped(), stop_event)
