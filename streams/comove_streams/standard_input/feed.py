"""The feed of `comove watch -`."""

import asyncio
import logging
from typing import Any

from comove_streams.block_assembler import OPEN_TRADES_KEY, BlockAssembler
from comove_streams.block_grid import BlockGrid
from comove_streams.errors import InputError
from comove_streams.feed import BlockSink, Feed
from comove_streams.kafka.codecs.decoder import SAMPLE_BYTES, DecodeResult
from comove_streams.standard_input.reader import TradeLineReader
from comove_streams.times import MIN_TIMESTAMP, MINUTE, format_duration
from comove_streams.types import Block

log = logging.getLogger(__name__)

SOURCE_NAME = "stdin"
POLL_INTERVAL_SECONDS = 0.25
# Trades that arrive later than this are history, whose blocks never close by the clock.
MAX_LIVE_DELAY = 20 * MINUTE
# How long an idle input delays closing a block while the market is open.
MAX_HOLD = 10 * MINUTE
# The input is rejected once it has this many unreadable lines and no readable one.
MAX_INITIAL_REJECTIONS = 100

_LOSS_CAUSES = frozendict(
    late="Send the trades in time order, or increase grace",
    future="Their times are over a minute ahead of this machine's clock",
    bad_price="A price must be positive and finite",
    stamped_1970="A time must be RFC 3339, or an epoch in seconds to nanoseconds",
    too_many_symbols="Select fewer with --symbols",
)


class StandardInputFeed(Feed):
    """Build blocks from the trades of `reader`, and return at the end of its input."""

    def __init__(
        self, grid: BlockGrid, reader: TradeLineReader, grace: int, stale_timeout: int
    ) -> None:
        super().__init__(grid)
        self._reader = reader
        self._stale_timeout = stale_timeout
        self._assembler = BlockAssembler(grid, grace, self.status.drops)
        # How far the latest trade was behind the clock, or None unless the input is live.
        self._live_delay: int | None = None
        self._idle_since = self.clock.now()
        self._first_rejection = ""
        self._rejection_count = 0

    async def fetch_identity(self, is_new: bool) -> dict[str, Any]:
        return {"source": SOURCE_NAME, "simulated": False}

    async def run(self, sink: BlockSink) -> None:
        open_trades = await sink.get_metadata(OPEN_TRADES_KEY)
        self._assembler.restore_state(sink.last_end, open_trades, self.clock.now())
        try:
            await self._consume_input(sink)
        except asyncio.CancelledError:
            await self._write_blocks(sink, [])
            raise
        self._validate_format(min_rejection_count=1)
        blocks = self._assembler.close_blocks(self.clock.now() - self.grid.lookahead)
        await self._write_blocks(sink, blocks)
        await sink.mark_caught_up()
        log.info("Standard input ended after %s trades", f"{self.status.trade_count:,}")

    def peek_open_block(self) -> Block | None:
        builder = self._assembler.builder
        if self._live_delay is None or not builder.open_ends:
            return None
        return builder.peek_block(builder.open_ends[0])

    async def _consume_input(self, sink: BlockSink) -> None:
        is_caught_up = False
        while not self._reader.is_at_end:
            # Time spent waiting for the engine is not idle time, so the clock is read first.
            poll_time = self.clock.now()
            result = await asyncio.to_thread(self._reader.read_trades, POLL_INTERVAL_SECONDS)
            if not self._add_trades(result):
                self._check_idleness(poll_time, is_idle=not result.records.values)
            self._report_drops(result)
            self._validate_format(MAX_INITIAL_REJECTIONS)
            if blocks := self._assembler.close_blocks():
                await self._write_blocks(sink, blocks)
            if self._live_delay is not None and not is_caught_up:
                is_caught_up = True
                await sink.mark_caught_up()

    async def _write_blocks(self, sink: BlockSink, blocks: list[Block]) -> None:
        await sink.write_blocks(blocks, {OPEN_TRADES_KEY: self._assembler.serialize_open_trades()})

    def _add_trades(self, result: DecodeResult) -> bool:
        """Return whether any trade was valid."""
        status, now = self.status, self.clock.now()
        status.trade_count += sum(len(batch.trades) for batch in result.batches)
        if not sum(self._assembler.add_trades(batch.trades, now) for batch in result.batches):
            return False
        status.is_receiving, status.stale_reason, self._idle_since = True, None, now
        if (watermark := self._assembler.builder.validator.watermark) > MIN_TIMESTAMP:
            status.watermark = watermark
            self._live_delay = max(0, now - watermark) if now - watermark < MAX_LIVE_DELAY else None
        return True

    def _check_idleness(self, now: int, is_idle: bool) -> None:
        event_time = now - (self._live_delay or 0)
        is_open = self.grid.is_open(event_time)
        if not is_open:
            self._idle_since = now
        self.status.stale_reason = None
        if now - self._idle_since > self._stale_timeout:
            timeout = format_duration(self._stale_timeout)
            self.status.stale_reason = f"standard input has had no valid trade for {timeout}"
        if is_idle and self._live_delay is not None:
            hold_timeout = MAX_HOLD if is_open else self._stale_timeout
            self._assembler.builder.validator.advance_watermark(event_time - hold_timeout)

    def _report_drops(self, result: DecodeResult) -> None:
        drops, causes = self.status.drops, dict(_LOSS_CAUSES)
        drops.update(result.drops)
        self._rejection_count += len(result.rejected)
        for _, record in sorted(result.rejected.items()):
            if record.reason not in causes:
                causes[record.reason] = f"Line {record.offset:,}: {record.detail}"
            if not self._first_rejection:
                sample = (record.value or b"")[:SAMPLE_BYTES]
                self._first_rejection = f"line {record.offset:,} ({record.detail}): {sample!r}"
        for reason, cause in causes.items():
            self.status.losses.record_drops(reason, drops[reason], cause)

    def _validate_format(self, min_rejection_count: int) -> None:
        has_trades = self.status.trade_count or self.status.drops["filtered"]
        if not has_trades and self._rejection_count >= min_rejection_count:
            raise InputError(
                f"standard input has no readable trade; see {self._first_rejection}. Each line is "
                'like {"symbol": "BTC-USD", "time": 1700000000123, "price": 37000.5}'
            )
