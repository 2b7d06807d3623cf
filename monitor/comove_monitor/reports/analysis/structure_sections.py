"""Report sections on sign agreement: atoms, molecules, supermolecules and bonds."""

from collections.abc import Iterator

from comove_detectors.analysis.atoms import Atom
from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.structure import Levels, Structure
from comove_monitor.reports.analysis.diagram import create_molecule_diagram
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_labels import describe_labels
from comove_monitor.reports.figures import (
    BLUE,
    GRAY,
    RED,
    TEXT_COLOR,
    create_axis,
    create_bars,
    create_figure,
    create_level_line,
    create_log_axis,
    create_percent_axis,
    create_scatter,
    escape_label,
)
from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

_AGREEMENT_AXIS = create_percent_axis("How often they move the same way")
_SIZE_AXIS = create_log_axis("Symbols in the growing cluster")
_AGREEMENT_COLUMN = PercentColumn("agreement")
_LINKAGE_DESCRIPTIONS = {"single": "highest", "average": "mean", "complete": "lowest"}


def build_structure_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    analysis, structure = result.analysis, result.analysis.structure
    yield _build_diagram_section(structure)
    yield _build_molecules_section(result)
    yield _build_atoms_section(result)
    yield _build_supermolecules_section(structure)
    yield _build_levels_section(structure.levels)
    yield _build_histories_section(analysis)
    if structure.supermolecules:
        yield _build_supermolecule_histories_section(analysis)
    yield _build_sweep_section(analysis)
    if analysis.periods and len(structure.atoms) > 1:
        yield _build_bond_counts_section(result)
        yield _build_bond_changes_section(result)


def _build_diagram_section(structure: Structure) -> ReportSection:
    percent_columns = map(PercentColumn, ("strongest", "weakest", "c1", "c2"))
    rows = [
        (
            molecule_number,
            *(atom + 1 for atom in bond.atoms),
            bond.kind,
            bond.strongest,
            bond.weakest,
            diagram.upper,
            diagram.lower,
        )
        for molecule_number, diagram in enumerate(structure.diagrams, 1)
        for bond in diagram.bonds
    ]
    return ReportSection(
        "bonds",
        "What moves together",
        "Each circle is an atom, a few symbols that rise and fall as one (bigger: more symbols); "
        "lines bind atoms into molecules, which tend to move together.",
        ReportTable(("molecule", "atom", "other_atom", "bond", *percent_columns), rows),
        create_molecule_diagram(structure),
    )


def _build_molecules_section(result: AnalysisResult) -> ReportSection:
    columns = ("molecule", "size", "atoms", "nested_in", "your_sectors", "symbols", "loose_members")
    rows = [
        (
            molecule_number,
            len(molecule.symbols),
            [atom + 1 for atom in molecule.atoms],
            None if molecule.within is None else molecule.within + 1,
            describe_labels(molecule.symbols, result.sector_labels),
            [symbol for symbol in molecule.symbols if symbol not in molecule.non_atomic],
            molecule.non_atomic,
        )
        for molecule_number, molecule in enumerate(result.analysis.structure.molecules, 1)
    ]
    return ReportSection(
        "molecules",
        "Molecules",
        "Atoms that move together: positions within one molecule give little diversification.",
        ReportTable(columns, rows),
        show_in_terminal=True,
    )


def _build_atoms_section(result: AnalysisResult) -> ReportSection:
    rows = [
        (
            atom_number,
            _classify_atom(atom),
            atom.level,
            describe_labels(atom.symbols, result.sector_labels),
            atom.symbols,
        )
        for atom_number, atom in enumerate(result.analysis.structure.atoms, 1)
    ]
    return ReportSection(
        "atoms",
        "Atoms",
        "The tightest groups, by how often their strongest pair moves the same way. A trivial atom "
        "consists of duplicate listings.",
        ReportTable(("atom", "kind", _AGREEMENT_COLUMN, "your_sectors", "symbols"), rows),
        show_in_terminal=True,
    )


def _classify_atom(atom: Atom) -> str:
    return "trivial" if atom.trivial else "strong" if atom.strong else "weak"


def _build_supermolecules_section(structure: Structure) -> ReportSection:
    columns = ("supermolecule", "size", _AGREEMENT_COLUMN, "molecules", "boundaries", "symbols")
    rows = [
        (
            supermolecule_number,
            len(supermolecule.symbols),
            supermolecule.level,
            [molecule + 1 for molecule in supermolecule.molecules],
            supermolecule.boundaries,
            supermolecule.symbols,
        )
        for supermolecule_number, supermolecule in enumerate(structure.supermolecules, 1)
    ]
    return ReportSection(
        "supermolecules",
        "Supermolecules",
        "Molecules bound together: every pair inside agrees at least as often as shown.",
        ReportTable(columns, rows),
        show_in_terminal=True,
    )


def _build_levels_section(levels: Levels) -> ReportSection:
    rows = [
        ("background", levels.background, "The median pair"),
        ("noise", levels.noise, "The highest that a background pair reaches by chance"),
        ("molecular", levels.molecular, "Where a growing cluster leaves its molecule"),
        ("lower atomic", levels.lower_atomic, "Where a non-member first joins the strongest atoms"),
        (
            "upper atomic",
            levels.upper_atomic,
            "Above it, an atom's best pair beats all outside pairs",
        ),
    ]
    return ReportSection(
        "levels",
        "Levels of agreement",
        "How often a pair moves the same way at each level of the structure.",
        ReportTable(("level", _AGREEMENT_COLUMN, "meaning"), rows),
    )


def _build_histories_section(analysis: Analysis) -> ReportSection:
    sizes = range(1, len(analysis.panel.symbols) + 1)
    rows, traces = [], []
    for linkage, history in analysis.histories.items():
        symbols, levels = analysis.panel.get_symbols(history.order), history.levels.tolist()
        rows += [(linkage, *row) for row in zip(sizes, symbols, levels, strict=True)]
        name = f"{_LINKAGE_DESCRIPTIONS[linkage]} agreement with members ({linkage} link)"
        labels = list(map(escape_label, symbols))
        traces.append(create_scatter(name, sizes, levels, "lines", text=labels))
    background = analysis.structure.levels.background
    traces.append(create_level_line("median pair", [1, sizes[-1]], background))
    seed_symbols = analysis.panel.get_symbols(analysis.histories["complete"].order[:2])
    return ReportSection(
        "histories",
        f"A cluster growing from {' and '.join(seed_symbols)}",
        "Symbols join one at a time, closest first; a sharp drop marks the boundary of an atom or "
        "a molecule.",
        ReportTable(("linkage", "size", "symbol", _AGREEMENT_COLUMN), rows),
        create_figure(traces, _SIZE_AXIS, _AGREEMENT_AXIS),
    )


def _build_supermolecule_histories_section(analysis: Analysis) -> ReportSection:
    rows, traces, boundary_points = [], [], []
    for supermolecule_number, supermolecule in enumerate(analysis.structure.supermolecules, 1):
        symbols = analysis.panel.get_symbols(supermolecule.history.order)
        levels, sizes = supermolecule.history.levels.tolist(), range(1, len(symbols) + 1)
        rows += [
            (supermolecule_number, size, symbol, level, size in supermolecule.boundaries)
            for size, symbol, level in zip(sizes, symbols, levels, strict=True)
        ]
        labels = list(map(escape_label, symbols))
        name = f"{supermolecule_number}, from {labels[0]}"
        traces.append(create_scatter(name, sizes, levels, "lines", text=labels))
        boundary_points += [(size, levels[size - 1]) for size in supermolecule.boundaries]
    x, y = zip(*boundary_points, strict=True)
    marker = {"symbol": "triangle-up", "size": 11, "color": TEXT_COLOR}
    traces.append(create_scatter("boundary", x, y, "markers", marker=marker))
    return ReportSection(
        "supermolecule_histories",
        "Where each supermolecule ends",
        "The lowest agreement inside each as it grows; the last triangle is its outer boundary.",
        ReportTable(("supermolecule", "size", "symbol", _AGREEMENT_COLUMN, "boundary"), rows),
        create_figure(traces, _SIZE_AXIS, _AGREEMENT_AXIS),
    )


def _build_sweep_section(analysis: Analysis) -> ReportSection:
    columns = (PercentColumn("threshold"), "pairs", "symbols", "groups", "largest_group")
    rows = [
        (step.level, step.pairs, step.symbols, step.groups, step.largest_group)
        for step in analysis.sweep
    ]
    levels, _, *series = zip(*rows, strict=True)
    names = ("symbols still linked", "separate groups", "symbols in the largest group")
    traces = [
        create_scatter(name, levels, counts, "lines+markers")
        for name, counts in zip(names, series, strict=True)
    ]
    return ReportSection(
        "sweep",
        "Threshold sweep",
        "Only pairs that agree at least this often are linked. As the threshold rises, the largest "
        "group splits into atoms.",
        ReportTable(columns, rows),
        create_figure(
            traces, create_percent_axis("Agreement needed for a link"), create_log_axis("Count")
        ),
    )


def _build_bond_counts_section(result: AnalysisResult) -> ReportSection:
    columns = ("period_from", "bonds", "formed", "broken")
    rows = [
        (
            result.format_block_time(period.start),
            period.bonds.bonds,
            len(period.bonds.formed),
            len(period.bonds.broken),
        )
        for period in result.analysis.periods
    ]
    start_times, *series = zip(*rows, strict=True)
    traces = [
        create_bars(name, start_times, counts, marker={"color": color})
        for name, counts, color in zip(columns[1:], series, (GRAY, RED, BLUE), strict=True)
    ]
    return ReportSection(
        "bonds_by_period",
        "Bonds forming and breaking",
        "Bonds between atoms in each period; many new ones mean that co-movement increased.",
        ReportTable(columns, rows),
        create_figure(
            traces, create_axis("Period from", type="category"), create_axis("Pairs of atoms")
        ),
    )


def _build_bond_changes_section(result: AnalysisResult) -> ReportSection:
    atoms = result.analysis.structure.atoms
    columns = ("period_from", "change", "atom", "symbols", "other_atom", "other_symbols")
    rows = [
        (
            result.format_block_time(period.start),
            change,
            i + 1,
            atoms[i].symbols,
            j + 1,
            atoms[j].symbols,
        )
        for period in reversed(result.analysis.periods)
        for change, pairs in (("formed", period.bonds.formed), ("broken", period.bonds.broken))
        for i, j in pairs
    ]
    return ReportSection(
        "bond_changes",
        "Which bonds changed",
        "Pairs of atoms that started or stopped moving together since the previous period.",
        ReportTable(columns, rows),
    )
