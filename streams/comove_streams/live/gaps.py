"""Track which blocks may be missing trades and therefore need a backfill."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from comove_streams.block_grid import BlockGrid
from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import TradeRow

_MAX_BLOCKS_PER_LOSS = 8


class GapTracker:
    """No trade after `continuous_since` was missed, except in the blocks in `lossy_ends`.

    `continuous_since` is `MAX_TIMESTAMP` while there is no reliable subscription.
    """

    def __init__(self, grid: BlockGrid) -> None:
        self.continuous_since = MAX_TIMESTAMP
        self.lossy_ends: set[int] = set()
        self._grid = grid

    @property
    def is_continuous(self) -> bool:
        return self.continuous_since != MAX_TIMESTAMP

    def has_gap(self, end: int) -> bool:
        """Return whether the block that ends at `end` may be missing trades."""
        return end in self.lossy_ends or self._grid.get_start(end) < self.continuous_since

    def select_final_trades(self, end: int, rows: Iterable[TradeRow]) -> list[TradeRow]:
        """Return those of a complete block's best trades that no missed trade can outrank."""
        if end in self.lossy_ends:
            return []
        return [row for row in rows if end - abs(row[1] - end) >= self.continuous_since]

    def mark_interrupted(self) -> None:
        self.continuous_since = MAX_TIMESTAMP

    def mark_lost_trades(self, times: NDArray[np.int64]) -> None:
        """Mark the blocks that trades at these `times` belong to."""
        self.lossy_ends.update(self._grid.get_block_ends(times).tolist())

    def mark_lost_interval(self, since: int, until: int) -> None:
        """Mark the blocks from `since` to `until`, going back at most two block lengths."""
        grid = self._grid
        since = max(since, until - 2 * grid.length)
        self.lossy_ends.update(
            grid.list_ends(since, grid.get_next_end(until), _MAX_BLOCKS_PER_LOSS)
        )
