"""The hierarchy of "Financial Atoms and Molecules": atoms, molecules and supermolecules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.analysis.agreement import SignAgreement
from comove_detectors.analysis.atoms import Atom, find_atoms
from comove_detectors.analysis.bonds import Diagram, build_diagram
from comove_detectors.analysis.molecules import (
    Molecule,
    Supermolecule,
    find_molecules,
    find_supermolecules,
)
from comove_detectors.analysis.panel import to_returns_panel
from comove_detectors.analysis.short_repr import ShortRepr


@dataclass(frozen=True, slots=True)
class Levels:
    """Thresholds of sign agreement, from 0 to 1; None if there are no molecules, or no atoms."""

    background: float
    noise: float
    molecular: float | None
    lower_atomic: float | None
    upper_atomic: float | None


@dataclass(frozen=True, slots=True, repr=False)
class Structure(ShortRepr):
    """The clusters of sign agreement in one period. `diagrams` has one entry per molecule."""

    agreement: SignAgreement
    levels: Levels
    atoms: list[Atom]
    molecules: list[Molecule]
    diagrams: list[Diagram]
    supermolecules: list[Supermolecule]

    @property
    def outer_molecules(self) -> list[Molecule]:
        """The molecules that are not nested, which are a prefix of `molecules`."""
        return [molecule for molecule in self.molecules if molecule.within is None]


def find_structure(
    returns: Any, symbols: Sequence[str] | None = None, *, as_counts: bool = False
) -> Structure:
    """Find atoms, molecules and supermolecules. The lists are empty if none is significant.

    With `as_counts`, agreement is the paper's count divided by the number of blocks, so an
    unchanged price lowers it.
    """
    panel = to_returns_panel(returns, symbols)
    agreement = SignAgreement(panel.values, as_counts)
    atoms, upper_level, lower_level = find_atoms(panel, agreement)
    molecules = find_molecules(panel, agreement, atoms)
    outer_levels = [molecule.level for molecule in molecules if molecule.within is None]
    molecular_level = float(np.mean(outer_levels)) if outer_levels else None
    return Structure(
        agreement,
        Levels(agreement.background, agreement.noise, molecular_level, lower_level, upper_level),
        atoms,
        molecules,
        [build_diagram(agreement, atoms, molecule) for molecule in molecules],
        find_supermolecules(panel, agreement, atoms, molecules),
    )
