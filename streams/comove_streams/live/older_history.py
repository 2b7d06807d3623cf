"""Load the history before a market's first stored block, while the market is already live."""

import asyncio
import logging
import time
from collections.abc import Sequence

import msgspec
import numpy as np

from comove_streams.block_grid import BlockGrid
from comove_streams.feed import FeedStatus, HistorySink
from comove_streams.live.backfill import CandleLoader
from comove_streams.live.block_closer import HISTORY_TIMEOUT_SECONDS, RETRY_DELAY_SECONDS
from comove_streams.live.rest import REQUEST_ERRORS, RestClient
from comove_streams.network import compute_backoff
from comove_streams.times import MAX_TIMESTAMP, format_time
from comove_streams.types import Block
from comove_streams.venues.base import RequestRejectedError

log = logging.getLogger(__name__)

# Enough blocks to fill every field of a reading.
RECENT_BLOCK_COUNT = 720
MAX_RETRY_DELAY_SECONDS = 300.0
HISTORY_REQUEST_KEY = "older_history"


class HistoryRequest(msgspec.Struct):
    """The time and symbols of a first start. It is stored until the older history is in effect."""

    time: int
    symbols: list[str]


def find_recent_start(grid: BlockGrid, history_start: int, now: int) -> int:
    """Return the time after which `RECENT_BLOCK_COUNT` blocks end, but at least `history_start`."""
    duration = (RECENT_BLOCK_COUNT + 1) * grid.length
    while True:
        start = max(now - duration, history_start)
        if len(ends := grid.list_ends(start, now, MAX_TIMESTAMP)) > RECENT_BLOCK_COUNT:
            return ends[-RECENT_BLOCK_COUNT - 1]
        if start == history_start:
            return start
        duration *= 2


class OlderHistoryLoader:
    """Stores pages newest first, so that the stored blocks are consecutive at any interruption."""

    def __init__(
        self, rest: RestClient, grid: BlockGrid, status: FeedStatus, request: HistoryRequest
    ) -> None:
        self._loader = CandleLoader(rest, grid)
        self._venue_name = rest.venue.name
        self._grid = grid
        self._status = status
        self._request = request
        self._failing_since: float | None = None

    async def load_history(self, sink: HistorySink, start: int) -> None:
        """Store the blocks from `start` to the first stored one, then recompute the results."""
        pages = self._list_pages(start, await sink.get_first_end() - 1)
        completed, total = 0, sum(map(len, pages))
        log.info("%s: loading %d older blocks in the background", self._venue_name, total)
        self._status.older_history_progress = (completed, total)
        # The loader finds each symbol's listing time from the first page that it fetches.
        oldest_blocks = await self._fetch_blocks(pages[0]) if pages else []
        empty_blocks: list[Block] = []
        for ends in reversed(pages):
            blocks = oldest_blocks if ends is pages[0] else await self._fetch_blocks(ends)
            blocks += empty_blocks
            # Empty blocks are stored only once an older block has prices.
            index = next((i for i, block in enumerate(blocks) if block.symbols), len(blocks))
            empty_blocks = blocks[:index]
            await sink.insert_blocks(blocks[index:])
            completed += len(ends)
            self._status.older_history_progress = (completed, total)
        await sink.recompute_results({HISTORY_REQUEST_KEY: b"null"})
        self._status.older_history_progress = None

    def _list_pages(self, after: int, until: int) -> list[list[int]]:
        pages = []
        while ends := self._loader.list_page_ends(after, until):
            pages.append(ends)
            after = ends[-1]
        return pages

    async def _fetch_blocks(self, ends: Sequence[int]) -> list[Block]:
        """Retry until the page loads. After `HISTORY_TIMEOUT_SECONDS`, omit the failing symbols."""
        request, failure_count = self._request, 0
        while True:
            elapsed_seconds = time.monotonic() - (self._failing_since or time.monotonic())
            has_timed_out = elapsed_seconds > HISTORY_TIMEOUT_SECONDS
            try:
                page = await self._loader.fetch_page(
                    request.symbols, ends, request.time, has_timed_out
                )
            except REQUEST_ERRORS as error:
                last_time = format_time(ends[-1])
                if has_timed_out and isinstance(error, RequestRejectedError):
                    message = f"The history up to {last_time} has a gap: {error}."
                    self._status.losses.record_gap("history", message)
                    return [Block(end, (), np.empty(0), "gap") for end in ends]
                self._failing_since = self._failing_since or time.monotonic()
                failure_count += 1
                log.warning("Retrying the history up to %s: %s", last_time, error)
                await asyncio.sleep(
                    compute_backoff(failure_count, RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS)
                )
                continue
            if page.failed_symbols:
                self._status.losses.record_gap("history", page.describe_failure(ends[-1]))
            else:
                self._failing_since = None
            return page.build_blocks(self._grid, ends)
