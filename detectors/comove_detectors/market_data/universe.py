"""Select the universe: the symbols that the detectors use."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray, select_upper_median
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.duplicates import (
    find_correlated_duplicates,
    find_leveraged_tokens,
    find_wrapped_coins,
)
from comove_detectors.market_data.exclusion import Exclusion, ExclusionReason
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.state import Stateful, state_field, symbol_field


class MembershipThresholds(NamedTuple):
    """A minimum with hysteresis, so that a borderline symbol does not join and leave repeatedly."""

    entry_minimum: float
    exit_minimum: float


# The share of the short window's blocks in which a symbol has a return.
MIN_COVERAGE = MembershipThresholds(0.7, 0.6)
# The share of those returns that are not zero.
MIN_CHANGE_RATE = MembershipThresholds(0.5, 0.4)
# A symbol's mean absolute return, relative to that of the median symbol.
MIN_RELATIVE_VOLATILITY = MembershipThresholds(0.18, 0.15)
# In blocks.
DUPLICATE_CHECK_INTERVAL = 24

_ELIGIBLE, _LOW_COVERAGE, _PEGGED, _STALE_PRICE = range(4)
_REASONS_BY_CODE = {
    _LOW_COVERAGE: ExclusionReason.LOW_COVERAGE,
    _PEGGED: ExclusionReason.PEGGED,
    _STALE_PRICE: ExclusionReason.STALE_PRICE,
}


class Universe(Stateful):
    """Track the symbols that are eligible and are not duplicates.

    `mask` marks them for the latest row.
    `active_count` is the number of symbols in `mask` that were not retired since.
    """

    mask: BoolArray = symbol_field(False, np.bool_)
    eligibility_codes: NDArray[np.int8] = symbol_field(_LOW_COVERAGE, np.int8)
    is_retired: BoolArray = symbol_field(False, np.bool_)
    active_count: int = state_field(0)
    is_duplicate: BoolArray = symbol_field(False, np.bool_)
    # The fields of each duplicate's `Exclusion`, as JSON values.
    duplicates: dict[str, tuple[str, str | None]] = state_field({})
    blocks_since_duplicate_check: int = state_field(0)

    def retire_symbols(self, is_absent: BoolArray) -> None:
        """Exclude the symbols that were delisted from the next row on, until they have a return."""
        self.is_retired |= is_absent
        self.active_count = int(np.count_nonzero(self.mask & ~self.is_retired))

    def update(
        self,
        symbols: Sequence[str],
        short_window: RollingMatrices,
        long_window: RollingMatrices,
        latest_returns: FloatArray,
        mean_abs_returns: FloatArray,
    ) -> None:
        """Recompute `mask`. Both windows must already contain the latest block."""
        has_joined = _update_eligibility(
            self.eligibility_codes,
            self.is_retired,
            latest_returns,
            mean_abs_returns,
            short_window.return_counts,
            short_window.change_counts,
            short_window.length,
            np.empty(len(symbols)),
        )
        is_eligible = self.eligibility_codes == _ELIGIBLE
        self.blocks_since_duplicate_check += 1
        if has_joined or self.blocks_since_duplicate_check >= DUPLICATE_CHECK_INTERVAL:
            self._update_duplicates(symbols, long_window, mean_abs_returns, is_eligible)
        self.mask = is_eligible & ~self.is_duplicate
        self.active_count = int(np.count_nonzero(self.mask))

    def get_exclusions(self, symbols: Sequence[str]) -> dict[str, Exclusion]:
        exclusions = {}
        for column in np.flatnonzero(~self.mask).tolist():
            if (symbol := symbols[column]) in self.duplicates:
                reason, original = self.duplicates[symbol]
                exclusions[symbol] = Exclusion(ExclusionReason(reason), original)
            else:
                code = int(self.eligibility_codes[column])
                exclusions[symbol] = Exclusion(_REASONS_BY_CODE[code])
        return exclusions

    def _update_duplicates(
        self,
        symbols: Sequence[str],
        window: RollingMatrices,
        mean_abs_returns: FloatArray,
        candidates: BoolArray,
    ) -> None:
        exclusions = (
            find_correlated_duplicates(
                symbols, window, mean_abs_returns, candidates, self.is_duplicate
            )
            | find_wrapped_coins(symbols, window, candidates)
            | find_leveraged_tokens(symbols, window)
        )
        self.duplicates = {
            symbol: (exclusion.reason.value, exclusion.original)
            for symbol, exclusion in exclusions.items()
        }
        self.is_duplicate = np.array([symbol in exclusions for symbol in symbols], np.bool_)
        self.blocks_since_duplicate_check = 0


@compile_loop()
def _update_eligibility(
    codes: NDArray[np.int8],
    is_retired: BoolArray,
    latest_returns: FloatArray,
    mean_abs_returns: FloatArray,
    return_counts: IndexArray,
    change_counts: IndexArray,
    window_length: int,
    scratch: FloatArray,
) -> bool:
    """Update `codes` and `is_retired`. Return whether any symbol has become eligible."""
    covered_count = 0
    for i in range(len(codes)):
        is_retired[i] &= math.isnan(latest_returns[i])
        min_coverage = (
            MIN_COVERAGE.exit_minimum if codes[i] == _ELIGIBLE else MIN_COVERAGE.entry_minimum
        )
        if is_retired[i] or return_counts[i] < min_coverage * window_length:
            codes[i] = _LOW_COVERAGE
        else:
            # Provisional, until the next loop.
            codes[i] = _ELIGIBLE if codes[i] == _ELIGIBLE else _STALE_PRICE
            scratch[covered_count] = mean_abs_returns[i]
            covered_count += 1
    median_volatility, has_joined = select_upper_median(scratch, covered_count), False
    for i in range(len(codes)):
        if codes[i] == _LOW_COVERAGE:
            continue
        was_eligible = codes[i] == _ELIGIBLE
        min_ratio = (
            MIN_RELATIVE_VOLATILITY.exit_minimum
            if was_eligible
            else MIN_RELATIVE_VOLATILITY.entry_minimum
        )
        min_rate = MIN_CHANGE_RATE.exit_minimum if was_eligible else MIN_CHANGE_RATE.entry_minimum
        if mean_abs_returns[i] < min_ratio * median_volatility:
            codes[i] = _PEGGED
        elif change_counts[i] < min_rate * return_counts[i]:
            codes[i] = _STALE_PRICE
        else:
            codes[i] = _ELIGIBLE
            has_joined |= not was_eligible
    return has_joined
