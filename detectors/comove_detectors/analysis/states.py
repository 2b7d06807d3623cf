"""Market states: clusters of blocks in which the same symbols outperform and underperform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from comove_detectors.algorithms.likelihood import compute_log_likelihood
from comove_detectors.algorithms.state_model import MAX_STATES, MIN_NOISE_RATIO, RANDOM_STATE
from comove_detectors.algorithms.state_model import MIN_STATE_BLOCKS as MIN_STATE_SIZE
from comove_detectors.analysis.clusters import (
    Cluster,
    Dendrogram,
    build_dendrogram,
    compute_raw_likelihood,
    compute_row_correlations,
    fit_power_law,
    group_by_label,
    normalize_rows,
    remove_market_mode,
    sample_null_likelihoods,
)
from comove_detectors.analysis.panel import (
    MIN_BLOCKS,
    Panel,
    standardize_returns,
    to_validated_panel,
)
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.jit import compile_kernel

# The time and memory of merging are quadratic in the number of blocks.
MAX_CLUSTERED_BLOCKS = 4_000
REASSIGNMENT_ITERATIONS = 10
MAX_LISTED_SYMBOLS = 10


@dataclass(frozen=True, slots=True, repr=False)
class State(ShortRepr):
    """A recurring pattern of returns across symbols.

    Attributes:
        number: The state's value in `States.sequence`.
        blocks: Number of blocks in the state.
        likelihood: Log-likelihood of the cluster from which the state was derived.
        ahead: Symbols with the highest values in `pattern`.
        behind: Symbols with the lowest values in `pattern`.
        pattern: Mean normalized return of each symbol.
        founder: Index in `States.sample` of one member of that cluster.
    """

    number: int
    blocks: int
    likelihood: float
    ahead: tuple[str, ...]
    behind: tuple[str, ...]
    pattern: FloatArray
    founder: int


@dataclass(frozen=True, slots=True, repr=False)
class States(ShortRepr):
    """The result of clustering the blocks.

    Attributes:
        sequence: State of each block, from 1 by descending likelihood. 0 is the random state.
        likeness: Correlation matrix of the states' patterns.
        clusters: The finer clusters of which the states are unions.
        sample: Indices of the blocks that are the objects of `clusters` and `tree`.
        noise: Highest cluster log-likelihood in shuffled returns.
        size_exponent: Power-law exponent of the number of clusters with at least d blocks.
    """

    states: list[State]
    sequence: IndexArray
    likeness: FloatArray
    clusters: list[Cluster]
    tree: Dendrogram
    sample: IndexArray
    noise: float
    size_exponent: float | None


def find_states(returns: Any, symbols: Sequence[str] | None = None, *, seed: int = 0) -> States:
    """Cluster the blocks, and retain the clusters that are significant against shuffled returns.

    Above 4,000 blocks, only a random sample is clustered, but every block is assigned a state.
    """
    panel, rng = to_validated_panel(returns, symbols), np.random.default_rng(seed)
    scores = remove_market_mode(panel.values)
    sample = np.sort(rng.permutation(len(scores))[:MAX_CLUSTERED_BLOCKS])
    correlations = compute_row_correlations(scores[sample])
    dendrogram = build_dendrogram(correlations)
    noise = float(sample_null_likelihoods(panel.values[sample], rng, by_block=True).max())
    deviations = standardize_returns(panel.values)[1]
    raw_scores = np.nan_to_num(panel.values) / np.where(deviations > 0, deviations, np.inf)
    raw_scores -= raw_scores.mean(axis=1, keepdims=True)
    candidates = [
        cluster
        for cluster in group_by_label(correlations, dendrogram.cut_at_end()[0])
        if len(cluster.members) >= MIN_STATE_SIZE
        and cluster.likelihood > MIN_NOISE_RATIO * noise
        and compute_raw_likelihood(raw_scores[sample[cluster.members]]) > noise
    ][:MAX_STATES]
    labels = np.full(len(scores), RANDOM_STATE)
    for label, cluster in enumerate(candidates, 1):
        labels[sample[cluster.members]] = label
    labels = _reassign_blocks(scores, labels)
    sequence = np.full(len(scores), RANDOM_STATE)
    states: list[State] = []
    for label, cluster in enumerate(candidates, 1):
        if (mask := labels == label).sum() >= MIN_STATE_SIZE:
            sequence[mask] = len(states) + 1
            states.append(_create_state(panel, len(states) + 1, scores[mask], cluster))
    patterns = np.array([state.pattern for state in states]).reshape(-1, len(panel.symbols))
    likeness = compute_row_correlations(patterns)
    clusters = group_by_label(correlations, dendrogram.cut_at_maximum()[0])
    exponent = _fit_size_exponent([cluster for cluster in clusters if cluster.likelihood > noise])
    return States(states, sequence, likeness, clusters, dendrogram, sample, noise, exponent)


def _reassign_blocks(scores: FloatArray, labels: IndexArray) -> IndexArray:
    """Assign each block to the state whose likelihood it increases most, else to the random state.

    Greedy merging never reverts a step, so its early errors leave many blocks misassigned.
    """
    unit_vectors = normalize_rows(scores)
    state_labels = np.arange(1, labels.max() + 1)
    for _ in range(REASSIGNMENT_ITERATIONS):
        membership = np.equal.outer(labels, state_labels).astype(np.float64)
        vector_sums = membership.T @ unit_vectors
        # Leave-one-out: a block is excluded from its own state's size and correlation sum.
        increments = 1 + 2 * (unit_vectors @ vector_sums.T - membership)
        correlation_sums = (vector_sums * vector_sums).sum(axis=1) - membership * increments
        sizes = membership.sum(axis=0) - membership
        labels = _compute_gains(sizes, correlation_sums, increments).argmax(axis=1)
    return labels


@compile_kernel()
def _compute_gains(
    sizes: FloatArray, correlation_sums: FloatArray, increments: FloatArray
) -> FloatArray:
    """Return the gain of adding each block to each state. Column 0, the random state, is zero."""
    gains = np.zeros((len(sizes), 1 + sizes.shape[1]))
    for block, state in np.ndindex(sizes.shape):
        size, total = float(sizes[block, state]), float(correlation_sums[block, state])
        with_block = compute_log_likelihood(size + 1, total + float(increments[block, state]))
        gains[block, 1 + state] = with_block - compute_log_likelihood(size, total)
    return gains


def _create_state(panel: Panel, number: int, scores: FloatArray, cluster: Cluster) -> State:
    pattern = scores.mean(axis=0)
    order, listed_count = np.argsort(pattern), min(MAX_LISTED_SYMBOLS, len(pattern) // 2)
    return State(
        number,
        blocks=len(scores),
        likelihood=cluster.likelihood,
        ahead=panel.get_symbols(order[::-1][:listed_count]),
        behind=panel.get_symbols(order[:listed_count]),
        pattern=pattern,
        founder=int(cluster.members[0]),
    )


def _fit_size_exponent(clusters: list[Cluster]) -> float | None:
    sizes = np.sort([float(len(cluster.members)) for cluster in clusters])[::-1]
    return fit_power_law(sizes, np.arange(1.0, len(sizes) + 1))


def measure_stability(panel: Panel, states: States, seed: int) -> tuple[float, float] | None:
    """Analyse each half separately, and return the share of its blocks whose state is unchanged."""
    midpoint = len(panel.values) // 2
    if not states.states or midpoint < MIN_BLOCKS:
        return None
    first_share, second_share = (
        _compare_labels(states.sequence[half], find_states(panel.values[half], seed=seed).sequence)
        for half in (slice(midpoint), slice(midpoint, None))
    )
    return first_share, second_share


def _compare_labels(reference: IndexArray, labels: IndexArray) -> float:
    """Return the accuracy under the best matching of states. The random state matches itself."""
    confusion = np.zeros((reference.max() + 1, labels.max() + 1))
    np.add.at(confusion, (reference, labels), 1)
    non_random = confusion[1:, 1:]
    matches = confusion[0, 0] + non_random[linear_sum_assignment(non_random, maximize=True)].sum()
    return float(matches / len(reference))
