"""The molecule diagram, by the five drawing rules of "Financial Atoms and Molecules".

Lengths are approximately in pixels, and y increases downward.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from textwrap import wrap

import numpy as np

from comove_detectors.analysis.atoms import Atom
from comove_detectors.analysis.bonds import BondStyle
from comove_detectors.analysis.structure import Structure
from comove_monitor.reports.figures import (
    BLUE,
    TEXT_COLOR,
    Figure,
    compute_leaf_order,
    create_annotation,
    create_figure,
    create_scatter,
    create_segments,
    escape_label,
)

DIAGRAM_WIDTH = 1080
# On a narrower screen the diagram scrolls, because its captions would overlap.
MIN_DISPLAYED_WIDTH = 960
ATOM_SPACING, RING_PADDING, HEADING_HEIGHT = 88, 62, 36
UNIT_RADIUS, MAX_RADIUS = 8.0, 26.0
# A ring with more atoms does not grow further, and its atoms have no captions.
MAX_CAPTIONED_RING_SIZE = 32
MAX_MOLECULES, MAX_FREE_ATOMS = 12, 36
MAX_LABEL_LENGTH = 11

_BOND_STYLES: dict[BondStyle, tuple[str, Figure]] = {
    "thick": ("tight bond", {"width": 4.5}),
    "thin": ("partial bond", {"width": 1.5}),
    "dashed": ("loose bond", {"width": 1, "dash": "dash"}),
}


@dataclass(slots=True)
class _FlowLayout:
    """Allocates boxes left to right, wrapping into rows. Atoms are identified by their index."""

    centers: dict[int, tuple[float, float]] = field(default_factory=dict)
    annotations: list[Figure] = field(default_factory=list)
    uncaptioned: set[int] = field(default_factory=set)
    captioned_above: set[int] = field(default_factory=set)
    left: float = 0
    top: float = 0
    bottom: float = 0

    def allocate_box(self, width: float, height: float) -> tuple[float, float]:
        """Return the coordinates of the midpoint of the new box's top edge."""
        if self.left + width > DIAGRAM_WIDTH:
            self.left, self.top = 0, self.bottom
        self.left += width
        self.bottom = max(self.bottom, self.top + height)
        return self.left - width / 2, self.top

    def add_text(self, text: str, height: float) -> None:
        """Add a full-width row with centered `text`."""
        x, top = self.allocate_box(DIAGRAM_WIDTH, height)
        self.annotations.append(create_annotation(text, x, top + height / 2))


def create_molecule_diagram(structure: Structure) -> Figure:
    """Draw each top-level molecule as a ring of atoms, followed by the free atoms."""
    layout, atoms = _FlowLayout(), structure.atoms
    molecules = structure.outer_molecules
    drawn_count = min(len(molecules), MAX_MOLECULES)
    for index in range(drawn_count):
        _lay_out_molecule(layout, structure, index)
    bound_atoms = {atom for molecule in molecules for atom in molecule.atoms}
    _lay_out_free_atoms(layout, [index for index in range(len(atoms)) if index not in bound_atoms])
    if not atoms:
        layout.add_text("No group of symbols agrees more than chance allows", 2 * HEADING_HEIGHT)
    elif omitted_count := len(atoms) - len(layout.centers):
        layout.add_text(f"{omitted_count} more atoms are not drawn", 2 * HEADING_HEIGHT)
    diagrams = structure.diagrams[:drawn_count]
    bonds = [bond for diagram in diagrams for bond in diagram.bonds]
    traces = [
        create_segments(
            name,
            ([layout.centers[atom] for atom in bond.atoms] for bond in bonds if bond.kind == style),
            line={"color": BLUE} | line,
        )
        for style, (name, line) in _BOND_STYLES.items()
    ]
    traces += _draw_atoms(layout, atoms, {atom for diagram in diagrams for atom in diagram.shaded})
    return create_figure(
        [trace for trace in traces if trace["x"]],
        {"visible": False, "range": [0, DIAGRAM_WIDTH]},
        {"visible": False, "range": [layout.bottom, 0], "scaleanchor": "x"},
        height=round(layout.bottom) + 50,
        margin={"l": 5, "r": 5, "t": 40, "b": 10},
        annotations=layout.annotations,
        meta={"min_width": MIN_DISPLAYED_WIDTH},
    )


def _lay_out_molecule(layout: _FlowLayout, structure: Structure, index: int) -> None:
    """Position the atoms on a ring in dendrogram order, so that similar atoms are adjacent."""
    molecule = structure.molecules[index]
    atom_count = len(molecule.atoms)
    x_radius = ATOM_SPACING / 2 / math.sin(math.pi / min(atom_count, MAX_CAPTIONED_RING_SIZE))
    y_radius = x_radius if atom_count > 2 else 0
    center_x, top = layout.allocate_box(
        2 * (x_radius + RING_PADDING), HEADING_HEIGHT + 2 * (y_radius + RING_PADDING)
    )
    center_y = top + HEADING_HEIGHT + RING_PADDING + y_radius
    title = f"<b>Molecule {index + 1}</b>: {len(molecule.symbols)} symbols"
    layout.annotations.append(create_annotation(title, center_x, top + HEADING_HEIGHT / 2))
    columns = np.array([structure.atoms[atom].columns[0] for atom in molecule.atoms])
    agreements = structure.agreement.get_submatrix(columns, columns)
    for step, leaf in enumerate(compute_leaf_order(agreements)):
        angle = 2 * math.pi * step / atom_count
        x, y = center_x - x_radius * math.cos(angle), center_y - y_radius * math.sin(angle)
        layout.centers[molecule.atoms[leaf]] = x, y
        if y < center_y - 1:
            layout.captioned_above.add(molecule.atoms[leaf])
    if atom_count > MAX_CAPTIONED_RING_SIZE:
        layout.uncaptioned.update(molecule.atoms)


def _lay_out_free_atoms(layout: _FlowLayout, indices: list[int]) -> None:
    if indices:
        layout.add_text("<b>Atoms in no molecule</b>", HEADING_HEIGHT)
    for index in indices[:MAX_FREE_ATOMS]:
        x, top = layout.allocate_box(ATOM_SPACING, ATOM_SPACING + 10)
        layout.centers[index] = x, top + MAX_RADIUS


def _draw_atoms(layout: _FlowLayout, atoms: Sequence[Atom], shaded: set[int]) -> list[Figure]:
    """Return circles with an area proportional to each atom's size, and add their captions."""
    max_size = max((len(atoms[index].symbols) for index in layout.centers), default=1)
    unit_radius = min(UNIT_RADIUS, MAX_RADIUS / math.sqrt(max_size))
    radii = {index: unit_radius * math.sqrt(len(atoms[index].symbols)) for index in layout.centers}
    angles = np.linspace(0, 2 * math.pi, 33)
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    circles = [
        create_segments(
            f"{'strong' if is_strong else 'weak'} atom{', tied to loose members' * is_shaded}",
            (
                (center + radii[index] * unit_circle).tolist()
                for index, center in layout.centers.items()
                if (atoms[index].strong, index in shaded) == (is_strong, is_shaded)
            ),
            fill="toself",
            fillcolor="#d3d7de" if is_shaded else "white",
            line={"color": TEXT_COLOR, "width": 1.6, "dash": "solid" if is_strong else "3px,2px"},
        )
        for is_strong, is_shaded in product((True, False), (False, True))
    ]
    style = {"font": {"size": 11}, "bgcolor": "rgba(255,255,255,0.8)", "borderpad": 0}
    for index, (x, y) in layout.centers.items():
        if index not in layout.uncaptioned:
            direction, anchor = (-1, "bottom") if index in layout.captioned_above else (1, "top")
            caption, caption_y = _format_caption(atoms[index]), y + direction * radii[index]
            layout.annotations.append(
                create_annotation(caption, x, caption_y, yanchor=anchor, **style)
            )
    number_labels = create_scatter(
        "",
        (x for x, _ in layout.centers.values()),
        (y for _, y in layout.centers.values()),
        "text",
        showlegend=False,
        hoverinfo="text",
        textfont={"size": 10},
        text=[str(index + 1) for index in layout.centers],
        hovertext=[
            "<br>".join(map(escape_label, wrap(" ".join(atoms[index].symbols), 50)))
            for index in layout.centers
        ],
    )
    return [*circles, number_labels]


def _format_caption(atom: Atom) -> str:
    first, second = (escape_label(symbol[:MAX_LABEL_LENGTH]) for symbol in atom.symbols[:2])
    omitted_count = len(atom.symbols) - 2
    return f"{first}<br>{second}" + (f" +{omitted_count}" if omitted_count else "")
