"""Merge the updates of all partitions into blocks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
from msgspec import Struct, field

from comove_streams.block_builder import BlockBuilder
from comove_streams.kafka.aggregation.config import BlockConfig
from comove_streams.kafka.aggregation.messages import PartitionUpdate
from comove_streams.kafka.aggregation.ranking import SymbolRanking, filter_block
from comove_streams.kafka.aggregation.retractions import amend_best_trade, retract_trade
from comove_streams.kafka.aggregation.watermarks import WatermarkTracker
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, MINUTE
from comove_streams.types import Block, TradeBatch, TradeRow

MAX_GAP_BLOCKS = 100_000
# Bounds the rows in memory when a whole backlog closes at once.
BLOCKS_PER_MERGE = 64


class PartitionGap(Struct):
    """An interval in which a partition's trades were lost. Checkpoints store every `name=`."""

    partition: int = field(name="partition")
    start: int = field(name="since")
    end: int = field(default=MAX_TIMESTAMP, name="until")


class MergerState(Struct):
    """The persistent state of a `BlockMerger`. Checkpoints store every `name=`.

    `seed_prices` stores the last block of a seed by its end. That block may be incomplete, so
    trades override its prices. `open_prices` stores each partition's best trades in open blocks,
    and `opening_prices` its first trades of a trading interval. The blocks up to `covered_until`
    came from a seed or from the topic before it was recreated, so their trades do not count as
    lost.
    """

    last_closed_end: int = field(default=MIN_TIMESTAMP, name="closed")
    watermarks: WatermarkTracker = field(default_factory=WatermarkTracker, name="frontier")
    ranking: SymbolRanking = field(default_factory=SymbolRanking, name="ranking")
    gaps: list[PartitionGap] = field(default_factory=list, name="gaps")
    seed_prices: dict[int, dict[str, float]] = field(default_factory=dict, name="seed")
    open_prices: dict[int, list[TradeRow]] = field(default_factory=dict, name="prices")
    opening_prices: dict[int, list[TradeRow]] = field(default_factory=dict, name="opens")
    covered_until: int = field(default=MIN_TIMESTAMP, name="covered")


class BlockMerger:
    """Merges partitions only when a block closes, so that ties do not depend on the read order.

    `select_held_symbols` returns those of the given symbols that `top` must not exclude.
    """

    def __init__(self, config: BlockConfig, state: MergerState) -> None:
        self.state = state
        self.drops: Counter[str] = Counter()
        self.select_held_symbols: Callable[[Collection[str]], Iterable[str]] = lambda _: ()
        self._config = config
        self._partition_builders: dict[int, BlockBuilder] = {}
        self._merged_builder = BlockBuilder(config.grid)
        self._open_ends = set(state.seed_prices)
        for partition, rows in state.open_prices.items():
            self._add_prices(partition, rows, state.opening_prices.get(partition, ()))

    @property
    def open_block_count(self) -> int:
        return len(self._open_ends)

    @property
    def next_end(self) -> int:
        return min(self._open_ends, default=MAX_TIMESTAMP)

    def apply_update(self, update: PartitionUpdate) -> list[Block]:
        """Merge `update`, and return the blocks that close as a result."""
        state, watermarks, partition = self.state, self.state.watermarks, update.partition
        watermarks.partition_count = max(watermarks.partition_count, update.partition_count)
        self.drops.update(update.drops)
        if update.lost_after is not None:
            self.open_gap(partition, update.lost_after)
        state.gaps += [PartitionGap(partition, start, end) for start, end in update.gaps]
        for trade in update.retractions:
            retract_trade(self._get_builder(partition), trade)
        self._add_prices(partition, update.prices, update.opening_prices)
        for amendment in update.amendments:
            amend_best_trade(self._get_builder(partition), amendment)
        if self._config.top:
            state.ranking.add_values(update.traded_values or (), state.last_closed_end)
        if update.progress:
            watermarks.record_progress(partition, update.progress, self._config)
        for gap in state.gaps:
            if gap.partition == partition and gap.end == MAX_TIMESTAMP:
                idle_watermark = watermarks.idle_watermarks.get(partition, MIN_TIMESTAMP)
                times = [idle_watermark, *(row[1] for row in update.prices)]
                gap.end = min((time for time in times if time > gap.start), default=MAX_TIMESTAMP)
        return self.close_blocks(watermarks.watermark - self._config.close_delay)

    def open_gap(self, partition: int, start: int) -> None:
        """Record that the partition's trades after `start` were lost."""
        if (
            start := start if start > MIN_TIMESTAMP else self.state.last_closed_end
        ) > MIN_TIMESTAMP:
            self.state.gaps.append(PartitionGap(partition, start))

    def close_blocks(self, until: int) -> list[Block]:
        """Close the blocks that end by `until`. Skip those with no trades, except in a gap."""
        state, grid, gap_ends = self.state, self._config.grid, set()
        for gap in state.gaps:
            start = max(gap.start, state.last_closed_end)
            stop = until if gap.end == MAX_TIMESTAMP else min(until, grid.get_next_end(gap.end))
            gap_ends.update(grid.list_ends(start, stop, MAX_GAP_BLOCKS))
        if not (ends := sorted(gap_ends.union(end for end in self._open_ends if end <= until))):
            return []
        blocks: list[Block] = []
        for chunk in batched(ends, BLOCKS_PER_MERGE, strict=False):
            self._merge_partitions(chunk, BlockBuilder.pop_rows)
            blocks += filter(None, (self._close_block(end, end in gap_ends) for end in chunk))
        state.last_closed_end = ends[-1]
        state.gaps = [gap for gap in state.gaps if gap.end >= state.last_closed_end]
        self._open_ends.difference_update(ends)
        return blocks

    def peek_block(self) -> Block | None:
        """Return the current prices of the next block, without closing it."""
        if (end := self.next_end) == MAX_TIMESTAMP:
            return None
        self._merge_partitions([end], BlockBuilder.get_rows)
        block = self._merged_builder.peek_block(end)
        self._merged_builder.pop_rows([end])
        return self._finalize_block(block)

    def export_state(self) -> MergerState:
        """Return `state` with the current prices of the open blocks."""
        self.state.open_prices = {
            partition: builder.get_rows(builder.open_ends)
            for partition, builder in self._partition_builders.items()
        }
        self.state.opening_prices = {
            partition: rows
            for partition, builder in self._partition_builders.items()
            if (rows := builder.get_open_rows(builder.open_ends))
        }
        return self.state

    def _get_builder(self, partition: int) -> BlockBuilder:
        if (builder := self._partition_builders.get(partition)) is None:
            builder = BlockBuilder(self._config.grid, drops=self.drops)
            self._partition_builders[partition] = builder
        builder.last_closed_end = self.state.last_closed_end
        return builder

    def _add_prices(
        self, partition: int, rows: Sequence[TradeRow], opening_rows: Sequence[TradeRow]
    ) -> None:
        if opening_rows:
            self._get_builder(partition).add_open_trades(TradeBatch.from_rows(opening_rows))
        if (covered_until := self.state.covered_until) > MIN_TIMESTAMP:
            first_time, row_count = covered_until + self._config.grid.lookahead, len(rows)
            rows = [row for row in rows if row[1] >= first_time]
            self.drops += Counter(replayed=row_count - len(rows))
        if rows:
            builder = self._get_builder(partition)
            builder.add_trades(TradeBatch.from_rows(rows), MAX_TIMESTAMP)
            self._open_ends.update(builder.open_ends)

    def _merge_partitions(
        self,
        ends: Sequence[int],
        read_rows: Callable[[BlockBuilder, Sequence[int]], list[TradeRow]],
    ) -> None:
        grid, opening_rows = self._config.grid, []
        for partition, builder in sorted(self._partition_builders.items()):
            opening_rows += builder.get_open_rows(ends)
            rows = read_rows(builder, ends)
            for gap in self.state.gaps:
                if gap.partition == partition and (end := grid.get_next_end(gap.start)) in ends:
                    # A trade just before a gap may not be its symbol's last in the block.
                    block_start = grid.get_start(end)
                    rows = [row for row in rows if not block_start <= row[1] <= gap.start]
            if rows:
                self._merged_builder.add_trades(TradeBatch.from_rows(rows), MAX_TIMESTAMP)
        # A bar's close has the last nanosecond of a minute as its time, and is not an opening
        # price.
        if opening_rows := [row for row in opening_rows if (row[1] + 1) % MINUTE]:
            self._merged_builder.add_open_trades(TradeBatch.from_rows(opening_rows))

    def _close_block(self, end: int, is_gap: bool) -> Block | None:
        state, block = self.state, self._merged_builder.close_block(end)
        if not (block.symbols or is_gap or end in state.seed_prices):
            # Every trade of the block was retracted.
            state.ranking.pending_values.pop(end, None)
            return None
        if self._config.top:
            state.ranking.close_block(end, self._config.top, self._config.grid.length)
        block = self._finalize_block(block)
        state.seed_prices.pop(end, None)
        return replace(block, origin="gap", open_prices=None) if is_gap else block

    def _finalize_block(self, block: Block) -> Block:
        if self._config.top and (top_symbols := self.state.ranking.top_symbols):
            held = self.select_held_symbols(self.state.ranking.scores.keys() | set(block.symbols))
            block = filter_block(block, [*top_symbols, *held])
        if seed_prices := self.state.seed_prices.get(block.end):
            prices = seed_prices | dict(zip(block.symbols, block.prices.tolist(), strict=True))
            symbols = tuple(sorted(prices))
            return Block(block.end, symbols, np.array([prices[symbol] for symbol in symbols]))
        return block
