"""Partial hierarchical clustering: grow one cluster from a seed, one symbol at a time."""

import numpy as np
from numpy.typing import NDArray

from comove_detectors.arrays import Float32Array, FloatArray, IndexArray
from comove_detectors.jit import VECTORIZED, compile_loop, to_unsigned

SINGLE, AVERAGE, COMPLETE = range(3)
LINKAGES = {"single": SINGLE, "average": AVERAGE, "complete": COMPLETE}
# The link of a symbol that has already joined or is excluded.
_UNAVAILABLE = np.float32(-1)

# Floats from 0 to 1 sort like their bit patterns, and numba vectorizes integer comparisons.
type _Int32Array = NDArray[np.int32]


def compute_complete_linkage(
    matrix: Float32Array, columns: IndexArray, min_level: float = 0.0
) -> tuple[IndexArray, Float32Array]:
    """Return `columns` in the order in which they join their strongest pair, and their levels.

    A symbol's level is its minimum agreement with the symbols before it. Agreements are ratios of
    small counts and are often equal, so ties are broken by the total agreement with all `columns`.
    Only the upper triangle of `matrix` is read. The result ends before the first symbol after the
    seed whose level is below `min_level`.
    """
    size = len(matrix)
    totals, links = np.zeros(size), np.full(size, _UNAVAILABLE)
    links[columns] = 1
    seed = _find_seed(matrix.view(np.int32), matrix, links, totals, np.zeros((2, size), np.int32))
    return _grow_from_seed(
        matrix, True, totals, np.array([seed]), links, COMPLETE, len(columns), min_level
    )


def grow_cluster(
    matrix: Float32Array,
    totals: FloatArray,
    seed: IndexArray,
    excluded: IndexArray,
    linkage: int,
    max_size: int,
    min_level: float = 0.0,
) -> tuple[IndexArray, Float32Array]:
    """Return up to `max_size` symbols in joining order, starting with `seed`, and their levels.

    A symbol's level is its maximum, mean or minimum agreement with the symbols before it, depending
    on `linkage`. The first symbol gets the level of the second. Descending `totals` break ties.
    Symbols in `excluded` never join, and growth past the seed stops at a level below `min_level`.
    """
    links = np.full(len(matrix), 1 if linkage == COMPLETE else 0, np.float32)
    links[excluded] = _UNAVAILABLE
    max_size = min(max_size, len(matrix) - len(excluded))
    return _grow_from_seed(matrix, False, totals, seed, links, linkage, max_size, min_level)


def _grow_from_seed(
    matrix: Float32Array,
    is_upper: bool,
    totals: FloatArray,
    seed: IndexArray,
    links: Float32Array,
    linkage: int,
    max_size: int,
    min_level: float,
) -> tuple[IndexArray, Float32Array]:
    size, order, levels = len(matrix), np.empty(max_size, np.int64), np.empty(max_size, np.float32)
    # Among equal totals, a lower column index has a higher rank.
    columns_by_rank, ranks = (-totals).argsort(kind="stable")[::-1].copy(), np.empty(size, np.int32)
    ranks[columns_by_rank] = np.arange(size)
    step_count = _join_symbols(
        matrix,
        is_upper,
        seed,
        linkage,
        float(min_level),
        ranks,
        columns_by_rank,
        links,
        order,
        levels,
    )
    if step_count:
        levels[0] = levels[1] if step_count > 1 else 0
    return order[:step_count], levels[:step_count]


@compile_loop(**VECTORIZED)
def _find_seed(
    matrix_bits: _Int32Array,
    matrix: Float32Array,
    links: Float32Array,
    totals: FloatArray,
    scratch: _Int32Array,
) -> int:
    """Fill the `totals` of the available columns. Return the one with the strongest pair."""
    size, bit_masks, maxima, seed = len(matrix), scratch[0], scratch[1], -1
    for i in range(size):
        bit_masks[i] = 0 if links[i] == _UNAVAILABLE else -1
    for i in range(size):
        if not bit_masks[i]:
            continue
        total, maximum, later = totals[i], maxima[i], range(to_unsigned(i + 1), to_unsigned(size))
        for j in later:
            value = np.float64(matrix[i, j])
            totals[j] += value
            total += value * (bit_masks[j] & 1)
        for j in later:
            bits = np.int32(matrix_bits[i, j] & bit_masks[j])
            maximum, maxima[j] = max(maximum, bits), max(maxima[j], bits)
        totals[i], maxima[i] = total, maximum
        if seed < 0 or maximum > maxima[seed] or (maximum == maxima[seed] and total > totals[seed]):
            seed = i
    return seed


@compile_loop(error_model="numpy")
def _join_symbols(
    matrix: Float32Array,
    is_upper: bool,
    seed: IndexArray,
    linkage: int,
    min_level: float,
    ranks: _Int32Array,
    columns_by_rank: IndexArray,
    links: Float32Array,
    order: IndexArray,
    levels: Float32Array,
) -> int:
    """Fill `order` and `levels` until they are full or a level is too low. Return the count.

    `is_upper` requires complete linkage, and reads only the upper triangle.
    """
    size, link_bits = len(matrix), links.view(np.int32)
    for step in range(len(order)):
        if step < len(seed):
            column = seed[step]
        else:
            max_bits = max_rank = sentinel = np.int32(-1)
            for j in range(size):
                max_bits = max(max_bits, link_bits[j])
            for j in range(size):
                rank = ranks[j]
                max_rank = max(max_rank, rank if link_bits[j] == max_bits else sentinel)
            column = columns_by_rank[max_rank]
            if links[column] < min_level:
                return step
        order[step], levels[step], row = column, links[column], matrix[column]
        if linkage == COMPLETE:
            start, row_bits = to_unsigned(column if is_upper else 0), row.view(np.int32)
            for j in range(start):
                link = matrix[j, column]
                links[j] = link if link < links[j] else links[j]
            for j in range(start, to_unsigned(size)):
                link_bits[j] = min(link_bits[j], row_bits[j])
        else:
            for j in range(size):
                if links[j] == _UNAVAILABLE:
                    continue
                if linkage == AVERAGE:
                    links[j] = (links[j] * step + row[j]) / (step + 1)
                elif row[j] > links[j]:
                    links[j] = row[j]
        links[column] = _UNAVAILABLE
    return len(order)
