"""The per-pair loops of `PairSums`.

The kernels share these arrays:

- `buffer[t, i]`: the ring buffer of returns, with NaN for a missing return.
- `totals[row, i]`: the statistics of symbol i.
- `sums[row, pair]` and `counts[row, pair]`: the statistics of the symbols i < j, which are called x
  and y. The upper triangle is packed row by row, with its diagonal: `pair` is `offset + j`.

A sum over a pair's shared rows is a symbol's total minus its unpaired sum, which covers the rows in
which the other symbol is missing. Only missing returns therefore require extra work.
"""

import math

import numpy as np

from comove_detectors.arrays import Float32Array, FloatArray, IndexArray, Int16Array
from comove_detectors.jit import compile_helper, compile_loop, to_unsigned

# The rows of `totals`. ERROR_BOUND accumulates every value of SQUARES since the last recomputation.
# Multiplied by the machine epsilon, it bounds the rounding error of the symbol's sums.
# `classify_symbols` sets INVERSE_NORM.
COUNT, SUM, SQUARES, ERROR_BOUND, INVERSE_NORM = range(5)
# The rows of `sums`: the products, and each symbol's unpaired returns and their squares.
PRODUCTS, X_SUM, X_SQUARES, Y_SUM, Y_SQUARES = range(5)
# The rows of `counts`: the unpaired returns of y, the agreements minus the disagreements, and the
# rows in which both prices changed.
Y_COUNT, NET_COUNT, CHANGE_COUNT = range(3)
# The rows of `values` and `flags`, which describe the new and the evicted row.
_NEW, _OLD, _IS_NEW_MISSING, _IS_OLD_MISSING = range(4)
# A symbol's sums are recomputed when ERROR_BOUND exceeds this multiple of SQUARES.
MAX_ERROR_RATIO = 1e4
# A sum of squared deviations below this share of ERROR_BOUND requires the two-pass algorithm.
MIN_DEVIATION_RATIO = 1e-6
# A sentinel outside the range of correlations.
_NEEDS_TWO_PASS = 2.0

_OPTIONS = frozendict(error_model="numpy", fastmath={"contract", "nsz"})


@compile_loop(**_OPTIONS)
def update_sums(
    new_row: FloatArray,
    old_row: FloatArray,
    totals: FloatArray,
    sums: FloatArray,
    counts: Int16Array,
    values: FloatArray,
    flags: Int16Array,
    gap_columns: IndexArray,
) -> bool:
    """Add `new_row` and subtract `old_row`. The last three arrays are scratch space.

    Return whether any symbol exceeds `MAX_ERROR_RATIO`.
    """
    size, gap_count, needs_recomputation = len(new_row), 0, False
    for i in range(size):
        is_new_missing, is_old_missing = math.isnan(new_row[i]), math.isnan(old_row[i])
        new, old = 0.0 if is_new_missing else new_row[i], 0.0 if is_old_missing else old_row[i]
        values[_NEW, i], values[_OLD, i] = new, old
        values[_IS_NEW_MISSING, i], values[_IS_OLD_MISSING, i] = is_new_missing, is_old_missing
        flags[_NEW, i], flags[_OLD, i] = (new > 0) - (new < 0), (old > 0) - (old < 0)
        flags[_IS_NEW_MISSING, i], flags[_IS_OLD_MISSING, i] = is_new_missing, is_old_missing
        gap_columns[gap_count] = i
        gap_count += is_new_missing | is_old_missing
        totals[COUNT, i] += is_old_missing - is_new_missing
        totals[SUM, i] += new - old
        totals[SQUARES, i] += new * new - old * old
        totals[ERROR_BOUND, i] += abs(totals[SQUARES, i])
        needs_recomputation |= totals[ERROR_BOUND, i] > MAX_ERROR_RATIO * totals[SQUARES, i]
    offset, gap_index = to_unsigned(0), 0
    for i in range(size):
        new, old, later = (
            values[_NEW, i],
            values[_OLD, i],
            range(to_unsigned(i + 1), to_unsigned(size)),
        )
        for j in later:
            sums[PRODUCTS, offset + j] += new * values[_NEW, j] - old * values[_OLD, j]
        new_sign, old_sign = flags[_NEW, i], flags[_OLD, i]
        for j in later:
            added, removed = new_sign * flags[_NEW, j], old_sign * flags[_OLD, j]
            counts[NET_COUNT, offset + j] += added - removed
            counts[CHANGE_COUNT, offset + j] += (added & 1) - (removed & 1)
        new_gap, old_gap = flags[_IS_NEW_MISSING, i], flags[_IS_OLD_MISSING, i]
        if new_gap | old_gap:
            gap_index += 1
            for j in later:
                new_y, old_y = new_gap * values[_NEW, j], old_gap * values[_OLD, j]
                sums[Y_SUM, offset + j] += new_y - old_y
                sums[Y_SQUARES, offset + j] += new_y * new_y - old_y * old_y
            for j in later:
                counts[Y_COUNT, offset + j] += (new_gap & ~flags[_IS_NEW_MISSING, j]) - (
                    old_gap & ~flags[_IS_OLD_MISSING, j]
                )
        for k in range(to_unsigned(gap_index), to_unsigned(gap_count)):
            j = to_unsigned(gap_columns[k])
            new_x, old_x = new * values[_IS_NEW_MISSING, j], old * values[_IS_OLD_MISSING, j]
            sums[X_SUM, offset + j] += new_x - old_x
            sums[X_SQUARES, offset + j] += new_x * new_x - old_x * old_x
        offset += to_unsigned(size - i - 1)
    return needs_recomputation


@compile_loop(**_OPTIONS)
def compute_agreement(counts: Int16Array, min_overlap: int, out: Float32Array) -> None:
    """Write the sign agreements to the upper triangle of `out`."""
    size, offset = len(out), to_unsigned(0)
    for i in range(size):
        for j in range(to_unsigned(i + 1), to_unsigned(size)):
            out[i, j] = compute_agreement_rate(
                np.float32(counts[NET_COUNT, offset + j]),
                np.float32(counts[CHANGE_COUNT, offset + j]),
                np.float32(min_overlap),
            )
        offset += to_unsigned(size - i - 1)


@compile_helper(**_OPTIONS)
def compute_agreement_rate(
    net_count: np.float32, change_count: np.float32, min_overlap: np.float32
) -> np.float32:
    half = np.float32(0.5)
    rate = half * (change_count + net_count) / change_count
    return rate if change_count >= min_overlap else half


@compile_loop(**_OPTIONS)
def classify_symbols(
    totals: FloatArray, length: int, min_overlap: int, gap_columns: IndexArray
) -> tuple[int, int]:
    """Set the INVERSE_NORM of each complete symbol, and list the `gap_columns`. Count both.

    A complete symbol has every return and a reliable variance. Each other one with defined
    correlations is a gap column, whose pairs require the general formula.
    """
    complete_count = gap_count = 0
    for i in range(totals.shape[1]):
        totals[INVERSE_NORM, i] = 0.0
        if totals[COUNT, i] < min_overlap or totals[SQUARES, i] == 0.0:
            continue
        deviation = totals[SQUARES, i] - totals[SUM, i] * totals[SUM, i] / length
        if totals[COUNT, i] == length and deviation > MIN_DEVIATION_RATIO * totals[ERROR_BOUND, i]:
            totals[INVERSE_NORM, i] = 1.0 / math.sqrt(deviation)
            complete_count += 1
        else:
            gap_columns[gap_count] = i
            gap_count += 1
    return complete_count, gap_count


@compile_loop(**_OPTIONS)
def compute_pearson(
    buffer: FloatArray,
    totals: FloatArray,
    sums: FloatArray,
    counts: Int16Array,
    gap_columns: IndexArray,
    min_overlap: int,
    scores: FloatArray,
    out: FloatArray,
) -> None:
    """Write the `rows` and `scores` of a `FactoredMatrix`. Call `classify_symbols` first.

    If `scores` is empty, `out` gets every pairwise-complete correlation, in its upper triangle.
    """
    length, size = buffer.shape
    for t in range(len(scores)):
        for i in range(size):
            score = (buffer[t, i] - totals[SUM, i] * (1 / length)) * totals[INVERSE_NORM, i]
            scores[t, i] = 0.0 if math.isnan(score) else score
    offset, gap_index = to_unsigned(0), 0
    for i in range(size):
        later, x_norm = range(to_unsigned(i + 1), to_unsigned(size)), totals[INVERSE_NORM, i]
        x = totals[SUM, i], totals[SQUARES, i], totals[ERROR_BOUND, i]
        if gap_index < len(gap_columns) and gap_columns[gap_index] == i:
            gap_index += 1
            needs_two_pass = False
            for j in later:
                value = _correlate_pair(totals, sums, counts, min_overlap, x, j, offset + j)
                out[i, j] = value
                needs_two_pass |= value == _NEEDS_TWO_PASS
            if needs_two_pass:
                for column in range(i + 1, size):
                    if out[i, column] == _NEEDS_TWO_PASS:
                        out[i, column] = compute_correlation(buffer, i, column, min_overlap)
        elif x_norm == 0.0:
            for j in range(to_unsigned(size)):
                out[i, j] = 0.0
        else:
            if not len(scores):
                x_mean = x[0] / length
                for j in later:
                    covariance = sums[PRODUCTS, offset + j] - x_mean * totals[SUM, j]
                    out[i, j] = _clip_correlation(covariance * (x_norm * totals[INVERSE_NORM, j]))
            for k in range(gap_index, len(gap_columns)):
                j = to_unsigned(gap_columns[k])
                value = _correlate_pair(totals, sums, counts, min_overlap, x, j, offset + j)
                if value == _NEEDS_TWO_PASS:
                    value = compute_correlation(buffer, i, gap_columns[k], min_overlap)
                if len(scores):
                    out[j, i] = value
                else:
                    out[i, j] = value
        offset += to_unsigned(size - i - 1)


@compile_helper(**_OPTIONS)
def _clip_correlation(value: float) -> float:
    value = value if value < 1.0 else 1.0
    return value if value > -1.0 else -1.0


@compile_helper(**_OPTIONS)
def _correlate_pair(
    totals: FloatArray,
    sums: FloatArray,
    counts: Int16Array,
    min_overlap: int,
    x: tuple[float, float, float],
    j: int,
    pair: int,
) -> float:
    """Return the correlation, or `_NEEDS_TWO_PASS`. `x` has SUM, SQUARES and ERROR_BOUND."""
    count, y_bound = totals[COUNT, j] - counts[Y_COUNT, pair], totals[ERROR_BOUND, j]
    x_sum, y_sum = x[0] - sums[X_SUM, pair], totals[SUM, j] - sums[Y_SUM, pair]
    x_deviation = count * (x[1] - sums[X_SQUARES, pair]) - x_sum * x_sum
    y_deviation = count * (totals[SQUARES, j] - sums[Y_SQUARES, pair]) - y_sum * y_sum
    covariance = count * sums[PRODUCTS, pair] - x_sum * y_sum
    value = _clip_correlation(covariance / math.sqrt(x_deviation * y_deviation))
    min_ratio = count * MIN_DEVIATION_RATIO
    is_reliable = (x_deviation > min_ratio * x[2]) & (y_deviation > min_ratio * y_bound)
    value = value if is_reliable else _NEEDS_TWO_PASS
    return value if (count >= min_overlap) & (y_bound > 0.0) else 0.0


@compile_loop(**_OPTIONS)
def compute_correlation(buffer: FloatArray, i: int, j: int, min_overlap: int) -> float:
    """Return the correlation of two columns, by the two-pass algorithm."""
    # Subtracting the first shared value makes a constant series exactly zero.
    count, x_first, y_first, x_sum, y_sum = 0, 0.0, 0.0, 0.0, 0.0
    for t in range(len(buffer)):
        x, y = buffer[t, i], buffer[t, j]
        if not math.isnan(x + y):
            if count == 0:
                x_first, y_first = x, y
            count, x_sum, y_sum = count + 1, x_sum + (x - x_first), y_sum + (y - y_first)
    xx, yy, xy = 0.0, 0.0, 0.0
    for t in range(len(buffer)):
        x, y = buffer[t, i] - x_first - x_sum / count, buffer[t, j] - y_first - y_sum / count
        if not math.isnan(x + y):
            xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
    is_defined = (count >= min_overlap) & (xx > 0.0) & (yy > 0.0)
    return _clip_correlation(xy / math.sqrt(xx * yy)) if is_defined else 0.0
