"""Bonds between atoms: their classification for the molecule diagram, and changes over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from comove_detectors.analysis.agreement import SignAgreement
from comove_detectors.analysis.atoms import Atom
from comove_detectors.analysis.molecules import Molecule
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray

# Quantiles of the agreements between symbols in different atoms of a molecule.
UPPER_QUANTILE, LOWER_QUANTILE = 0.9, 0.5
# Half-width of the hysteresis band, in standard errors, so that noise rarely toggles a bond.
HYSTERESIS_MARGIN = 1.0

type BondStyle = Literal["thick", "thin", "dashed"]


@dataclass(frozen=True, slots=True)
class Bond:
    """A link between two `atoms`, given as indices into the list of atoms.

    `strongest` and `weakest` are the extremes of the agreements between their symbols.
    """

    atoms: tuple[int, int]
    kind: BondStyle
    strongest: float
    weakest: float


@dataclass(frozen=True, slots=True, repr=False)
class Diagram(ShortRepr):
    """The bonds of one molecule. The thresholds `upper` and `lower` are the paper's c1 and c2.

    `shaded` lists the atoms that agree with a non-atomic member above `lower`.
    """

    upper: float
    lower: float
    bonds: list[Bond]
    shaded: list[int]


@dataclass(frozen=True, slots=True)
class BondChanges:
    """The number of `bonds` in a period, and the atom pairs whose bond formed or broke in it."""

    bonds: int
    formed: list[tuple[int, int]]
    broken: list[tuple[int, int]]


def build_diagram(agreement: SignAgreement, atoms: Sequence[Atom], molecule: Molecule) -> Diagram:
    """Classify the bonds of `molecule` by the paper's drawing rules."""
    submatrices = {
        (i, j): agreement.get_submatrix(atoms[i].columns, atoms[j].columns)
        for i, j in combinations(molecule.atoms, 2)
    }
    values = np.concatenate([submatrix.ravel() for submatrix in submatrices.values()])
    upper, lower = np.quantile(values, [UPPER_QUANTILE, LOWER_QUANTILE]).tolist()
    bonds = []
    for pair, submatrix in submatrices.items():
        strongest, weakest = float(submatrix.max()), float(submatrix.min())
        if strongest >= upper:
            bonds.append(Bond(pair, "thick" if weakest >= lower else "thin", strongest, weakest))
        elif strongest >= lower:
            bonds.append(Bond(pair, "dashed", strongest, weakest))
    # Retain a dashed bond if either atom has no solid bond, so that no atom is disconnected.
    solid = {atom for bond in bonds if bond.kind != "dashed" for atom in bond.atoms}
    bonds = [bond for bond in bonds if bond.kind != "dashed" or not solid.issuperset(bond.atoms)]
    non_atomic = molecule.columns[len(molecule.columns) - len(molecule.non_atomic) :]
    shaded = [
        index
        for index in molecule.atoms
        if agreement.get_submatrix(atoms[index].columns, non_atomic).max(initial=0) > lower
    ]
    return Diagram(upper, lower, bonds, shaded)


def track_bonds(
    periods: Sequence[FloatArray], atoms: Sequence[Atom], level: float, as_counts: bool
) -> list[BondChanges]:
    """Return the bond changes of each period of returns.

    Two atoms are bonded while their mean agreement exceeds `level`, with hysteresis.
    """
    if len(atoms) < 2:
        return [BondChanges(0, [], []) for _ in periods]
    columns = np.concatenate([atom.columns for atom in atoms])
    sizes = np.array([len(atom.columns) for atom in atoms])
    weights = np.repeat(np.diag(1 / sizes), sizes, axis=1)
    changes, previous = [], None
    for returns in periods:
        means = weights @ SignAgreement(returns[:, columns], as_counts).matrix @ weights.T
        margin = HYSTERESIS_MARGIN * math.sqrt(level * (1 - level) / len(returns))
        threshold = (
            level if previous is None else np.where(previous, level - margin, level + margin)
        )
        bonded = np.triu(means >= threshold, 1)
        previous = bonded if previous is None else previous
        formed, broken = (
            [(i, j) for i, j in np.argwhere(changed).tolist()]
            for changed in (bonded & ~previous, previous & ~bonded)
        )
        changes.append(BondChanges(int(bonded.sum()), formed, broken))
        previous = bonded
    return changes
