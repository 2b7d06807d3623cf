"""Marsili's normalization and maximum-likelihood clustering."""

import math

import numpy as np

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.jit import VECTORIZED, compile_helper, compile_kernel, compile_loop

NORMALIZATION_ROUNDS = 5
_EPSILON = 1e-12
# The revision of a cluster that was merged into another.
_MERGED = np.iinfo(np.int64).max
# Gumbel noise exceeds this once in 20,000 samples, so a cluster with a larger deficit is skipped.
_MAX_GUMBEL_NOISE = 10.0


def normalize_returns(
    rows: FloatArray, shifts: FloatArray, scales: FloatArray, fit_parameters: bool
) -> FloatArray:
    """Standardize alternately by symbol and by block. Return unit rows, with 0 for missing values.

    `shifts` and `scales` store each round's parameters by symbol. If `fit_parameters`, they are
    estimated from `rows` and overwritten; otherwise they are applied as given, which transforms a
    later block like the fitted ones. A symbol whose scale is 0 or NaN is treated as missing.
    """
    values = np.array(rows, np.float64, order="C")
    _normalize_rows(values, shifts, scales, fit_parameters, np.empty((3, rows.shape[1])))
    return values


@compile_loop(**VECTORIZED)
def _normalize_rows(
    values: FloatArray,
    shifts: FloatArray,
    scales: FloatArray,
    fit_parameters: bool,
    sums: FloatArray,
) -> None:
    block_count, symbol_count = values.shape
    for step in range(len(shifts)):
        if fit_parameters:
            for i in range(symbol_count):
                sums[0, i] = sums[1, i] = sums[2, i] = 0.0
            for t in range(block_count):
                for i in range(symbol_count):
                    weight, value = _get_weight_and_value(values[t, i])
                    sums[0, i] += weight
                    sums[1, i] += value
                    sums[2, i] += value * value
            for i in range(symbol_count):
                shifts[step, i], scales[step, i] = _compute_shift_and_scale(
                    sums[0, i], sums[1, i], sums[2, i]
                )
        for t in range(block_count):
            count = total = square = 0.0
            for i in range(symbol_count):
                scale = scales[step, i]
                values[t, i] = (values[t, i] - shifts[step, i]) * (scale if scale > 0 else np.nan)
                weight, value = _get_weight_and_value(values[t, i])
                count, total, square = count + weight, total + value, square + value * value
            shift, scale = _compute_shift_and_scale(count, total, square)
            for i in range(symbol_count):
                values[t, i] = (values[t, i] - shift) * scale
    for t in range(block_count):
        square = 0.0
        for i in range(symbol_count):
            values[t, i] = value = _get_weight_and_value(values[t, i])[1]
            square += value * value
        scale = 1 / math.sqrt(max(square, _EPSILON))
        for i in range(symbol_count):
            values[t, i] *= scale


@compile_helper()
def _get_weight_and_value(value: float) -> tuple[float, float]:
    return (0.0, 0.0) if math.isnan(value) else (1.0, value)


@compile_helper(error_model="numpy")
def _compute_shift_and_scale(count: float, total: float, squares: float) -> tuple[float, float]:
    mean = total / max(count, 1.0)
    deviation = squares - total * mean
    return mean, math.sqrt(count / deviation) if deviation > _EPSILON * squares else 0.0


@compile_loop(error_model="numpy")
def compute_log_likelihood(size: float, correlation_sum: float) -> float:
    """Return the log-likelihood per feature of a cluster of `size` objects.

    `correlation_sum` is the sum of the cluster's correlation matrix, including the diagonal.
    """
    if size < 2 or correlation_sum <= size:
        return 0.0
    residual = max(size * size - correlation_sum, _EPSILON * size)
    return 0.5 * (
        math.log(size / correlation_sum) + (size - 1) * math.log((size * size - size) / residual)
    )


def merge_clusters(correlations: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return each object's cluster and each cluster's log-likelihood. Overwrites `correlations`.

    The pair with the highest gain merges first. Stopping at the first negative gain would produce
    hundreds of tiny clusters, so merging continues while a union is more likely than each part.
    """
    pairs, union_likelihoods = compute_merge_steps(correlations)
    return apply_merge_steps(pairs, union_likelihoods, len(correlations))


def apply_merge_steps(
    pairs: IndexArray, union_likelihoods: FloatArray, object_count: int
) -> tuple[IndexArray, FloatArray]:
    """Return each object's cluster and each cluster's log-likelihood after the given steps."""
    labels, likelihoods = list(range(object_count)), [0.0] * object_count
    steps = pairs.tolist()
    for (target, source), likelihood in zip(steps, union_likelihoods.tolist(), strict=True):
        likelihoods[target], likelihoods[source] = likelihood, 0.0
    for target, source in reversed(steps):
        labels[source] = labels[target]
    return np.array(labels, np.int64), np.array(likelihoods)


def compute_merge_steps(correlations: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the steps of `merge_clusters`. Overwrites `correlations`.

    Each step is a pair of clusters, of which the second merges into the first, and the
    log-likelihood of their union.
    """
    count = len(correlations)
    pairs, union_likelihoods = np.empty((count, 2), np.int64), np.empty(count)
    clusters = np.ones(count), np.zeros(count), np.arange(count)
    scratch = np.empty((count, count)), np.empty(count, np.int64), np.empty(count)
    step_count = _merge_clusters_greedily(
        correlations, *clusters, *scratch, pairs, union_likelihoods
    )
    return pairs[:step_count], union_likelihoods[:step_count]


@compile_loop(error_model="numpy")
def _merge_clusters_greedily(
    correlations: FloatArray,
    sizes: FloatArray,
    likelihoods: FloatArray,
    revisions: IndexArray,
    gains: FloatArray,
    partners: IndexArray,
    best_gains: FloatArray,
    pairs: IndexArray,
    union_likelihoods: FloatArray,
) -> int:
    """Fill `pairs` and `union_likelihoods`, and return the number of steps.

    Column access is slow, so a pair's gain is stored only in the row with the higher revision. The
    row of a single object has only other such objects, which their correlation sum ranks as well.
    """
    count, step = len(correlations), 0
    for a in range(count):
        for i in range(a):
            gains[a, i] = correlations[a, a] + correlations[i, i] + 2 * correlations[a, i]
        # Forces the search for a partner.
        partners[a], best_gains[a] = -1, np.inf
    while step < count - 1:
        top, top_gain = 0, -np.inf
        for i in range(count):
            if best_gains[i] > top_gain:
                top, top_gain = i, best_gains[i]
        if top_gain == -np.inf:
            break
        partner = partners[top]
        if partner >= 0 and revisions[partner] < revisions[top]:
            a, b = (top, partner) if top < partner else (partner, top)
            correlation_sum = correlations[a, a] + correlations[b, b] + 2 * correlations[a, b]
            correlations[a, a] = correlation_sum
            sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0
            likelihoods[a], likelihoods[b] = compute_log_likelihood(sizes[a], correlation_sum), 0.0
            pairs[step, 0], pairs[step, 1], union_likelihoods[step] = a, b, likelihoods[a]
            revisions[a], revisions[b], best_gains[b] = count + step, _MERGED, -np.inf
            step, top = step + 1, a
            for i in range(count):
                if sizes[i] > 0 and i != a:
                    correlations[a, i] = correlations[i, a] = (
                        correlations[a, i] + correlations[b, i]
                    )
                    gains[a, i] = _compute_gain(correlations, sizes, likelihoods, a, i)
        partner, top_gain, revision = 0, -np.inf, revisions[top]
        for i in range(count if revision >= count else top):
            if (revisions[i] < revision) & (gains[top, i] > top_gain):
                partner, top_gain = i, gains[top, i]
        if top_gain > -np.inf:
            top_gain = _compute_gain(correlations, sizes, likelihoods, top, partner)
        partners[top], best_gains[top] = partner, top_gain
    return step


@compile_helper(error_model="numpy")
def _compute_gain(
    correlations: FloatArray, sizes: FloatArray, likelihoods: FloatArray, a: int, b: int
) -> float:
    correlation_sum = correlations[a, a] + correlations[b, b] + 2 * correlations[a, b]
    union_likelihood = compute_log_likelihood(sizes[a] + sizes[b], correlation_sum)
    can_merge = union_likelihood > max(likelihoods[a], likelihoods[b]) + _EPSILON
    return float(union_likelihood - likelihoods[a] - likelihoods[b]) if can_merge else -np.inf


@compile_kernel()
def anneal_clusters(
    correlations: FloatArray, initial_labels: IndexArray, temperatures: FloatArray, seed: int
) -> IndexArray:
    """Return the most likely labels that simulated annealing visits, including `initial_labels`.

    Each temperature is one sweep, in which every object is reassigned by the heat-bath rule.
    """
    np.random.seed(seed)
    count = len(initial_labels)
    labels, best_labels = initial_labels.copy(), initial_labels.copy()
    sizes, correlation_sums, likelihoods = np.zeros(count), np.zeros(count), np.zeros(count)
    for i in range(count):
        sizes[labels[i]] += 1
        for j in range(count):
            correlation_sums[labels[i]] += correlations[i, j] if labels[i] == labels[j] else 0.0
    for label in range(count):
        likelihoods[label] = compute_log_likelihood(sizes[label], correlation_sums[label])
    best_likelihood = likelihoods.sum()
    # The amount that the current object would add to each cluster's correlation sum.
    increments = np.empty(count)
    for temperature in temperatures:
        for i in range(count):
            increments[:] = correlations[i, i]
            for j in range(count):
                increments[labels[j]] += 2 * correlations[i, j] if j != i else 0.0
            label = labels[i]
            sizes[label] -= 1
            correlation_sums[label] -= increments[label]
            likelihoods[label] = compute_log_likelihood(sizes[label], correlation_sums[label])
            label = _sample_cluster(sizes, correlation_sums, likelihoods, increments, temperature)
            labels[i] = label
            sizes[label] += 1
            correlation_sums[label] += increments[label]
            likelihoods[label] = compute_log_likelihood(sizes[label], correlation_sums[label])
        if likelihoods.sum() > best_likelihood + _EPSILON:
            best_labels, best_likelihood = labels.copy(), likelihoods.sum()
    return best_labels


@compile_helper()
def _sample_cluster(
    sizes: FloatArray,
    correlation_sums: FloatArray,
    likelihoods: FloatArray,
    increments: FloatArray,
    temperature: float,
) -> int:
    """Sample a cluster by the Boltzmann weights of the gains, with the Gumbel-max method."""
    best_label, best_gain, has_tried_empty_cluster = 0, -np.inf, False
    for label in range(len(sizes)):
        if sizes[label] == 0 and has_tried_empty_cluster:
            continue
        has_tried_empty_cluster |= sizes[label] == 0
        correlation_sum = correlation_sums[label] + increments[label]
        gain = compute_log_likelihood(sizes[label] + 1, correlation_sum) - likelihoods[label]
        if gain + _MAX_GUMBEL_NOISE * temperature > best_gain:
            gain -= temperature * math.log(np.random.exponential() + _EPSILON)
            if gain > best_gain:
                best_label, best_gain = label, gain
    return best_label
