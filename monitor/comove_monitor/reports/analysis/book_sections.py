"""Report sections on the user's portfolio."""

from collections.abc import Iterator

from comove_detectors.portfolio.attribution import RiskShare
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.figures import (
    BLUE,
    create_axis,
    create_bars,
    create_figure,
    create_percent_axis,
    escape_label,
)
from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

MAX_SYMBOLS_PER_LABEL = 3
MAX_BARS = 15


def build_book_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    if (book := result.analysis.book) is None:
        return
    yield ReportSection(
        "book",
        "Your holdings over the period",
        "The supermolecule here is the one that the monitor tracks: the cluster in which every "
        f"pair moves the same way {AGREEMENT_THRESHOLD:.0%} of the time or more.",
        ReportTable(
            (
                "gross_value",
                "usual_move_a_block",
                PercentColumn("in_the_supermolecule"),
                "inside",
                "not_found",
            ),
            [(book.gross, book.volatility, book.supermolecule_share, book.inside, book.missing)],
        ),
        show_in_terminal=True,
    )
    yield ReportSection(
        "risk_by_holding",
        "Your risk over the period by holding",
        f"Each holding's share of the variance. The period's figures cover {book.coverage:.0%} of "
        "the gross value.",
        ReportTable(("symbol", PercentColumn("risk")), list(book.by_holding.items())),
        show_in_terminal=True,
    )
    yield _build_risk_section("molecule", "no molecule", "holdings", book.by_molecule)
    yield _build_risk_section("component", "symbols' own moves", "leaders", book.by_component)


def _build_risk_section(
    group_type: str, residual_label: str, symbols_column: str, risks: list[RiskShare]
) -> ReportSection:
    rows = [
        (f"{group_type} {risk.number}" if risk.number else residual_label, risk.share, risk.symbols)
        for risk in sorted(risks, key=lambda risk: -abs(risk.share))
    ]
    labels = [_format_bar_label(source, symbols) for source, _, symbols in rows[:MAX_BARS]]
    shares = [share for _, share, _ in rows[:MAX_BARS]]
    return ReportSection(
        f"risk_by_{group_type}",
        f"Your risk over the period by {group_type}",
        f"Each {group_type}'s share of the holdings' variance. One long bar is one concentrated "
        "exposure, however many positions it contains.",
        ReportTable(("source", PercentColumn("risk"), symbols_column), rows),
        create_figure(
            [create_bars("", shares, labels, orientation="h", marker={"color": BLUE})],
            create_percent_axis("Share of the variance"),
            create_axis("", autorange="reversed", type="category"),
            height=110 + 28 * len(labels),
        ),
        show_in_terminal=True,
    )


def _format_bar_label(source: str, symbols: tuple[str, ...]) -> str:
    suffix = f" ({', '.join(symbols[:MAX_SYMBOLS_PER_LABEL])})" if symbols else ""
    return escape_label(f"{source}{suffix} ")
