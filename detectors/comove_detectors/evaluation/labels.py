"""Label the blocks that a crash followed, and select the blocks to score."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.settings import HOUR

# This share of the history is not scored, because the baselines also need a warm-up.
UNSCORED_SHARE = 0.15
# An index of a market's first few symbols is not representative. The history starts when it has
# BROAD_MARKET_SIZE symbols, provided that it has that many in MIN_BROAD_SHARE of its blocks.
BROAD_MARKET_SIZE = 20
MIN_BROAD_SHARE = 0.25
# The tail is this share of the index's moves over TAIL_DURATION, or over one block if it is longer.
TAIL_SHARE = 0.01
TAIL_DURATION = 6 * HOUR


@dataclass(frozen=True, slots=True)
class CrashEpisode:
    """One crash. Indices count from the first scored block, and may exceed the last scored one.

    Attributes:
        preceding_indices: The blocks that the crash followed within the horizon.
        calm_indices: Those of `preceding_indices` that are in the calm phase.
        peak_index: The block from which the market index falls.
        threshold_index: The block at which the fall from the peak reaches the crash depth.
        trough_index: The block at which the market index is lowest.
    """

    preceding_indices: IndexArray
    calm_indices: IndexArray
    peak_index: int
    threshold_index: int
    trough_index: int


@dataclass(frozen=True, slots=True)
class CrashLabels:
    """The ground truth for the scored blocks of a trace.

    Attributes:
        start_index: The trace's first block that counts as history.
        scored_slice: Selects the scored blocks from the trace's blocks.
        ends: The block ends, from the first scored block to the end of the trace.
        log_index: The log of the market index, for the same blocks as `ends`.
        precedes_crash: For each scored block, whether a crash followed within the horizon.
        is_calm: For each scored block, whether it is in the calm phase.
        tail_blocks: The length of a move in `find_tail_indices`, at most one horizon.
    """

    crash_definition: CrashDefinition
    start_index: int
    scored_slice: slice
    ends: IndexArray
    log_index: FloatArray
    precedes_crash: BoolArray
    is_calm: BoolArray
    tail_blocks: int = 1

    def find_tail_indices(self) -> IndexArray:
        """Return the scored blocks after which the index made one of its worst moves."""
        count = len(self.precedes_crash)
        moves = self.log_index[self.tail_blocks :][:count] - self.log_index[:count]
        return np.flatnonzero(moves <= np.quantile(moves, TAIL_SHARE))

    def find_episodes(self) -> list[CrashEpisode]:
        """Group the labeled blocks into crashes, split at gaps of more than one horizon."""
        indices = np.flatnonzero(self.precedes_crash)
        split_indices = np.flatnonzero(np.diff(indices) > self.crash_definition.horizon) + 1
        groups = np.split(indices, split_indices)
        return [self._build_episode(group) for group in groups if len(group)]

    def count_blocks_to_crash(self, index: int) -> int:
        """Count the blocks from the labeled block `index` until the fall reaches the depth."""
        levels = self.log_index[index : index + self.crash_definition.horizon + 1]
        return int(np.argmax(levels[0] - levels >= self.crash_definition.log_depth))

    def get_first_leg_indices(self, episode: CrashEpisode) -> IndexArray:
        """Return the episode's calm blocks before the fall first reached the crash depth."""
        first_index = int(episode.preceding_indices[0])
        end_index = first_index + self.count_blocks_to_crash(first_index)
        return episode.calm_indices[episode.calm_indices < end_index]

    def _build_episode(self, indices: IndexArray) -> CrashEpisode:
        peak_index = int(indices[self.log_index[indices].argmax()])
        levels = self.log_index[peak_index : indices[-1] + self.crash_definition.horizon + 1]
        return CrashEpisode(
            preceding_indices=indices,
            calm_indices=indices[self.is_calm[indices]],
            peak_index=peak_index,
            threshold_index=peak_index + self.count_blocks_to_crash(peak_index),
            trough_index=peak_index + int(levels.argmin()),
        )


def compute_worst_moves(log_index: FloatArray, horizon: int) -> FloatArray:
    """Return the lowest log move after each block whose whole `horizon` is within `log_index`."""
    minimums = minimum_filter1d(log_index, horizon, origin=-(horizon // 2))
    count = max(0, len(log_index) - horizon)
    moves: FloatArray = minimums[1 : count + 1] - log_index[:count]
    return moves


def label_crashes(log_index: FloatArray, definition: CrashDefinition) -> BoolArray:
    """Return whether a crash follows each block whose whole horizon is within `log_index`."""
    return compute_worst_moves(log_index, definition.horizon) <= -definition.log_depth


def compute_labels(trace: PipelineTrace) -> CrashLabels:
    """Label the blocks of `trace`, which must have at least one."""
    definition = trace.crash_definition
    is_broad = trace.symbol_counts >= BROAD_MARKET_SIZE
    block_count = len(is_broad)
    start_index = int(is_broad.argmax()) if is_broad.mean() >= MIN_BROAD_SHARE else 0
    # Scoring the warm-up would credit every signal for crashes that merely occurred after it.
    warm_up_count = sum(not features.is_warmed_up for features in trace.risk_features)
    first_index = max(
        start_index + int(UNSCORED_SHARE * (block_count - start_index)),
        min(warm_up_count, block_count - 1),
    )
    rows = trace.risk_features[first_index:]
    log_index = np.array([features.log_index for features in rows])
    precedes_crash = label_crashes(log_index, definition)
    scored_count = len(precedes_crash)
    return CrashLabels(
        crash_definition=definition,
        start_index=start_index,
        scored_slice=slice(first_index, first_index + scored_count),
        ends=np.array([features.end for features in rows]),
        log_index=log_index,
        precedes_crash=precedes_crash,
        is_calm=np.array([features.phase == "calm" for features in rows])[:scored_count],
        tail_blocks=min(max(1, TAIL_DURATION // rows[0].block_length), definition.horizon),
    )
