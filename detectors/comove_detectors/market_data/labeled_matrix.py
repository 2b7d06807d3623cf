"""The Pearson, agreement and covariance matrices of a window, with their symbols."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from comove_detectors.algorithms.turbulence import SHRINKAGE
from comove_detectors.analysis.panel import standardize_returns
from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.market_data.market import Market
from comove_detectors.market_data.matrices import RollingMatrices
from comove_detectors.portfolio.covariance import compute_covariance

MatrixKind = Literal["pearson", "agreement", "covariance"]
WindowName = Literal["short", "long"]


@dataclass(frozen=True, slots=True)
class LabeledMatrix:
    """A symmetric matrix of the sorted `symbols`. `end` is the end of the window's last block."""

    end: int
    symbols: list[str]
    values: FloatArray


def compute_labeled_matrix(
    market: Market, kind: MatrixKind, window: WindowName = "short"
) -> LabeledMatrix:
    """Return a new matrix of the universe. It is empty while the universe is."""
    universe = np.flatnonzero(market.universe.mask).tolist()
    columns = np.array(sorted(universe, key=market.symbols.__getitem__), np.int64)
    matrices = market.short_window if window == "short" else market.long_window
    values = compute_window_matrix(matrices, kind, columns)
    return LabeledMatrix(market.end, market.get_symbols(columns), values)


def compute_window_matrix(
    matrices: RollingMatrices, kind: MatrixKind, columns: IndexArray
) -> FloatArray:
    if kind == "covariance":
        return estimate_covariance(matrices.get_rows()[:, columns])
    values = matrices.pearson() if kind == "pearson" else matrices.agreement()
    return np.asarray(values[np.ix_(columns, columns)], np.float64)


def estimate_covariance(returns: FloatArray) -> FloatArray:
    """Return a positive semi-definite covariance per block, with each symbol's sample variance.

    A missing return counts as the symbol's mean in the correlations. The sample covariance is
    ill-conditioned with more symbols than half the rows, so the correlations are then shrunk toward
    zero, by up to `SHRINKAGE` from as many symbols as rows.
    """
    returns = returns[~np.isnan(returns).all(axis=1)]
    row_count, symbol_count = returns.shape
    if row_count < 2:
        return np.zeros((symbol_count, symbol_count))
    scores, deviations = standardize_returns(returns)
    counts = np.count_nonzero(~np.isnan(returns), axis=0)
    deviations *= np.sqrt(counts / np.maximum(counts - 1, 1))
    covariance = compute_covariance(scores * deviations, np.full(row_count, 1 / row_count))
    covariance *= 1 - SHRINKAGE * np.clip(2 * symbol_count / row_count - 1, 0, 1)
    np.fill_diagonal(covariance, deviations**2)
    return covariance
