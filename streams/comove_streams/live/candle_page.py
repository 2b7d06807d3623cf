"""The candles of consecutive blocks, and the evidence of whether they are finished."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.times import MAX_TIMESTAMP, format_time
from comove_streams.types import Block, BlockOrigin, TradeBatch, TradeRow

MAX_NAMED_SYMBOLS = 10


@dataclass(slots=True)
class CandlePage:
    """The response to a request for the candles that open before `requested_until`.

    `trades` has each close as a trade in the candle's last nanosecond. Candles that end by
    `finished_until` are older than the venue's lag. `newest_open_times` has, for each symbol whose
    request succeeded, the open time of its newest candle or `MIN_TIMESTAMP`.
    """

    candle_length: int
    requested_until: int
    finished_until: int
    trades: list[TradeBatch] = field(default_factory=list)
    newest_open_times: dict[str, int] = field(default_factory=dict)
    failed_symbols: list[str] = field(default_factory=list)

    def find_unconfirmed_symbols(self, end: int) -> set[str]:
        """Return the symbols with no candle that opens at or after `end`."""
        return {symbol for symbol, time in self.newest_open_times.items() if time < end}

    def is_finished(self, end: int, ignored_symbols: Iterable[str] = ()) -> bool:
        """Return whether the candles up to `end` are old enough, or each has a successor."""
        return end <= self.finished_until or self.find_unconfirmed_symbols(end) <= {
            *ignored_symbols
        }

    def find_lagging_symbols(self, end: int, received_trades: Iterable[TradeRow]) -> set[str]:
        """Return the symbols whose candles stop before `end`, and lack a trade that we received."""
        return {
            symbol
            for symbol, time, _, _ in received_trades
            if (open_time := time - time % self.candle_length) < self.requested_until
            and self.newest_open_times.get(symbol, MAX_TIMESTAMP) < min(open_time, end)
        }

    def describe_failure(self, end: int) -> str:
        return describe_missing_prices(self.failed_symbols, end, "could not be fetched")

    def build_blocks(self, grid: BlockGrid, ends: Sequence[int]) -> list[Block]:
        """Return one block for each of `ends`. Its origin is `gap` if any request failed."""
        builder = BlockBuilder(grid)
        for trades in self.trades:
            builder.add_trades(trades, MAX_TIMESTAMP, sets_open_prices=True)
        origin: BlockOrigin = "gap" if self.failed_symbols else "candles"
        return [replace(builder.close_block(end), origin=origin) for end in ends]


def describe_missing_prices(symbols: Collection[str], end: int, cause: str) -> str:
    """Return a sentence for `LossLog`. `cause` completes "because their candles"."""
    names = ", ".join(sorted(symbols)[:MAX_NAMED_SYMBOLS])
    if (other_count := len(symbols) - MAX_NAMED_SYMBOLS) > 0:
        names += f" and {other_count:,} more"
    return f"Prices of {names} are missing up to {format_time(end)}, because their candles {cause}."
