"""Run a query on the live state of a market, or on its state at a past block."""

import asyncio
import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.store.queries import find_block_end, get_first_block_end, get_reading
from comove_monitor.web.cache import cancel_tasks
from comove_monitor.web.errors import ApiError, NotFoundError, TooLargeError, UnavailableError
from comove_monitor.web.schema.responses import BlockResponse
from comove_monitor.web.state.queries import query_block_count
from comove_monitor.web.state.replay import INITIAL_CHECKPOINT_INTERVAL, ReplaySource, run_query
from comove_monitor.web.worker import WorkerProcess
from comove_streams.times import MAX_TIMESTAMP, format_time

# A replay stores a second copy of the rolling matrices: 84 bytes per pair, or 525 MB at this size.
MAX_REPLAY_SYMBOLS = 2_500
# A reading's index has eight significant digits.
_INDEX_TOLERANCE = 1e-7


@dataclass(frozen=True, slots=True)
class BlockRef:
    """A reference to a market's block. It is a cache key: equal keys imply equal results.

    Attributes:
        end: The block's end, or None for the live state, whose block can change at any time.
        version: Changes whenever the result for the same `end` can.
    """

    market: MarketRunner
    end: int | None
    version: Hashable


@dataclass(frozen=True, slots=True)
class QueryResult[T]:
    """A query's `value` at the block that ends at `end`, which is None without any block."""

    market_name: str
    end: int | None
    is_exact: bool
    value: T

    @property
    def time(self) -> str | None:
        return None if self.end is None else format_time(self.end)

    def create_response[R: BlockResponse](
        self, response_class: Callable[..., R], *fields: Any
    ) -> R:
        return response_class(self.market_name, self.time, self.is_exact, *fields)


def get_live_block_ref(market: MarketRunner) -> BlockRef:
    # A recomputation with older history changes the index, but not the last block.
    return BlockRef(
        market, None, (market.status.last_block_end, market.status.reading.get("index"))
    )


def is_restoring(market: MarketRunner) -> bool:
    """Return whether the pipeline does not yet include the blocks stored by an earlier run."""
    has_no_status = market.status.last_block_end is None and market.last_end is not None
    return bool(market.recompute_progress) or has_no_status


def require_block_end(market: MarketRunner, time: int | None) -> int:
    """Return the end of the last stored block that ends by `time`, or raise `NotFoundError`."""
    if (end := find_block_end(market.store, MAX_TIMESTAMP if time is None else time)) is not None:
        return end
    if (first_end := get_first_block_end(market.store)) is None:
        raise NotFoundError("The market has no block yet.")
    raise NotFoundError(f"The first stored block ends later, at {format_time(first_end)}.")


class StateReader:
    """Past states are computed in `worker`, and use neither the event loop nor an engine."""

    def __init__(self, worker: WorkerProcess) -> None:
        self._worker = worker
        # A closing block waits for at most one query.
        self._engine_lock = asyncio.Lock()
        self._indexing_tasks: dict[str, asyncio.Task[None]] = {}
        self._indexed_counts: dict[str, int] = {}

    async def resolve_block_ref(self, market: MarketRunner, time: int | None) -> BlockRef:
        """Return the last block that ends by `time`, or the live state if `time` is None."""
        if is_restoring(market):
            raise UnavailableError("The market is loading its stored blocks; retry shortly.")
        if time is None:
            return get_live_block_ref(market)
        end = await asyncio.to_thread(require_block_end, market, time)
        first_end = await asyncio.to_thread(get_first_block_end, market.store)
        reading = await asyncio.to_thread(get_reading, market.store, end)
        return BlockRef(market, end, (first_end, reading.get("index")))

    async def run_query[T](
        self, block_ref: BlockRef, query: Callable[..., T], *arguments: Any
    ) -> QueryResult[T]:
        """Return `query(state, *arguments)`, where `state` is a `MarketState`."""
        market = block_ref.market

        def query_live_state() -> QueryResult[T] | None:
            if block_ref.end not in (None, market.last_end):
                return None
            value = query(market.engine.pipeline, *arguments)
            return QueryResult(market.name, market.last_end, True, value)

        if block_ref.end in (None, market.last_end):
            async with self._engine_lock:
                if result := await market.run_on_engine_thread(query_live_state):
                    return result
        assert block_ref.end is not None
        return await self.run_past_query(market, block_ref.end, query, *arguments)

    async def run_past_query[T](
        self, market: MarketRunner, end: int, query: Callable[..., T], *arguments: Any
    ) -> QueryResult[T]:
        """Return `query(state, *arguments)`, where `state` is a `ReplayedState`."""
        source = await asyncio.to_thread(_create_source, market, end)
        while True:
            result = await self._worker.call_function(run_query, source, end, query, *arguments)
            indexed_count = max(self._indexed_counts.get(market.name, 0), result.block_count)
            self._indexed_counts[market.name] = indexed_count
            if result.value is not None:
                break
        # The index starts at 100, so it matches only if both started at the same block.
        index = (await asyncio.to_thread(get_reading, market.store, end)).get("index") or 0
        is_exact = math.isclose(index, 100 * math.exp(result.log_index), rel_tol=_INDEX_TOLERANCE)
        return QueryResult(market.name, end, is_exact, result.value)

    def start_indexing(self, market: MarketRunner, warm_up: Callable[[], None]) -> int:
        """Create the checkpoints in the background, and return how many blocks they cover.

        The worker calls `warm_up` first.
        """
        if not self._worker.is_running:
            self._indexed_counts.clear()
        task = self._indexing_tasks.get(market.name)
        if task is None or task.done():
            task = asyncio.create_task(self._index_blocks(market, warm_up))
            self._indexing_tasks[market.name] = task
        return self._indexed_counts.get(market.name, 0)

    async def close(self) -> None:
        await cancel_tasks(*self._indexing_tasks.values())

    async def _index_blocks(self, market: MarketRunner, warm_up: Callable[[], None]) -> None:
        # A request for a past time reports the same error to its client.
        with suppress(ApiError):
            await self._worker.call_function(warm_up)
            if market.last_end is not None:
                await self.run_past_query(market, market.last_end, query_block_count)


def is_indexed(indexed_count: int, block_count: int) -> bool:
    return indexed_count > 0 and block_count - indexed_count < INITIAL_CHECKPOINT_INTERVAL


def _create_source(market: MarketRunner, end: int) -> ReplaySource:
    readings = (get_reading(market.store, end), market.status.reading)
    if max(reading.get("symbols") or 0 for reading in readings) > MAX_REPLAY_SYMBOLS:
        raise TooLargeError(
            f"A past time needs a market of at most {MAX_REPLAY_SYMBOLS:,} symbols."
        )
    # The replay uses none of these, and the worker may be unable to import a user's detector.
    settings = replace(
        market.engine.settings,
        plugins=(),
        thresholds={},
        sectors={},
        prior=None,
        daily_history=None,
    )
    first_end = get_first_block_end(market.store) or end
    return ReplaySource(market.store.database.path.parent, market.name, settings, first_end)
