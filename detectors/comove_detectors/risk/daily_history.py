"""Daily closing prices that warm up the risk of an intraday market with sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from comove_detectors.arrays import FloatArray

# The arguments of `Pipeline.update`: a block's end, its symbols and their prices.
type PriceBlock = tuple[int, Sequence[str], FloatArray]


@dataclass(frozen=True, slots=True)
class DailyHistory:
    """An immutable table of daily prices, which the fingerprint can encode.

    Attributes:
        ends: The end of each daily block, in ascending order.
        prices: A float64 matrix with one row per block and one column per symbol, NaN if missing.
    """

    ends: tuple[int, ...]
    symbols: tuple[str, ...]
    prices: bytes

    @classmethod
    def from_blocks(cls, blocks: Sequence[PriceBlock]) -> Self:
        symbols = sorted({symbol for _, block_symbols, _ in blocks for symbol in block_symbols})
        columns = {symbol: column for column, symbol in enumerate(symbols)}
        matrix = np.full((len(blocks), len(symbols)), np.nan)
        for row, (_, block_symbols, prices) in zip(matrix, blocks, strict=True):
            row[[columns[symbol] for symbol in block_symbols]] = prices
        return cls(tuple(end for end, _, _ in blocks), tuple(symbols), matrix.tobytes())

    def iter_blocks(self, max_end: int) -> Iterator[PriceBlock]:
        """Yield the blocks that end at or before `max_end`."""
        matrix = np.frombuffer(self.prices).reshape(len(self.ends), len(self.symbols))
        for end, row in zip(self.ends, matrix, strict=True):
            if end > max_end:
                return
            has_price = ~np.isnan(row)
            yield end, list(compress(self.symbols, has_price)), row[has_price]
