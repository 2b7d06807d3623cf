"""`MarketFalling`: report a fast fall of the index, or a slow one that has become a crash."""

import math
from typing import Any, NamedTuple

from msgspec import Struct

from comove_detectors.hysteresis import AlertTransition
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.settings import HOUR
from comove_detectors.text import format_block_time

MARKET_FALLING = "MarketFalling"
FALL_ESCALATION = "FallEscalation"

LOOKBACK = 6 * HOUR
# Half of the default crash depth, for markets with sessions and for continuous ones.
SESSION_MARKET_THRESHOLD = 0.04
CONTINUOUS_MARKET_THRESHOLD = 0.075
# The alert can resolve when the fall within `LOOKBACK` is below this fraction of the threshold.
RESOLVE_RATIO = 0.5


class FallCriteria(NamedTuple):
    """`threshold` is the fractional fall within `LOOKBACK` that fires the alert."""

    threshold: float
    crash: CrashDefinition
    is_daily: bool


class IndexLevel(Struct, frozen=True, array_like=True):
    """The log index at `time`. A sliding window drops it once it has passed `position`."""

    value: float
    time: int
    position: int = 0


class _Episode(Struct):
    fired_at: int
    high: IndexLevel
    low: IndexLevel
    reported_fall: float


class FallTrigger(Struct):
    """The state of `MarketFalling`. Its fields are stored as JSON.

    Attributes:
        recent_highs: The decreasing maxima of the last `LOOKBACK`, positioned by time.
        horizon_highs: Those of the closes of the last crash horizon, positioned by block number.
        reported_crash_level: The log index at the last report of the current crash, if any.
    """

    last_close: IndexLevel | None = None
    block_count: int = 0
    recent_highs: list[IndexLevel] = []
    horizon_highs: list[IndexLevel] = []
    reported_crash_level: float | None = None
    episode: _Episode | None = None

    def update(
        self, time: int, value: float, is_close: bool, criteria: FallCriteria
    ) -> AlertTransition | None:
        """Process the log index `value` of a closed block, or of the open one."""
        level = IndexLevel(value, time, time)
        if is_close:
            if self.last_close:
                # A close is the level until the next one, so a night or an outage is included.
                _push_level(
                    self.recent_highs, IndexLevel(self.last_close.value, self.last_close.time, time)
                )
            self.last_close, self.block_count = level, self.block_count + 1
            _push_level(self.horizon_highs, IndexLevel(value, time, self.block_count))
        _push_level(self.recent_highs, level)
        recent_high = _get_high(self.recent_highs, time - LOOKBACK, self.last_close or level)
        horizon_start = self.block_count - criteria.crash.horizon - is_close
        horizon_high = _get_high(self.horizon_highs, horizon_start, recent_high)
        horizon_fall = _compute_fall(horizon_high, level)
        if horizon_fall < criteria.crash.calm_threshold:
            self.reported_crash_level = None
        is_crash = horizon_fall >= max(criteria.crash.depth, criteria.threshold)
        report = _FallReport(level, horizon_high if is_crash else None, criteria)
        if self.episode:
            transition = self._update_episode(self.episode, recent_high, report)
        else:
            transition = self._start_episode(recent_high, report)
        if is_crash and transition and transition.status != "resolved":
            self.reported_crash_level = value
        return transition

    def _start_episode(
        self, recent_high: IndexLevel, report: _FallReport
    ) -> AlertTransition | None:
        level, threshold = report.level, report.criteria.threshold
        reported_level = self.reported_crash_level
        if _compute_fall(recent_high, level) >= threshold:
            high = recent_high
        elif report.crash_high and (
            reported_level is None or -math.expm1(level.value - reported_level) >= threshold
        ):
            high = report.crash_high
        else:
            return None
        fall = _compute_fall(high, level)
        self.episode = _Episode(level.time, high, level, fall)
        summary, evidence = report.explain_fall(high, "The market has fallen")
        title = f"Market down {fall:.1%}"
        return AlertTransition(MARKET_FALLING, "firing", level.time, summary, evidence, title)

    def _update_episode(
        self, episode: _Episode, recent_high: IndexLevel, report: _FallReport
    ) -> AlertTransition | None:
        level, threshold = report.level, report.criteria.threshold
        if level.value < episode.low.value:
            episode.low = level
        fall = _compute_fall(episode.high, level)
        is_new_crash = report.crash_high is not None and self.reported_crash_level is None
        if fall >= episode.reported_fall + threshold or (
            is_new_crash and fall > episode.reported_fall
        ):
            episode.reported_fall = fall
            summary, evidence = report.explain_fall(episode.high, "The fall has deepened to")
            title = f"Market now down {fall:.1%}"
            return AlertTransition(
                FALL_ESCALATION, "notice", level.time, summary, evidence, title, severity="critical"
            )
        has_recovered = fall < RESOLVE_RATIO * threshold
        if _compute_fall(recent_high, level) >= RESOLVE_RATIO * threshold or not (
            has_recovered or level.time - episode.low.time >= LOOKBACK
        ):
            return None
        self.episode = None
        return report.create_resolution(episode, has_recovered)


class _FallReport(NamedTuple):
    """The inputs of a message. `crash_high` is the horizon's high, if the fall is a crash."""

    level: IndexLevel
    crash_high: IndexLevel | None
    criteria: FallCriteria

    def explain_fall(self, high: IndexLevel, opening: str) -> tuple[str, dict[str, Any]]:
        fall = _compute_fall(high, self.level)
        summary = f"{opening} {fall:.1%} since {self._format_time(high)}."
        if crash_high := self.crash_high:
            if crash_high.value > high.value:
                crash_fall = _compute_fall(crash_high, self.level)
                summary += f" It is down {crash_fall:.1%} since {self._format_time(crash_high)}."
            summary += f" That is a crash: {self.criteria.crash}."
        summary += " This reports what has happened; it is not a forecast."
        threshold = self.criteria.threshold
        return summary, {"fall": round(fall, 6), "threshold": threshold, "crash": bool(crash_high)}

    def create_resolution(self, episode: _Episode, has_recovered: bool) -> AlertTransition:
        fall = _compute_fall(episode.high, self.level)
        deepest_fall = _compute_fall(episode.high, episode.low)
        high_time, low_time = self._format_time(episode.high), self._format_time(episode.low)
        if has_recovered:
            title = f"Market recovered from a fall of {deepest_fall:.1%}"
            position = f"{fall:.1%} below" if fall else "at or above"
            summary = f"The market has recovered: it is {position} its level of {high_time}."
        else:
            title = f"Market still down {fall:.1%}"
            summary = (
                f"The market is still {fall:.1%} below its level of {high_time}, but has made no "
                f"new low since {low_time}."
            )
        summary += f" At its lowest it was down {deepest_fall:.1%}."
        evidence = {"fall": round(fall, 6), "deepest_fall": round(deepest_fall, 6)}
        return AlertTransition(
            MARKET_FALLING, "resolved", episode.fired_at, summary, evidence, title
        )

    def _format_time(self, level: IndexLevel) -> str:
        return format_block_time(level.time, self.criteria.is_daily)


def get_default_threshold(crash: CrashDefinition) -> float:
    """Return the fall at which `MarketFalling` fires unless `falling` is set."""
    return SESSION_MARKET_THRESHOLD if crash.has_sessions else CONTINUOUS_MARKET_THRESHOLD


def _compute_fall(high: IndexLevel, level: IndexLevel) -> float:
    return max(0.0, -math.expm1(level.value - high.value))


def _push_level(highs: list[IndexLevel], level: IndexLevel) -> None:
    while highs and highs[-1].value <= level.value:
        highs.pop()
    highs.append(level)


def _get_high(highs: list[IndexLevel], start: int, minimum: IndexLevel) -> IndexLevel:
    """Drop the `highs` up to the position `start`. Return their maximum, or `minimum` if higher."""
    while highs and highs[0].position <= start:
        del highs[0]
    return highs[0] if highs and highs[0].value > minimum.value else minimum
