"""Find the nearly identical columns of a window, without its matrices.

The signs of a column's returns are packed into bits, so their agreement is a population count.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import int64
from numba.extending import intrinsic
from numpy import uint64
from numpy.typing import NDArray

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.kernels import compute_agreement_rate, compute_correlation

# Two columns, their correlation, and the share of their price changes that match its sign.
type SimilarPair = tuple[int, int, float, float]

_WORD_BITS = 64


def find_similar_pairs(
    buffer: FloatArray, min_overlap: int, min_pearson: float, min_agreement: float
) -> list[SimilarPair]:
    """Return the pairs that reach both minimums, directly or inversely, in column order."""
    length, size = buffer.shape
    rises, changes = np.zeros((2, -(-length // _WORD_BITS), size), uint64)
    _pack_signs(buffer, rises, changes)
    counts, matches = np.empty((2, size), np.int64), np.empty((size, 3))
    pairs: list[SimilarPair] = []
    i = -1
    while True:
        i, match_count = _match_signs(
            rises, changes, i + 1, min_overlap, min_agreement, counts, matches
        )
        if not match_count:
            return pairs
        for j, net_count, agreement in matches[:match_count].tolist():
            pearson = compute_correlation(buffer, i, int(j), min_overlap)
            if abs(pearson) >= min_pearson and pearson * net_count > 0:
                pairs.append((i, int(j), pearson, agreement))


@compile_loop()
def _pack_signs(buffer: FloatArray, rises: NDArray[uint64], changes: NDArray[uint64]) -> None:
    for t in range(len(buffer)):
        word, bit = t // _WORD_BITS, uint64(t % _WORD_BITS)
        for i in range(buffer.shape[1]):
            rises[word, i] |= uint64(buffer[t, i] > 0) << bit
            changes[word, i] |= uint64(abs(buffer[t, i]) > 0) << bit


@compile_loop(error_model="numpy")
def _match_signs(
    rises: NDArray[uint64],
    changes: NDArray[uint64],
    start: int,
    min_overlap: int,
    min_agreement: float,
    counts: IndexArray,
    matches: FloatArray,
) -> tuple[int, int]:
    """Return the first column from `start` that agrees with later ones, and their number.

    Each gets a row of `matches`: its column, the agreements minus the disagreements, and the rate.
    """
    size, match_count = rises.shape[1], 0
    for i in range(start, size):
        later = range(uint64(i + 1), uint64(size))
        for j in later:
            counts[0, j] = counts[1, j] = 0
        for word in range(len(rises)):
            x_rises, x_changes = rises[word, i], changes[word, i]
            for j in later:
                shared_changes = x_changes & changes[word, j]
                counts[0, j] += _count_bits(shared_changes)
                counts[1, j] += _count_bits(shared_changes & (x_rises ^ rises[word, j]))
        for j in later:
            net_count = counts[0, j] - 2 * counts[1, j]
            rate = compute_agreement_rate(
                np.float32(abs(net_count)), np.float32(counts[0, j]), np.float32(min_overlap)
            )
            if rate >= np.float32(min_agreement):
                matches[match_count, 0], matches[match_count, 1] = j, net_count
                matches[match_count, 2] = rate
                match_count += 1
        if match_count:
            return i, match_count
    return size, 0


@intrinsic
def _define_bit_count(_context: Any, word: Any) -> Any:
    return int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(*arguments)


_count_bits = cast(Callable[[uint64], int], _define_bit_count)
