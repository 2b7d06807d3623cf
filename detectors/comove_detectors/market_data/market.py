"""The input of every detector: the symbols, the rolling windows of returns and the index."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray, reindex_last_axis
from comove_detectors.market_data.admission import AdmissionQueue, assign_columns
from comove_detectors.market_data.exclusion import Exclusion, ExclusionReason
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.market_data.outliers import RejectedMove, RejectionReason
from comove_detectors.market_data.returns import BlockReturns
from comove_detectors.market_data.tracker import ReturnTracker
from comove_detectors.market_data.universe import Universe
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field

MIN_UNIVERSE_SIZE = 3
MAX_RECENT_REJECTED_MOVES = 100


class Market(Stateful):
    """The market data as of the latest block that had returns.

    Attributes:
        tracker: The prices of all symbols, including those without a column.
        symbols: The symbol of each column. Their order is independent of the order of the input.
        short_window: The rolling matrices of the short window, for all `symbols`.
        long_window: The rolling matrices of the long window, for all `symbols`.
        universe: `universe.mask` marks the columns that a detector should use.
        latest_returns: The last row of the windows, with NaN for missing prices and outliers.
        total_returns: The log returns since the previous close, which include a night or a gap.
        end: The end of the block of `latest_returns`, in nanoseconds since the epoch.
        block_count: The number of rows that were added to the windows.
    """

    tracker: ReturnTracker = nested_field()
    admission_queue: AdmissionQueue = nested_field()
    universe: Universe = nested_field(Universe)
    symbols: list[str] = state_field([])
    latest_returns: FloatArray = state_field(np.empty(0))
    total_returns: FloatArray = state_field(np.empty(0))
    end: int = state_field(0)
    block_count: int = state_field(0)
    # The symbols that qualified at the last row, but exceed the maximum number of columns.
    overflow_symbols: list[str] = state_field([])
    # The fields of the last decided `RejectedMove` objects, as JSON values.
    recent_rejected_moves: list[tuple[Any, ...]] = state_field([])

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self.tracker = ReturnTracker(settings)
        self.admission_queue = AdmissionQueue(settings.short_window)
        min_overlap = max(2, settings.short_window // 4)
        # A snapshot stores only the long window's rows, from which `set_state` rebuilds both.
        self.short_window = RollingMatrices(0, settings.short_window, min_overlap, is_lazy=True)
        self.long_window = RollingMatrices(0, settings.long_window, 2 * min_overlap, is_lazy=True)
        self._map_columns()

    @property
    def log_index(self) -> float:
        """The logarithm of the equal-weight index of all symbols, rebalanced at every block."""
        return self.tracker.log_index

    @property
    def mean_abs_returns(self) -> FloatArray:
        """The trailing mean absolute return per block of each of `symbols`."""
        return reindex_last_axis(self.tracker.mean_abs_returns, self._tracker_columns, 0.0)

    @property
    def universe_size(self) -> int:
        return int(np.count_nonzero(self.universe.mask))

    @property
    def is_window_full(self) -> bool:
        return self.block_count >= self._settings.short_window

    @property
    def is_measurable(self) -> bool:
        """Whether the short window is full and the universe has enough symbols that still trade."""
        return self.is_window_full and self.universe.active_count >= MIN_UNIVERSE_SIZE

    @property
    def is_warmed_up(self) -> bool:
        return self.block_count >= self._settings.warm_up_blocks

    def get_symbols(self, columns: IndexArray) -> list[str]:
        return [self.symbols[column] for column in columns]

    def get_universe_symbols(self) -> list[str]:
        return self.get_symbols(np.flatnonzero(self.universe.mask))

    def get_exclusions(self) -> dict[str, Exclusion]:
        """Return the reason for each tracked symbol that is not in the universe."""
        reasons = self.universe.get_exclusions(self.symbols)
        for column in self._unassigned_columns.tolist():
            reasons[self.tracker.symbols[column]] = Exclusion(ExclusionReason.LOW_COVERAGE)
        reasons |= dict.fromkeys(self.overflow_symbols, Exclusion(ExclusionReason.OVER_LIMIT))
        return {symbol: reasons[symbol] for symbol in sorted(reasons.keys() & self.tracker.columns)}

    def get_rejected_moves(self) -> list[RejectedMove]:
        """Return the recent and the pending rejected moves, oldest first."""
        moves = [
            RejectedMove(time, symbol, size, RejectionReason(reason), split_factor)
            for time, symbol, size, reason, split_factor in self.recent_rejected_moves
        ]
        return sorted([*moves, *self.tracker.get_pending_moves()], key=lambda move: move.time)

    def get_outlier_times(self) -> dict[str, int]:
        """Return the last time at which each symbol had a return rejected as an outlier."""
        times, symbols = self.tracker.last_outlier_times, self.tracker.symbols
        return {symbols[column]: int(times[column]) for column in np.flatnonzero(times)}

    def update(
        self,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None = None,
        reindex_owner: Callable[[IndexArray], None] | None = None,
    ) -> BlockReturns | None:
        """Process a block. Return its returns, aligned with `self.symbols`, or None if it has none.

        If the columns change, `reindex_owner` is called in place of `reindex_symbols`. It must call
        that, and can reindex other state with it.
        """
        tracker = self.tracker
        returns = tracker.process_block(end, symbols, prices, open_prices)
        if tracker.columns is not self._mapped_columns:
            self._map_columns()
        if tracker.decided_moves:
            moves = [*self.recent_rejected_moves, *map(astuple, tracker.decided_moves)]
            self.recent_rejected_moves = moves[-MAX_RECENT_REJECTED_MOVES:]
        if tracker.has_list_changed:
            self.universe.retire_symbols(self._select_columns(tracker.absence_counts, 1) > 0)
        if returns is None:
            return None
        if returns.row is not None:
            self._push_row(end, returns.row, reindex_owner or self.reindex_symbols)
        if returns.values is returns.row:
            self.total_returns = self.latest_returns
        else:
            self.total_returns = self._select_columns(returns.values, np.nan)
        row = self.latest_returns if returns.has_row else None
        return BlockReturns(self.total_returns, row, returns.spans_gap)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"rows": self.long_window.get_rows()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._map_columns()
        self.long_window.load_rows(state["rows"])
        self.short_window.load_rows(state["rows"][-self.short_window.length :])

    def reindex_symbols(self, source_indices: IndexArray) -> None:
        # The tracker has its own columns, so the inherited recursion does not apply.
        for child in self.universe, self.short_window, self.long_window:
            child.reindex_symbols(source_indices)

    def _push_row(
        self, end: int, tracker_row: FloatArray, reindex: Callable[[IndexArray], None]
    ) -> None:
        self.end = end
        self.block_count += 1
        row = self._select_columns(tracker_row, np.nan)
        self.short_window.push(row)
        self.long_window.push(row)
        tracker_columns = self._tracker_columns
        self._admit_symbols(tracker_row, reindex)
        if self._tracker_columns is not tracker_columns:
            row = self._select_columns(tracker_row, np.nan)
        self.latest_returns = row
        windows = self.short_window, self.long_window
        self.universe.update(self.symbols, *windows, self.latest_returns, self.mean_abs_returns)

    def _admit_symbols(
        self, tracker_row: FloatArray, reindex: Callable[[IndexArray], None]
    ) -> None:
        """Assign a column to each symbol that qualifies, and load its buffered returns."""
        columns = self._unassigned_columns[~np.isnan(tracker_row[self._unassigned_columns])]
        names = map(self.tracker.symbols.__getitem__, columns.tolist())
        candidates = zip(names, tracker_row[columns].tolist(), strict=True)
        qualified_symbols = self.admission_queue.add_row(self.block_count, candidates)
        self.overflow_symbols = []
        if not qualified_symbols and self.block_count % self.short_window.length:
            return
        is_free = self.long_window.return_counts == 0
        symbols = assign_columns(self.symbols, is_free, qualified_symbols)
        self.overflow_symbols = sorted(set(qualified_symbols).difference(symbols))
        if symbols == self.symbols:
            return
        previous_columns = {symbol: column for column, symbol in enumerate(self.symbols)}
        source_indices = np.array([previous_columns.get(name, -1) for name in symbols], np.int64)
        self.symbols = symbols
        self._map_columns()
        reindex(source_indices)
        new_columns = np.flatnonzero(source_indices < 0)
        rows = self.admission_queue.pop_rows(self.get_symbols(new_columns), self.block_count)
        self.short_window.load_columns(new_columns, rows)
        self.long_window.load_columns(new_columns, rows)

    def _map_columns(self) -> None:
        """Find the tracker's column of each of `symbols`, and the tracked symbols without one."""
        self._mapped_columns = self.tracker.columns
        self._tracker_columns = self.tracker.find_columns(self.symbols)
        all_columns = np.arange(len(self.tracker.symbols))
        self._unassigned_columns = np.setdiff1d(all_columns, self._tracker_columns)

    def _select_columns(self, tracker_values: Any, fill_value: float) -> Any:
        return reindex_last_axis(tracker_values, self._tracker_columns, fill_value)
