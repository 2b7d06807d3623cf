"""A portfolio's full assessment: its figures, their causes, stress tests and hedges."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from comove_detectors.analysis.panel import Panel
from comove_detectors.analysis.structure import find_structure
from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.portfolio.attribution import (
    RiskShare,
    list_holdings,
    split_by_component,
    sum_by_molecule,
)
from comove_detectors.portfolio.covariance import (
    compute_covariance,
    compute_risk_shares,
    compute_row_weights,
)
from comove_detectors.portfolio.figures import RiskFigures, compute_figures
from comove_detectors.portfolio.hedges import Hedge, find_hedges
from comove_detectors.portfolio.history import ReturnHistory
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.stress import (
    StressDay,
    compute_correlation_stress,
    replay_worst_days,
)
from comove_detectors.portfolio.valuation import Valuation

# Molecules are found on the latest rows, among the holdings with the largest shares of the risk.
STRUCTURE_ROWS, STRUCTURE_HOLDINGS = 500, 200


@dataclass(frozen=True, slots=True)
class HoldingRisk:
    """One holding's part of the risk. Over all holdings, each field sums to the portfolio's.

    Attributes:
        share: Fraction of the variance; negative for a hedge.
        volatility: `share` of the portfolio's volatility.
        var: `share` of the portfolio's value at risk.
    """

    symbol: str
    value: float
    share: float
    volatility: float
    var: float


@dataclass(frozen=True, slots=True)
class PortfolioReport:
    """The assessment of one portfolio. Amounts are in the holdings' currency.

    Attributes:
        name: The portfolio's name, or empty for all holdings together.
        level: The confidence level of the value at risk.
        days: The horizon in trading days.
        coverage: The share of the gross value that the figures include.
        uncovered: The reason why each other holding is excluded, by name.
        figures: None if no holding is covered.
        supermolecule_share: The net value in the supermolecule, as an absolute share of the gross
            value of all holdings, covered or not.
        inside: The holdings in the supermolecule, largest first.
        holdings: Largest share of the risk first.
        stressed_var: The value at risk at the worst past correlations, or None if the history is
            too short.
    """

    name: str
    level: float
    days: int
    coverage: float
    uncovered: dict[str, str]
    figures: RiskFigures | None = None
    supermolecule_share: float = 0.0
    inside: tuple[str, ...] = ()
    holdings: list[HoldingRisk] = field(default_factory=list)
    by_molecule: list[RiskShare] = field(default_factory=list)
    by_component: list[RiskShare] = field(default_factory=list)
    stressed_var: float | None = None
    worst_days: list[StressDay] = field(default_factory=list)
    hedges: list[Hedge] = field(default_factory=list)


def build_portfolio_report(
    name: str,
    history: ReturnHistory,
    valuation: Valuation,
    settings: PortfolioSettings,
    supermolecule: Collection[str],
    include_groups: bool = True,
) -> PortfolioReport:
    """Assess the positions. `include_groups` adds the slower `by_molecule` and `by_component`."""
    header = (name, settings.level, settings.days, valuation.coverage, valuation.uncovered)
    if not valuation.gross:
        return PortfolioReport(*header)
    symbols, values, rows_per_day = valuation.symbols, valuation.values, history.rows_per_day
    returns = history.get_returns(valuation.columns)
    figures = compute_figures(history, valuation, returns, settings)
    weights = compute_row_weights(len(returns), rows_per_day)
    shares = compute_risk_shares(returns, weights, values)
    holdings = [
        HoldingRisk(symbol, value, share, share * figures.volatility, share * figures.var)
        for symbol, value, share in zip(symbols, values.tolist(), shares.tolist(), strict=True)
    ]
    inside_columns = np.flatnonzero([symbol in supermolecule for symbol in symbols])
    stress_factor = compute_correlation_stress(returns, values, rows_per_day)
    max_loss = valuation.gross if values.min() >= 0 else np.inf
    report = PortfolioReport(
        *header,
        figures,
        supermolecule_share=abs(float(values[inside_columns].sum())) / valuation.total_gross,
        inside=list_holdings(symbols, values, inside_columns),
        holdings=sorted(holdings, key=lambda holding: -holding.share),
        stressed_var=stress_factor and min(stress_factor * figures.var, max_loss),
        worst_days=replay_worst_days(history, valuation, returns),
        hedges=find_hedges(history, valuation, returns @ values),
    )
    if not include_groups:
        return report
    molecules = _find_molecules(history, valuation, returns, shares)
    # Single precision halves the time, and its error is far below the sampling error.
    covariance = compute_covariance(returns, weights, np.float32)
    return replace(
        report,
        by_molecule=sum_by_molecule(molecules, symbols, values, shares),
        by_component=split_by_component(covariance, 1 / float(weights @ weights), symbols, values),
    )


def _find_molecules(
    history: ReturnHistory, valuation: Valuation, returns: FloatArray, shares: FloatArray
) -> list[IndexArray]:
    """Return the indices of each outer molecule's holdings."""
    indices = np.sort(np.argsort(-np.abs(shares), kind="stable")[:STRUCTURE_HOLDINGS])
    recent_returns = np.ascontiguousarray(returns[-STRUCTURE_ROWS:, indices])
    # Rows before a listing are copies of the market's, and must not count as agreement.
    ages = np.arange(len(recent_returns))[::-1, None]
    recent_returns[ages >= history.return_counts[valuation.columns[indices]]] = np.nan
    structure = find_structure(Panel(recent_returns, tuple(valuation.symbols[i] for i in indices)))
    return [indices[molecule.columns] for molecule in structure.outer_molecules]
