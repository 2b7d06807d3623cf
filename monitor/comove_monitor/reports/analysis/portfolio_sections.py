"""Report sections on the portfolios' risk in money at the end of the period."""

from collections.abc import Iterator, Sequence
from typing import Any

from comove_detectors.portfolio.messages import describe_coverage, format_var_name
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

# The figures that each portfolio's column lists, with their labels.
_FIGURE_LABELS = {
    "var": "value at risk",
    "expected_shortfall": "expected shortfall",
    "volatility": "volatility",
    "value": "net value",
    "gross": "gross value",
    "profit": "profit of the last day",
    "beta": "beta",
    "effective_bets": "independent bets",
}


def build_portfolio_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    reports = [report for report in result.portfolios if report.figures]
    if not reports:
        return
    first = reports[0]
    coverage = " ".join(filter(None, map(describe_coverage, result.portfolios)))
    yield _build_section(
        "portfolio_risk",
        "Your risk at the end of the period",
        f"The {format_var_name(first.level, first.days)} and related figures, in the currency of "
        f"the holdings. {coverage or 'They cover all holdings.'}",
        ("figure", "value"),
        [
            (report.name, label, getattr(report.figures, name))
            for name, label in _FIGURE_LABELS.items()
            for report in reports
        ],
    )
    yield _build_section(
        "portfolio_holdings",
        "Which holdings cause it",
        "Each holding's share of the variance at the end of the period, and that share of the "
        "value at risk. A negative share is a hedge.",
        ("symbol", "value", PercentColumn("risk"), "value_at_risk"),
        [
            (report.name, holding.symbol, holding.value, holding.share, holding.var)
            for report in reports
            for holding in report.holdings
        ],
    )
    stress_rows: list[tuple[Any, ...]] = []
    for report in reports:
        if report.stressed_var is not None:
            scenario = "value at risk at the worst correlations"
            stress_rows.append((report.name, scenario, None, report.stressed_var, None))
        stress_rows += [
            (report.name, day.date, day.market_return, day.loss, day.estimated_share or None)
            for day in report.worst_days
        ]
    yield _build_section(
        "portfolio_stress",
        "Stress tests",
        "The loss of the same positions at their worst past correlations, and on the market's "
        "worst days. A holding that was not listed yet is estimated from its beta.",
        ("scenario", PercentColumn("market_return"), "loss", PercentColumn("estimated")),
        stress_rows,
    )
    yield _build_section(
        "portfolio_hedges",
        "Hedges",
        "Alternative single trades that cut the volatility most. A negative value is a sale.",
        ("symbol", "value", "quantity", PercentColumn("volatility_reduction")),
        [
            (report.name, hedge.symbol, hedge.value, hedge.quantity, hedge.volatility_reduction)
            for report in reports
            for hedge in report.hedges
        ],
    )


def _build_section(
    name: str, title: str, caption: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> ReportSection:
    """The column `portfolio` is empty for all holdings together."""
    table = ReportTable(("portfolio", *columns), rows)
    return ReportSection(name, title, caption, table, show_in_terminal=True)
