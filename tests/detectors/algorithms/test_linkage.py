"""Compare the linkage kernels with reference implementations in NumPy."""

import numpy as np
import pytest

from comove_detectors.algorithms.linkage import LINKAGES, compute_complete_linkage, grow_cluster
from tests.support.markets import simulate_returns


def compute_reference_linkage(matrix):
    matrix = matrix - np.diag(np.diag(matrix))
    totals = matrix.sum(axis=1, dtype=float)
    order = [max(range(len(matrix)), key=lambda i: (matrix[i].max(), totals[i]))]
    levels = [matrix.max()]
    while candidates := [i for i in range(len(matrix)) if i not in order]:
        column = max(candidates, key=lambda i: (matrix[i, order].min(), totals[i]))
        levels.append(matrix[column, order].min())
        order.append(column)
    return order, levels


@pytest.mark.parametrize("seed", range(10))
def test_complete_linkage_matches_reference(seed):
    signs = np.sign(simulate_returns(seed, 32, 25))
    agreement = ((1 + signs.T @ signs / 32) / 2).astype(np.float32)
    columns = np.arange(25)[np.arange(25) % 4 != seed % 4]
    order, levels = compute_complete_linkage(agreement - np.eye(25, dtype=np.float32), columns)
    expected_order, expected_levels = compute_reference_linkage(agreement[np.ix_(columns, columns)])
    assert order.tolist() == columns[expected_order].tolist()
    assert levels.tolist() == expected_levels


@pytest.mark.parametrize(
    ("linkage_name", "reduce_links"), [("single", max), ("average", np.mean), ("complete", min)]
)
def test_grow_cluster_matches_reference(linkage_name, reduce_links):
    matrix = (np.corrcoef(simulate_returns(0, 200, 20).T) / 2 + 0.5).astype(np.float32)
    seed, excluded = [3, 11], [0, 5]
    order, levels = grow_cluster(
        matrix, np.zeros(20), np.array(seed), np.array(excluded), LINKAGES[linkage_name], 15
    )
    expected_order = list(seed)
    while len(expected_order) < 15:
        candidates = {*range(20)} - {*expected_order, *excluded}
        expected_order.append(
            max(candidates, key=lambda i: reduce_links(matrix[i, expected_order]))
        )
    assert order.tolist() == expected_order
    expected_levels = [
        reduce_links(matrix[expected_order[size], expected_order[:size]]) for size in range(1, 15)
    ]
    assert levels.tolist() == pytest.approx(expected_levels[:1] + expected_levels)
