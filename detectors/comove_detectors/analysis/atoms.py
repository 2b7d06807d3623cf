"""Financial atoms: small sets of symbols whose agreement far exceeds the market's."""

from dataclasses import dataclass, replace

import numpy as np

from comove_detectors.analysis.agreement import History, SignAgreement, pearson
from comove_detectors.analysis.panel import Panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import IndexArray
from comove_detectors.market_data.duplicates import ENTRY_THRESHOLDS

MAX_ATOM_SIZE = 30
MAX_SIZE_WITHOUT_SIGNIFICANT_DROP = 12
# Drops of the linkage level, in standard errors. Noise rarely causes one in a uniform cluster.
SIGNIFICANT_DROP, CONCLUSIVE_DROP = 2.5, 4.0
# The lower atomic level is a mean over this many of the strongest candidates.
LOWER_LEVEL_SAMPLE_SIZE = 10


@dataclass(frozen=True, slots=True, repr=False)
class Atom(ShortRepr):
    """A small cluster of symbols with high sign agreement.

    Attributes:
        columns: Column indices of `symbols`.
        level: Agreement of the strongest pair.
        exit: Complete-linkage level at which the first non-member joins.
        self_consistent: No member agrees with a non-member above `level`.
        trivial: The members are duplicates, such as two listings of one company.
        strong: `level` exceeds the upper atomic level.
    """

    symbols: tuple[str, ...]
    columns: IndexArray
    level: float
    exit: float
    self_consistent: bool
    trivial: bool
    strong: bool = False


def find_atoms(
    panel: Panel, agreement: SignAgreement
) -> tuple[list[Atom], float | None, float | None]:
    """Return the atoms, strongest first, and the upper and lower atomic levels (None if none)."""
    candidates = _find_candidates(panel, agreement)
    if not candidates:
        return [], None, None
    nontrivial = [atom for atom in candidates if not atom.trivial] or candidates
    lower_level = float(np.mean([atom.exit for atom in nontrivial[:LOWER_LEVEL_SAMPLE_SIZE]]))
    upper_level = max(
        [lower_level, *(atom.level for atom in nontrivial if not atom.self_consistent)]
    )
    atoms = [
        replace(atom, strong=atom.level > upper_level)
        for atom in candidates
        if atom.level > lower_level or atom.self_consistent or atom.trivial
    ]
    return atoms, upper_level, lower_level


def _find_candidates(panel: Panel, agreement: SignAgreement) -> list[Atom]:
    """Repeatedly grow a cluster from the strongest unassigned pair, and cut it at its boundary."""
    matrix = agreement.matrix
    assigned = np.zeros(len(matrix), np.bool_)
    pairs = np.argwhere(np.triu(matrix >= agreement.min_cluster_level, 1))
    order = np.argsort(-matrix[pairs[:, 0], pairs[:, 1]], kind="stable")
    candidates = []
    for i, j in zip(pairs[order, 0].tolist(), pairs[order, 1].tolist(), strict=True):
        if assigned[i] or assigned[j] or not agreement.is_significant(i, j):
            continue
        history = agreement.grow_cluster(
            np.array([i, j]), MAX_ATOM_SIZE + 1, np.flatnonzero(assigned)
        )
        duplicate_count = _count_leading_duplicates(panel, agreement, history.order)
        columns = history.order[: duplicate_count or _find_cut_size(history, agreement)]
        assigned[columns] = True
        external = np.delete(matrix[columns], columns, axis=1)
        level = float(matrix[i, j])
        candidates.append(
            Atom(
                panel.get_symbols(columns),
                columns,
                level,
                exit=float(external.min(axis=0).max(initial=agreement.chance_level)),
                self_consistent=bool(level > external.max(initial=0)),
                trivial=duplicate_count > 0,
            )
        )
    return candidates


def _count_leading_duplicates(panel: Panel, agreement: SignAgreement, order: IndexArray) -> int:
    """Count the leading columns of `order` that the live thresholds classify as duplicates."""
    first_index = order[0]
    is_duplicate = (
        agreement.counts[first_index, order]
        >= ENTRY_THRESHOLDS[1] * agreement.overlaps[first_index, order]
    )
    if not is_duplicate[1]:
        return 0
    is_duplicate &= pearson(panel.values[:, order])[0] >= ENTRY_THRESHOLDS[0]
    count = int(np.logical_and.accumulate(is_duplicate).sum())
    return count if count > 1 else 0


def _find_cut_size(history: History, agreement: SignAgreement) -> int:
    """Return the size at the first significant drop that is at least half of the largest.

    The largest drop alone is unreliable: in a small molecule it is often the molecule's boundary.
    """
    levels = history.levels
    if len(levels) <= MAX_ATOM_SIZE:
        # No unassigned symbol remains to produce the final drop.
        levels = np.append(levels, min(levels[-1], agreement.background))
    drops = np.where(levels[1:-1] >= agreement.background, -np.diff(levels[1:]), 0)
    drops /= agreement.compute_standard_error(float(levels[0]))
    is_significant = drops >= max(SIGNIFICANT_DROP, drops.max() / 2)
    if not is_significant.any():
        return 2 + int(drops[: MAX_SIZE_WITHOUT_SIGNIFICANT_DROP - 1].argmax())
    first_index = int(is_significant.argmax())
    # Noise can lower the levels of an atom's last two members, just before its true boundary.
    search_length = 1 if drops[first_index] >= CONCLUSIVE_DROP else 3
    return 2 + first_index + int(drops[first_index : first_index + search_length].argmax())
