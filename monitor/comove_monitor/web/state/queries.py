"""Copy results out of a market's state. The same functions serve live and past requests.

Each runs on the engine's thread or in the worker, and returns nothing that aliases the state.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from comove_detectors.arrays import IndexArray
from comove_detectors.clusters import WindowCluster, find_cluster_columns, find_clusters
from comove_detectors.market_data.labeled_matrix import (
    LabeledMatrix,
    MatrixKind,
    WindowName,
    compute_labeled_matrix,
    compute_window_matrix,
)
from comove_detectors.market_data.market import Market
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.symbol_statistics import (
    Partner,
    SymbolStatistics,
    compute_symbol_statistics,
    find_partners,
)
from comove_monitor.web.errors import NotFoundError, TooLargeError
from comove_monitor.web.figures.request import WindowReturns

MAX_MATRIX_SYMBOLS = 2_000


class MarketState(Protocol):
    """A `Pipeline` or a `ReplayedState`."""

    market: Market


class SymbolDetails(NamedTuple):
    statistics: SymbolStatistics
    partners: list[Partner]
    cluster_members: list[str]


def query_matrix(
    state: MarketState, kind: MatrixKind, window: WindowName, symbols: Sequence[str]
) -> LabeledMatrix:
    """Return the matrix of `symbols` in their order, or of the universe if there are none."""
    market = state.market
    if (symbol_count := len(symbols) or market.universe_size) > MAX_MATRIX_SYMBOLS:
        raise TooLargeError(
            f"The matrix has {symbol_count:,} symbols and the limit is {MAX_MATRIX_SYMBOLS:,}; "
            "select some with symbols=A,B."
        )
    if not symbols:
        return compute_labeled_matrix(market, kind, window)
    columns = find_columns(market.symbols, symbols)
    values = compute_window_matrix(_get_window(market, window), kind, columns)
    return LabeledMatrix(market.end, list(symbols), values)


def query_clusters(state: MarketState, window: WindowName) -> tuple[list[WindowCluster], list[str]]:
    """Return the clusters, and the universe's other symbols."""
    clusters = find_clusters(state.market, _get_window(state.market, window))
    members = {symbol for cluster in clusters for symbol in cluster.symbols}
    return clusters, sorted(set(state.market.get_universe_symbols()) - members)


def query_symbols(state: MarketState, window: WindowName) -> dict[str, SymbolStatistics]:
    return compute_symbol_statistics(state.market, _get_window(state.market, window))


def query_symbol(state: MarketState, window: WindowName, symbol: str) -> SymbolDetails:
    statistics = query_symbols(state, window)
    if (symbol_statistics := statistics.get(symbol)) is None:
        raise NotFoundError(f"The market has no symbol {symbol!r} at that time.")
    members = [
        name
        for name, other in statistics.items()
        if symbol_statistics.cluster and other.cluster == symbol_statistics.cluster
    ]
    partners = find_partners(state.market, _get_window(state.market, window), symbol)
    return SymbolDetails(symbol_statistics, partners, sorted(members))


def query_returns(state: MarketState, window: WindowName) -> WindowReturns:
    """Copy the universe's returns, which are empty while the market is not measurable."""
    market = state.market
    columns = np.flatnonzero(market.universe.mask & market.is_measurable)
    returns = _get_window(market, window).get_rows()[-market.block_count :].take(columns, axis=1)
    clusters = find_cluster_columns(market, market.short_window)
    supermolecule = market.get_symbols(clusters[0]) if clusters else []
    return WindowReturns(market.get_symbols(columns), returns, supermolecule)


def query_block_count(state: MarketState) -> int:
    return state.market.block_count


def find_columns(all_symbols: Sequence[str], symbols: Sequence[str]) -> IndexArray:
    """Return the index of each of `symbols` in `all_symbols`, or raise `NotFoundError`."""
    columns = {symbol: column for column, symbol in enumerate(all_symbols)}
    if missing := [symbol for symbol in symbols if symbol not in columns]:
        raise NotFoundError(f"The matrix has no symbol {missing[0]!r} at that time.")
    return np.array([columns[symbol] for symbol in symbols], np.int64)


def _get_window(market: Market, window: WindowName) -> RollingMatrices:
    return market.short_window if window == "short" else market.long_window
