"""Conversion of a period's prices to returns, by the monitor's rules or by those of one paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from comove_detectors.analysis.panel import MIN_BLOCKS, DataError, Panel, to_panel
from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.market_data.returns import ReturnCalculator
from comove_detectors.settings import DetectorSettings

type Paper = Literal["atoms", "states", "rmt"]

# A symbol's number of returns, as a fraction of the median symbol's.
MIN_COVERAGE = 0.9
MIN_NONZERO_SHARE = 0.2
# The share of leading blocks that forward filling may drop to include more symbols.
MAX_DROPPED_LEADING_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class PricePanel:
    """Prices by block and symbol, with NaN for missing. `ends` are the blocks' end timestamps."""

    ends: IndexArray
    symbols: Sequence[str]
    closes: FloatArray
    opens: FloatArray | None = None


@dataclass(frozen=True, slots=True)
class PreprocessedReturns:
    """A panel of returns, with each block's end timestamp and a record of the removed data.

    `exclusions` maps each excluded symbol to the reason. `outlier_count` counts removed returns.
    """

    ends: IndexArray
    panel: Panel
    exclusions: dict[str, str]
    outlier_count: int


def log_returns(prices: Any) -> Any:
    """Return block-to-block log returns, uncleaned. A pandas or polars frame retains its labels."""
    closes = to_panel(prices).values
    returns = np.diff(np.log(np.where(closes > 0, closes, np.nan)), axis=0)
    if hasattr(prices, "iloc"):
        return type(prices)(returns, index=prices.index[1:], columns=prices.columns)
    if hasattr(prices, "schema"):
        return type(prices)(returns, schema=prices.columns, orient="row")
    return returns


def preprocess_prices(
    prices: PricePanel, settings: DetectorSettings, paper: Paper | None, forward_fill: bool
) -> PreprocessedReturns:
    """Compute returns by the rules of `paper`, or by the monitor's if it is None.

    Holidays are always skipped. `forward_fill` replaces a missing price with the previous one.
    """
    trading_rows, is_contiguous, outliers = _apply_live_filters(prices, settings)
    closes = prices.closes
    if forward_fill:
        closes = _fill_forward(closes)
        # A symbol that is missing from the first blocks has no previous price to forward-fill.
        leading_rows = trading_rows[: 1 + int(MAX_DROPPED_LEADING_SHARE * len(trading_rows))]
        price_counts = (~np.isnan(closes[leading_rows])).sum(axis=1)
        trading_rows = trading_rows[price_counts.argmax() if len(price_counts) else 0 :]
    rows, returns = trading_rows[1:], log_returns(closes[trading_rows])
    if paper is None:
        rows, returns = rows[is_contiguous[rows]], returns[is_contiguous[rows]]
        outliers = _select_dominant_outliers(returns, outliers[rows])
        returns[outliers] = np.nan
    elif prices.opens is not None:
        rows, returns = trading_rows, np.log(prices.closes / prices.opens)[trading_rows]
    if len(rows) < MIN_BLOCKS:
        raise DataError(
            f"the analysis needs at least {MIN_BLOCKS} blocks of returns, and the period's "
            f"{len(prices.ends):,} blocks of prices give {len(rows)}"
        )
    reasons = _get_exclusion_reasons(returns, paper)
    columns = np.flatnonzero(reasons == "")
    returns = np.ascontiguousarray(returns[:, columns])
    if paper == "states":
        returns = np.nan_to_num(returns)
    elif paper is None:
        row_mask = 2 * np.isnan(returns).sum(axis=1) <= len(columns)
        rows, returns = rows[row_mask], returns[row_mask]
    return PreprocessedReturns(
        prices.ends[rows],
        Panel(returns, tuple(prices.symbols[column] for column in columns.tolist())),
        {symbol: reason for symbol, reason in zip(prices.symbols, reasons, strict=True) if reason},
        outlier_count=0 if paper else int(outliers[:, columns].sum()),
    )


def _apply_live_filters(
    prices: PricePanel, settings: DetectorSettings
) -> tuple[IndexArray, BoolArray, BoolArray]:
    """Return the trading rows' indices, a mask of rows that follow no gap, and the outlier mask."""
    calculator = ReturnCalculator(settings)
    calculator.reindex_symbols(np.full(len(prices.symbols), -1))
    is_trading, is_contiguous = np.zeros((2, len(prices.ends)), np.bool_)
    outliers = np.zeros(prices.closes.shape, np.bool_)
    for row, end in enumerate(prices.ends.tolist()):
        block_returns = calculator.update(end, prices.closes[row])
        is_trading[row] = calculator.reference_end == end
        outliers[row] = calculator.last_outlier_times == end
        is_contiguous[row] = block_returns is not None and not block_returns.spans_gap
    return np.flatnonzero(is_trading), is_contiguous, outliers


def _select_dominant_outliers(returns: FloatArray, outliers: BoolArray) -> BoolArray:
    """Select the outliers of each symbol in which they exceed half of the sum of squared returns.

    Unlike the live filter, this has the whole period available, so it can retain real jumps.
    """
    squares = np.nan_to_num(returns) ** 2
    dominant: BoolArray = outliers & (2 * (squares * outliers).sum(axis=0) > squares.sum(axis=0))
    return dominant


def _fill_forward(closes: FloatArray) -> FloatArray:
    source_rows = np.where(np.isnan(closes), 0, np.arange(len(closes))[:, None])
    return np.take_along_axis(closes, np.maximum.accumulate(source_rows), axis=0)


def _get_exclusion_reasons(returns: FloatArray, paper: Paper | None) -> Any:
    """Return an array with each symbol's exclusion reason, or "" if the symbol is included."""
    counts, nonzero_counts = (~np.isnan(returns)).sum(axis=0), (np.abs(returns) > 0).sum(axis=0)
    reasons = np.full(len(counts), "", object)
    min_nonzero_counts = 2 if paper else np.maximum(2, MIN_NONZERO_SHARE * counts)
    reasons[nonzero_counts < min_nonzero_counts] = "price seldom moves"
    if paper == "rmt":
        reasons[counts < len(returns)] = "not priced in every block"
    elif paper is None:
        # Relative to the median symbol, because most symbols may be listed after the period starts.
        min_count = MIN_COVERAGE * float(np.median(counts))
        min_share = min_count / len(returns)
        reasons[counts < min_count] = f"has returns in under {min_share:.0%} of the blocks"
    return reasons
