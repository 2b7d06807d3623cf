"""Track each crash warning until its outcome is known, and count the track record."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from comove_detectors.arrays import IndexArray
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.prior import PHASES, Phase
from comove_detectors.state import Stateful, state_field

# A block's period, its index within the period, and the log of the market index.
type _BlockLevel = tuple[int, int, float]


@dataclass(slots=True)
class CrashWarning:
    """One episode of `CrashPrecursor`, with the crash definition under which it fired.

    Attributes:
        block_count: The number of blocks since it fired.
        period: The number of periods since it fired. Sessions vary in length, so a horizon ends
            `horizon_periods` later, at the same `block_index` within the period.
        highs: The `period`, `block_index` and log index of the active blocks of the last horizon
            that no later active block exceeds. The first is the highest.
        max_log_fall: The largest fall from an active block within one horizon.
        has_outcome: Whether that fall reached `depth`, or one horizon passed after the last
            active block.
        first_block: The same values for its first block, until that block's horizon has ended.
        has_first_crashed: Whether a crash followed the first block.
    """

    fired_at: int
    phase: Phase
    depth: float
    horizon: int
    horizon_periods: int
    period_blocks: int
    horizon_text: str
    block_index: int
    highs: list[_BlockLevel]
    first_block: _BlockLevel | None
    has_first_crashed: bool = False
    is_active: bool = True
    has_outcome: bool = False
    block_count: int = 0
    period: int = 0
    max_log_fall: float = 0.0

    @property
    def log_depth(self) -> float:
        return -math.log1p(-self.depth)

    @property
    def has_crashed(self) -> bool:
        return self.max_log_fall >= self.log_depth

    @property
    def fall(self) -> float:
        return -math.expm1(-self.max_log_fall)

    def record_block(self, features: RiskFeatures) -> None:
        self._advance_position(features)
        log_index, start = (
            features.log_index,
            (self.period - self.horizon_periods, self.block_index),
        )
        while self.highs and _get_position(self.highs[0]) < start:
            del self.highs[0]
        if self.highs:
            self.max_log_fall = max(self.max_log_fall, self.highs[0][2] - log_index)
            if _get_position(self.highs[0]) == start:
                del self.highs[0]
        if self.first_block:
            position = _get_position(self.first_block)
            has_fallen = self.first_block[2] - log_index >= self.log_depth
            self.has_first_crashed |= has_fallen and position >= start
            if position <= start:
                self.first_block = None
        if self.is_active:
            while self.highs and self.highs[-1][2] <= log_index:
                self.highs.pop()
            self.highs.append((self.period, self.block_index, log_index))

    def _advance_position(self, features: RiskFeatures) -> None:
        self.block_count += 1
        self.block_index += 1
        # The market's type of period can have changed since the warning fired.
        uses_sessions = min(self.period_blocks, features.crash_definition.period_blocks) > 1
        if features.starts_period if uses_sessions else self.block_index >= self.period_blocks:
            self.period, self.block_index = self.period + 1, 0


class OutcomeTracker(Stateful):
    """Track the warnings that are active, or whose outcome or track record is still unknown.

    A warning's outcome is a crash if one follows any block at which it was active. The track record
    considers only the block at which it fired, so that it is comparable with a base rate.
    """

    # The number of warnings, indexed by phase and by whether a crash followed the first block.
    record_counts: IndexArray = state_field(np.zeros((len(PHASES), 2), np.int64))
    # The index of the latest block within its period.
    block_index: int = state_field(0)

    def __init__(self) -> None:
        self._warnings: list[CrashWarning] = []

    @property
    def active_warning(self) -> CrashWarning | None:
        return self._warnings[-1] if self._warnings and self._warnings[-1].is_active else None

    def update(self, features: RiskFeatures, is_firing: bool) -> list[CrashWarning]:
        """Process a block, and return the warnings whose outcome became known with it."""
        if active_warning := self.active_warning:
            active_warning.is_active = is_firing
        self.block_index = 0 if features.starts_period else self.block_index + 1
        decided_warnings = []
        for warning in self._warnings:
            was_pending = warning.first_block is not None
            warning.record_block(features)
            if was_pending and warning.first_block is None:
                self.record_counts[PHASES.index(warning.phase), int(warning.has_first_crashed)] += 1
            if not warning.has_outcome and (warning.has_crashed or not warning.highs):
                warning.has_outcome = True
                decided_warnings.append(warning)
        self._warnings = [warning for warning in self._warnings if warning.highs]
        if is_firing and not active_warning:
            self._warnings.append(_create_warning(features, self.block_index))
        return decided_warnings

    def count_warnings(self, phase: Phase) -> tuple[int, int]:
        """Return the number of warnings that fired in `phase`, and how many a crash followed."""
        counts = self.record_counts[PHASES.index(phase)]
        return int(counts.sum()), int(counts[1])

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"warnings": list(map(asdict, self._warnings))}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._warnings = [CrashWarning(**fields) for fields in state["warnings"]]


def _create_warning(features: RiskFeatures, block_index: int) -> CrashWarning:
    definition, level = features.crash_definition, (0, block_index, features.log_index)
    return CrashWarning(
        fired_at=features.end,
        phase=features.phase,
        depth=definition.depth,
        horizon=definition.horizon,
        horizon_text=definition.horizon_text,
        horizon_periods=definition.horizon_periods,
        period_blocks=definition.period_blocks,
        block_index=block_index,
        highs=[level],
        first_block=level,
    )


def _get_position(level: _BlockLevel) -> tuple[int, int]:
    return level[0], level[1]
