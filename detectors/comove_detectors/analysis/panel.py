"""Conversion of arrays and data frames to a validated panel of returns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray

MIN_SYMBOLS, MAX_SYMBOLS = 5, 5_000
MIN_BLOCKS, MAX_BLOCKS = 30, 100_000
MAX_VALUES = 30_000_000


class DataError(ValueError):
    """The input cannot be analysed. The message states the requirement that it fails."""


@dataclass(frozen=True, slots=True, repr=False)
class Panel(ShortRepr):
    """A table of `values`: one row per block, oldest first, and one column per symbol.

    A missing value is NaN.
    """

    values: FloatArray
    symbols: tuple[str, ...]

    def get_symbols(self, columns: Iterable[Any]) -> tuple[str, ...]:
        """Return the symbols at the column indices `columns`."""
        return tuple(self.symbols[column] for column in columns)


def to_panel(table: Any, symbols: Sequence[str] | None = None) -> Panel:
    """Convert an array or a pandas or polars frame. Unnamed columns are named by their index."""
    if isinstance(table, Panel):
        return table
    try:
        values = np.array(table, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"every column must be numeric and hold one symbol ({error})") from None
    if values.ndim != 2:
        raise DataError(f"expected a 2-D table of blocks by symbols, got {values.ndim} dimensions")
    labels = getattr(table, "columns", range(values.shape[1])) if symbols is None else symbols
    names = tuple(map(str, labels))
    if len(names) != values.shape[1]:
        raise DataError(f"symbols has {len(names)} names for {values.shape[1]} columns")
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"duplicate column name {duplicates[0]!r}; rename all but one")
    if _has_datetime_column(table):
        raise DataError("a column contains timestamps; move it to the index, or drop it")
    values[np.isinf(values)] = np.nan
    return Panel(values, names)


def to_returns_panel(table: Any, symbols: Sequence[str] | None = None) -> Panel:
    """Convert like `to_panel`, and raise `DataError` if the values are evidently prices."""
    panel = to_panel(table, symbols)
    if panel is table or len(panel.values) < MIN_BLOCKS:
        return panel
    lows, highs = np.fmin.reduce(panel.values), np.fmax.reduce(panel.values)
    # Some files write 0 for a missing price.
    is_price = (lows >= 0) & (highs > lows) & ((panel.values > 0).sum(axis=0) >= MIN_BLOCKS)
    if np.count_nonzero(is_price) > 0.9 * np.count_nonzero(highs > lows):
        raise DataError(
            f"{np.count_nonzero(is_price)} of {len(lows)} columns have no negative value, so they "
            "are prices and not returns; pass comove.log_returns(prices)"
        )
    return panel


def _has_datetime_column(table: Any) -> bool:
    """Check the dtypes, because NumPy silently casts the dates of a polars frame to floats."""
    return any(str(dtype).lower().startswith("date") for dtype in getattr(table, "dtypes", ()))


def check_size_limits(block_count: int, symbol_count: int) -> None:
    """Raise `DataError` if a panel of this shape is too large to analyse."""
    value_count = block_count * symbol_count
    for count, limit, unit, remedy in (
        (symbol_count, MAX_SYMBOLS, "symbols", "fewer symbols"),
        (block_count, MAX_BLOCKS, "blocks", "a shorter period or longer blocks"),
        (value_count, MAX_VALUES, "blocks times symbols", "a shorter period or fewer symbols"),
    ):
        if count > limit:
            raise DataError(f"the period exceeds the limit of {limit:,} {unit}; choose {remedy}")


def to_validated_panel(table: Any, symbols: Sequence[str] | None = None) -> Panel:
    """Convert like `to_panel`, and raise `DataError` if the panel is too small or too large."""
    panel = to_returns_panel(table, symbols)
    block_count, symbol_count = panel.values.shape
    check_size_limits(block_count, symbol_count)
    if symbol_count < MIN_SYMBOLS or block_count < MIN_BLOCKS:
        raise DataError(
            f"the analysis needs at least {MIN_SYMBOLS} symbols and {MIN_BLOCKS} blocks of "
            f"returns, and has {symbol_count} symbols and {block_count} blocks"
        )
    return panel


def standardize_returns(returns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return z-scores, with 0 for missing values, and each symbol's standard deviation.

    Unlike a pairwise-complete matrix, the correlation matrix of these scores has no negative
    eigenvalue, and its noise eigenvalues respect the Marchenko-Pastur edge.
    """
    present = ~np.isnan(returns)
    counts = np.maximum(present.sum(axis=0), 1)
    centered = np.where(present, returns - np.nansum(returns, axis=0) / counts, 0.0)
    square_sums = np.einsum("ti,ti->i", centered, centered)
    has_variance = square_sums > 1e-20 * np.nansum(returns * returns, axis=0)
    scales = np.sqrt(len(returns) / np.where(has_variance, square_sums, np.inf))
    return centered * scales, np.sqrt(square_sums / counts) * has_variance
