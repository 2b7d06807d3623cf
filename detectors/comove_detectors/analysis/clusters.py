"""Maximum-likelihood clustering of row vectors, shared by sectors (symbols) and states (blocks)."""

import math
from dataclasses import dataclass

import numpy as np

from comove_detectors.algorithms.likelihood import (
    NORMALIZATION_ROUNDS,
    anneal_clusters,
    apply_merge_steps,
    compute_log_likelihood,
    compute_merge_steps,
    merge_clusters,
    normalize_returns,
)
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray, IndexArray

NORMALIZATION_TOLERANCE = 1e-3
MAX_NORMALIZATION_PASSES = 4
MIN_SHUFFLES, MAX_SHUFFLES = 2, 20
# The number of shuffles is this total divided by the number of objects.
TOTAL_SHUFFLED_OBJECTS = 2_000
ANNEALING_SWEEPS = 300
# Multiples of the mean log-likelihood per object.
INITIAL_TEMPERATURE, FINAL_TEMPERATURE = 0.15, 0.001


@dataclass(frozen=True, slots=True, repr=False)
class Dendrogram(ShortRepr):
    """The agglomerative merges of `count` objects, with one array entry per step.

    Attributes:
        pairs: Index of the target cluster, and of the cluster merged into it.
        unions: Log-likelihood of the merged cluster.
        gains: Change in the total log-likelihood.
    """

    count: int
    pairs: IndexArray
    unions: FloatArray
    gains: FloatArray

    def cut_at_maximum(self) -> tuple[IndexArray, FloatArray]:
        """Return the labels and cluster log-likelihoods at the maximum total log-likelihood."""
        step_count = int(np.append(0, self.gains.cumsum()).argmax())
        return apply_merge_steps(self.pairs[:step_count], self.unions[:step_count], self.count)

    def cut_at_end(self) -> tuple[IndexArray, FloatArray]:
        """Return the labels and cluster log-likelihoods after the last merge.

        Merging ends when no union has a higher likelihood than both of its parts.
        """
        return apply_merge_steps(self.pairs, self.unions, self.count)


@dataclass(frozen=True, slots=True)
class Cluster:
    """A set of objects. `correlation` sums over all ordered pairs of `members` (the paper's c)."""

    members: IndexArray
    correlation: float
    likelihood: float


def remove_market_mode(returns: FloatArray) -> FloatArray:
    """Standardize alternately by symbol and by block until both converge."""
    symbol_count = returns.shape[1]
    shifts, scales = np.empty((2, NORMALIZATION_ROUNDS, symbol_count))
    values = returns
    for _ in range(MAX_NORMALIZATION_PASSES):
        scores = normalize_returns(values, shifts, scales, True)
        if np.abs(scales[-1][scales[-1] > 0] - 1).max(initial=0) < NORMALIZATION_TOLERANCE:
            break
        values = np.where(np.isnan(returns), np.nan, scores)
    return scores * math.sqrt(symbol_count)


def sample_null_likelihoods(
    returns: FloatArray, rng: np.random.Generator, by_block: bool
) -> FloatArray:
    """Return the highest cluster log-likelihood in each of several shuffles of `returns`.

    The objects are blocks if `by_block`, else symbols. Missing values are not shuffled. Fewer
    objects get more shuffles, because their maximum has a higher variance.
    """
    present = ~np.isnan(returns.T)
    scores = np.where(present, remove_market_mode(returns).T, np.nan)
    object_count = returns.shape[0 if by_block else 1]
    maxima = np.empty(np.clip(TOTAL_SHUFFLED_OBJECTS // object_count, MIN_SHUFFLES, MAX_SHUFFLES))
    for trial in range(len(maxima)):
        shuffled = rng.permuted(scores, axis=1)
        scores[present] = shuffled[~np.isnan(shuffled)]
        noise = remove_market_mode(np.ascontiguousarray(scores.T))
        maxima[trial] = merge_clusters(compute_row_correlations(noise if by_block else noise.T))[
            1
        ].max()
    return maxima


def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Scale each nonzero row to unit length."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit_vectors: FloatArray = vectors / np.where(norms > 0, norms, 1)
    return unit_vectors


def compute_row_correlations(vectors: FloatArray) -> FloatArray:
    """Return the correlation matrix of centered rows. A zero row is uncorrelated with others."""
    unit_vectors = normalize_rows(vectors)
    correlations: FloatArray = unit_vectors @ unit_vectors.T
    np.fill_diagonal(correlations, 1.0)
    return correlations


def build_dendrogram(correlations: FloatArray) -> Dendrogram:
    """Merge the objects greedily, and record each step."""
    pairs, unions = compute_merge_steps(correlations.copy())
    likelihoods, gains = np.zeros(len(correlations)), np.empty(len(pairs))
    for step, (target, source) in enumerate(pairs.tolist()):
        gains[step] = unions[step] - likelihoods[target] - likelihoods[source]
        likelihoods[target] = unions[step]
    return Dendrogram(len(correlations), pairs, unions, gains)


def refine_by_annealing(
    correlations: FloatArray, dendrogram: Dendrogram, rng: np.random.Generator
) -> IndexArray:
    """Return each object's cluster label after annealing from the best cut of `dendrogram`."""
    labels, likelihoods = dendrogram.cut_at_maximum()
    schedule = np.geomspace(INITIAL_TEMPERATURE, FINAL_TEMPERATURE, ANNEALING_SWEEPS)
    return anneal_clusters(
        correlations, labels, schedule * likelihoods.mean(), int(rng.integers(2**31))
    )


def create_cluster(correlations: FloatArray, members: IndexArray) -> Cluster:
    correlation_sum = float(correlations[np.ix_(members, members)].sum())
    return Cluster(
        members, correlation_sum, compute_log_likelihood(float(len(members)), correlation_sum)
    )


def compute_raw_likelihood(vectors: FloatArray) -> float:
    """Return the log-likelihood of `vectors` as one cluster.

    Callers pass rows from which the common mean has not been subtracted. Subtracting it induces a
    spurious correlation among the rows that did not contribute to it.
    """
    return create_cluster(compute_row_correlations(vectors), np.arange(len(vectors))).likelihood


def group_by_label(correlations: FloatArray, labels: IndexArray) -> list[Cluster]:
    """Return the clusters with at least two members, by descending likelihood."""
    clusters = [
        create_cluster(correlations, np.flatnonzero(labels == label))
        for label in np.flatnonzero(np.bincount(labels) > 1)
    ]
    return sorted(clusters, key=lambda cluster: -cluster.likelihood)


def fit_power_law(x: FloatArray, y: FloatArray) -> float | None:
    """Return the slope of log `y` against log `x`; None for under 3 points or a constant `x`."""
    if len(x) < 3 or np.ptp(x) == 0:
        return None
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
