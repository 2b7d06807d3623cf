"""Partition a window's symbols into clusters, of which the supermolecule is the first."""

from dataclasses import dataclass

import numpy as np

from comove_detectors.algorithms.linkage import compute_complete_linkage
from comove_detectors.arrays import IndexArray
from comove_detectors.market_data.market import Market
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD

MAX_CLUSTERS = 20


@dataclass(frozen=True, slots=True)
class WindowCluster:
    """Symbols in joining order, with the mean sign agreement and correlation of their pairs."""

    number: int
    symbols: list[str]
    agreement: float
    pearson: float


def find_cluster_columns(market: Market, window: RollingMatrices) -> list[IndexArray]:
    """Grow a cluster as `SupermoleculeGrowth` does, then repeat among the remaining symbols."""
    if not market.is_measurable:
        return []
    agreement, min_level = window.get_symmetric_agreement(), float(np.float32(AGREEMENT_THRESHOLD))
    columns = np.flatnonzero(market.universe.mask)
    clusters: list[IndexArray] = []
    while len(columns) > 1 and len(clusters) < MAX_CLUSTERS:
        order, levels = compute_complete_linkage(agreement, columns, min_level)
        if not (size := np.count_nonzero(levels >= min_level)):
            break
        clusters.append(order[:size])
        columns = np.setdiff1d(columns, clusters[-1])
    return clusters


def find_clusters(market: Market, window: RollingMatrices) -> list[WindowCluster]:
    """Return the clusters of `window`, which is one of the windows of `market`."""
    clusters = []
    for cluster_number, columns in enumerate(find_cluster_columns(market, window), 1):
        indices, pair_count = np.ix_(columns, columns), len(columns) * (len(columns) - 1) / 2
        agreement = float(window.get_symmetric_agreement()[indices].sum(dtype=np.float64)) / 2
        pearson = float(window.get_upper_pearson()[indices].sum())
        symbols = market.get_symbols(columns)
        clusters.append(
            WindowCluster(cluster_number, symbols, agreement / pair_count, pearson / pair_count)
        )
    return clusters
