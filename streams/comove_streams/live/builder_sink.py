"""The `TradeSink` that aggregates trades into blocks."""

from collections.abc import Sequence

from comove_streams.amendments import AmendmentTracker
from comove_streams.block_builder import BlockBuilder
from comove_streams.types import TradeAmendment, TradeBatch


class BuilderSink:
    """Adapts a `BlockBuilder` to `TradeSink`.

    Tracking costs time for every trade, so set `track_amendments` only if the venue sends them.
    """

    def __init__(self, builder: BlockBuilder, track_amendments: bool) -> None:
        self.builder = builder
        self._amendment_tracker = AmendmentTracker(builder) if track_amendments else None

    @property
    def last_closed_end(self) -> int:
        return self.builder.last_closed_end

    @property
    def watermark(self) -> int:
        return self.builder.validator.watermark

    def add_trades(self, trades: TradeBatch, now: int) -> None:
        if self._amendment_tracker:
            self._amendment_tracker.record_trades(trades)
        self.builder.add_trades(trades, now, sets_open_prices=True)

    def apply_amendments(self, amendments: Sequence[TradeAmendment], now: int) -> None:
        if self._amendment_tracker:
            self._amendment_tracker.apply_amendments(amendments, now)

    def advance_watermark(self, time: int) -> None:
        self.builder.validator.advance_watermark(time)
