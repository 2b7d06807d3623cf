"""Combine symbols' statistics with their stored prices. Call this off the event loop."""

from collections.abc import Mapping

from comove_detectors.symbol_statistics import SymbolStatistics
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.queries import get_block_prices
from comove_monitor.web.schema.responses import SymbolEntry


def rank_symbols(
    store: MarketStore,
    statistics: Mapping[str, SymbolStatistics],
    earlier_end: int | None,
    end: int | None,
) -> list[SymbolEntry]:
    """Return the symbols by descending absolute return between the two blocks.

    A symbol that lacks either price has no return, and comes last.
    """
    prices, earlier_prices = get_block_prices(store, end), get_block_prices(store, earlier_end)
    entries = []
    for symbol, stats in sorted(statistics.items()):
        price, earlier_price = prices.get(symbol), earlier_prices.get(symbol)
        simple_return = price / earlier_price - 1 if price and earlier_price else None
        values = stats.volatility, stats.loading, stats.beta, stats.cluster, stats.excluded
        entries.append(SymbolEntry(symbol, price, simple_return, *values))
    return sorted(
        entries, key=lambda entry: 1 if entry.simple_return is None else -abs(entry.simple_return)
    )
