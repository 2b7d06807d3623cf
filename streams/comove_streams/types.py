"""The data types of a stream: batches of trades as input, blocks as output."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

NO_ID = -1

BlockOrigin = Literal["trades", "candles", "gap"]
# Symbol, time, price and id.
TradeRow = tuple[str, int, float, int]


@dataclass(frozen=True, slots=True)
class TradeBatch:
    """Trades as columns, in input order. `symbol_indices` are indices into `symbols`."""

    symbols: Sequence[str]
    symbol_indices: NDArray[np.int32]
    times: NDArray[np.int64]
    prices: NDArray[np.float64]
    ids: NDArray[np.int64]

    @classmethod
    def from_rows(cls, rows: Sequence[TradeRow]) -> TradeBatch:
        """Convert rows to columns. Raise `OverflowError` if a time or id exceeds int64."""
        # `zip(*rows)` allocates an iterator for each row, which triggers garbage collection.
        symbols, times, prices, ids = (list(map(itemgetter(index), rows)) for index in range(4))
        index_by_symbol = {symbol: index for index, symbol in enumerate(dict.fromkeys(symbols))}
        return cls(
            list(index_by_symbol),
            np.fromiter(map(index_by_symbol.__getitem__, symbols), np.int32, len(rows)),
            np.array(times, np.int64),
            np.array(prices, np.float64),
            np.array(ids, np.int64),
        )

    def __len__(self) -> int:
        return len(self.times)

    def to_rows(self) -> list[TradeRow]:
        symbols = map(self.symbols.__getitem__, self.symbol_indices.tolist())
        columns = (self.times.tolist(), self.prices.tolist(), self.ids.tolist())
        return list(zip(symbols, *columns, strict=True))

    def select_rows(self, rows: NDArray[Any] | slice) -> TradeBatch:
        """Return the trades selected by a mask, indices or a slice. `symbols` is unchanged."""
        columns = (self.symbol_indices[rows], self.times[rows], self.prices[rows], self.ids[rows])
        return TradeBatch(self.symbols, *columns)


@dataclass(frozen=True, slots=True)
class TradeAmendment:
    """A cancel or correction of the trade with this `symbol`, `price` and `id`.

    `corrected` is the new price and id, or None for a cancel.
    """

    symbol: str
    price: float
    id: int
    corrected: tuple[float, int] | None = None


@dataclass(frozen=True, slots=True)
class Block:
    """The prices of one closed block, sorted by symbol. A symbol with no trade is absent.

    `origin` is `gap` if the backfill of an outage failed, so prices may be missing. Only the first
    intraday block of a trading interval has `open_prices`, aligned with `symbols` and NaN where
    unknown.
    """

    end: int
    symbols: tuple[str, ...]
    prices: NDArray[np.float64]
    origin: BlockOrigin = "trades"
    open_prices: NDArray[np.float64] | None = None

    def to_dict(self) -> dict[str, float]:
        """Return the prices by symbol."""
        return dict(zip(self.symbols, self.prices.tolist(), strict=True))


@dataclass
class BlockHistory:
    """A sequence of past blocks, oldest first. `blocks` can be iterated only once.

    `drops` counts rejected rows by reason. `warnings` lists assumptions to show to the user.
    """

    block_length: int
    block_count: int
    blocks: Iterator[Block]
    drops: Counter[str]
    warnings: list[str]
