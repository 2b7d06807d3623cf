"""The functions that the server passes to the worker, which alone imports the plotting modules."""

from comove_monitor.web.figures.request import FigureRequest, WindowReturns
from comove_monitor.web.schema.responses import AtomEntry, FigureContent, MoleculeEntry
lazy from comove_monitor.web.figures import builders


def render_figure(request: FigureRequest) -> FigureContent:
    return builders.build_figure(request)


def find_molecules(window: WindowReturns) -> tuple[list[AtomEntry], list[MoleculeEntry]]:
    return builders.list_molecules(window)


def warm_up_figures() -> None:
    builders.load_figure_kernels()
