"""Convert blocks of prices into log returns and an index, skip unusable blocks, reject outliers."""

import math
from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.outliers import (
    MAX_PLAUSIBLE_MOVE,
    MIN_MEDIAN_COUNT,
    RejectionReason,
    compute_limits,
    find_outliers,
    find_split_factor,
)
from comove_detectors.market_data.pending_moves import ColumnMove, PendingMoves
from comove_detectors.market_data.sparse_blocks import SparseBlockFilter
from comove_detectors.settings import DAY, DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field, symbol_field

# A block in which a smaller share of the prices changed is a forward-filled holiday.
MIN_CHANGED_SHARE = 0.1
MAX_HOLIDAY_LENGTH = 10 * DAY
# After this many blocks without a price, an implausible move is a redenomination at any ratio.
MIN_HALT_BLOCKS = 24
# Plausible moves are not splits if more symbols than this, and than this share, have one at once.
MAX_SPLIT_COUNT, MAX_SPLIT_SHARE = 3, 0.05
# The number of blocks in a mean absolute return. They are independent of the windows, so that the
# index and the rejected moves depend on the prices alone.
INTRADAY_HISTORY_BLOCKS, DAILY_HISTORY_BLOCKS = 480, 250


@dataclass(frozen=True, slots=True)
class BlockReturns:
    """One block's log returns, with NaN for missing prices and outliers.

    Attributes:
        values: The returns since the previous close.
        row: The returns within the block, for the matrices, or None if they are unknown.
        spans_gap: Whether `values` include a night or an outage.
    """

    values: FloatArray
    row: FloatArray | None
    spans_gap: bool

    @property
    def has_row(self) -> bool:
        return self.row is not None


class ReturnCalculator(Stateful):
    """Compute returns relative to the reference block: the last block with usable prices.

    Attributes:
        reference_log_prices: Each symbol's last price in a reference block.
        reference_log_indices: The value of `log_index` after that block.
        absence_counts: The number of reference blocks since that block.
        log_index: The logarithm of the equal-weight index, rebalanced at every block.
        has_list_changed: Whether most of the recent symbols ended with the latest block.
        column_moves: The rejected moves that the latest block decided.
    """

    sparse_filter: SparseBlockFilter = nested_field()
    pending_moves: PendingMoves = nested_field(PendingMoves)
    reference_log_prices: FloatArray = symbol_field(np.nan)
    reference_log_indices: FloatArray = symbol_field(0.0)
    absence_counts: IndexArray = symbol_field(0, np.int64)
    reference_end: int | None = state_field(None)
    log_index: float = state_field(0.0)
    mean_abs_returns: FloatArray = symbol_field(0.0)
    # The number of returns in each mean, capped at `history_blocks`.
    sample_counts: FloatArray = symbol_field(0.0)
    # The end of the last block in which the symbol had an outlier, or 0.
    last_outlier_times: IndexArray = symbol_field(0, np.int64)

    def __init__(self, settings: DetectorSettings) -> None:
        self._is_daily = settings.is_daily
        self._max_span = MAX_HOLIDAY_LENGTH if settings.is_daily else settings.block_length
        self.history_blocks = DAILY_HISTORY_BLOCKS if settings.is_daily else INTRADAY_HISTORY_BLOCKS
        self.sparse_filter = SparseBlockFilter(settings.is_daily)
        self.has_list_changed = False
        self.column_moves: list[ColumnMove] = []

    def update(
        self, end: int, prices: FloatArray, open_prices: FloatArray | None = None
    ) -> BlockReturns | None:
        """Return the block's returns, or None for a filled holiday or a block with too few prices.

        Both arrays have one entry per symbol, and NaN where the price is missing.
        """
        self.column_moves, self.has_list_changed = [], False
        log_prices = np.log(prices)
        moves, is_continuous = np.empty(len(prices)), np.empty(len(prices), np.bool_)
        references = self.reference_log_prices, self.reference_log_indices, self.absence_counts
        price_count, known_count, continuous_count, changed_count = _compute_moves(
            log_prices, *references, self.log_index, moves, is_continuous
        )
        if not price_count:
            # An empty block is an outage, which even a daily return must not span.
            self.reference_end = None
            return None
        if self.sparse_filter.update(end, log_prices, price_count, known_count):
            return None
        is_filled = not _has_enough_changes(continuous_count, changed_count, 0)
        if is_filled and 2 * continuous_count >= price_count:
            return None
        if (open_log_prices := self._select_open_log_prices(end, open_prices)) is not None:
            is_new = np.isnan(moves) & ~np.isnan(log_prices + open_log_prices)
            moves[is_new] = (log_prices - open_log_prices)[is_new]
            is_continuous |= is_new
            self.absence_counts[is_new] = 0
            continuous_count += int(np.count_nonzero(is_new))
            changed_count += int(np.count_nonzero(moves[is_new]))
        min_count = self.sparse_filter.min_count
        self.has_list_changed = self.sparse_filter.has_list_shrunk or continuous_count < min_count
        returns = None
        if _has_enough_changes(continuous_count, changed_count, min(min_count, MIN_MEDIAN_COUNT)):
            spans_gap = self.spans_gap(end)
            values, limits = self._update_index(end, moves, is_continuous)
            row = None
            if open_log_prices is not None:
                row = self._compute_opening_row(end, log_prices - open_log_prices)
            elif not spans_gap and continuous_count >= min_count:
                row = values
                self._update_means(moves, limits, is_continuous)
            returns = BlockReturns(values, row, spans_gap)
        self.reference_end = end
        _record_references(log_prices, *references, self.log_index)
        return returns

    def spans_gap(self, end: int) -> bool:
        """Return whether a night or an outage precedes the next block, which ends at `end`."""
        return self.reference_end is None or end - self.reference_end > self._max_span

    def allows_stock_splits(self, end: int) -> bool:
        """Return whether a market closed before the next block, as splits occur only then."""
        return self._is_daily or self.spans_gap(end)

    def _select_open_log_prices(
        self, end: int, open_prices: FloatArray | None
    ) -> FloatArray | None:
        if open_prices is not None and not self._is_daily:
            return np.log(open_prices)
        sparse_filter = self.sparse_filter
        if sparse_filter.has_list_shrunk and end - sparse_filter.sparse_end <= self._max_span:
            return sparse_filter.sparse_log_prices
        return None

    def _update_index(
        self, end: int, moves: FloatArray, is_continuous: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Add the block to the index. Return its accepted returns and the outlier limits.

        `is_continuous` marks the symbols that have a price in both this and the reference block.
        """
        pending = self.pending_moves
        self.column_moves, correction = pending.decide_moves(moves)
        limits = compute_limits(moves, self.mean_abs_returns, self.absence_counts)
        outlier_columns = find_outliers(moves, limits).nonzero()[0].tolist()
        is_counted = is_continuous.copy()
        for column in outlier_columns:
            is_counted[column] &= pending.is_continuation(column, moves[column])
        index_move = compute_index_move(moves[is_counted])
        values = np.where(is_continuous, moves, np.nan)
        for move in self.column_moves:
            if move.reason is RejectionReason.BAD_PRINT:
                values[move.column] = np.nan
        move_count = int(np.count_nonzero(~np.isnan(moves))) if outlier_columns else 0
        max_split_count = max(MAX_SPLIT_COUNT, MAX_SPLIT_SHARE * move_count)
        is_broad = len(outlier_columns) > min(max_split_count, max(1, move_count / 2))
        for column in outlier_columns:
            values[column], self.last_outlier_times[column] = np.nan, end
            missed_index_move = self.log_index - self.reference_log_indices[column]
            size = math.expm1(moves[column] + missed_index_move)
            if is_counted[column]:
                pending.record_confirmation(column, moves[column])
                self.column_moves.append(ColumnMove(end, column, size, RejectionReason.CONFIRMED))
                continue
            excess = float(moves[column]) - index_move
            factor = self._find_split_factor(end, column, excess, is_broad)
            weight = 1 / (np.count_nonzero(is_continuous) + (not is_continuous[column]))
            move = ColumnMove(end, column, size, RejectionReason.UNCONFIRMED, factor)
            pending.add_move(move, excess, weight)
        self.log_index += index_move + correction
        return values, limits

    def _find_split_factor(
        self, end: int, column: int, excess: float, is_broad: bool
    ) -> float | None:
        is_plausible = abs(excess) < MAX_PLAUSIBLE_MOVE
        if is_plausible and (is_broad or self.pending_moves.has_recent_confirmation(column)):
            # In a collapse, some move matches a ratio by chance.
            return None
        noise = float(self.mean_abs_returns[column])
        factor = find_split_factor(excess, noise, self.allows_stock_splits(end))
        if not (factor or is_plausible) and self.absence_counts[column] >= MIN_HALT_BLOCKS:
            return math.exp(-excess)
        return factor

    def _compute_opening_row(self, end: int, returns: FloatArray) -> FloatArray | None:
        """Clean the `returns` from the opening prices in place. Return None if too few changed."""
        has_return = ~np.isnan(returns)
        move_count, changed_count = int(has_return.sum()), int((np.abs(returns) > 0).sum())
        if not _has_enough_changes(move_count, changed_count, self.sparse_filter.min_count):
            return None
        limits = compute_limits(returns, self.mean_abs_returns)
        self._update_means(returns, limits, has_return)
        for column in np.flatnonzero(find_outliers(returns, limits)).tolist():
            if self.last_outlier_times[column] != end:
                # The close is consistent with the previous one, so the opening price is not.
                size = math.expm1(-returns[column])
                self.column_moves.append(ColumnMove(end, column, size, RejectionReason.BAD_PRINT))
            returns[column], self.last_outlier_times[column] = np.nan, end
        return returns

    def _update_means(self, moves: FloatArray, limits: FloatArray, mask: BoolArray) -> None:
        """Add the size of each move in `mask`, clipped at its limit, to `mean_abs_returns`."""
        _add_sizes(
            moves,
            limits,
            mask,
            self.mean_abs_returns,
            self.sample_counts,
            float(self.history_blocks),
        )


def _has_enough_changes(move_count: int, changed_count: int, min_count: float) -> bool:
    return move_count >= max(1, min_count) and changed_count >= MIN_CHANGED_SHARE * move_count


@compile_loop()
def _compute_moves(
    log_prices: FloatArray,
    reference_log_prices: FloatArray,
    reference_log_indices: FloatArray,
    absence_counts: IndexArray,
    log_index: float,
    moves: FloatArray,
    is_continuous: BoolArray,
) -> tuple[int, int, int, int]:
    """Fill in the log moves since each symbol's last price, less the index's in its absence.

    Return the numbers of prices, of moves, of continuous symbols, and of those that changed.
    """
    price_count = known_count = continuous_count = changed_count = 0
    for i in range(len(moves)):
        moves[i] = log_prices[i] - reference_log_prices[i] - (log_index - reference_log_indices[i])
        is_known = not math.isnan(moves[i])
        is_continuous[i] = is_known & (absence_counts[i] == 0)
        price_count += log_prices[i] > -np.inf
        known_count += is_known
        continuous_count += is_continuous[i]
        changed_count += is_continuous[i] & (moves[i] != 0)
    return price_count, known_count, continuous_count, changed_count


@compile_loop()
def _record_references(
    log_prices: FloatArray,
    reference_log_prices: FloatArray,
    reference_log_indices: FloatArray,
    absence_counts: IndexArray,
    log_index: float,
) -> None:
    for i in range(len(log_prices)):
        absence_counts[i] += 1
        if log_prices[i] > -np.inf:
            reference_log_prices[i], reference_log_indices[i] = log_prices[i], log_index
            absence_counts[i] = 0


@compile_loop(error_model="numpy")
def _add_sizes(
    moves: FloatArray,
    limits: FloatArray,
    mask: BoolArray,
    means: FloatArray,
    counts: FloatArray,
    max_count: float,
) -> None:
    for i in range(len(moves)):
        if mask[i]:
            counts[i] = min(counts[i] + 1, max_count)
            means[i] += (min(abs(moves[i]), limits[i]) - means[i]) / counts[i]


def compute_index_move(moves: FloatArray) -> float:
    """Return the log return of equal weights in symbols with these log `moves`."""
    return math.log1p(float(np.expm1(moves).sum()) / len(moves)) if len(moves) else 0.0
