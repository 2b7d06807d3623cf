"""Describe a portfolio's risk in money, for alerts and for the console."""

import math
from dataclasses import asdict
from typing import Any

from comove_detectors.base import Explanation
from comove_detectors.portfolio.figures import RiskFigures
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.value_at_risk import BASELINE_DAYS
from comove_detectors.text import MAX_EVIDENCE_NAMES, format_names

MAX_EVIDENCE_HOLDINGS = 5
# Rounding removes the least significant bits, which depend on the order of summation.
SIGNIFICANT_DIGITS = 7


def round_amount(amount: float) -> float:
    return float(f"{amount:.{SIGNIFICANT_DIGITS}g}")


def format_amount(amount: float) -> str:
    """Format money with at least three significant digits, since holdings may be weights.

    >>> format_amount(12345.6), format_amount(-0.03456)
    ('12,346', '-0.0346')
    """
    magnitude = math.floor(math.log10(abs(amount))) if amount else 2
    return f"{amount:,.{min(8, max(0, 2 - magnitude))}f}"


def format_portfolio_name(name: str) -> str:
    return f"the portfolio {name}" if name else "your holdings"


def format_var_name(level: float, days: int) -> str:
    return f"{days}-day {100 * level:g}% value at risk"


def describe_coverage(report: PortfolioReport) -> str:
    """Return a sentence on the holdings that the figures omit, or nothing if there are none."""
    if not report.uncovered:
        return ""
    names = format_names([f"{symbol} ({reason})" for symbol, reason in report.uncovered.items()])
    # Rounded down, so that an incomplete coverage is never displayed as 100%.
    percent = min(99, math.floor(round(100 * report.coverage, 6)))
    owner = format_portfolio_name(report.name)
    return f"The risk figures cover {percent}% of {owner}, and omit {names}."


def explain_exposure(report: PortfolioReport, market_fall: float) -> Explanation:
    """Describe the monetary impact of the market's state and of a fall by `market_fall`."""
    sentences = []
    if figures := report.figures:
        loss = figures.beta * figures.gross * market_fall
        if math.isclose(figures.value, figures.gross):
            # A collapse in a small market gives a beta at which longs would lose over their value.
            loss = min(loss, figures.gross)
        sentences = [
            f"The {format_var_name(report.level, report.days)} of "
            f"{format_portfolio_name(report.name)} is {format_amount(figures.var)}"
            f"{_describe_main_cause(report)}.",
            f"{_describe_profit(figures.profit)}, and a market fall of "
            f"{market_fall:.0%} would {'cost' if loss >= 0 else 'gain'} about "
            f"{format_amount(abs(loss))}.",
        ]
    return " ".join([*sentences, describe_coverage(report)]).strip(), _build_evidence(report)


def explain_risk_jump(report: PortfolioReport, figures: RiskFigures) -> Explanation:
    sentences = [
        f"The risk of {format_portfolio_name(report.name)} is {figures.risk_ratio:.1f} times its "
        f"{BASELINE_DAYS}-day mean: the {format_var_name(report.level, report.days)} is "
        f"{format_amount(figures.var)}{_describe_main_cause(report)}.",
        f"{_describe_profit(figures.profit)}.",
        *(
            f"{'Buying' if hedge.value > 0 else 'Selling'} {hedge.symbol} worth "
            f"{format_amount(abs(hedge.value))} would cut the volatility by about "
            f"{hedge.volatility_reduction:.0%}."
            for hedge in report.hedges[:1]
        ),
        describe_coverage(report),
    ]
    return " ".join(sentences).strip(), _build_evidence(report)


def _describe_main_cause(report: PortfolioReport) -> str:
    largest = report.holdings[0]
    if len(report.holdings) == 1 or not largest.share:
        return ""
    return f", {largest.share:.0%} of it from {largest.symbol}"


def _describe_profit(profit: float) -> str:
    # An alert from the open block reports a fall that this figure does not include yet.
    result = "gained" if profit >= 0 else "lost"
    return f"The day to the last close {result} {format_amount(abs(profit))}"


def _build_evidence(report: PortfolioReport) -> dict[str, Any]:
    evidence = {
        **(asdict(report.figures) if report.figures else {}),
        "level": report.level,
        "days": report.days,
        "coverage": report.coverage,
        "uncovered": list(report.uncovered)[:MAX_EVIDENCE_NAMES],
        "supermolecule_share": report.supermolecule_share,
        "inside": list(report.inside[:MAX_EVIDENCE_NAMES]),
        "stressed_var": report.stressed_var,
        "holdings": list(map(asdict, report.holdings[:MAX_EVIDENCE_HOLDINGS])),
        "hedges": list(map(asdict, report.hedges)),
    }
    return {"portfolio": _round_values(evidence)}


def _round_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_round_values, value))
    return round_amount(value) if isinstance(value, float) else value
