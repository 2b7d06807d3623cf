"""Render figures and replay stored blocks in a worker process.

At 2,000 symbols a figure renders for seconds, mostly in code that holds the GIL. On a thread, it
would delay blocks and scrapes.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from comove_monitor.web.errors import ApiError, UnavailableError

logger = logging.getLogger(__name__)

CALL_TIMEOUT_SECONDS = 300.0
IDLE_TIMEOUT_SECONDS = 120.0
WORKER_NICENESS = 10


class WorkerProcess:
    """Call one function at a time, in a process that starts on demand and stops when idle."""

    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._lock = asyncio.Lock()

    @property
    def is_running(self) -> bool:
        return self._executor is not None

    async def call_function[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, or re-raise its `ApiError`.

        Any other failure raises `UnavailableError`, and the next call starts a new process.
        """
        loop = asyncio.get_running_loop()
        async with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                # Unlike "forkserver", "spawn" leaves no server process after the worker stops.
                self._executor = self._executor or ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _initialize_worker
                )
                async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                    return await loop.run_in_executor(self._executor, function, *arguments)
            except ApiError:
                raise
            except Exception as error:
                self.close()
                logger.warning("The worker process failed in %s (%r)", function.__name__, error)
                raise UnavailableError("The worker process failed; the log says why.") from error
            finally:
                self._idle_timer = loop.call_later(IDLE_TIMEOUT_SECONDS, self.close)

    def close(self) -> None:
        """Kill the worker, if one is running."""
        executor, self._executor = self._executor, None
        if executor:
            executor.kill_workers()


def _initialize_worker() -> None:
    # Ctrl-C reaches the whole process group, but only the monitor stops the worker.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(WORKER_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the monitor does. The executor would orphan the worker after a SIGKILL."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
