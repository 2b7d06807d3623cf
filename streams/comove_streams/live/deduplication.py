"""Detect duplicate and lost trades on venues whose trade ids are sequential per symbol."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from comove_streams.jit import compile_kernel
from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import NO_ID, TradeBatch

# An id at least this far below the highest one means that the venue reset its counter.
ID_RESET_THRESHOLD = 100_000


class TradeIdTracker:
    """Tracks the highest trade id of each symbol on one connection."""

    def __init__(self) -> None:
        self._highest_ids: dict[str, int] = {}

    def clear_ids(self) -> None:
        self._highest_ids.clear()

    def record_trades(self, trades: TradeBatch) -> NDArray[np.int64]:
        """Return each trade's id minus the highest earlier id of its symbol.

        An increment of 0 is a duplicate, and an increment of n > 1 follows n - 1 lost trades.
        """
        highest_ids = np.array(
            [self._highest_ids.get(symbol, NO_ID) for symbol in trades.symbols], np.int64
        )
        increments = _compute_id_increments(trades.symbol_indices, trades.ids, highest_ids)
        self._highest_ids.update(zip(trades.symbols, highest_ids.tolist(), strict=True))
        return increments

    def record_heartbeat(self, last_sent_ids: Mapping[str, int]) -> int:
        """Return the number of trades that the venue reports as sent but that never arrived."""
        lost_count = 0
        for symbol, sent_id in last_sent_ids.items():
            # A symbol with no trade on this connection has no id to compare with.
            if sent_id > (received_id := self._highest_ids.get(symbol, MAX_TIMESTAMP)):
                lost_count += sent_id - received_id
                self._highest_ids[symbol] = sent_id
        return lost_count


@compile_kernel()
def _compute_id_increments(
    symbol_indices: NDArray[np.int32], ids: NDArray[np.int64], highest_ids: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the id increment of each trade (1 if unknown), and update `highest_ids` in place."""
    increments = np.ones(len(ids), np.int64)
    for row in range(len(ids)):
        highest_id = highest_ids[symbol_indices[row]]
        increment = ids[row] - highest_id
        if ids[row] != NO_ID and highest_id != NO_ID and increment > -ID_RESET_THRESHOLD:
            increments[row] = increment
        if increments[row] > 0:
            highest_ids[symbol_indices[row]] = ids[row]
    return increments
