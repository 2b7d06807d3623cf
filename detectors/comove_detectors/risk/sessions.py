"""Infer a market's trading hours from the times of its blocks."""

import math
from statistics import median_high

from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import Stateful, state_field

HISTORY_DAYS = 15
# A market whose median day has blocks in a smaller share of the day has sessions.
MIN_CONTINUOUS_SHARE = 0.8
MIN_OVERNIGHT_GAP = 4 * HOUR
DEFAULT_SESSION_LENGTH = 13 * HOUR // 2


class SessionEstimator(Stateful):
    """Count the blocks of each UTC day, to estimate whether and for how long the market is open."""

    daily_block_counts: list[int] = state_field([])
    current_day_block_count: int = state_field(0)
    last_end: int | None = state_field(None)
    has_crossed_midnight: bool = state_field(False)
    consecutive_open_days: int = state_field(0)
    # The end of the current session's first block. A session can cross midnight UTC.
    session_start: int | None = state_field(None)
    current_session_block_count: int = state_field(0)

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings

    @property
    def closes_on_weekends(self) -> bool:
        """False once the market has been open on `HISTORY_DAYS` consecutive days."""
        return self.consecutive_open_days < HISTORY_DAYS

    @property
    def session_blocks(self) -> int | None:
        """The number of blocks in a trading day, or None if the market never closes."""
        has_sessions, block_length = self._settings.has_sessions, self._settings.block_length
        if self._settings.is_daily:
            return 1
        if has_sessions is False:
            return None
        if not self.daily_block_counts:
            return math.ceil(DEFAULT_SESSION_LENGTH / block_length) if has_sessions else None
        median_count = median_high(self.daily_block_counts)
        is_partial_day = median_count < MIN_CONTINUOUS_SHARE * (DAY // block_length)
        return median_count if has_sessions or is_partial_day else None

    def record_block(self, end: int) -> None:
        """Record the end of a block that has at least one price."""
        if self.last_end is not None and (end - 1) // DAY != (self.last_end - 1) // DAY:
            self._start_day(end - self.last_end)
        if (
            self.last_end is None
            or self.session_start is None
            or self._is_overnight_gap(end - self.last_end)
            or end - self.session_start >= DAY
        ):
            self.session_start, self.current_session_block_count = end, 0
        self.current_session_block_count += 1
        self.current_day_block_count += 1
        self.last_end = end

    def _is_overnight_gap(self, time_since_last_block: int) -> bool:
        return time_since_last_block >= self._settings.block_length + MIN_OVERNIGHT_GAP

    def _start_day(self, time_since_last_block: int) -> None:
        # The first day may be incomplete, so it counts only if an overnight gap follows it.
        if self.has_crossed_midnight or self._is_overnight_gap(time_since_last_block):
            retained_counts = self.daily_block_counts[1 - HISTORY_DAYS :]
            self.daily_block_counts = [*retained_counts, self.current_day_block_count]
        self.current_day_block_count, self.has_crossed_midnight = 0, True
        is_next_day = time_since_last_block < 2 * DAY
        self.consecutive_open_days = self.consecutive_open_days + 1 if is_next_day else 0
