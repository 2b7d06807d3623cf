"""Molecules and supermolecules, found by growing a cluster beyond the boundary of an atom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from comove_detectors.analysis.agreement import History, SignAgreement
from comove_detectors.analysis.atoms import Atom
from comove_detectors.analysis.panel import Panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import IndexArray

# Both in standard errors. The level of a large cluster drops in far smaller steps than an atom's.
SIGNIFICANT_DROP = 1.5
MIN_MARGIN_OVER_CHANCE = 2.0


@dataclass(frozen=True, slots=True, repr=False)
class Molecule(ShortRepr):
    """A group of atoms that move together.

    Attributes:
        symbols: The symbols of the atoms, followed by the `non_atomic` members.
        columns: Column indices of `symbols`.
        atoms: Indices into the list of atoms.
        level: Mean linkage level at the boundaries of the fragments that form the molecule.
        within: Index of the enclosing molecule, if this one is nested.
    """

    symbols: tuple[str, ...]
    columns: IndexArray
    atoms: tuple[int, ...]
    non_atomic: tuple[str, ...]
    level: float
    within: int | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Supermolecule(ShortRepr):
    """A cluster of molecules. `molecules` and `atoms` are indices into their lists.

    `boundaries` are the cluster sizes at which `history` has a natural boundary. The last is the
    size of the supermolecule, and `level` is the linkage level there.
    """

    symbols: tuple[str, ...]
    molecules: tuple[int, ...]
    atoms: tuple[int, ...]
    boundaries: tuple[int, ...]
    level: float
    history: History


@dataclass(frozen=True, slots=True)
class _Fragment:
    """A cluster grown from one atom to a boundary, which contains at least two atoms."""

    columns: IndexArray
    atoms: list[int]
    level: float


def find_molecules(panel: Panel, agreement: SignAgreement, atoms: Sequence[Atom]) -> list[Molecule]:
    """Return the top-level molecules, largest first, followed by the nested ones."""
    atom_by_column = np.full(len(panel.symbols), -1)
    for index, atom in enumerate(atoms):
        atom_by_column[atom.columns] = index
    inner_fragments, outer_fragments = [], []
    for atom in atoms:
        history = agreement.grow_cluster(atom.columns)
        fragments = []
        sizes = _find_boundaries(history, agreement, agreement.min_cluster_level, agreement.noise)
        for size in sizes:
            columns = history.order[:size]
            atom_indices = sorted(set(atom_by_column[columns].tolist()) - {-1})
            if len(atom_indices) > 1:
                next_level = float(history.levels[min(size, len(history.levels) - 1)])
                fragments.append(_Fragment(columns, atom_indices, next_level))
        inner_fragments += fragments[:1]
        outer_fragments += fragments[-1:]
    molecules = _merge_fragments(panel, atoms, outer_fragments)
    nested = [
        replace(child, within=index)
        for child in _merge_fragments(panel, atoms, inner_fragments)
        for index, parent in enumerate(molecules)
        if set(child.atoms) < set(parent.atoms)
    ]
    return molecules + nested


def _find_boundaries(
    history: History, agreement: SignAgreement, min_drop_level: float, stop_level: float
) -> list[int]:
    """Return the cluster size before each significant drop from `min_drop_level` or above.

    The size at which the level falls below `stop_level` is appended if it is larger than those.
    """
    levels = history.levels
    min_drop = SIGNIFICANT_DROP * agreement.compute_standard_error(agreement.background)
    is_boundary = (-np.diff(levels) >= min_drop) & (levels[:-1] >= min_drop_level)
    sizes: list[int] = (np.flatnonzero(is_boundary) + 1).tolist()
    stop_size = int(np.logical_and.accumulate(levels >= stop_level).sum())
    return [*sizes, stop_size] if stop_size > max(sizes, default=0) else sizes


def _merge_fragments(
    panel: Panel, atoms: Sequence[Atom], fragments: list[_Fragment]
) -> list[Molecule]:
    """Merge the fragments that share an atom into molecules, largest first."""
    atom_sets = DisjointSet(index for fragment in fragments for index in fragment.atoms)
    for fragment in fragments:
        for index in fragment.atoms:
            atom_sets.merge(fragment.atoms[0], index)
    molecules = []
    for atom_indices in map(sorted, atom_sets.subsets()):
        parts = [fragment for fragment in fragments if fragment.atoms[0] in atom_indices]
        atomic = np.concatenate([atoms[index].columns for index in atom_indices])
        non_atomic = np.setdiff1d(np.concatenate([part.columns for part in parts]), atomic)
        columns = np.append(atomic, non_atomic)
        molecules.append(
            Molecule(
                panel.get_symbols(columns),
                columns,
                tuple(atom_indices),
                panel.get_symbols(non_atomic),
                level=float(np.mean([part.level for part in parts])),
            )
        )
    return sorted(molecules, key=lambda molecule: (-len(molecule.symbols), molecule.atoms))


def find_supermolecules(
    panel: Panel, agreement: SignAgreement, atoms: Sequence[Atom], molecules: Sequence[Molecule]
) -> list[Supermolecule]:
    """Grow a cluster from each top-level molecule down to the background level.

    The cluster is a supermolecule if it includes a second molecule or, in a market with only one
    molecule, an additional atom.
    """
    standard_error = agreement.compute_standard_error(agreement.background)
    min_drop_level = agreement.chance_level + MIN_MARGIN_OVER_CHANCE * standard_error
    outer_molecules = [molecule for molecule in molecules if molecule.within is None]
    candidates: Sequence[Atom | Molecule] = outer_molecules if len(outer_molecules) > 1 else atoms
    supermolecules: list[Supermolecule] = []
    for molecule in outer_molecules:
        history = agreement.grow_cluster(atoms[molecule.atoms[0]].columns)
        sizes = _find_boundaries(history, agreement, min_drop_level, agreement.background)
        if not sizes or sizes[-1] <= len(molecule.columns):
            continue
        columns = history.order[: sizes[-1]]
        molecule_indices = _find_included_groups(outer_molecules, columns)
        mean_agreements = [
            agreement.get_submatrix(molecule.columns, candidates[index].columns).mean()
            for index in _find_included_groups(candidates, columns)
            if candidates[index].columns[0] not in molecule.columns
        ]
        is_new = all(set(molecule_indices).isdisjoint(other.molecules) for other in supermolecules)
        if is_new and max(mean_agreements, default=0) > agreement.background + standard_error:
            sizes.append(_find_elbow(history, len(molecule.columns), sizes[-1]))
            boundaries = {size for size in sizes if size > len(molecule.columns)}
            supermolecules.append(
                Supermolecule(
                    panel.get_symbols(columns),
                    molecule_indices,
                    atoms=_find_included_groups(atoms, columns),
                    boundaries=tuple(sorted(boundaries)),
                    level=float(history.levels[len(columns) - 1]),
                    history=history,
                )
            )
    return supermolecules


def _find_elbow(history: History, min_size: int, max_size: int) -> int:
    """Return the cluster size at which the linkage curve is furthest below its chord."""
    levels = history.levels[min_size - 1 : max_size]
    return min_size + int((np.linspace(levels[0], levels[-1], len(levels)) - levels).argmax())


def _find_included_groups(
    groups: Sequence[Atom | Molecule], columns: IndexArray
) -> tuple[int, ...]:
    """Return the indices of the `groups` that have over half of their members in `columns`."""
    shares = (np.isin(group.columns, columns).mean() for group in groups)
    return tuple(index for index, share in enumerate(shares) if share > 0.5)
