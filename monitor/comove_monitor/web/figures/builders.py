"""Build a Plotly figure and its caption from a window of returns. This runs in the worker."""

from functools import cache
from typing import get_args

import numpy as np

from comove_detectors.analysis.components import find_spectrum
from comove_detectors.analysis.panel import DataError, Panel, to_validated_panel
from comove_detectors.analysis.structure import find_structure
from comove_monitor.reports.analysis.diagram import DIAGRAM_WIDTH, create_molecule_diagram
from comove_monitor.reports.analysis.spectrum_sections import create_scree_plot
from comove_monitor.reports.figures import Figure
from comove_monitor.web.figures.heat_map import build_heat_map
from comove_monitor.web.figures.request import FigureRequest, FigureType, WindowReturns
from comove_monitor.web.schema.responses import AtomEntry, FigureContent, MoleculeEntry


def _build_molecule_diagram(panel: Panel) -> tuple[Figure | None, str]:
    structure = find_structure(panel)
    if not structure.atoms:
        return None, "No group of symbols agrees more than chance allows in this window."
    diagram = create_molecule_diagram(structure)
    for annotation in diagram["layout"]["annotations"]:
        # A narrow screen shows only the left of the diagram, so a centred heading would be hidden.
        if annotation["x"] == DIAGRAM_WIDTH / 2 and "yanchor" not in annotation:
            annotation.update(x=0, xanchor="left")
    return diagram, (
        "Each circle is an atom, a few symbols that rise and fall together. Lines bind atoms into "
        f"molecules, which tend to move as a group. Atoms: {len(structure.atoms)}; molecules: "
        f"{len(structure.outer_molecules)}."
    )


def _build_scree_plot(panel: Panel) -> tuple[Figure | None, str]:
    spectrum = find_spectrum(panel)
    top_share = spectrum.eigenvalues[0] / spectrum.eigenvalues.sum()
    return create_scree_plot(spectrum), (
        f"Components above the noise of shuffled returns: {len(spectrum.components)}. "
        f"The largest explains {top_share:.0%} of the variance."
    )


def build_figure(request: FigureRequest) -> FigureContent:
    """If the result's `figure` is None, its `caption` states the reason."""
    if not request.window.symbols:
        return FigureContent(None, "Not enough data yet.")
    try:
        panel = to_validated_panel(request.window.returns, request.window.symbols)
        if request.kind in ("agreement", "pearson"):
            return build_heat_map(request)
        build = _build_molecule_diagram if request.kind == "molecules" else _build_scree_plot
        return FigureContent(*build(panel))
    except DataError as error:
        return FigureContent(None, f"Nothing to plot: {error}.")


def list_molecules(window: WindowReturns) -> tuple[list[AtomEntry], list[MoleculeEntry]]:
    """Return the diagram's atoms and molecules, which are empty if the window is too small."""
    try:
        structure = find_structure(to_validated_panel(window.returns, window.symbols))
    except DataError:
        return [], []
    atoms = [
        AtomEntry(atom_number, atom.symbols) for atom_number, atom in enumerate(structure.atoms, 1)
    ]
    return atoms, [
        MoleculeEntry(
            molecule_number,
            each.symbols,
            float(each.level),
            None if each.within is None else each.within + 1,
        )
        for molecule_number, each in enumerate(structure.molecules, 1)
    ]


@cache
def load_figure_kernels() -> None:
    """Build each figure type once, so that no request waits for imports or compiled kernels."""
    rng = np.random.default_rng(0)
    returns = rng.normal(size=(100, 12)) + 2 * rng.normal(size=(100, 4)).repeat(3, axis=1)
    for kind in get_args(FigureType):
        build_figure(FigureRequest(kind, WindowReturns(list("ABCDEFGHIJKL"), returns)))
