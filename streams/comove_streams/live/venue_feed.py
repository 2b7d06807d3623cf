"""The `Feed` for a venue: select symbols, backfill history, then stream trades."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError, VenueError
from comove_streams.feed import BlockSink, Feed, HistorySink
from comove_streams.live.backfill import CandleLoader
from comove_streams.live.block_closer import RETRY_DELAY_SECONDS, BlockCloser
from comove_streams.live.builder_sink import BuilderSink
from comove_streams.live.connection import VenueConnection
from comove_streams.live.ingestion import TradeIngestor, TradeSink, compile_kernels
from comove_streams.live.older_history import (
    HISTORY_REQUEST_KEY,
    HistoryRequest,
    OlderHistoryLoader,
    find_recent_start,
)
from comove_streams.live.rate_limiter import RateLimiterRegistry
from comove_streams.live.rest import REQUEST_ERRORS, RestClient
from comove_streams.live.symbol_selection import (
    DEFAULT_TOP,
    UnlistedSymbolError,
    add_held_symbols,
    resolve_listed_symbols,
    select_most_traded,
)
from comove_streams.network import compute_backoff
from comove_streams.times import DAY, MIN_TIMESTAMP, SECOND
from comove_streams.types import Block
from comove_streams.validation import CLOCK_TOLERANCE
from comove_streams.venues.base import RequestRejectedError, RetryableError, Venue

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.1
SIMULATED_POLL_INTERVAL_SECONDS = 0.02
CLOCK_SYNC_INTERVAL_SECONDS = 600.0
SELECTION_POLL_INTERVAL_SECONDS = 0.5
SELECTION_RETRY_DELAY_SECONDS = 60.0
_SELECTION_METADATA_KEY = "symbols"


@dataclass(frozen=True, slots=True)
class VenueFeedConfig:
    """Settings of a `VenueFeed`. `symbols` overrides `top`. Durations are in nanoseconds."""

    symbols: Sequence[str] = ()
    top: int = DEFAULT_TOP
    history: int = 2 * 365 * DAY
    grace: int = 15 * SECOND
    stale_after: int = 60 * SECOND


class _SelectionKey(NamedTuple):
    """The inputs of a symbol selection. It is stored as a JSON array, so the order is fixed."""

    day: int
    requested_symbols: list[str]
    top: int
    quote: str

    def has_same_settings(self, other: _SelectionKey | None) -> bool:
        return other is not None and other._replace(day=self.day) == self


class _StoredSelection(msgspec.Struct, omit_defaults=True):
    """The metadata that preserves the selected symbols across restarts."""

    key: _SelectionKey | None = msgspec.field(default=None, name="chosen")
    symbols: list[str] = msgspec.field(default_factory=list, name="symbols")
    # Those of `symbols` that are selected only because they are holdings.
    held_symbols: list[str] = msgspec.field(default_factory=list, name="held")


class VenueFeed(Feed):
    """Blocks from one venue. Feeds that share `rate_limiters` and a REST URL share a rate limit."""

    def __init__(
        self,
        venue: Venue,
        grid: BlockGrid,
        config: VenueFeedConfig,
        rate_limiters: RateLimiterRegistry | None = None,
    ) -> None:
        super().__init__(grid)
        if (symbol_count := len(config.symbols) or config.top) > venue.max_symbols:
            raise InputError(
                f"{venue.name} allows {venue.max_symbols:,} symbols, not {symbol_count:,}"
            )
        self.venue = venue
        self._config = config
        grace = max(config.grace, venue.revision_window)
        self.builder = BlockBuilder(grid, grace, self.status.drops)
        rate_limiter = (rate_limiters or RateLimiterRegistry()).get_limiter(venue.rest_url)
        self.rest = RestClient(venue, rate_limiter)
        self.candle_loader = CandleLoader(self.rest, grid)
        self.ingestor = self.create_ingestor(BuilderSink(self.builder, venue.sends_amendments))
        self.connection = VenueConnection(venue, self.ingestor, ())
        self._selection_key: _SelectionKey | None = None
        self._held_symbols: list[str] = []
        # The value of `select_held_symbols` at the last selection.
        self._applied_held_selector: object = None
        self._is_live = False

    def create_ingestor(self, sink: TradeSink) -> TradeIngestor:
        """Return an ingestor that writes to `sink` and uses this feed's settings and status."""
        return TradeIngestor(
            sink,
            self.venue,
            self.grid,
            self.clock,
            self.status,
            stale_after=self._config.stale_after,
            close_delay=self.builder.close_delay,
        )

    async def fetch_identity(self, is_new: bool) -> dict[str, Any]:
        async with self.rest:
            try:
                await self.rest.synchronize_clock(self.clock)
                if is_new:
                    self.connection.symbols = await self.select_symbols([])
            except (RetryableError, RequestRejectedError) as error:
                if is_new:
                    raise VenueError(
                        f"{error}. Check the network, or run comove offline with `comove demo`"
                    ) from None
                return {"source": self.venue.name}
        return {"source": self.venue.name, "simulated": self.clock.simulated}

    async def run(self, sink: BlockSink) -> None:
        await asyncio.to_thread(compile_kernels)
        async with self.rest, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._flush_ingestor_periodically())
            tasks.create_task(self._synchronize_clock_periodically())
            await self._initialize_symbols(sink)
            tasks.create_task(self.connection.run())
            tasks.create_task(self._refresh_outdated_symbols(sink))
            start = sink.last_end or await self._plan_history(sink)
            if self.history_sink:
                tasks.create_task(self._load_older_history(sink, self.history_sink))
            await self._close_blocks(sink, start)

    def peek_open_block(self) -> Block | None:
        if not (self._is_live and self.status.is_receiving):
            return None
        builder = self.builder
        block = builder.peek_block(self.grid.get_next_end(builder.last_closed_end))
        if not (builder.is_complete(block.end) and self.ingestor.gaps.has_gap(block.end)):
            return block
        # The block may wait minutes for its candles, which must not hide the current prices.
        prices = dict(
            sorted({row[0]: row[2] for row in builder.get_rows(builder.open_ends)}.items())
        )
        return Block(block.end, tuple(prices), np.array(list(prices.values())))

    async def iter_history(self) -> AsyncIterator[list[Block]]:
        """Yield pages of blocks from finished candles only. Call `fetch_identity` first."""
        now = self.clock.now() - self.venue.delay
        last_end = start = self._get_history_start(now)
        async with self.rest:
            while ends := self.candle_loader.list_page_ends(last_end, now):
                last_end = ends[-1]
                self._update_progress(start, last_end, now)
                try:
                    page = await self.candle_loader.fetch_page(self.connection.symbols, ends, now)
                except (RetryableError, RequestRejectedError) as error:
                    raise VenueError(str(error)) from None
                yield page.build_blocks(self.grid, list(filter(page.is_finished, ends)))

    async def select_symbols(self, current: Sequence[str]) -> list[str]:
        """Return the requested symbols, or the most traded plus the holdings.

        `current` is the previous selection.
        """
        requested, select_held_symbols = self._config.symbols, self.select_held_symbols
        try:
            values = await self.rest.call_venue(
                self.venue.fetch_traded_values(self.rest.fetch_json)
            )
        except RequestRejectedError:
            if not requested:
                raise
            return sorted(set(requested))
        if requested:
            # A symbol that was delisted since the last run must not prevent startup.
            listed = dict.fromkeys(current, 0.0) | values
            return resolve_listed_symbols(self.venue, listed, requested)
        current = [symbol for symbol in current if symbol not in self._held_symbols]
        top_symbols = select_most_traded(self.venue, values, self._config.top, current)
        held_symbols: set[str] = set()
        if select_held_symbols:
            # `BTC` is ambiguous in the whole listing, but not among the symbols in `venue.quote`.
            quoted_symbols = [symbol for symbol, value in values.items() if value > 0]
            held_symbols = {*select_held_symbols(quoted_symbols), *select_held_symbols(values)}
        self._applied_held_selector = select_held_symbols
        self._held_symbols = sorted(held_symbols.difference(top_symbols))
        return add_held_symbols(self.venue, values, top_symbols, held_symbols)

    async def _initialize_symbols(self, sink: BlockSink) -> None:
        """Reuse the stored selection if its day and settings match; otherwise select again."""
        metadata = await sink.get_metadata(_SELECTION_METADATA_KEY)
        stored = msgspec.json.decode(metadata or b"{}", type=_StoredSelection)
        if not self.connection.symbols:
            self.connection.symbols, self._held_symbols = stored.symbols, stored.held_symbols
            # The holdings may have been removed from the settings since.
            self._applied_held_selector = stored.held_symbols or None
        self._selection_key = stored.key
        failure_count = 0
        while self._is_selection_outdated():
            key = self._build_selection_key()
            if (
                sink.last_end is None
                and self.connection.symbols
                and not self._have_holdings_changed()
            ):
                await self._store_symbols(sink)
                return
            try:
                await self._refresh_symbols(sink)
            except (*REQUEST_ERRORS, UnlistedSymbolError) as error:
                if self.connection.symbols and key.has_same_settings(self._selection_key):
                    return
                if isinstance(error, RequestRejectedError):
                    raise VenueError(f"cannot select symbols: {error}") from None
                if not isinstance(error, RetryableError):
                    raise
                failure_count += 1
                log.warning("Cannot select symbols: %s", error)
                await asyncio.sleep(compute_backoff(failure_count, 1, 60))

    def _is_selection_outdated(self) -> bool:
        return self._selection_key != self._build_selection_key() or self._have_holdings_changed()

    def _have_holdings_changed(self) -> bool:
        is_changed = self.select_held_symbols is not self._applied_held_selector
        return is_changed and not self._config.symbols

    def _build_selection_key(self) -> _SelectionKey:
        day, config = self.clock.now() // DAY, self._config
        return _SelectionKey(day, list(config.symbols), config.top, self.venue.quote)

    async def _refresh_symbols(self, sink: BlockSink) -> None:
        self.connection.symbols = await self.select_symbols(self.connection.symbols)
        self.status.rejected_symbols.clear()
        await self._store_symbols(sink)

    async def _store_symbols(self, sink: BlockSink) -> None:
        self._selection_key = self._build_selection_key()
        selection = _StoredSelection(
            self._selection_key, self.connection.symbols, self._held_symbols
        )
        await sink.write_blocks([], {_SELECTION_METADATA_KEY: msgspec.json.encode(selection)})

    async def _refresh_outdated_symbols(self, sink: BlockSink) -> None:
        while True:
            await asyncio.sleep(SELECTION_POLL_INTERVAL_SECONDS)
            if self._is_live and self._is_selection_outdated():
                try:
                    await self._refresh_symbols(sink)
                except (*REQUEST_ERRORS, UnlistedSymbolError) as error:
                    log.warning("Cannot refresh the symbols, so they are unchanged: %s", error)
                    await asyncio.sleep(SELECTION_RETRY_DELAY_SECONDS / self.clock.speed)

    async def _synchronize_clock_periodically(self) -> None:
        synchronized_at = time.monotonic()
        while True:
            await asyncio.sleep(1)
            is_due = time.monotonic() - synchronized_at > CLOCK_SYNC_INTERVAL_SECONDS
            if is_due or not self.rest.is_synchronized:
                previous_clock = replace(self.clock)
                try:
                    await self.rest.synchronize_clock(self.clock)
                except REQUEST_ERRORS:
                    await asyncio.sleep(RETRY_DELAY_SECONDS)
                    continue
                synchronized_at = time.monotonic()
                correction = abs(self.clock.now() - previous_clock.now())
                if correction > self.clock.scale_duration(CLOCK_TOLERANCE):
                    self.ingestor.handle_clock_jump()

    async def _flush_ingestor_periodically(self) -> None:
        self.ingestor.reset_idle_timers()
        while True:
            self.ingestor.flush()
            await asyncio.sleep(self._poll_interval)

    async def _plan_history(self, sink: BlockSink) -> int:
        """Return the time from which a new market is backfilled. Older history is loaded later."""
        now = self.clock.now() - self.venue.delay
        start = self._get_history_start(now)
        # On an accelerated clock the rate limit is scaled too, so all history loads at once.
        if not self.history_sink or self.clock.speed != 1:
            return start
        if (recent_start := find_recent_start(self.grid, start, now)) > start:
            request = msgspec.json.encode(HistoryRequest(now, self.connection.symbols))
            await sink.write_blocks([], {HISTORY_REQUEST_KEY: request})
        return recent_start

    async def _load_older_history(self, sink: BlockSink, history_sink: HistorySink) -> None:
        metadata = await sink.get_metadata(HISTORY_REQUEST_KEY)
        if not (request := msgspec.json.decode(metadata or b"null", type=HistoryRequest | None)):
            return
        while not self._is_live or sink.last_end is None:
            await asyncio.sleep(self._poll_interval)
        loader = OlderHistoryLoader(self.rest, self.grid, self.status, request)
        await loader.load_history(history_sink, self._get_history_start(request.time))

    async def _close_blocks(self, sink: BlockSink, start: int) -> None:
        builder, delay = self.builder, self.venue.delay
        builder.last_closed_end = start
        closer = BlockCloser(
            builder,
            self.ingestor,
            self.candle_loader,
            self.clock,
            lambda: self.connection.symbols,
            self._get_safe_time,
        )
        while True:
            closable_until = self.clock.now() - delay - builder.close_delay
            if not self._is_live:
                self._update_progress(start, builder.last_closed_end, closable_until)
            blocks = await closer.close_due_blocks()
            # Skip the empty blocks that precede the market's first price.
            while blocks and sink.last_end is None and not blocks[0].symbols:
                del blocks[0]
            if blocks:
                await sink.write_blocks(blocks)
            if not self._is_live and (
                closer.is_waiting_for_candles
                or self.grid.get_next_end(builder.last_closed_end) > closable_until
            ):
                self._is_live, self.status.backfill_progress = True, None
                await sink.mark_caught_up()
            await asyncio.sleep(0 if blocks else self._poll_interval)

    @property
    def _poll_interval(self) -> float:
        return POLL_INTERVAL_SECONDS if self.clock.speed == 1 else SIMULATED_POLL_INTERVAL_SECONDS

    def _get_history_start(self, now: int) -> int:
        earliest_time = self.candle_loader.get_earliest_time(now)
        return max(now - self._config.history, earliest_time + self.grid.length)

    def _get_safe_time(self) -> int:
        """Return the venue's data time. An unsynchronized clock is capped at the watermark."""
        now = self.clock.now() - self.venue.delay
        return (
            now if self.rest.is_synchronized else min(now, self.status.watermark or MIN_TIMESTAMP)
        )

    def _update_progress(self, start: int, last_end: int, now: int) -> None:
        length = self.grid.length
        self.status.backfill_progress = (
            (last_end - start) // length,
            max(0, now - start) // length,
        )
