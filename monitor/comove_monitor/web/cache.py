"""Compute each expensive result once, regardless of the number of clients."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable

from comove_monitor.web.errors import UnavailableError

MAX_ENTRIES = 256
MAX_BYTES = 64 * 2**20
MAX_PENDING_COMPUTATIONS = 32
WAIT_TIMEOUT_SECONDS = 60.0


class ResultCache[T]:
    """A least-recently-used cache. Concurrent requests for one key share its computation."""

    def __init__(self, get_byte_count: Callable[[T], int]) -> None:
        self._get_byte_count = get_byte_count
        self._results: OrderedDict[Hashable, T] = OrderedDict()
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}
        self._byte_count = 0

    async def get_or_compute(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        """Return the result for `key`. After a timeout, its computation continues for a retry."""
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key]
        if (task := self._tasks.get(key)) is None:
            if len(self._tasks) >= MAX_PENDING_COMPUTATIONS:
                raise UnavailableError(
                    f"{MAX_PENDING_COMPUTATIONS} other results are being computed; retry shortly."
                )
            task = self._tasks[key] = asyncio.create_task(self._compute_result(key, compute))
            # Retrieve the exception, which asyncio would log if every request has timed out.
            task.add_done_callback(
                lambda finished_task: finished_task.cancelled() or finished_task.exception()
            )
        await asyncio.wait([task], timeout=WAIT_TIMEOUT_SECONDS)
        if not task.done():
            raise UnavailableError("The result is still being computed; retry shortly.")
        return task.result()

    async def close(self) -> None:
        await cancel_tasks(*self._tasks.values())

    async def _compute_result(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await compute()
        finally:
            del self._tasks[key]
        if (byte_count := self._get_byte_count(result)) <= MAX_BYTES:
            self._results[key] = result
            self._byte_count += byte_count
        while len(self._results) > MAX_ENTRIES or self._byte_count > MAX_BYTES:
            self._byte_count -= self._get_byte_count(self._results.popitem(last=False)[1])
        return result


async def cancel_tasks(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
