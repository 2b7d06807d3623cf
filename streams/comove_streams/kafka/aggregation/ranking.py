"""Rank symbols by traded value, for `--top`."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from comove_streams.block_grid import BlockGrid
from comove_streams.live.symbol_selection import select_top_symbols
from comove_streams.symbols import SymbolFilter
from comove_streams.times import DAY
from comove_streams.types import Block, TradeBatch

# Integer sums do not depend on the order of addition, so every consumer computes the same ranking.
_VALUE_SCALE = 10_000
_MAX_TRADE_VALUE = 1e18
# Only the highest scores are retained, so that short-lived symbols do not slow every block.
MAX_RANKED_SYMBOLS = 10_000
# Hysteresis does not protect a selected symbol from one whose score is this many times its own.
MAX_HYSTERESIS_RATIO = 100


def sum_traded_values(
    trades: TradeBatch, sizes: NDArray[np.float64], grid: BlockGrid
) -> dict[tuple[int, str], int]:
    """Sum price times size by (block end, symbol). A trade without a size has the value 1."""
    with np.errstate(over="ignore"):
        values = np.where(np.isfinite(sizes), trades.prices * np.abs(sizes), 1.0)
    symbol_count = max(len(trades.symbols), 1)
    ends, end_indices = np.unique(grid.get_block_ends(trades.times), return_inverse=True)
    groups, group_indices = np.unique(
        end_indices * symbol_count + trades.symbol_indices, return_inverse=True
    )
    sums = np.bincount(group_indices, np.ceil(values.clip(max=_MAX_TRADE_VALUE) * _VALUE_SCALE))
    group_ends, group_symbols = np.divmod(groups, symbol_count)
    symbols = (trades.symbols[index] for index in group_symbols.tolist())
    keys = zip(ends[group_ends].tolist(), symbols, strict=True)
    return dict(zip(keys, map(int, sums.tolist()), strict=True))


class SymbolRanking(Struct):
    """Scores symbols by traded value, with a half-life of a day. Checkpoints store every `name=`.

    `pending_values` stores the values of open blocks, by block end and symbol.
    """

    pending_values: dict[int, dict[str, float]] = field(default_factory=dict, name="waiting")
    scores: dict[str, float] = field(default_factory=dict, name="scores")
    top_symbols: list[str] = field(default_factory=list, name="chosen")

    def add_values(self, rows: Iterable[tuple[int, str, float]], last_closed_end: int) -> None:
        for end, symbol, value in rows:
            if end > last_closed_end:
                values = self.pending_values.setdefault(end, {})
                values[symbol] = values.get(symbol, 0.0) + value

    def close_block(self, end: int, top: int, block_length: int) -> None:
        """Decay the scores, add the values of the block at `end`, and select `top` symbols."""
        decay, values = 0.5 ** (block_length / DAY), self.pending_values.pop(end, {})
        scores = {symbol: score * decay for symbol, score in self.scores.items() if score >= 1}
        self.scores = scores | {
            symbol: scores.get(symbol, 0.0) + value for symbol, value in values.items()
        }
        selected = set(self.top_symbols)
        other_scores = (score for symbol, score in self.scores.items() if symbol not in selected)
        min_score = max(other_scores, default=0.0) / MAX_HYSTERESIS_RATIO
        current = [symbol for symbol in selected if self.scores.get(symbol, 0.0) >= min_score]
        self.top_symbols = select_top_symbols(self.scores, top, current)
        if len(self.scores) > (max_count := max(MAX_RANKED_SYMBOLS, 2 * top)):
            retained = select_top_symbols(self.scores, max_count, ())
            self.scores = {symbol: self.scores[symbol] for symbol in retained}


def filter_block(block: Block, symbols: Iterable[str]) -> Block:
    """Restrict `block` to `symbols`, ignoring letter case. No symbols means no restriction."""
    symbol_filter = SymbolFilter(symbols)
    rows = [row for row, symbol in enumerate(block.symbols) if symbol_filter.matches(symbol)]
    selected = tuple(block.symbols[row] for row in rows)
    open_prices = None if block.open_prices is None else block.open_prices[rows]
    return Block(block.end, selected, block.prices[rows], block.origin, open_prices)
