"""Check a venue's clock, symbols, candles and WebSocket stream."""

import asyncio
import time
from dataclasses import dataclass
from typing import BinaryIO

from comove_monitor.checks.reporter import CheckError, CheckReporter
from comove_streams.live.connection import VenueConnection
from comove_streams.live.venue_feed import VenueFeed
from comove_streams.network import get_host
from comove_streams.times import DAY, MAX_TIMESTAMP, MINUTE, SECOND, format_duration, format_time

# The first steps use a fraction of the timeout, so that the later ones can still run.
CLOCK_TIMEOUT_FRACTION = 0.4
SYMBOLS_TIMEOUT_FRACTION = 0.9
SYMBOLS_TIMEOUT_FRACTION_WITHOUT_CLOCK = 0.6
POLL_INTERVAL_SECONDS = 0.05
SAMPLE_SYMBOL_COUNT, SAMPLE_BLOCK_COUNT = 2, 24
MAX_MARKET_CLOSURE = 14 * DAY
# A trade further than this from the clock is replayed, or its timestamp was parsed incorrectly.
MAX_TIMESTAMP_OFFSET = 2 * MINUTE


@dataclass
class VenueCheck:
    """The steps for one market. `recording`, if set, receives the raw frames."""

    market_name: str
    feed: VenueFeed
    reporter: CheckReporter
    recording: BinaryIO | None
    symbols: list[str]
    _frame_count: int = 0
    _valid_trade_count: int = 0
    _invalid_trade_count: int = 0

    async def run(self) -> None:
        run_step, name = self.reporter.run_step, self.market_name
        async with self.feed.rest:
            has_clock = await run_step(f"{name} clock", self._check_clock(), CLOCK_TIMEOUT_FRACTION)
            fraction = (
                SYMBOLS_TIMEOUT_FRACTION if has_clock else SYMBOLS_TIMEOUT_FRACTION_WITHOUT_CLOCK
            )
            await run_step(f"{name} symbols", self._check_symbols(), fraction)
            if self.symbols:
                candles_step = run_step(f"{name} candles", self._check_candles())
                await asyncio.gather(candles_step, self._check_stream())
            else:
                advice = "they need symbols; name some with --symbols"
                self.reporter.print_result("skipped", f"{name} candles and subscription", advice)

    async def _check_clock(self) -> str:
        clock, host = self.feed.clock, get_host(self.feed.venue.rest_url)
        await self.feed.rest.synchronize_clock(clock)
        if clock.simulated:
            return f"{host} is a simulated exchange"
        if not clock.wall_origin:
            raise CheckError(f"{host} returns no server time; check rest_url")
        offset = abs(clock.now() - time.time_ns()) / SECOND
        return f"the local clock differs by {offset:.1f} s from that of {host}, which comove uses"

    async def _check_symbols(self) -> str:
        symbols = self.symbols = await self.feed.select_symbols([])
        return f"{len(symbols):,} ({', '.join(symbols[:3])}{', ...' * (len(symbols) > 3)})"

    async def _check_candles(self) -> str:
        feed, symbols = self.feed, self.symbols[:SAMPLE_SYMBOL_COUNT]
        now = feed.clock.now() - feed.venue.delay - feed.builder.close_delay
        ends = feed.grid.list_ends(now - MAX_MARKET_CLOSURE, now, MAX_TIMESTAMP)
        ends = ends[-SAMPLE_BLOCK_COUNT:]
        if not (batches := await feed.candle_loader.fetch_trades(symbols, ends, now)):
            since = format_time(feed.grid.get_start(ends[0]))
            raise CheckError(f"none for {' or '.join(symbols)} since {since}")
        last_end = max(int(batch.times.max()) for batch in batches) + 1
        candle_count = sum(map(len, batches))
        return f"{candle_count:,} for {' and '.join(symbols)}, up to {format_time(last_end)}"

    async def _check_stream(self) -> None:
        feed, reporter, name = self.feed, self.reporter, self.market_name
        connection = VenueConnection(feed.venue, feed.ingestor, self.symbols, self._record_frame)
        self._connection_task = asyncio.create_task(connection.attempt_connection())
        try:
            if await reporter.run_step(f"{name} subscription", self._check_subscription()):
                step_name = f"{name} {feed.venue.channel}"
                if feed.ingestor.is_data_expected(feed.clock.now()):
                    await reporter.run_step(step_name, self._check_trades(), None)
                else:
                    reporter.print_result("skipped", step_name, "the market is closed")
        finally:
            self._connection_task.cancel()
            await asyncio.gather(self._connection_task, return_exceptions=True)
        if self.recording:
            detail = f"{self._frame_count:,} frames in {self.recording.name}"
            reporter.print_result("ok", f"{name} recording", detail)

    def _record_frame(self, frame: bytes) -> None:
        self._frame_count += 1
        self._count_trades()
        if self.recording:
            line = self.feed.venue.redact_secrets(frame).replace("\n", " ").replace("\r", " ")
            self.recording.write(f"{time.time_ns()} {self.market_name} {line}\n".encode())

    def _count_trades(self) -> None:
        """Drain the frame buffer directly, because the block builder may first compile kernels."""
        rows, now = self.feed.ingestor.buffer.rows, self.feed.clock.now()
        tolerance = self.feed.clock.scale_duration(MAX_TIMESTAMP_OFFSET)
        earliest, latest = now - self.feed.venue.delay - tolerance, now + tolerance
        valid_count = sum(price > 0 and earliest < time < latest for _, time, price, _ in rows)
        self._valid_trade_count += valid_count
        self._invalid_trade_count += len(rows) - valid_count
        rows.clear()

    async def _poll_connection(self) -> None:
        """Wait one poll interval, and raise `CheckError` if the connection has closed."""
        await asyncio.wait([self._connection_task], timeout=POLL_INTERVAL_SECONDS)
        self._count_trades()
        if self._connection_task.done():
            raise CheckError(self._connection_task.result()[0])

    async def _check_subscription(self) -> str:
        while self.feed.ingestor.gaps.continuous_since == MAX_TIMESTAMP:
            await self._poll_connection()
        return f"{get_host(self.feed.venue.ws_url)} accepts all {len(self.symbols):,} symbols"

    async def _check_trades(self) -> str:
        buffer, venue = self.feed.ingestor.buffer, self.feed.venue
        while not self.reporter.is_expired and (self.recording or not self._valid_trade_count):
            await self._poll_connection()
        if malformed_count := buffer.drops["malformed"]:
            raise CheckError(f"{malformed_count:,} frames are malformed; save them with --record")
        if self._valid_trade_count:
            return f"{self._valid_trade_count:,} received"
        if self._invalid_trade_count:
            raise CheckError("all have old timestamps or no price; save them with --record")
        if buffer.has_heartbeat:
            return "none that sets a price yet, but data is arriving"
        if self.reporter.timeout * SECOND < 1.25 * venue.bar_length:
            interval = format_duration(venue.bar_length)
            return f"none yet, as they arrive every {interval}; wait for one with --seconds 75"
        raise CheckError("none received; for illiquid symbols, increase --seconds")
