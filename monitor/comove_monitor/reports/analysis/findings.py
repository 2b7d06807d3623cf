"""The findings at the top of the analysis report."""

from collections.abc import Iterator, Sequence

import numpy as np

from comove_detectors.analysis.components import Spectrum
from comove_detectors.portfolio.messages import format_amount, format_var_name
from comove_detectors.text import format_names
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_labels import count_labels
from comove_monitor.reports.analysis.spectrum_sections import compute_top_share
from comove_monitor.reports.model import Finding

MAX_NAMES = 4


def list_findings(result: AnalysisResult) -> list[Finding]:
    return [
        *_describe_portfolio(result),
        _describe_components(result.analysis.spectrum),
        *_describe_periods(result),
        *_describe_clusters(result),
        *_describe_closest_pair(result),
        *_describe_states(result),
    ]


def _describe_portfolio(result: AnalysisResult) -> Iterator[Finding]:
    if not result.portfolios or not (figures := (report := result.portfolios[0]).figures):
        return
    text = (
        f"At the end of the period, the {format_var_name(report.level, report.days)} is "
        f"{format_amount(figures.var)}"
    )
    if report.uncovered:
        text += f", without {format_names(list(report.uncovered), MAX_NAMES)}"
    if len(report.holdings) > 1 and (largest := report.holdings[0]).share > 0:
        text += f". {largest.symbol} causes {largest.share:.0%} of it"
    yield Finding("Your holdings", f"{text}.", "portfolio_risk")


def _describe_components(spectrum: Spectrum) -> Finding:
    total, count = spectrum.eigenvalues.sum(), len(spectrum.components)
    if not count:
        return Finding("Co-movement", "No common factor exceeds noise.", "eigenvalues")
    text = f"One common factor explains {compute_top_share(spectrum):.0%} of the variance"
    if count > 1:
        others = (
            "1 more that exceeds noise explains"
            if count == 2
            else f"{count - 1} more that exceed noise explain"
        )
        text += f", and {others} {spectrum.eigenvalues[1:count].sum() / total:.0%}"
    return Finding("Co-movement", f"{text}.", "components")


def _describe_periods(result: AnalysisResult) -> Iterator[Finding]:
    if len(periods := result.analysis.periods) < 2:
        return
    shares = [compute_top_share(period.spectrum) for period in periods]
    peak = periods[int(np.argmax(shares))]
    yield Finding(
        "Over time",
        f"The largest factor explains {shares[0]:.0%} in the first of {len(periods)} subperiods "
        f"and {shares[-1]:.0%} in the last. Its share is highest, at {max(shares):.0%}, from "
        f"{result.format_block_time(peak.start)} to {result.format_block_time(peak.stop - 1)}.",
        "periods",
    )


def _describe_clusters(result: AnalysisResult) -> Iterator[Finding]:
    structure, sectors = result.analysis.structure, result.analysis.sectors.sectors
    for name, clusters in (
        ("supermolecule", [cluster.symbols for cluster in structure.supermolecules]),
        ("molecule", [cluster.symbols for cluster in structure.molecules]),
        ("sector", [cluster.symbols for cluster in sectors]),
    ):
        if clusters:
            members = _describe_members(result, max(clusters, key=len))
            yield Finding(f"Largest {name}", f"{members}.", f"{name}s")


def _describe_members(result: AnalysisResult, symbols: Sequence[str]) -> str:
    symbol_count = len(result.analysis.panel.symbols)
    text = f"{len(symbols):,} of the {symbol_count:,} symbols ({format_names(symbols, MAX_NAMES)})"
    label, count = next(iter(count_labels(symbols, result.sector_labels).items()), ("", 0))
    return f"{text}, {count:,} of them in {label}" if count > 1 else text


def _describe_closest_pair(result: AnalysisResult) -> Iterator[Finding]:
    structure = result.analysis.structure
    atoms, agreement = [atom for atom in structure.atoms if not atom.trivial], structure.agreement
    if not atoms:
        return
    atom = max(atoms, key=lambda atom: atom.level)
    levels = agreement.get_submatrix(atom.columns, atom.columns)
    pair = tuple(atom.columns[sorted(np.unravel_index(levels.argmax(), levels.shape))])
    yield Finding(
        "Tightest atom",
        f"{' and '.join(result.analysis.panel.get_symbols(pair))} moved the same way in "
        f"{agreement.counts[pair] / agreement.overlaps[pair]:.0%} of the blocks in which both "
        "moved.",
        "atoms",
    )


def _describe_states(result: AnalysisResult) -> Iterator[Finding]:
    clustering = result.analysis.states
    if not clustering.states:
        return
    state = max(clustering.states, key=lambda state: state.blocks)
    yield Finding(
        "Most frequent pattern",
        f"In state {state.number}, {state.blocks / len(clustering.sequence):.0%} of the blocks, "
        f"{', '.join(state.ahead[:3])} lead and {', '.join(state.behind[:3])} lag.",
        "states",
    )
