"""Compute block boundaries."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from comove_streams.times import MIN_TIMESTAMP

PriceRule = Literal["last", "nearest", "rmt"]

# The block end reported for a trade that belongs to no block.
MARKET_CLOSED = MIN_TIMESTAMP - 1


class BlockGrid:
    """Blocks of equal length, aligned to the Unix epoch, for a market that never closes."""

    calendar: str | None = None

    def __init__(self, length: int, rule: PriceRule = "last") -> None:
        self.length = length
        # Under `nearest`, a trade up to half a block after the end can still set the price.
        self.lookahead = 0 if rule == "last" else length // 2

    def get_block_ends(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the end of the block that a trade at each time can price, or `MARKET_CLOSED`."""
        return ((times - self.lookahead) // self.length + 1) * self.length

    def get_next_end(self, time: int) -> int:
        """Return the first block end strictly after `time`."""
        return (time // self.length + 1) * self.length

    def get_start(self, end: int) -> int:
        return end - self.length

    def find_interval_starts(self, ends: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each block is intraday and the first after the market was closed."""
        return np.zeros(len(ends), bool)

    def is_interval_start(self, end: int) -> bool:
        return bool(self.find_interval_starts(np.array([end]))[0])

    def is_open(self, time: int) -> bool:
        return True

    def list_ends(self, after: int, until: int, max_count: int) -> list[int]:
        """Return the first `max_count` block ends in `(after, until]`."""
        ends: list[int] = []
        while len(ends) < max_count and (after := self.get_next_end(after)) <= until:
            ends.append(after)
        return ends
