"""Sign agreement and Pearson matrices of one period, and significance tests for agreement."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from comove_detectors.algorithms.linkage import COMPLETE, LINKAGES, grow_cluster
from comove_detectors.analysis.panel import DataError, standardize_returns, to_returns_panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import Float32Array, FloatArray, IndexArray

# The probability of finding any atom in a market without structure.
FALSE_POSITIVE_RATE = 0.002
SWEEP_STEP_COUNT = 20
NO_COLUMNS = np.empty(0, np.int64)


@dataclass(frozen=True, slots=True, repr=False)
class History(ShortRepr):
    """The growth of one cluster: the `order` in which columns joined, and their linkage levels."""

    order: IndexArray
    levels: Float32Array


@dataclass(frozen=True, slots=True)
class SweepStep:
    """Statistics of the graph whose edges are the pairs with an agreement of at least `level`.

    `symbols` counts the nodes with an edge, and `groups` their connected components.
    """

    level: float
    pairs: int
    symbols: int
    groups: int
    largest_group: int


class SignAgreement:
    """The sign agreement of every pair of symbols, with the thresholds derived from it.

    Attributes:
        counts: Blocks in which both symbols rose or both fell.
        overlaps: Blocks in which both symbols moved.
        matrix: `counts` over `overlaps`, as in the live detectors. With `as_counts`, `counts`
            over the number of blocks, as in the paper.
        chance_level: Expected agreement of two independent symbols.
        background: Median agreement over all pairs.
        noise: Agreement that a pair must exceed to differ significantly from `background`.
        min_cluster_level: Midpoint of `background` and `noise`. No atom is seeded, and no molecule
            extends, below it.
    """

    def __init__(self, returns: FloatArray, as_counts: bool = False) -> None:
        block_count, symbol_count = returns.shape
        signs = (returns > 0).astype(np.float32) - (returns < 0)
        self.overlaps: Float32Array = np.abs(signs).T @ np.abs(signs)
        self.counts: Float32Array = ((signs.T @ signs + self.overlaps) / 2).astype(np.float32)
        has_overlap = self.overlaps >= get_min_overlap(block_count)
        rates = np.where(has_overlap, self.counts / np.maximum(self.overlaps, 1), np.float32(0.5))
        self.matrix: Float32Array = (self.counts / block_count if as_counts else rates).astype(
            np.float32
        )
        np.fill_diagonal(self.matrix, 0)
        self._column_sums = self.matrix.sum(axis=0, dtype=np.float64)
        pair_mask = np.triu(has_overlap, 1)
        if not pair_mask.any():
            pair_mask = ~np.tri(symbol_count, dtype=np.bool_)
        self._pair_count = max(1, symbol_count * (symbol_count - 1) // 2)
        self._trial_count = max(1, int(_compute_median(self.overlaps[pair_mask])))
        self._median_rate = max(0.5, _compute_median(rates[pair_mask]))
        # A count also decreases with the share of blocks in which a price was unchanged.
        self._scale = self._trial_count / block_count if as_counts else 1.0
        self.background = _compute_median(self.matrix[pair_mask])
        self.chance_level = 0.5 * self._scale
        is_noise = ~self._test_counts(np.arange(self._trial_count + 1), self._trial_count)
        self.noise = self._scale * min(1.0, int(is_noise.sum()) / self._trial_count)
        self.min_cluster_level = (self.background + self.noise) / 2

    def is_significant(self, i: int, j: int) -> bool:
        """Return whether columns `i` and `j` agree significantly more than the background."""
        return bool(self._test_counts(int(self.counts[i, j]), int(self.overlaps[i, j])))

    def compute_standard_error(self, level: float) -> float:
        """Return the standard error of one pair's agreement near `level`."""
        rate = min(max(level / self._scale, 0.5), 0.9)
        return self._scale * math.sqrt(rate * (1 - rate) / self._trial_count)

    def grow_cluster(
        self,
        seed: IndexArray,
        max_size: int | None = None,
        excluded: IndexArray = NO_COLUMNS,
        linkage: int = COMPLETE,
    ) -> History:
        """Add the closest column to the `seed` columns repeatedly, skipping those `excluded`."""
        max_size = max_size or len(self.matrix)
        return History(
            *grow_cluster(self.matrix, self._column_sums, seed, excluded, linkage, max_size)
        )

    def get_submatrix(self, rows: IndexArray, columns: IndexArray) -> Float32Array:
        return self.matrix[np.ix_(rows, columns)]

    def find_strongest_pair(self) -> IndexArray:
        """Return the two column indices of the highest agreement."""
        return np.array(divmod(int(self.matrix.argmax()), len(self.matrix)))

    def sweep_threshold(self) -> list[SweepStep]:
        """Evaluate evenly spaced thresholds from `background` to the highest agreement."""
        steps = []
        levels = np.linspace(self.background, float(self.matrix.max()), SWEEP_STEP_COUNT)
        for level in levels.tolist():
            adjacency = self.matrix >= max(level, 1e-6)
            sizes = np.bincount(connected_components(adjacency, directed=False)[1])
            sizes = sizes[sizes > 1]
            steps.append(
                SweepStep(
                    level,
                    pairs=int(adjacency.sum()) // 2,
                    symbols=int(sizes.sum()),
                    groups=len(sizes),
                    largest_group=int(sizes.max(initial=0)),
                )
            )
        return steps

    def _test_counts(self, counts: Any, trial_count: int) -> Any:
        """Apply a one-sided binomial test with a Bonferroni correction over all pairs."""
        p_values = bdtrc(counts - 1, trial_count, self._median_rate)
        return p_values * self._pair_count < FALSE_POSITIVE_RATE


def get_min_overlap(block_count: int) -> int:
    """Return the overlap below which a pair counts as independent, as in the live windows."""
    return max(2, block_count // 4)


def _compute_median(values: Float32Array) -> float:
    return float(np.median(values)) if len(values) else 0.0


def sign_counts(returns: Any) -> IndexArray:
    """Count, for each pair of symbols, the blocks in which both rose or both fell."""
    return SignAgreement(to_returns_panel(returns).values).counts.astype(np.int64)


def pearson(returns: Any) -> FloatArray:
    """Return the pairwise-complete correlation matrix, with 0 where it is undefined."""
    values = to_returns_panel(returns).values
    scores, is_present = standardize_returns(values)[0], (~np.isnan(values)).astype(np.float64)
    counts, sums, squares = (
        factor.T @ is_present for factor in (is_present, scores, scores * scores)
    )
    variances = counts * squares - sums * sums
    variances = np.where(variances > 1e-12 * counts * squares, variances, np.inf)
    covariances = counts * (scores.T @ scores) - sums * sums.T
    matrix: FloatArray = covariances / np.sqrt(variances * variances.T)
    np.fill_diagonal(matrix, 1.0)
    return matrix.clip(-1, 1)


def partial_clustering(returns: Any, linkage: str = "complete", seed: Any = None) -> History:
    """Grow one cluster from the column indices in `seed`, by default the strongest pair."""
    agreement = SignAgreement(to_returns_panel(returns).values)
    columns = np.arange(len(agreement.matrix))
    if linkage not in LINKAGES:
        raise DataError(f"linkage must be one of {', '.join(LINKAGES)}, got {linkage!r}")
    seed_columns = np.array(agreement.find_strongest_pair() if seed is None else seed, ndmin=1)
    if not 0 < len(seed_columns) == len(np.intersect1d(seed_columns, columns)):
        raise DataError(f"seed must be distinct column indices below {len(columns)}, got {seed}")
    return agreement.grow_cluster(seed_columns.astype(np.int64), linkage=LINKAGES[linkage])
