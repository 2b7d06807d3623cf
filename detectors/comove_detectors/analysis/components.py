"""RMT-PCA: the principal components whose eigenvalues exceed the noise spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove_detectors.algorithms.spectrum import compute_top_eigenpair, marchenko_pastur_edge
from comove_detectors.analysis.panel import Panel, standardize_returns, to_validated_panel
from comove_detectors.analysis.short_repr import ShortRepr
from comove_detectors.arrays import FloatArray

DEFAULT_SHUFFLE_COUNT = 20
# In standard deviations of the shuffled top eigenvalue, whose tail is heavier than Gaussian.
EDGE_MARGIN = 4.0
LEADER_COUNT = 10
# The RMT paper's lower bound on blocks per symbol for a reliable edge.
MIN_RELIABLE_RATIO = 3.0
CUMULATIVE_VARIANCE_THRESHOLD = 0.8


@dataclass(frozen=True, slots=True, repr=False)
class Component(ShortRepr):
    """A significant principal component.

    Attributes:
        leaders: The symbols with the largest absolute weights, mapped to their weights.
        weights: The eigenvector, with one entry per symbol.
        series: The projection of the standardized returns, with one entry per block.
    """

    eigenvalue: float
    leaders: dict[str, float]
    weights: FloatArray
    series: FloatArray


@dataclass(frozen=True, slots=True, repr=False)
class Spectrum(ShortRepr):
    """The eigendecomposition of the correlation matrix.

    Attributes:
        eigenvalues: All eigenvalues, descending.
        edge: The Marchenko-Pastur upper bound of noise eigenvalues.
        calibrated_edge: The bound estimated from shuffled returns; at least `edge`.
        ratio: Blocks per symbol.
        components: The components above `calibrated_edge`.
        kept: The number of components that each selection criterion retains.
    """

    eigenvalues: FloatArray
    edge: float
    calibrated_edge: float
    ratio: float
    components: list[Component]
    kept: dict[str, int]


def find_spectrum(
    returns: Any,
    symbols: Sequence[str] | None = None,
    *,
    seed: int = 0,
    shuffles: int = DEFAULT_SHUFFLE_COUNT,
) -> Spectrum:
    """Compute the eigenvalues and the significant components of the correlation matrix.

    The edge is calibrated on `shuffles` shuffles of the returns. With 0 it is the theoretical one.
    """
    panel = to_validated_panel(returns, symbols)
    return compute_spectrum(panel, np.random.default_rng(seed), shuffles)


def compute_spectrum(panel: Panel, rng: np.random.Generator, shuffle_count: int) -> Spectrum:
    """Decompose `panel` like `find_spectrum`, without validating its size."""
    scores = standardize_returns(panel.values)[0]
    block_count, symbol_count = scores.shape
    eigenvalues, eigenvectors = _compute_eigenpairs(scores)
    edge = marchenko_pastur_edge(max(1, int(scores.any(axis=0).sum())), block_count)
    calibrated_edge = max(edge, _calibrate_edge(scores, rng, shuffle_count))
    components = []
    for rank in np.flatnonzero(eigenvalues > calibrated_edge):
        weights = eigenvectors[:, rank] / np.linalg.norm(eigenvectors[:, rank])
        columns = np.argsort(-np.abs(weights), kind="stable")[:LEADER_COUNT]
        weights = weights if weights[columns].sum() >= 0 else -weights
        leaders = dict(zip(panel.get_symbols(columns), weights[columns].tolist(), strict=True))
        components.append(Component(float(eigenvalues[rank]), leaders, weights, scores @ weights))
    preceding_variance = eigenvalues.cumsum() - eigenvalues
    retained_counts = {
        "calibrated_edge": len(components),
        "marchenko_pastur_edge": int(np.sum(eigenvalues > edge)),
        "above_one": int(np.sum(eigenvalues > 1)),
        "80_percent_of_variance": int(
            np.sum(preceding_variance < CUMULATIVE_VARIANCE_THRESHOLD * eigenvalues.sum())
        ),
    }
    ratio = block_count / symbol_count
    return Spectrum(eigenvalues, edge, calibrated_edge, ratio, components, retained_counts)


def _compute_eigenpairs(scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Decompose the smaller of the two Gram matrices. The eigenvectors are not normalized."""
    block_count, symbol_count = scores.shape
    is_wide = symbol_count > block_count
    gram_matrix = scores @ scores.T if is_wide else scores.T @ scores
    values, vectors = np.linalg.eigh(gram_matrix / block_count)
    padded_values = np.pad(values[::-1].clip(min=0), (0, symbol_count - len(values)))
    return padded_values, (scores.T @ vectors if is_wide else vectors)[:, ::-1]


def _calibrate_edge(scores: FloatArray, rng: np.random.Generator, shuffle_count: int) -> float:
    """Estimate the noise edge from shuffles: heavy tails and finite size raise it above theory."""
    block_count, symbol_count = scores.shape
    symbol_mask = np.ones(symbol_count, np.bool_)
    maxima = np.zeros(max(shuffle_count, 1))
    noise = scores.T.copy()
    for trial in range(shuffle_count):
        rng.permuted(noise, axis=1, out=noise)
        upper_triangle = np.triu(noise @ noise.T / block_count, 1)
        initial_vector = rng.standard_normal((symbol_count,))
        maxima[trial] = compute_top_eigenpair(upper_triangle, symbol_mask, initial_vector)[0]
    return float(max(maxima.max(), maxima.mean() + EDGE_MARGIN * maxima.std()))
