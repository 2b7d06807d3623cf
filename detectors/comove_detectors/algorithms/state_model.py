"""Fit market states: clusters of blocks in which the same symbols lead and lag."""

import math

import numpy as np

from comove_detectors.algorithms.likelihood import (
    NORMALIZATION_ROUNDS,
    merge_clusters,
    normalize_returns,
)
from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.concurrency import call_concurrently
from comove_detectors.jit import compile_loop
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE
from comove_detectors.state import Stateful, state_field, symbol_field

RANDOM_STATE = 0
MAX_STATES = 8
MIN_STATE_BLOCKS = 5
# The minimum ratio of a state's log-likelihood to that of the best cluster of shuffled returns.
MIN_NOISE_RATIO = 1.5
# A pattern with this cosine similarity to a stored pattern inherits its id.
MIN_PATTERN_SIMILARITY = 0.5
MAX_STORED_STATES = 32
MIN_SYMBOL_COVERAGE = 0.8


class StateModel(Stateful):
    """Cluster blocks into states, whose ids start at 1 and are stable across refits.

    The first `len(strengths)` entries of `state_ids` and `patterns` are the active states. The
    others are inactive, and are stored so that a recurring state gets its previous id.
    """

    # The parameters of `normalize_returns`.
    shifts: FloatArray = symbol_field(0.0)
    scales: FloatArray = symbol_field(0.0)
    # For each state, the unit vector of its mean normalized returns.
    patterns: FloatArray = symbol_field(0.0)
    # For each active state, the estimated correlation of its blocks with its pattern.
    strengths: FloatArray = state_field(np.empty(0))
    state_ids: list[int] = state_field([])
    last_state_id: int = state_field(RANDOM_STATE)
    median_symbol_count: float = state_field(0.0)

    def __init__(self) -> None:
        self.shifts = np.empty((NORMALIZATION_ROUNDS, 0))
        self.scales = np.empty((NORMALIZATION_ROUNDS, 0))
        self.patterns = np.empty((0, 0))

    @property
    def active_state_ids(self) -> list[int]:
        return self.state_ids[: len(self.strengths)]

    @property
    def active_patterns(self) -> FloatArray:
        return self.patterns[: len(self.strengths)]

    def fit(self, rows: FloatArray, mask: BoolArray, seed: int) -> list[int]:
        """Fit the states to the columns of `rows` that `mask` selects. Return each row's state."""
        # A new listing appears only in recent rows, which would resemble a change of state.
        has_history = mask & ~np.isnan(rows[: len(rows) // 4]).all(axis=0)
        mask = has_history if has_history.sum() >= MIN_UNIVERSE_SIZE else mask
        rows = np.where(mask, rows, np.nan)
        self.median_symbol_count = float(np.median(np.isfinite(rows).sum(axis=1)))
        blocks = normalize_returns(rows, self.shifts, self.scales, True)
        clustering, noise_likelihood = call_concurrently(
            lambda: _cluster_blocks(blocks),
            lambda: _compute_noise_likelihood(blocks[:, mask], seed),
        )
        labels, likelihoods = clustering
        min_likelihood = MIN_NOISE_RATIO * noise_likelihood
        is_large = np.bincount(labels, minlength=len(labels)) >= MIN_STATE_BLOCKS
        clusters = np.flatnonzero(is_large & (likelihoods > min_likelihood))
        clusters = clusters[np.argsort(-likelihoods[clusters], kind="stable")[:MAX_STATES]]
        membership = labels == clusters[:, None]
        sums, sizes = membership @ blocks, membership.sum(axis=1)
        squares = (sums * sums).sum(axis=1)
        self.strengths = np.sqrt((squares - sizes) / (sizes * sizes - sizes)).clip(max=0.99)
        self._store_patterns(sums / np.sqrt(squares)[:, None])
        # Leave-one-out: like a later block, each row is compared with patterns that exclude it.
        products = blocks @ sums.T
        return self._select_states(
            (products - membership.T) / np.sqrt(squares - membership.T * (2 * products - 1))
        )

    def predict_state(self, returns: FloatArray) -> int:
        """Return the most likely state of one block."""
        if not len(self.strengths):
            return RANDOM_STATE
        block = normalize_returns(returns[None], self.shifts, self.scales, False)
        return self._select_states(block @ self.active_patterns.T)[0]

    def has_coverage(self, returns: FloatArray) -> bool:
        """Return whether a block has returns for enough of the fitted symbols."""
        symbol_count = np.count_nonzero(np.isfinite(returns) & (self.scales[0] > 0))
        return bool(symbol_count >= MIN_SYMBOL_COVERAGE * self.median_symbol_count)

    def _select_states(self, similarities: FloatArray) -> list[int]:
        """Select each row's state by its log-likelihood ratio against the random state."""
        state_ids = [RANDOM_STATE, *self.state_ids]
        indices = np.zeros(len(similarities), np.int64)
        _find_best_states(similarities, self.strengths, indices)
        return [state_ids[index] for index in indices.tolist()]

    def _store_patterns(self, patterns: FloatArray) -> None:
        """Make `patterns` the active states, and match them greedily to stored ids."""
        similarities = patterns @ self.patterns.T
        state_ids = [RANDOM_STATE] * len(patterns)
        while similarities.size and similarities.max() >= MIN_PATTERN_SIMILARITY:
            new_index, old_index = divmod(int(similarities.argmax()), similarities.shape[1])
            state_ids[new_index] = self.state_ids[old_index]
            similarities[new_index, :] = similarities[:, old_index] = -1
        for index, state_id in enumerate(state_ids):
            if state_id == RANDOM_STATE:
                self.last_state_id += 1
                state_ids[index] = self.last_state_id
        inactive = [index for index, old_id in enumerate(self.state_ids) if old_id not in state_ids]
        inactive_ids = [self.state_ids[index] for index in inactive]
        self.patterns = np.vstack([patterns, self.patterns[inactive]])[:MAX_STORED_STATES]
        self.state_ids = (state_ids + inactive_ids)[:MAX_STORED_STATES]


@compile_loop(error_model="numpy")
def _find_best_states(similarities: FloatArray, strengths: FloatArray, indices: IndexArray) -> None:
    """Set each row's index to its best column plus 1, if that outscores the random state."""
    for t in range(len(similarities)):
        best_log_ratio = 0.0
        for column in range(len(strengths)):
            strength = strengths[column]
            variance = 1 - strength * strength
            distance = 2 - variance - 2 * strength * similarities[t, column]
            log_ratio = 1 - math.log(variance) - distance / variance
            if log_ratio > best_log_ratio:
                indices[t], best_log_ratio = column + 1, log_ratio


def _cluster_blocks(blocks: FloatArray) -> tuple[IndexArray, FloatArray]:
    correlations = blocks @ blocks.T
    np.fill_diagonal(correlations, 1.0)
    return merge_clusters(correlations)


def _compute_noise_likelihood(blocks: FloatArray, seed: int) -> float:
    """Return the log-likelihood of the best cluster after shuffling each column independently."""
    shuffled = np.random.default_rng(seed).permuted(blocks, axis=0)
    shifts, scales = np.empty((2, 1, shuffled.shape[1]))
    return float(_cluster_blocks(normalize_returns(shuffled, shifts, scales, True))[1].max())
