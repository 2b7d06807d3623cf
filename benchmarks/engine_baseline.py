"""The baseline of `benchmarks.engine`: a reading recomputed from its window in NumPy and SciPy."""

import time

import numpy as np
from scipy.sparse.linalg import eigsh

from comove_detectors.algorithms.likelihood import NORMALIZATION_ROUNDS, merge_clusters
from comove_detectors.algorithms.spectrum import TOLERANCE
from comove_detectors.arrays import FloatArray
from comove_detectors.market_data.universe import DUPLICATE_CHECK_INTERVAL
from comove_detectors.state_transition import REFITS_PER_WINDOW
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD

MATRIX_FIELDS = "supermolecule_share", "top_eigenvalue_share", "mean_correlation", "mean_agreement"


def compute_pearson(window: FloatArray) -> FloatArray:
    """Compute the correlation of each pair of columns over the rows where both have a value."""
    is_missing = np.isnan(window)
    if not is_missing.any():
        return np.corrcoef(window.T)
    present, values = 1.0 - is_missing, np.where(is_missing, 0.0, window)
    counts, sums, squares = present.T @ present, values.T @ present, (values**2).T @ present
    variances = counts * squares - sums**2
    return (counts * (values.T @ values) - sums * sums.T) / np.sqrt(variances * variances.T)


def compute_agreement(window: FloatArray) -> FloatArray:
    """Compute, for each pair of columns, the share of nonzero returns that have the same sign."""
    signs = np.sign(np.nan_to_num(window)).astype(np.float32)
    nonzero_counts = np.abs(signs).T @ np.abs(signs)
    return 0.5 * (nonzero_counts + signs.T @ signs) / nonzero_counts


def compute_shares(
    window: FloatArray, initial_vector: FloatArray
) -> tuple[list[float], FloatArray]:
    """Return the values of `MATRIX_FIELDS`, and the top eigenvector."""
    pearson = compute_pearson(window)
    (eigenvalue,), eigenvectors = eigsh(pearson, 1, which="LA", v0=initial_vector, tol=TOLERANCE)
    agreement = compute_agreement(window)
    np.fill_diagonal(agreement, 0)
    size, totals = len(agreement), agreement.sum(axis=1, dtype=float)
    tie_breakers, links, member_count = 1e-9 * totals, agreement.max(axis=1), 0
    while links[best_index := (links + tie_breakers).argmax()] >= AGREEMENT_THRESHOLD:
        links = np.minimum(links, agreement[best_index])
        links[best_index], member_count = -1, member_count + 1
    means = np.array([pearson.sum() - size, totals.sum()]) / (size * (size - 1))
    return [member_count / size, eigenvalue / size, *means], eigenvectors[:, 0]


def compute_likelihoods(sizes: FloatArray, correlation_sums: FloatArray) -> FloatArray:
    """Compute the log-likelihood of clusters from their sizes and internal correlation sums."""
    with np.errstate(all="ignore"):
        residual = (sizes - 1) * np.log((sizes**2 - sizes) / (sizes**2 - correlation_sums))
        likelihoods = 0.5 * (np.log(sizes / correlation_sums) + residual)
        return np.where(correlation_sums > sizes, likelihoods, 0.0)


def compute_max_likelihood(links: FloatArray) -> float:
    """Merge clusters greedily, and return the highest likelihood of one. Overwrites `links`."""
    sizes, likelihoods, sums = np.ones(len(links)), np.zeros(len(links)), np.ones(len(links))
    gains = np.where(links > 0, compute_likelihoods(np.array(2.0), 2 + 2 * links), -np.inf)
    np.fill_diagonal(gains, -np.inf)
    while True:
        target, source = divmod(int(gains.argmax()), len(gains))
        if gains[target, source] == -np.inf:
            return float(likelihoods.max())
        sums[target] += sums[source] + 2 * links[target, source]
        links[target] = links[:, target] = links[target] + links[source]
        sizes[target], sizes[source] = sizes[target] + sizes[source], 0
        likelihood = compute_likelihoods(sizes[target], sums[target])
        likelihoods[target], likelihoods[source] = likelihood, 0
        unions = compute_likelihoods(sizes[target] + sizes, sums[target] + sums + 2 * links[target])
        is_improved = (unions > np.maximum(likelihood, likelihoods) + 1e-12) & (sizes > 0)
        union_gains = np.where(is_improved, unions - likelihood - likelihoods, -np.inf)
        gains[target] = gains[:, target] = union_gains
        gains[source] = gains[:, source] = gains[target, target] = -np.inf


def measure_periodic_work(long_window: FloatArray) -> float:
    """Return the seconds of a state refit and a duplicate check, amortized per block."""
    start_time = time.perf_counter()
    normalized = long_window
    for axis in (0, 1) * NORMALIZATION_ROUNDS:
        normalized = normalized - np.nanmean(normalized, axis, keepdims=True)
        normalized /= np.nanstd(normalized, axis, keepdims=True)
    normalized = np.nan_to_num(normalized)
    compute_max_likelihood(np.corrcoef(normalized))
    shuffled = np.random.default_rng(0).permuted(normalized, axis=0)
    noise_likelihood = compute_max_likelihood(np.corrcoef(shuffled))
    refit_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    compute_pearson(long_window)
    compute_agreement(long_window)
    duplicate_check_seconds = time.perf_counter() - start_time

    np.testing.assert_allclose(noise_likelihood, merge_clusters(np.corrcoef(shuffled))[1].max())
    return (
        refit_seconds * REFITS_PER_WINDOW / len(long_window)
        + duplicate_check_seconds / DUPLICATE_CHECK_INTERVAL
    )
