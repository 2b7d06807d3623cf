"""Normalize and encode a column of symbols."""

import unicodedata

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.tables import FIELD_PADDING
from comove_streams.types import TradeBatch


class SymbolIds:
    """Consecutive integers that identify symbols across batches."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    def get_ids(self, batch: TradeBatch) -> NDArray[np.int64]:
        """Return the id of each of `batch.symbols`, assigning one to each new symbol."""
        return np.array([self._ids.setdefault(name, len(self._ids)) for name in batch.symbols])


def normalize_text(text: str) -> str:
    """Remove the padding and apply Unicode normalization form NFKC."""
    return unicodedata.normalize("NFKC", text.strip(FIELD_PADDING))


def normalize_symbols(symbols: pl.Series) -> pl.Series:
    """Return the normalized symbols as a categorical column, with null for a blank one."""
    if symbols.dtype != pl.Categorical:
        symbols = symbols.cast(pl.String).cast(pl.Categorical)
    names, _ = _index_categories(symbols.drop_nulls())
    normalized_names = [normalize_text(name) or None for name in names]
    if normalized_names == names:
        return symbols
    return symbols.cast(pl.String).replace(names, normalized_names).cast(pl.Categorical)


def encode_symbols(symbols: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct names in a categorical column, and each row's index into them."""
    names, indexes_by_category = _index_categories(symbols)
    return names, indexes_by_category.take(symbols.to_physical().to_numpy())


def _index_categories(symbols: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct names, and a lookup table from category id to index in that list."""
    is_used = np.bincount(symbols.to_physical().to_numpy()) > 0
    names = pl.Series(np.flatnonzero(is_used), dtype=pl.UInt32).cat.to(pl.Categorical)
    return names.to_list(), is_used.cumsum(dtype=np.int32) - 1
