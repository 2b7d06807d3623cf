"""Describe single symbols within a window: volatility, market exposure, cluster and partners."""

from dataclasses import dataclass

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.clusters import find_cluster_columns
from comove_detectors.market_data.market import Market
from comove_detectors.market_data.matrices import RollingMatrices

PARTNER_COUNT = 10


@dataclass(frozen=True, slots=True)
class SymbolStatistics:
    """A value is None if the window has too few returns for it.

    Attributes:
        volatility: The sample standard deviation of the log return per block.
        loading: The correlation with the mean return of the universe.
        beta: The slope of the regression on that mean return.
        cluster: The number of the symbol's cluster.
        excluded: Why the symbol is not in the universe.
    """

    volatility: float | None = None
    loading: float | None = None
    beta: float | None = None
    cluster: int | None = None
    excluded: str | None = None


@dataclass(frozen=True, slots=True)
class Partner:
    """Another symbol, with the pair's correlation and sign agreement."""

    symbol: str
    pearson: float
    agreement: float


def compute_symbol_statistics(
    market: Market, window: RollingMatrices
) -> dict[str, SymbolStatistics]:
    """Return the statistics of every tracked symbol."""
    reasons = {symbol: str(exclusion) for symbol, exclusion in market.get_exclusions().items()}
    statistics = {symbol: SymbolStatistics(excluded=reason) for symbol, reason in reasons.items()}
    cluster_numbers = {
        column: cluster_number
        for cluster_number, columns in enumerate(find_cluster_columns(market, window), 1)
        for column in columns.tolist()
    }
    table = _regress_on_market(market, window)
    rows = np.where(np.isfinite(table), table, np.array(None)).tolist()
    for column, (volatility, loading, beta) in enumerate(rows):
        if (symbol := market.symbols[column]) in market.tracker.columns:
            statistics[symbol] = SymbolStatistics(
                volatility, loading, beta, cluster_numbers.get(column), reasons.get(symbol)
            )
    return statistics


def find_partners(market: Market, window: RollingMatrices, symbol: str) -> list[Partner]:
    """Return the universe's symbols with the highest correlation with `symbol`, highest first."""
    if symbol not in market.symbols:
        return []
    column, upper = market.symbols.index(symbol), window.get_upper_pearson()
    correlations = upper[column] + upper[:, column]
    agreements = window.get_symmetric_agreement()[column]
    # The correlation is 0 for the symbol itself, and for an undefined pair.
    candidates = np.flatnonzero(market.universe.mask & (correlations != 0))
    ranked = candidates[np.argsort(-correlations[candidates], kind="stable")]
    return [
        Partner(market.symbols[other], float(correlations[other]), float(agreements[other]))
        for other in ranked[:PARTNER_COUNT]
    ]


def _regress_on_market(market: Market, window: RollingMatrices) -> FloatArray:
    """Return each column's volatility, loading and beta, which are not finite if undefined."""
    returns = window.get_rows()
    universe_returns = returns[:, market.universe.mask]
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.nansum(universe_returns, axis=1) / (~np.isnan(universe_returns)).sum(axis=1)
        is_present = ~np.isnan(returns + means[:, None])
        counts = is_present.sum(axis=0)
        deviations, common = (
            np.where(is_present, values - np.where(is_present, values, 0).sum(axis=0) / counts, 0)
            for values in (returns, means[:, None])
        )
        symbol_squares, common_squares = (
            (deviations * deviations).sum(axis=0),
            (common * common).sum(axis=0),
        )
        products = (deviations * common).sum(axis=0)
        table = np.column_stack(
            [
                np.sqrt(symbol_squares / (counts - 1)),
                products / np.sqrt(symbol_squares * common_squares),
                products / common_squares,
            ]
        )
    table[counts < window.min_overlap] = np.nan
    return table
