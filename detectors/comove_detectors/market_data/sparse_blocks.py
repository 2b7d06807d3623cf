"""Distinguish a block with too few prices from a symbol list that has become shorter."""

from statistics import median_high

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.state import Stateful, state_field, symbol_field

# The number of blocks over which the baseline number of prices is computed.
PRICE_COUNT_WINDOW = 21
# The number of consecutive sparse blocks with the same symbols that confirm a shorter list.
# In daily data, a few symbols often have rows throughout a holiday of several days.
INTRADAY_CONFIRMATION_BLOCKS, DAILY_CONFIRMATION_BLOCKS = 2, 4
MIN_SHARED_SYMBOL_SHARE = 0.8
# Sparse periods that recur within this many blocks are extended hours, not changes of the list.
MIN_BLOCKS_BETWEEN_CHANGES = 48


class SparseBlockFilter(Stateful):
    """Mark each block that has under half of the baseline number of prices.

    Attributes:
        sparse_log_prices: The prices of the last sparse block, which ended at `sparse_end`.
        has_list_shrunk: Whether the latest block was accepted as the new baseline number.
    """

    price_counts: list[int] = state_field([])
    sparse_log_prices: FloatArray = symbol_field(np.nan)
    sparse_end: int = state_field(0)
    sparse_block_count: int = state_field(0)
    blocks_since_sparse_period: int = state_field(MIN_BLOCKS_BETWEEN_CHANGES)
    has_list_shrunk: bool = state_field(False)

    def __init__(self, is_daily: bool) -> None:
        self._confirmation_blocks = (
            DAILY_CONFIRMATION_BLOCKS if is_daily else INTRADAY_CONFIRMATION_BLOCKS
        )

    @property
    def min_count(self) -> float:
        """Half of the baseline number of prices."""
        return median_high(self.price_counts) / 2

    def update(self, end: int, log_prices: FloatArray, price_count: int, known_count: int) -> bool:
        """Return whether the block is sparse.

        `known_count` of its `price_count` symbols had an earlier price. Only they set the baseline
        number, so that symbols that trade once cannot make normal blocks appear sparse.
        """
        previous_min_count = self.min_count if self.sparse_block_count else 0
        retained_counts = self.price_counts[1 - PRICE_COUNT_WINDOW :]
        self.price_counts = [*retained_counts, known_count or price_count]
        self.has_list_shrunk = False
        if price_count >= self.min_count:
            self.has_list_shrunk = price_count < previous_min_count
            self._end_sparse_period()
            return False
        shared_count = np.count_nonzero(~np.isnan(log_prices + self.sparse_log_prices))
        self.sparse_block_count += 1
        if (
            self.sparse_block_count >= self._confirmation_blocks
            and shared_count >= MIN_SHARED_SYMBOL_SHARE * price_count
            and self.blocks_since_sparse_period >= MIN_BLOCKS_BETWEEN_CHANGES
        ):
            self.price_counts, self.has_list_shrunk = [price_count], True
            self._end_sparse_period()
            return False
        self.sparse_log_prices, self.sparse_end = log_prices, end
        return True

    def _end_sparse_period(self) -> None:
        was_long = self.sparse_block_count >= self._confirmation_blocks
        self.blocks_since_sparse_period = 0 if was_long else self.blocks_since_sparse_period + 1
        self.sparse_block_count = 0
