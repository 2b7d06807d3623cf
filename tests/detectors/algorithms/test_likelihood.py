"""Compare the likelihood kernels with reference implementations in NumPy."""

import itertools

import numpy as np
import pytest

from comove_detectors.algorithms.likelihood import (
    anneal_clusters,
    compute_log_likelihood,
    merge_clusters,
    normalize_returns,
)
from tests.support.markets import simulate_returns, simulate_state_returns


def compute_cluster_likelihood(matrix, cluster):
    return compute_log_likelihood(float(len(cluster)), matrix[np.ix_(cluster, cluster)].sum())


def compute_reference_clusters(matrix):
    def get_likelihood(cluster):
        return compute_cluster_likelihood(matrix, cluster)

    clusters = [[index] for index in range(len(matrix))]
    while candidates := [
        (get_likelihood(a + b) - get_likelihood(a) - get_likelihood(b), a, b)
        for a, b in itertools.combinations(clusters, 2)
        if get_likelihood(a + b) > max(get_likelihood(a), get_likelihood(b)) + 1e-12
    ]:
        _, a, b = max(candidates)
        clusters = [cluster for cluster in clusters if cluster not in (a, b)] + [a + b]
    return {frozenset(cluster): get_likelihood(cluster) for cluster in clusters}


def iter_partitions(object_count):
    if not object_count:
        yield ()
        return
    for labels in iter_partitions(object_count - 1):
        yield from ((*labels, label) for label in range(max(labels, default=-1) + 2))


def test_normalization_standardizes_both_axes_and_applies_to_a_later_block():
    rows = simulate_returns(0, 120, 30) * np.linspace(1, 5, 30)
    rows[5, 7] = np.nan
    shifts, scales = np.empty((2, 5, 30))
    blocks = normalize_returns(rows, shifts, scales, True)
    expected = rows
    for axis in (0, 1) * 5:
        expected = expected - np.nanmean(expected, axis, keepdims=True)
        expected /= np.nanstd(expected, axis, keepdims=True)
    expected = np.nan_to_num(expected)
    expected /= np.linalg.norm(expected, axis=1)[:, None]
    np.testing.assert_allclose(blocks, expected, atol=1e-9)
    np.testing.assert_allclose(blocks.std(axis=0) * 30**0.5, 1, atol=0.01)
    np.testing.assert_allclose(normalize_returns(rows[5:6], shifts, scales, False)[0], blocks[5])


@pytest.mark.parametrize("seed", range(4))
def test_merge_clusters_matches_reference(seed):
    matrix = np.corrcoef(simulate_state_returns(seed, np.arange(28) % 4, 20))
    labels, likelihoods = merge_clusters(matrix.copy())
    clusters = {
        frozenset(np.flatnonzero(labels == label).tolist()): likelihoods[label]
        for label in set(labels)
    }
    assert clusters == pytest.approx(compute_reference_clusters(matrix))


def test_log_likelihood_of_a_pair_matches_the_closed_form():
    assert compute_log_likelihood(2.0, 2 + 2 * 0.6) == pytest.approx(-0.5 * np.log(1 - 0.6**2))
    assert compute_log_likelihood(2.0, 2 - 2 * 0.6) == 0


@pytest.mark.parametrize("seed", range(4))
def test_annealing_finds_the_most_likely_partition(seed):
    matrix = np.corrcoef(simulate_returns(seed, 9, 7, 0.1).T)

    def compute_total_likelihood(labels):
        clusters = [np.flatnonzero(np.equal(labels, label)) for label in set(labels)]
        return sum(compute_cluster_likelihood(matrix, cluster) for cluster in clusters)

    labels = anneal_clusters(matrix, np.arange(7), np.geomspace(0.2, 0.001, 400), seed)
    expected = max(map(compute_total_likelihood, iter_partitions(7)))
    assert compute_total_likelihood(labels) == pytest.approx(expected)
