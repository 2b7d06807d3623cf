"""Find symbols that duplicate another symbol: twins and leveraged tokens."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray
from comove_detectors.market_data.exclusion import Exclusion, ExclusionReason
from comove_detectors.market_data.matrices import RollingMatrices


class SimilarityThresholds(NamedTuple):
    """The minimum correlation and sign agreement of a duplicate with its original.

    Sign agreement is required because one market-wide crash can raise every correlation.
    """

    pearson: float
    agreement: float


# A symbol becomes a duplicate at the entry thresholds, and remains one above the exit thresholds.
ENTRY_THRESHOLDS = SimilarityThresholds(0.97, 0.88)
EXIT_THRESHOLDS = SimilarityThresholds(0.95, 0.85)
MIN_LEVERAGE_RATIO = 1.5
# Low liquidity reduces the correlation of a derived token, so a matching name has a lower minimum.
MIN_WRAPPED_CORRELATION = 0.9
MIN_LEVERAGED_CORRELATION = 0.6

_NAME_CACHE_SIZE = 8_192
_LEVERAGE_PATTERN = re.compile(r"UP|DOWN|BULL|BEAR|[2-5][LS]")
# The coins are listed because stock tickers often end with another ticker, as BAC does with C.
_WRAPPED_PATTERN = re.compile(
    r"[A-Z]{1,4}?((?:BTC|XBT|ETH|SOL|BNB|AVAX|TRX|DOT|ATOM|MATIC|NEAR|NXM|TAO).*)", re.IGNORECASE
)


def find_leveraged_tokens(symbols: Sequence[str], window: RollingMatrices) -> dict[str, Exclusion]:
    """Find tokens such as BTCUP-USD: the name of a correlated symbol with a leverage marker."""
    columns = {symbol: column for column, symbol in enumerate(symbols)}
    return {
        symbol: Exclusion(ExclusionReason.LEVERAGED, underlying)
        for symbol, column in columns.items()
        for underlying in _remove_leverage_markers(symbol)
        if underlying in columns
        and abs(window.get_correlation(column, columns[underlying])) >= MIN_LEVERAGED_CORRELATION
    }


def find_wrapped_coins(
    symbols: Sequence[str], window: RollingMatrices, candidates: BoolArray
) -> dict[str, Exclusion]:
    """Find coins such as WBTC-USD: a prefix plus the name of a correlated major coin."""
    columns = {symbols[column]: column for column in np.flatnonzero(candidates).tolist()}
    return {
        symbol: Exclusion(ExclusionReason.TWIN, coin)
        for symbol, column in columns.items()
        if (coin := _remove_wrapper_prefix(symbol)) is not None
        and coin in columns
        and window.get_correlation(column, columns[coin]) >= MIN_WRAPPED_CORRELATION
    }


@lru_cache(_NAME_CACHE_SIZE)
def _remove_leverage_markers(symbol: str) -> tuple[str, ...]:
    matches = _LEVERAGE_PATTERN.finditer(symbol, 3)
    return tuple(symbol[: match.start()] + symbol[match.end() :] for match in matches)


@lru_cache(_NAME_CACHE_SIZE)
def _remove_wrapper_prefix(symbol: str) -> str | None:
    match = _WRAPPED_PATTERN.fullmatch(symbol)
    return match[1] if match else None


def _sum_correlations(window: RollingMatrices, column: int) -> float:
    others = (other for other in range(window.buffer.shape[1]) if other != column)
    return sum(window.get_correlation(column, other) for other in others)


def find_correlated_duplicates(
    symbols: Sequence[str],
    window: RollingMatrices,
    mean_abs_returns: FloatArray,
    candidates: BoolArray,
    was_duplicate: BoolArray,
) -> dict[str, Exclusion]:
    """Find the candidates whose returns track those of another, directly or inversely.

    `was_duplicate` marks the result of the previous check, to which `EXIT_THRESHOLDS` apply.
    """
    return_counts = window.return_counts
    duplicates: dict[str, Exclusion] = {}
    for i, j, pearson, agreement in window.find_similar_pairs(*EXIT_THRESHOLDS):
        if not (candidates[i] and candidates[j]):
            continue
        if symbols[i] in duplicates or symbols[j] in duplicates:
            continue
        low_volatility, high_volatility = sorted((mean_abs_returns[i], mean_abs_returns[j]))
        # The symbol with the lower sort key is the original.
        if pearson < 0:
            reason = ExclusionReason.LEVERAGED
            sort_keys = {k: (-_sum_correlations(window, k), 0.0, 0) for k in (i, j)}
        elif high_volatility > MIN_LEVERAGE_RATIO * low_volatility:
            reason = ExclusionReason.LEVERAGED
            sort_keys = {k: (mean_abs_returns[k], 0.0, 0) for k in (i, j)}
        else:
            reason = ExclusionReason.TWIN
            sort_keys = {k: (was_duplicate[k], -return_counts[k], len(symbols[k])) for k in (i, j)}
        original, duplicate = sorted((i, j), key=lambda k: (sort_keys[k], symbols[k]))
        thresholds = EXIT_THRESHOLDS if was_duplicate[duplicate] else ENTRY_THRESHOLDS
        if abs(pearson) >= thresholds.pearson and np.float32(agreement) >= thresholds.agreement:
            duplicates[symbols[duplicate]] = Exclusion(reason, symbols[original])
    return duplicates
