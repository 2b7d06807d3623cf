"""The output of `analyze --json`.

The keys are a public interface, so they are written explicitly and never derived from field names.
Atoms, molecules, states and components are numbered from 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from comove_detectors.analysis.components import Spectrum
from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.sectors import Sectors
from comove_detectors.analysis.structure import Structure
from comove_detectors.portfolio.attribution import RiskShare
from comove_detectors.portfolio.book import Book
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_labels import count_labels
from comove_streams.times import format_time

type JsonObject = dict[str, Any]


def encode_analysis(result: AnalysisResult) -> str:
    analysis, labels = result.analysis, result.sector_labels
    times = [format_time(end) for end in result.returns.ends.tolist()]
    document = {
        "settings": result.settings,
        "notes": result.warnings,
        "symbols": analysis.panel.symbols,
        "blocks": len(times),
        "left_out": result.returns.exclusions,
        **_serialize_agreement(analysis),
        **_serialize_structure(analysis.structure),
        **_serialize_sectors(analysis.sectors, labels),
        **_serialize_states(analysis, times),
        "spectrum": _serialize_spectrum(analysis.spectrum, labels),
        "periods": [
            {
                "first_block": times[period.start],
                "last_block": times[period.stop - 1],
                "bonds": period.bonds.bonds,
                "formed": [_to_one_based(pair) for pair in period.bonds.formed],
                "broken": [_to_one_based(pair) for pair in period.bonds.broken],
                "spectrum": _serialize_spectrum(period.spectrum, labels),
            }
            for period in analysis.periods
        ],
        "book": _serialize_book(analysis.book) if analysis.book else None,
        "portfolios": result.portfolios,
    }
    return msgspec.json.encode(document, enc_hook=lambda array: array.tolist()).decode()


def _to_one_based(indices: Iterable[int]) -> list[int]:
    return [index + 1 for index in indices]


def _serialize_agreement(analysis: Analysis) -> JsonObject:
    levels = analysis.structure.levels
    return {
        "levels": {
            "background": levels.background,
            "noise": levels.noise,
            "molecular": levels.molecular,
            "lower_atomic": levels.lower_atomic,
            "upper_atomic": levels.upper_atomic,
        },
        "sweep": [
            {
                "level": step.level,
                "pairs": step.pairs,
                "symbols": step.symbols,
                "groups": step.groups,
                "largest_group": step.largest_group,
            }
            for step in analysis.sweep
        ],
        "histories": {
            name: {"symbols": analysis.panel.get_symbols(history.order), "levels": history.levels}
            for name, history in analysis.histories.items()
        },
    }


def _serialize_structure(structure: Structure) -> JsonObject:
    return {
        "atoms": [
            {
                "symbols": atom.symbols,
                "level": atom.level,
                "exit": atom.exit,
                "strong": atom.strong,
                "trivial": atom.trivial,
            }
            for atom in structure.atoms
        ],
        "molecules": [
            {
                "symbols": molecule.symbols,
                "non_atomic": molecule.non_atomic,
                "level": molecule.level,
                "atoms": _to_one_based(molecule.atoms),
                "within": None if molecule.within is None else molecule.within + 1,
                "bonds": [
                    {
                        "atoms": _to_one_based(bond.atoms),
                        "kind": bond.kind,
                        "strongest": bond.strongest,
                        "weakest": bond.weakest,
                    }
                    for bond in diagram.bonds
                ],
            }
            for molecule, diagram in zip(structure.molecules, structure.diagrams, strict=True)
        ],
        "supermolecules": [
            {
                "symbols": supermolecule.symbols,
                "boundaries": supermolecule.boundaries,
                "level": supermolecule.level,
                "molecules": _to_one_based(supermolecule.molecules),
                "atoms": _to_one_based(supermolecule.atoms),
            }
            for supermolecule in structure.supermolecules
        ],
    }


def _serialize_sectors(sectors: Sectors, labels: Mapping[str, str]) -> JsonObject:
    return {
        "sectors": [
            {
                "symbols": sector.symbols,
                "likelihood": sector.likelihood,
                "correlation": sector.correlation,
                "labels": count_labels(sector.symbols, labels),
            }
            for sector in sectors.sectors
        ],
        "sector_fit": {
            "merged": sectors.merged,
            "annealed": sectors.annealed,
            "noise": sectors.noise,
            "rank_exponent": sectors.rank_exponent,
            "correlation_exponent": sectors.correlation_exponent,
        },
    }


def _serialize_states(analysis: Analysis, times: Sequence[str]) -> JsonObject:
    states, dynamics = analysis.states, analysis.dynamics
    return {
        "states": [
            {
                "number": state.number,
                "blocks": state.blocks,
                "likelihood": state.likelihood,
                "ahead": state.ahead,
                "behind": state.behind,
                "mean_returns": dynamics.mean_returns[state.number],
                "expected_returns": dynamics.expected_returns[state.number],
            }
            for state in states.states
        ],
        "state_dynamics": {
            "times": times,
            "sequence": states.sequence,
            "likeness": states.likeness,
            "noise": states.noise,
            "size_exponent": states.size_exponent,
            "transitions": dynamics.transitions,
            "memory": {
                "real": dynamics.memory.real,
                "markov": dynamics.memory.markov,
                "shuffled": dynamics.memory.shuffled,
                "shuffled_spread": dynamics.memory.shuffled_spread,
            },
            "predictability": {
                "same_block": dynamics.predictability.same_block,
                "next_block": dynamics.predictability.next_block,
                "noise": dynamics.predictability.noise,
            },
            "crashes": [
                {"time": times[crash.block], "move": crash.move, "states": crash.states}
                for crash in dynamics.crashes
            ],
            "stability": analysis.stability,
        },
    }


def _serialize_spectrum(spectrum: Spectrum, labels: Mapping[str, str]) -> JsonObject:
    return {
        "eigenvalues": spectrum.eigenvalues,
        "edge": spectrum.edge,
        "calibrated_edge": spectrum.calibrated_edge,
        "ratio": spectrum.ratio,
        "kept": spectrum.kept,
        "components": [
            {
                "eigenvalue": component.eigenvalue,
                "symbols": list(component.leaders),
                "weights": list(component.leaders.values()),
                "labels": count_labels(component.leaders, labels),
            }
            for component in spectrum.components
        ],
    }


def _serialize_book(book: Book) -> JsonObject:
    return {
        "gross": book.gross,
        "supermolecule_share": book.supermolecule_share,
        "inside": book.inside,
        "volatility": book.volatility,
        "by_molecule": _serialize_risk_shares(book.by_molecule),
        "by_component": _serialize_risk_shares(book.by_component),
        "by_holding": book.by_holding,
        "missing": book.missing,
        "coverage": book.coverage,
    }


def _serialize_risk_shares(risks: Iterable[RiskShare]) -> list[JsonObject]:
    return [{"number": risk.number, "symbols": risk.symbols, "share": risk.share} for risk in risks]
