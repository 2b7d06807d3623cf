"""Sectors: maximum-likelihood clusters of symbols after removal of the market mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.algorithms.state_model import MIN_NOISE_RATIO
from comove_detectors.analysis.clusters import (
    Cluster,
    Dendrogram,
    build_dendrogram,
    compute_raw_likelihood,
    compute_row_correlations,
    create_cluster,
    fit_power_law,
    group_by_label,
    refine_by_annealing,
    remove_market_mode,
    sample_null_likelihoods,
)
from comove_detectors.analysis.panel import Panel, standardize_returns, to_validated_panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray, IndexArray


@dataclass(frozen=True, slots=True, repr=False)
class Sector(ShortRepr):
    """A cluster of `symbols`, ordered by descending correlation with the other members.

    `correlation` sums over all ordered pairs (the paper's c). `likelihood` is a log-likelihood.
    """

    symbols: tuple[str, ...]
    columns: IndexArray
    correlation: float
    likelihood: float


@dataclass(frozen=True, slots=True, repr=False)
class Sectors(ShortRepr):
    """The result of clustering the symbols.

    Attributes:
        sectors: The significant `clusters`, extended by the insignificant ones that fit them.
        noise: Mean log-likelihood of the best cluster in shuffled returns.
        merged: Total log-likelihood after greedy merging, which `tree` records.
        annealed: Total log-likelihood after simulated annealing.
        rank_exponent: Power-law exponent of sector size against rank.
        correlation_exponent: Power-law exponent of a sector's `correlation` against its size.
    """

    sectors: list[Sector]
    clusters: list[Cluster]
    tree: Dendrogram
    noise: float
    merged: float
    annealed: float
    rank_exponent: float | None
    correlation_exponent: float | None


def find_sectors(returns: Any, symbols: Sequence[str] | None = None, *, seed: int = 0) -> Sectors:
    """Cluster the symbols by greedy merging, then refine the result by simulated annealing."""
    panel, rng = to_validated_panel(returns, symbols), np.random.default_rng(seed)
    correlations = compute_row_correlations(remove_market_mode(panel.values).T)
    dendrogram = build_dendrogram(correlations)
    merged_clusters = group_by_label(correlations, dendrogram.cut_at_maximum()[0])
    clusters = group_by_label(correlations, refine_by_annealing(correlations, dendrogram, rng))
    null_likelihoods = sample_null_likelihoods(panel.values, rng, by_block=False)
    noise = float(null_likelihoods.mean())
    threshold = MIN_NOISE_RATIO * noise
    scores = standardize_returns(panel.values)[0].T
    significant = [
        cluster
        for cluster in clusters
        if cluster.likelihood > threshold
        and compute_raw_likelihood(scores[cluster.members]) > max(threshold, cluster.likelihood / 2)
    ]
    sectors = []
    if significant and significant[0].likelihood > MIN_NOISE_RATIO * null_likelihoods.max():
        insignificant = [cluster for cluster in clusters if cluster.likelihood <= threshold]
        sectors = [
            _create_sector(panel, correlations, cluster)
            for cluster in _merge_insignificant(correlations, significant, insignificant)
        ]
    sizes = np.array([len(sector.symbols) for sector in sectors], np.float64)
    correlation_sums = np.array([sector.correlation for sector in sectors])
    return Sectors(
        sectors,
        clusters,
        dendrogram,
        noise,
        merged=sum(cluster.likelihood for cluster in merged_clusters),
        annealed=sum(cluster.likelihood for cluster in clusters),
        rank_exponent=fit_power_law(np.arange(1.0, len(sizes) + 1), np.sort(sizes)[::-1]),
        correlation_exponent=fit_power_law(sizes, correlation_sums),
    )


def _merge_insignificant(
    correlations: FloatArray, significant: list[Cluster], insignificant: list[Cluster]
) -> list[Cluster]:
    """Merge each insignificant cluster into the one whose likelihood it increases most, if any."""
    targets = list(significant)
    for source in insignificant:
        unions = [
            create_cluster(correlations, np.append(target.members, source.members))
            for target in targets
        ]
        gains = [
            union.likelihood - target.likelihood
            for union, target in zip(unions, targets, strict=True)
        ]
        if gains[best_index := int(np.argmax(gains))] > 0:
            targets[best_index] = unions[best_index]
    return sorted(targets, key=lambda cluster: -cluster.likelihood)


def _create_sector(panel: Panel, correlations: FloatArray, cluster: Cluster) -> Sector:
    member_sums = correlations[np.ix_(cluster.members, cluster.members)].sum(axis=0)
    columns = cluster.members[np.argsort(-member_sums, kind="stable")]
    return Sector(panel.get_symbols(columns), columns, cluster.correlation, cluster.likelihood)
