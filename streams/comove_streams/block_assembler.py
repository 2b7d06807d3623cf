"""Close the blocks of a single ordered input of trades that cannot be read again."""

from collections import Counter
from operator import itemgetter

import msgspec

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.times import MIN_TIMESTAMP
from comove_streams.types import Block, TradeBatch, TradeRow

# The metadata key of the result of `serialize_open_trades`.
OPEN_TRADES_KEY = "open_trades"


class BlockAssembler:
    """Close each block that has a trade once the input's event time is `grace` past its end."""

    def __init__(self, grid: BlockGrid, grace: int, drops: Counter[str] | None = None) -> None:
        self.builder = BlockBuilder(grid, grace, drops)
        self._replayed_until = MIN_TIMESTAMP

    def restore_state(self, last_end: int | None, open_trades: bytes | None, now: int) -> None:
        """Continue after the stored block `last_end`, with the stored `open_trades`."""
        builder = self.builder
        if last_end is not None:
            builder.last_closed_end = last_end
            self._replayed_until = last_end + builder.grid.lookahead
        if open_trades:
            closes, opens = msgspec.json.decode(open_trades, type=list[list[TradeRow]])
            builder.add_trades(TradeBatch.from_rows(sorted(closes, key=itemgetter(1))), now)
            builder.add_open_trades(TradeBatch.from_rows(opens))
            builder.drops.clear()

    def serialize_open_trades(self) -> bytes:
        """Return the trades that set the prices of the open blocks."""
        ends = self.builder.open_ends
        return msgspec.json.encode([self.builder.get_rows(ends), self.builder.get_open_rows(ends)])

    def add_trades(self, trades: TradeBatch, now: int) -> int:
        """Add `trades`, and return how many were valid. Those of stored blocks are `replayed`."""
        if len(trades) and trades.times.min() < self._replayed_until:
            is_new = trades.times >= self._replayed_until
            self.builder.drops["replayed"] += len(trades) - int(is_new.sum())
            trades = trades.select_rows(is_new)
        return len(self.builder.add_trades(trades, now, sets_open_prices=True))

    def close_blocks(self, until: int = MIN_TIMESTAMP) -> list[Block]:
        """Close the complete blocks, and all others that end at or before `until`."""
        builder = self.builder
        ends = [end for end in builder.open_ends if end <= until or builder.is_complete(end)]
        return [builder.close_block(end) for end in ends]
