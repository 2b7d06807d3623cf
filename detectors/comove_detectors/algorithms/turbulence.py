"""Turbulence (Kritzman and Li) and the absorption ratio (Kritzman, Li, Page and Rigobon)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, eigvalsh, lapack, solve_triangular

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.state import Stateful, state_field, symbol_field

# With more symbols than blocks, the sample covariance is singular unless it is shrunk.
SHRINKAGE = 0.1


def compute_absorption_ratio(window: NDArray[np.floating[Any]]) -> float:
    """Return the share of the variance in the top fifth of the covariance's eigenvalues.

    `window` has no NaN. Its rows are weighted with a half-life of half its length.
    """
    row_count, symbol_count = window.shape
    weights = np.exp2(np.arange(1 - row_count, 1, dtype=window.dtype) / row_count)[:, None]
    # Single precision halves the time, and changes the ratio by about 1e-7.
    scaled = ((window - window.mean(axis=0)) * weights).astype(np.float32, copy=False)
    gram = scaled.T @ scaled if symbol_count <= row_count else scaled @ scaled.T
    eigenvalues = eigvalsh(gram, driver="ev", check_finite=False).astype(np.float64)
    return float(eigenvalues[-max(1, symbol_count // 5) :].sum() / eigenvalues.sum())


class TurbulenceModel(Stateful):
    """The squared Mahalanobis distance per symbol, under the shrunk covariance of a window.

    The inverse of the shrunk correlation matrix is `factor.T @ factor`. With more symbols than rows
    it is `(I - factor.T @ factor) / SHRINKAGE`, by the Woodbury identity, so `factor` never has
    more rows than the window.
    """

    means: FloatArray = symbol_field(0.0)
    # 0 for a symbol that the fit excluded.
    inverse_deviations: FloatArray = symbol_field(0.0)
    factor: FloatArray = symbol_field(0.0)
    symbol_count: int = state_field(0)

    def __init__(self) -> None:
        self.factor = np.empty((0, 0))

    def fit_window(self, window: FloatArray, columns: IndexArray) -> None:
        """Fit the `columns` of `window`, each of which must vary. NaN counts as the mean."""
        root = window.take(columns, axis=1)
        is_missing = np.isnan(root)
        counts = len(root) - is_missing.sum(axis=0)
        root[is_missing] = 0.0
        means = root.sum(axis=0) / counts
        root -= means
        root[is_missing] = 0.0
        norms = np.sqrt(np.einsum("ti,ti->i", root, root))
        root *= np.sqrt(1 - SHRINKAGE) / norms
        gram = root @ root.T if len(columns) > len(root) else root.T @ root
        gram[np.diag_indices_from(gram)] += SHRINKAGE
        lower = cholesky(gram, lower=True, check_finite=False)
        if len(columns) > len(root):
            factor = solve_triangular(lower, root, lower=True, check_finite=False)
        else:
            factor, _ = lapack.dtrtri(lower, lower=True)
        self.means, self.inverse_deviations = np.zeros((2, window.shape[1]))
        self.means[columns], self.inverse_deviations[columns] = means, np.sqrt(counts - 1) / norms
        self.factor = np.zeros((len(factor), window.shape[1]))
        self.factor[:, columns] = factor
        self.symbol_count = len(columns)

    def compute_distances(self, returns: NDArray[np.floating[Any]]) -> Any:
        """Return the distance of one row, or of each of several rows. NaN counts as the mean."""
        scores = (returns - self.means) * self.inverse_deviations
        scores[np.isnan(scores)] = 0.0
        projections = scores @ self.factor.T
        squares = np.vecdot(projections, projections)
        if self.symbol_count > len(self.factor):
            squares = (np.vecdot(scores, scores) - squares) / SHRINKAGE
        return squares / self.symbol_count
