"""The uncleaned returns of every symbol, so that any holdings can be assessed at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove_detectors.arrays import BoolArray, Float32Array, FloatArray, IndexArray
from comove_detectors.jit import compile_kernel
from comove_detectors.portfolio.positions import SymbolMatcher
from comove_detectors.portfolio.splits import REFERENCE_ROWS, find_splits, get_confirmation_rows
from comove_detectors.risk.sessions import SessionEstimator
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field, symbol_field

DAILY_CAPACITY, INTRADAY_CAPACITY = 1_000, 4_000
# Blocks under an hour are merged into rows of an hour, or of this many blocks if that is shorter.
MAX_BLOCKS_PER_ROW = 15
# A block in which a smaller share of the baseline number of prices changed is a holiday.
MIN_CHANGED_SHARE = 0.1
CHANGED_COUNT_SMOOTHING = 0.1
# A symbol without a price for this many trading days is no longer assessed.
STALE_DAYS = 10
# A jump by this factor is a bad print if the next price reverses all but this share of it.
BAD_PRINT_FACTOR, BAD_PRINT_REMAINDER = 1.5, 0.1
# A larger rise in one row is usually a redenomination, and would dominate every estimate.
MAX_RETURN = 1.0
MAX_MARKET_CONTRIBUTION = 0.5
WORST_DAY_COUNT = 5

# Bounds a product of ratios to the range of float32.
_MAX_RATIO = 1e12


class ReturnHistory(Stateful):
    """A ring buffer of price ratios, with one column per symbol and one row per time step.

    A symbol's ratio is to its own previous price, so overnight moves, moves across gaps and
    outliers all count, and a split counts until later rows confirm it. The latest row grows until
    a block of a later step arrives. Rows are numbered from 0 since the first block; row `n` is at
    the index `n % capacity`.

    Attributes:
        first_rows: The row of each symbol's first price.
        last_rows: The row of each symbol's latest price.
        row_starts: The timestamp at which each row starts.
        worst_days: The start timestamp and market return of the market's worst UTC days.
        worst_day_ratios: Each symbol's ratio on those days, or NaN if it was not listed.
    """

    symbols: list[str] = state_field([])
    ratios: Float32Array = symbol_field(1.0)
    prices: FloatArray = symbol_field(np.nan)
    previous_prices: FloatArray = symbol_field(np.nan)
    first_rows: IndexArray = symbol_field(-1, np.int64)
    last_rows: IndexArray = symbol_field(-1, np.int64)
    market_returns: FloatArray = state_field()
    price_counts: IndexArray = state_field()
    row_starts: IndexArray = state_field()
    row_count: int = state_field(0)
    row_start: int = state_field(0)
    day_first_row: int = state_field(0)
    baseline_changed_count: float = state_field(0.0)
    worst_days: list[list[Any]] = state_field([])
    worst_day_ratios: FloatArray = symbol_field(np.nan)
    sessions: SessionEstimator = nested_field()

    def __init__(self, settings: DetectorSettings) -> None:
        block_length = settings.block_length
        self.row_length = max(block_length, min(HOUR, MAX_BLOCKS_PER_ROW * block_length))
        self.capacity = DAILY_CAPACITY if settings.is_daily else INTRADAY_CAPACITY
        self.ratios = np.ones((self.capacity, 0), np.float32)
        self.market_returns = np.zeros(self.capacity)
        self.price_counts = np.zeros(self.capacity, np.int64)
        self.row_starts = np.zeros(self.capacity, np.int64)
        self.worst_day_ratios = np.empty((WORST_DAY_COUNT, 0))
        self.sessions = SessionEstimator(replace(settings, block_length=self.row_length))
        self.columns_by_symbol: dict[str, int] = {}
        self._matcher: SymbolMatcher | None = None

    @property
    def rows_per_day(self) -> int:
        """The number of rows in a trading day."""
        return self.sessions.session_blocks or DAY // self.row_length

    @property
    def length(self) -> int:
        """The number of retained rows of returns. The first block has no return."""
        return max(0, min(self.row_count - 1, self.capacity))

    @property
    def return_counts(self) -> IndexArray:
        return self.row_count - 1 - self.first_rows

    @property
    def is_stale(self) -> BoolArray:
        return self.row_count - 1 - self.last_rows > STALE_DAYS * self.rows_per_day

    @property
    def matcher(self) -> SymbolMatcher:
        """The matcher of `symbols`. It is a new object whenever they have changed."""
        self._matcher = self._matcher or SymbolMatcher(self.symbols)
        return self._matcher

    def get_row_indices(self, count: int | None = None) -> IndexArray:
        """Return the buffer indices of the last `count` rows, or of all, oldest first."""
        count = self.length if count is None else min(count, self.length)
        return np.arange(self.row_count - count, self.row_count) % self.capacity

    def get_market_returns(self) -> FloatArray:
        """Return the equal-weight market's return in each row, oldest first."""
        return self.market_returns[self.get_row_indices()]

    def get_returns(self, columns: IndexArray) -> FloatArray:
        """Return the simple returns of `columns`, oldest first.

        Zeros before a symbol's listing would understate its risk, so those rows have the market's
        returns, scaled to the symbol's mean absolute return.
        """
        returns = gather_returns(self.ratios.T, columns, self.get_row_indices()).T
        missing_counts = self.length - self.return_counts[columns]
        if (missing_counts > 0).any():
            market = self.get_market_returns()
            for index in np.flatnonzero(missing_counts > 0):
                count = missing_counts[index]
                if market_total := np.abs(market[count:]).sum():
                    scale = np.abs(returns[count:, index]).sum() / market_total
                    returns[:count, index] = (scale * market[:count]).clip(-1, MAX_RETURN)
        return returns

    def update(self, end: int, symbols: Sequence[str], prices: FloatArray) -> None:
        """Add the block that ends at `end`. Blocks must arrive in time order."""
        if not len(symbols):
            return
        if not all(map(self.columns_by_symbol.__contains__, symbols)):
            self._set_symbols(sorted({*self.symbols, *symbols}))
        get_column = self.columns_by_symbol.__getitem__
        columns = np.fromiter(map(get_column, symbols), np.int64, len(symbols))
        self._remove_bad_prints(columns, prices)
        ratios = np.nan_to_num(prices / self.prices[columns], nan=1.0)
        changed_count = int(np.count_nonzero(ratios != 1))
        is_holiday = changed_count < MIN_CHANGED_SHARE * self.baseline_changed_count
        self.baseline_changed_count += CHANGED_COUNT_SMOOTHING * (
            changed_count - self.baseline_changed_count
        )
        row_start = (end - 1) // self.row_length * self.row_length
        if not self.row_count or (row_start != self.row_start and not is_holiday):
            self._start_row(row_start)
        row = self.row_count - 1
        index = row % self.capacity
        self.first_rows[columns[self.first_rows[columns] < 0]] = row
        self.last_rows[columns] = row
        self.previous_prices[columns], self.prices[columns] = self.prices[columns], prices
        self.price_counts[index] = np.count_nonzero(self.last_rows == row)
        self._multiply_ratios(index, columns, ratios)
        is_expired = row - self.last_rows > self.capacity // 4
        if is_expired.any():
            self._set_symbols([self.symbols[column] for column in np.flatnonzero(~is_expired)])

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._index_symbols()

    def _multiply_ratios(self, index: int, columns: IndexArray, factors: FloatArray) -> None:
        row = self.ratios[index]
        row[columns] = (row[columns] * factors).clip(1 / _MAX_RATIO, _MAX_RATIO)
        # Symbols are sorted, so this sum does not depend on their order in the block.
        returns = (row - 1).clip(-MAX_MARKET_CONTRIBUTION, MAX_MARKET_CONTRIBUTION)
        self.market_returns[index] = returns.sum(dtype=np.float64) / self.price_counts[index]

    def _remove_bad_prints(self, columns: IndexArray, prices: FloatArray) -> None:
        """Revert each symbol's last move if it was a jump that `prices` reverses."""
        previous_prices = self.previous_prices[columns]
        jumps = np.abs(np.log(self.prices[columns] / previous_prices))
        remainders = np.abs(np.log(prices / previous_prices))
        is_bad = (jumps > math.log(BAD_PRINT_FACTOR)) & (remainders < BAD_PRINT_REMAINDER * jumps)
        for column in columns[is_bad]:
            selection = np.array([column])
            factors = self.previous_prices[selection] / self.prices[selection]
            self._multiply_ratios(self.last_rows[column] % self.capacity, selection, factors)
            self.prices[column] = self.previous_prices[column]

    def _remove_splits(self) -> None:
        """Adjust for the splits in the row that now has enough completed rows after it."""
        later_count = get_confirmation_rows(self.rows_per_day)
        if self.length <= later_count:
            return
        indices = self.get_row_indices(REFERENCE_ROWS + 1 + later_count)
        index = int(indices[-later_count - 1])
        # Stocks split while their market is closed, which daily rows show only at weekends.
        starts = self.row_starts[indices if self.row_length >= DAY else [index - 1, index]]
        has_closed = bool(np.diff(starts).max() > self.row_length)
        for column, factor in find_splits(self.ratios, indices, later_count, has_closed).items():
            previous_market_ratio = 1 + self.market_returns[index]
            self._multiply_ratios(index, np.array([column]), np.array([factor]))
            market_factor = float((1 + self.market_returns[index]) / previous_market_ratio)
            self._correct_worst_day(int(self.row_starts[index]), column, factor, market_factor)

    def _correct_worst_day(
        self, time: int, column: int, factor: float, market_factor: float
    ) -> None:
        """Apply the factors to the day of `time` if it is in `worst_days`, and rank them again."""
        for rank, day in enumerate(self.worst_days):
            if day[0] == time // DAY * DAY:
                day[1] = (1 + day[1]) * market_factor - 1
                self.worst_day_ratios[rank, column] *= factor
        order = sorted(range(len(self.worst_days)), key=lambda rank: self.worst_days[rank][1])
        self.worst_day_ratios[: len(order)] = self.worst_day_ratios[order]
        self.worst_days = [self.worst_days[rank] for rank in order if self.worst_days[rank][1] < 0]

    def _start_row(self, row_start: int) -> None:
        if self.row_count and row_start // DAY != self.row_start // DAY:
            self._rank_finished_day()
            self.day_first_row = self.row_count
        self._remove_splits()
        self.ratios[self.row_count % self.capacity] = 1
        self.row_starts[self.row_count % self.capacity] = row_start
        self.row_count += 1
        self.row_start = row_start
        self.sessions.record_block(row_start + self.row_length)

    def _rank_finished_day(self) -> None:
        indices = self.get_row_indices(self.row_count - self.day_first_row)
        market_return = float(np.prod(1 + self.market_returns[indices])) - 1
        rank = sum(worse_return <= market_return for _, worse_return in self.worst_days)
        if market_return >= 0 or rank == WORST_DAY_COUNT:
            return
        ratios = self.ratios[indices].prod(axis=0, dtype=np.float64)
        is_listed = (self.first_rows >= 0) & (self.first_rows < max(1, self.day_first_row))
        ratios[~is_listed] = np.nan
        self.worst_days.insert(rank, [self.row_start // DAY * DAY, market_return])
        del self.worst_days[WORST_DAY_COUNT:]
        self.worst_day_ratios = np.insert(self.worst_day_ratios, rank, ratios, axis=0)[:-1]

    def _set_symbols(self, symbols: list[str]) -> None:
        source_indices = [self.columns_by_symbol.get(symbol, -1) for symbol in symbols]
        self.reindex_symbols(np.array(source_indices, np.int64))
        # Column-major, because each block reads whole columns and writes only one row.
        self.symbols, self.ratios = symbols, np.asfortranarray(self.ratios)
        self._index_symbols()

    def _index_symbols(self) -> None:
        self.columns_by_symbol = {symbol: column for column, symbol in enumerate(self.symbols)}
        self._matcher = None


@compile_kernel()
def gather_returns(ratios: Float32Array, columns: IndexArray, indices: IndexArray) -> FloatArray:
    """Return `min(ratios[columns][:, indices] - 1, MAX_RETURN)`. `ratios` has a row per symbol."""
    returns = np.empty((len(columns), len(indices)))
    for output_index, column in enumerate(columns):
        source, target = ratios[column], returns[output_index]
        for row in range(len(indices)):
            target[row] = min(source[indices[row]] - 1.0, MAX_RETURN)
    return returns
