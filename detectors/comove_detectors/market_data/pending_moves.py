"""Defer each outlier until the symbol's next price confirms or reverts it."""

import math
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.market_data.outliers import MAX_PLAUSIBLE_MOVE, RejectionReason
from comove_detectors.state import Stateful, state_field, symbol_field

# A move is confirmed if at least this share of it remains at the next price.
MIN_REMAINING_SHARE = 0.5
# A move that cancels a confirmed one this recent, up to this share, removes it from the index.
MAX_REVERSAL_BLOCKS = 20
MAX_REVERSAL_ERROR = 0.1
# Rebalancing gains from a move that reverts. Above this log move, the index omits that gain.
MAX_ROUND_TRIP = math.log(1.2)


class ColumnMove(NamedTuple):
    """A `RejectedMove` with a column index in place of its symbol."""

    time: int
    column: int
    size: float
    reason: RejectionReason
    split_factor: float | None = None


class PendingMoves(Stateful):
    """The rejected moves that await their symbol's next price.

    Attributes:
        excess_moves: Each pending log move minus that of the index, or NaN.
        weights: The weight in the index that the symbol had in the block of the move.
        confirmed_moves: The excess of the symbol's last confirmed move.
        confirmed_blocks: The value of `block_count` at that confirmation.
    """

    excess_moves: FloatArray = symbol_field(np.nan)
    sizes: FloatArray = symbol_field(0.0)
    times: IndexArray = symbol_field(0, np.int64)
    weights: FloatArray = symbol_field(0.0)
    split_factors: FloatArray = symbol_field(0.0)
    confirmed_moves: FloatArray = symbol_field(0.0)
    confirmed_blocks: IndexArray = symbol_field(0, np.int64)
    block_count: int = state_field(0)

    @property
    def columns(self) -> IndexArray:
        return np.flatnonzero(~np.isnan(self.excess_moves))

    def get_move(self, column: int, reason: RejectionReason) -> ColumnMove:
        has_factor = reason in (RejectionReason.UNCONFIRMED, RejectionReason.SPLIT)
        factor = float(self.split_factors[column]) if has_factor else 0.0
        time, size = int(self.times[column]), float(self.sizes[column])
        return ColumnMove(time, column, size, reason, factor or None)

    def add_move(self, move: ColumnMove, excess_move: float, weight: float) -> None:
        column = move.column
        self.excess_moves[column], self.weights[column] = excess_move, weight
        self.times[column], self.sizes[column] = move.time, move.size
        self.split_factors[column] = move.split_factor or 0.0

    def decide_moves(self, moves: FloatArray) -> tuple[list[ColumnMove], float]:
        """Classify each pending move whose symbol has a value in `moves`, the next log moves.

        Return them, and the log correction of the index. The entry in `moves` of a reverted move
        is replaced with the net move from the last accepted price.
        """
        self.block_count += 1
        decided_moves, weighted_return, correction = [], 0.0, 0.0
        for column in np.isfinite(self.excess_moves + moves).nonzero()[0].tolist():
            excess, weight = float(self.excess_moves[column]), float(self.weights[column])
            if (excess + moves[column]) * excess < MIN_REMAINING_SHARE * excess**2:
                reason = RejectionReason.BAD_PRINT
                if max(abs(excess), abs(moves[column])) < MAX_ROUND_TRIP:
                    weighted_return -= weight * math.expm1(excess) * math.expm1(moves[column])
                moves[column] += excess
            elif self.split_factors[column]:
                reason = RejectionReason.SPLIT
            elif self._is_reversal(column, excess):
                # Rebalancing into a lasting bad print and out of it would be a spurious gain.
                reason = RejectionReason.CONFIRMED
                correction -= math.log1p(weight * math.expm1(self.confirmed_moves[column]))
                self.confirmed_moves[column] = 0.0
            else:
                reason = RejectionReason.CONFIRMED
                weighted_return += weight * math.expm1(excess)
                self.record_confirmation(column, excess)
            decided_moves.append(self.get_move(column, reason))
            self.excess_moves[column] = np.nan
        # Moves from different blocks can have weights that sum to more than 1.
        return decided_moves, correction + math.log1p(max(weighted_return, -0.999))

    def record_confirmation(self, column: int, move: float) -> None:
        self.confirmed_moves[column], self.confirmed_blocks[column] = move, self.block_count

    def is_continuation(self, column: int, move: float) -> bool:
        """Return whether `move` extends a move that was confirmed in this or the previous block."""
        is_recent = self.block_count - self.confirmed_blocks[column] <= 1
        has_same_sign = self.confirmed_moves[column] * move > 0
        return bool(is_recent and has_same_sign and abs(move) < MAX_PLAUSIBLE_MOVE)

    def has_recent_confirmation(self, column: int) -> bool:
        age = self.block_count - self.confirmed_blocks[column]
        return bool(self.confirmed_moves[column] and age <= MAX_REVERSAL_BLOCKS)

    def _is_reversal(self, column: int, excess: float) -> bool:
        previous = float(self.confirmed_moves[column])
        is_opposite = abs(previous + excess) < MAX_REVERSAL_ERROR * abs(previous)
        return is_opposite and abs(excess) > MAX_ROUND_TRIP and self.has_recent_confirmation(column)
