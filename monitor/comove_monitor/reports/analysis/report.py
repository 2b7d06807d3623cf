"""Assembly of the analysis report from its sections."""

from collections.abc import Sized
from dataclasses import replace

from comove_detectors.analysis.full_analysis import Analysis
from comove_monitor.reports.analysis.book_sections import build_book_sections
from comove_monitor.reports.analysis.findings import list_findings
from comove_monitor.reports.analysis.heat_map_sections import build_heat_map_sections
from comove_monitor.reports.analysis.portfolio_sections import build_portfolio_sections
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_sections import build_sector_sections
from comove_monitor.reports.analysis.spectrum_sections import build_spectrum_sections
from comove_monitor.reports.analysis.state_sections import build_state_sections
from comove_monitor.reports.analysis.structure_sections import build_structure_sections
from comove_monitor.reports.model import Report
from comove_streams.times import format_duration

_SUMMARY_SETTINGS = ("paper", "returns", "agreement", "tick", "seed")
_EXPANDED_SECTIONS = ("heat_map", "portfolio_risk")


def build_analysis_report(result: AnalysisResult, include_heat_maps: bool = True) -> Report:
    chapters = {
        "Correlation": build_heat_map_sections(result.analysis) if include_heat_maps else (),
        "Your holdings": [*build_portfolio_sections(result), *build_book_sections(result)],
        "Atoms and molecules": build_structure_sections(result),
        "Sectors": build_sector_sections(result),
        "States": build_state_sections(result),
        "Components": build_spectrum_sections(result),
    }
    sections = [
        replace(section, chapter=chapter, is_collapsed=section.name not in _EXPANDED_SECTIONS)
        for chapter, chapter_sections in chapters.items()
        for section in chapter_sections
    ]
    summary = [_describe_period(result), describe_findings(result.analysis)]
    return Report("Market structure", summary, sections, list_findings(result), _list_notes(result))


def describe_findings(analysis: Analysis) -> str:
    findings: dict[str, Sized] = {
        "atom": analysis.structure.atoms,
        "molecule": analysis.structure.molecules,
        "supermolecule": analysis.structure.supermolecules,
        "sector": analysis.sectors.sectors,
        "state": analysis.states.states,
        "significant component": analysis.spectrum.components,
    }
    counts = ", ".join(
        f"{len(items)} {noun}{'' if len(items) == 1 else 's'}" for noun, items in findings.items()
    )
    return f"Found {counts}."


def _describe_period(result: AnalysisResult) -> str:
    block_count, symbol_count = result.analysis.panel.values.shape
    return (
        f"{symbol_count:,} symbols over {block_count:,} blocks of "
        f"{format_duration(result.block_length)}, "
        f"{result.format_block_time(0)} to {result.format_block_time(-1)}."
    )


def _list_notes(result: AnalysisResult) -> list[str]:
    notes = [f"Note: {warning}." for warning in result.warnings]
    settings = "; ".join(
        f"{name} {value}"
        for name in _SUMMARY_SETTINGS
        if (value := result.settings[name]) is not None
    )
    return [*notes, f"Settings: {settings}."] if settings else notes
