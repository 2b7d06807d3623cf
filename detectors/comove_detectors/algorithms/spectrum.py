"""The top eigenpair of a correlation matrix, and the Marchenko-Pastur distribution."""

import math

import numpy as np

from comove_detectors.algorithms.block_statistics import compute_dot
from comove_detectors.arrays import BoolArray, FactoredMatrix, FloatArray
from comove_detectors.jit import VECTORIZED, compile_helper, compile_loop, to_unsigned

# For the relative residual. The eigenvalue's relative error is about its square.
TOLERANCE = 1e-5
BISECTION_TOLERANCE = 1e-14
MAX_ITERATIONS = 120
PERTURBATION = 1e-3


def marchenko_pastur_edge(symbols: int, blocks: int) -> float:
    """Return the largest correlation eigenvalue of `symbols` independent series over `blocks`."""
    return (1 + math.sqrt(symbols / blocks)) ** 2


def marchenko_pastur_density(values: FloatArray, symbols: int, blocks: int) -> FloatArray:
    """Return the eigenvalue density at `values` for `symbols` independent series over `blocks`.

    It excludes the point mass at zero that exists if `blocks < symbols`.
    """
    ratio = symbols / blocks
    lower_edge, upper_edge = (1 - math.sqrt(ratio)) ** 2, marchenko_pastur_edge(symbols, blocks)
    numerator = np.sqrt(np.maximum((upper_edge - values) * (values - lower_edge), 0))
    density: FloatArray = numerator / (2 * math.pi * ratio * np.where(numerator > 0, values, 1))
    return density


def compute_top_eigenpair(
    matrix: FactoredMatrix | FloatArray, mask: BoolArray, initial_vector: FloatArray
) -> tuple[float, FloatArray]:
    """Return the top eigenvalue and eigenvector of the correlations of the symbols in `mask`.

    A plain `matrix` is read only above its diagonal. Lanczos iteration from the previous block's
    eigenvector converges in a few steps, whereas ARPACK's smallest useful basis requires twenty.
    """
    if not isinstance(matrix, FactoredMatrix):
        matrix = FactoredMatrix.from_upper(matrix)
    basis, tridiagonal = np.empty((MAX_ITERATIONS, len(mask))), np.empty((4, MAX_ITERATIONS))
    vector, scratch = initial_vector.copy(), np.empty((2, len(mask)))
    return _iterate_lanczos(*matrix, mask, vector, basis, tridiagonal, scratch), vector


def compute_mean_correlation(matrix: FactoredMatrix, mask: BoolArray) -> float:
    """Return the mean over the pairs of `mask`, which must select at least two symbols."""
    weights, product = mask.astype(np.float64), np.empty(len(mask))
    _multiply_matrix(*matrix, mask, weights, product, np.empty((2, len(mask))))
    count = np.count_nonzero(mask)
    return float((product @ weights - count) / (count * (count - 1)))


@compile_loop(**VECTORIZED)
def _iterate_lanczos(
    rows: FloatArray,
    scores: FloatArray,
    is_factored: BoolArray,
    mask: BoolArray,
    vector: FloatArray,
    basis: FloatArray,
    tridiagonal: FloatArray,
    scratch: FloatArray,
) -> float:
    """Return the top eigenvalue, and replace the initial `vector` with its eigenvector."""
    size = len(mask)
    diagonal, off_diagonal, weights = tridiagonal[0], tridiagonal[1], tridiagonal[2]
    for i in range(size):
        # Unperturbed, the iteration would stop at an eigenvector that is no longer the top one.
        perturbation = PERTURBATION / math.sqrt(size) * (0.5 + i / size)
        vector[i] = (vector[i] + perturbation) * mask[i]
    norm, eigenvalue, dimension = math.sqrt(compute_dot(vector, vector)), 0.0, 0
    while dimension < MAX_ITERATIONS:
        for i in range(size):
            basis[dimension, i] = vector[i] / norm
        _multiply_matrix(rows, scores, is_factored, mask, basis[dimension], vector, scratch)
        diagonal[dimension] = compute_dot(basis[dimension], vector)
        dimension += 1
        # A second pass removes the rounding errors of the first.
        for step in range(2 * dimension):
            direction = basis[step % dimension]
            _add_scaled(vector, direction, -compute_dot(direction, vector))
        off_diagonal[dimension - 1] = norm = math.sqrt(compute_dot(vector, vector))
        eigenvalue = _solve_tridiagonal(diagonal, off_diagonal, dimension, tridiagonal[3], weights)
        if norm * weights[dimension - 1] <= TOLERANCE * eigenvalue:
            break
    for i in range(size):
        vector[i] = 0.0
    for step in range(dimension):
        _add_scaled(vector, basis[step], weights[step])
    return eigenvalue


@compile_loop(**VECTORIZED)
def _multiply_matrix(
    rows: FloatArray,
    scores: FloatArray,
    is_factored: BoolArray,
    mask: BoolArray,
    vector: FloatArray,
    product: FloatArray,
    scratch: FloatArray,
) -> None:
    """Fill `product` for a `FactoredMatrix`. `vector` must be 0 outside `mask`."""
    size, factored_vector, factored_product = len(mask), scratch[0], scratch[1]
    for i in range(size):
        factored_vector[i], factored_product[i] = vector[i] * is_factored[i], 0.0
        product[i] = vector[i] - factored_vector[i]
    for t in range(len(scores)):
        _add_scaled(factored_product, scores[t], compute_dot(scores[t], vector))
    for i in range(size):
        if is_factored[i] or not mask[i]:
            continue
        value, total = vector[i], 0.0
        for j in range(to_unsigned(i if len(scores) else 0)):
            total += rows[i, j] * factored_vector[j]
            factored_product[j] += rows[i, j] * value
        for j in range(to_unsigned(i + 1), to_unsigned(size)):
            total += rows[i, j] * vector[j]
            product[j] += rows[i, j] * value
        product[i] += total
    for i in range(size):
        product[i] = (product[i] + factored_product[i] * is_factored[i]) * mask[i]


@compile_helper(**VECTORIZED)
def _add_scaled(target: FloatArray, vector: FloatArray, factor: float) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]


@compile_helper(error_model="numpy")
def _solve_tridiagonal(
    diagonal: FloatArray,
    off_diagonal: FloatArray,
    size: int,
    pivots: FloatArray,
    vector: FloatArray,
) -> float:
    """Return the top eigenvalue of the leading `size` rows, and fill in its unit `vector`.

    LAPACK's solver is slower to compile, and to call, than all of this iteration.
    """
    lower, upper = 0.0, 1.0
    for i in range(size):
        upper += abs(diagonal[i]) + 2 * off_diagonal[i]
    while upper - lower > BISECTION_TOLERANCE * upper:
        middle = (lower + upper) / 2
        if _factorize_shifted(diagonal, off_diagonal, size, middle, pivots):
            upper = middle
        else:
            lower = middle
    # One step of inverse iteration from all ones. The top eigenvector has no negative entry.
    _factorize_shifted(diagonal, off_diagonal, size, upper, pivots)
    for i in range(size):
        vector[i] = (1 + (off_diagonal[i - 1] * vector[i - 1] if i else 0.0)) / pivots[i]
    square = vector[size - 1] * vector[size - 1]
    for i in range(size - 2, -1, -1):
        vector[i] += off_diagonal[i] / pivots[i] * vector[i + 1]
        square += vector[i] * vector[i]
    norm = math.sqrt(square)
    for i in range(size):
        vector[i] /= norm
    return upper


@compile_helper(error_model="numpy")
def _factorize_shifted(
    diagonal: FloatArray, off_diagonal: FloatArray, size: int, shift: float, pivots: FloatArray
) -> bool:
    """Fill the pivots of `shift` minus the matrix. Return whether it exceeds every eigenvalue."""
    for i in range(size):
        coupling = off_diagonal[i - 1] * off_diagonal[i - 1] / pivots[i - 1] if i else 0.0
        pivots[i] = shift - diagonal[i] - coupling
        if pivots[i] <= 0:
            return False
    return True
