"""Track the prices of all symbols by name, in memory that is linear in their number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.market_data.outliers import (
    RejectedMove,
    RejectionReason,
    compute_limits,
    find_outliers,
)
from comove_detectors.market_data.pending_moves import ColumnMove
from comove_detectors.market_data.returns import BlockReturns, ReturnCalculator, compute_index_move
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import state_field


class ReturnTracker(ReturnCalculator):
    """A `ReturnCalculator` that adds and removes its columns as symbols appear and expire.

    Attributes:
        columns: The column of each of `symbols`. The dict is replaced whenever they change.
        decided_moves: The rejected moves that the latest block decided.
    """

    symbols: list[str] = state_field([])
    _last_symbols: tuple[str, ...]
    _last_columns: IndexArray

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self._index_symbols()
        self.decided_moves: list[RejectedMove] = []

    def process_block(
        self,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None = None,
    ) -> BlockReturns | None:
        """Call `update` with the prices of `symbols`. The result is aligned with `self.symbols`."""
        self.decided_moves = []
        # Consecutive blocks usually have the same symbols.
        is_repeated = tuple(symbols) == self._last_symbols
        columns = self._last_columns if is_repeated else self.find_columns(symbols)
        is_expired = self.absence_counts > self.history_blocks
        if np.count_nonzero(is_expired) or (not is_repeated and (columns < 0).any()):
            is_expired[columns[columns >= 0]] = False
            self._replace_symbols(np.flatnonzero(is_expired), symbols)
            columns = self.find_columns(symbols)
        self._last_symbols, self._last_columns = tuple(symbols), columns
        aligned_open_prices = (
            None if open_prices is None else self._align_values(columns, open_prices)
        )
        returns = self.update(end, self._align_values(columns, prices), aligned_open_prices)
        self.decided_moves += map(self._name_move, self.column_moves)
        return returns

    def find_columns(self, symbols: Sequence[str]) -> IndexArray:
        """Return the column of each symbol, or -1 if it is not tracked."""
        try:
            return np.fromiter(map(self.columns.__getitem__, symbols), np.int64, len(symbols))
        except KeyError:
            return np.array([self.columns.get(symbol, -1) for symbol in symbols], np.int64)

    def get_pending_moves(self) -> list[RejectedMove]:
        """Return the rejected moves that await their symbol's next price."""
        pending = self.pending_moves
        return [
            self._name_move(pending.get_move(column, RejectionReason.UNCONFIRMED))
            for column in pending.columns.tolist()
        ]

    def estimate_index_move(
        self,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None,
        min_count: float,
    ) -> float | None:
        """Return the log move of the index since the reference block, without changing any state.

        A symbol without a price in that block is measured from `open_prices`. Return None if fewer
        than `min_count` symbols have a move.
        """
        columns = self.find_columns(symbols)
        is_usable = (self.absence_counts == 0) & np.isnan(self.pending_moves.excess_moves)
        references = np.append(np.where(is_usable, self.reference_log_prices, np.nan), np.nan)
        moves = np.log(prices) - references[columns]
        if open_prices is not None and np.count_nonzero(~np.isnan(moves)) < max(1, min_count):
            moves = np.where(np.isnan(moves), np.log(prices / open_prices), moves)
        has_move = ~np.isnan(moves)
        moves, means = moves[has_move], np.append(self.mean_abs_returns, 0.0)[columns[has_move]]
        if len(moves) < max(1, min_count):
            return None
        is_outlier = find_outliers(moves, compute_limits(moves, means))
        return compute_index_move(moves[~is_outlier])

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._index_symbols()

    def _replace_symbols(self, expired_columns: IndexArray, symbols: Sequence[str]) -> None:
        """Remove `expired_columns`, and append the new `symbols` in sorted order."""
        expired_symbols = {self.symbols[column] for column in expired_columns}
        pending_moves = self.get_pending_moves()
        self.decided_moves += [move for move in pending_moves if move.symbol in expired_symbols]
        retained_symbols = [symbol for symbol in self.symbols if symbol not in expired_symbols]
        self.symbols = retained_symbols + sorted(set(symbols) - self.columns.keys())
        self.reindex_symbols(self.find_columns(self.symbols))
        self._index_symbols()

    def _index_symbols(self) -> None:
        self.columns = {symbol: column for column, symbol in enumerate(self.symbols)}
        self._last_symbols, self._last_columns = (), np.empty(0, np.int64)

    def _align_values(self, columns: IndexArray, values: FloatArray) -> FloatArray:
        aligned = np.full(len(self.symbols), np.nan)
        aligned[columns] = values
        return aligned

    def _name_move(self, move: ColumnMove) -> RejectedMove:
        symbol = self.symbols[move.column]
        return RejectedMove(move.time, symbol, move.size, move.reason, move.split_factor)
