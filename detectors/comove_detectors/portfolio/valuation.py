"""Match positions with the history's symbols, and value them at the latest prices."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.portfolio.history import STALE_DAYS, ReturnHistory
from comove_detectors.portfolio.positions import Holdings, SymbolMatcher
from comove_detectors.text import format_names

# The rows of returns that a symbol needs before its risk is estimated.
MIN_RETURN_COUNT = 30
TOO_FEW_RETURNS = "too few returns so far"


@dataclass(frozen=True, slots=True)
class Valuation:
    """The positions whose risk can be estimated, netted by symbol, and the uncovered ones.

    Attributes:
        columns: The history's column of each of `symbols`.
        values: The value of each of `symbols`, negative for a short.
        quantities: The part of each position that was given as a quantity.
        matched_values: The value of every position that matches a symbol, covered or not.
        unmatched_values: The value of every other position. A quantity without a price counts
            as a position of average size.
        uncovered: The reason why each remaining position is excluded, by name.
    """

    symbols: list[str]
    columns: IndexArray
    values: FloatArray
    quantities: FloatArray
    matched_values: dict[str, float]
    unmatched_values: dict[str, float]
    uncovered: dict[str, str]

    @property
    def gross(self) -> float:
        return float(np.abs(self.values).sum())

    @property
    def total_gross(self) -> float:
        """The sum of absolute values, including the positions in `uncovered`."""
        return sum(map(abs, [*self.matched_values.values(), *self.unmatched_values.values()]))

    @property
    def coverage(self) -> float:
        return min(1.0, self.gross / self.total_gross) if self.total_gross else 0.0


class PortfolioValuer:
    """Value `holdings`. Names are matched again only when the history's symbols have changed."""

    def __init__(self, holdings: Holdings) -> None:
        self.holdings = holdings
        self._matcher: SymbolMatcher | None = None

    def compute_valuation(self, history: ReturnHistory) -> Valuation:
        if self._matcher is not history.matcher:
            self._match_positions(history)
        columns = self._columns
        values = self._values + self._quantities * history.prices[columns]
        is_stale = history.is_stale[columns]
        is_covered = ~is_stale & (history.return_counts[columns] >= MIN_RETURN_COUNT)
        uncovered = dict(self._unmatched_reasons)
        for index in np.flatnonzero(~is_covered):
            uncovered[self._symbols[index]] = (
                f"no price for over {STALE_DAYS} days" if is_stale[index] else TOO_FEW_RETURNS
            )
        known_values = [*values.tolist(), *filter(None, self._unmatched_values.values())]
        mean_size = sum(map(abs, known_values)) / max(1, len(known_values))
        return Valuation(
            list(compress(self._symbols, is_covered.tolist())),
            columns[is_covered],
            values[is_covered],
            self._quantities[is_covered],
            dict(zip(self._symbols, values.tolist(), strict=True)),
            {name: value or mean_size for name, value in self._unmatched_values.items()},
            uncovered,
        )

    def _match_positions(self, history: ReturnHistory) -> None:
        self._matcher = history.matcher
        matched: dict[int, FloatArray] = defaultdict(lambda: np.zeros(2))
        unmatched: dict[str, FloatArray] = defaultdict(lambda: np.zeros(2))
        self._unmatched_reasons: dict[str, str] = {}
        for position in self.holdings:
            amounts = (position.value, position.quantity)
            if not any(amounts):
                continue
            candidates = self._matcher.find_candidates(position.symbol)
            if len(candidates) == 1:
                matched[history.columns_by_symbol[candidates[0]]] += amounts
                continue
            unmatched[position.symbol] += amounts
            self._unmatched_reasons[position.symbol] = (
                f"ambiguous: {format_names(candidates)}" if candidates else "no such symbol"
            )
        columns = sorted(column for column, total in matched.items() if total.any())
        self._columns = np.array(columns, np.int64)
        self._symbols = [history.symbols[column] for column in columns]
        totals = np.array([matched[column] for column in columns]).reshape(-1, 2)
        self._values, self._quantities = totals[:, 0], totals[:, 1]
        self._unmatched_values = {name: float(total[0]) for name, total in unmatched.items()}
