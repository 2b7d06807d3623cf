"""Split and concatenate batches of trades."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comove_streams.errors import InputError
from comove_streams.types import TradeBatch


def extract_rows(trades: TradeBatch, rows: NDArray[Any] | slice) -> TradeBatch:
    """Return the selected trades as a batch that lists only the symbols that they use."""
    indices = trades.symbol_indices[rows]
    is_used = np.bincount(indices, minlength=len(trades.symbols)) > 0
    return TradeBatch(
        list(compress(trades.symbols, is_used.tolist())),
        (is_used.cumsum(dtype=np.int32) - 1)[indices],
        trades.times[rows],
        trades.prices[rows],
        trades.ids[rows],
    )


def concatenate_batches(batches: Iterable[TradeBatch]) -> TradeBatch:
    """Join `batches` in order. Raise `InputError` if there are none."""
    index_by_symbol: dict[str, int] = {}
    columns: list[tuple[NDArray[Any], ...]] = []
    for batch in batches:
        indices = [index_by_symbol.setdefault(name, len(index_by_symbol)) for name in batch.symbols]
        symbol_indices = np.array(indices, np.int32)[batch.symbol_indices]
        columns.append((symbol_indices, batch.times, batch.prices, batch.ids))
    if not columns:
        raise InputError("there are no trades to send")
    return TradeBatch(list(index_by_symbol), *map(np.concatenate, zip(*columns, strict=True)))
