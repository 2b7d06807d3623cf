"""Withdraw a cancelled or corrected trade from a builder that retains only best trades."""

from collections.abc import Sequence

import numpy as np

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.kafka.aggregation.messages import UnmatchedAmendment
from comove_streams.kafka.codecs.retraction import TradeRetraction
from comove_streams.live.builder_sink import BuilderSink
from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import TradeAmendment, TradeBatch, TradeRow


class AmendmentResolver:
    """Builds the open blocks as a direct feed would, to express amendments as retractions."""

    def __init__(self, grid: BlockGrid, grace: int, track_amendments: bool = True) -> None:
        self.builder = BlockBuilder(grid, grace)
        self.sink = BuilderSink(self.builder, track_amendments)

    def close_complete_blocks(self) -> dict[int, list[TradeRow]]:
        """Close the blocks that the watermark has completed, and return their best trades."""
        rows_by_end = {}
        for end in filter(self.builder.is_complete, self.builder.open_ends):
            rows_by_end[end] = self.builder.get_rows([end])
            self.builder.close_block(end)
        return rows_by_end

    def resolve_amendments(
        self, amendments: Sequence[TradeAmendment], now: int
    ) -> list[TradeRetraction | TradeBatch]:
        """Return a retraction of each trade that no longer prices its block, then replacements."""
        ends = self.builder.open_ends
        rows_before = set(self.builder.get_rows(ends))
        self.sink.apply_amendments(amendments, now)
        rows_after = set(self.builder.get_rows(ends))
        retractions = [TradeRetraction(row) for row in sorted(rows_before - rows_after)]
        replacements = sorted(rows_after - rows_before)
        return [*retractions, *([TradeBatch.from_rows(replacements)] if replacements else [])]


def get_block_end(grid: BlockGrid, trade: TradeRow) -> int:
    return int(grid.get_block_ends(np.array([trade[1]]))[0])


def retract_trade(builder: BlockBuilder, trade: TradeRow) -> None:
    """Clear the symbol's price in the block of `trade`, unless a better trade has set it.

    A worse trade is cleared too: it may have been cancelled, without a retraction, while `trade`
    outranked it. The producer sends the valid replacement next.
    """
    symbol, end = trade[0], get_block_end(builder.grid, trade)
    if current := [row for row in builder.get_rows([end]) if row[0] == symbol]:
        # A temporary builder ranks the two trades by the price rule.
        candidates = BlockBuilder(builder.grid)
        candidates.add_trades(TradeBatch.from_rows([*current, trade]), MAX_TIMESTAMP)
        if candidates.get_rows([end]) == [trade]:
            builder.clear_price(end, symbol)


def amend_best_trade(builder: BlockBuilder, amendment: UnmatchedAmendment) -> None:
    """Cancel or correct the trade of `amendment`, if it prices an open block."""
    for row in builder.get_rows([end for end in builder.open_ends if end > amendment.min_end]):
        symbol, time, price, trade_id = row
        if (symbol, price, trade_id) == (amendment.symbol, amendment.price, amendment.id):
            builder.clear_price(get_block_end(builder.grid, row), symbol)
            builder.drops["cancelled"] += 1
            if amendment.corrected:
                corrected = TradeBatch.from_rows([(symbol, time, *amendment.corrected)])
                builder.add_trades(corrected, MAX_TIMESTAMP)
