"""Block grids aligned to an exchange's trading sessions."""

import difflib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import exchange_calendars
lazy import pandas as pd

from comove_streams.block_grid import MARKET_CLOSED, BlockGrid, PriceRule
from comove_streams.errors import InputError
from comove_streams.times import DAY, MAX_TIMESTAMP, MIN_TIMESTAMP, SECOND, format_time

type _Timestamps = NDArray[np.int64]
# Opens, closes and UTC offsets of trading intervals.
type _Intervals = tuple[_Timestamps, _Timestamps, _Timestamps]

_MEAN_YEAR = 31_556_952 * SECOND
_MIN_YEAR, _MAX_YEAR = 1950, 2060


def create_grid(length: int, rule: PriceRule = "last", calendar: str | None = None) -> BlockGrid:
    """Return a `SessionGrid` for `calendar`, or a continuous grid if there is none."""
    if calendar:
        return SessionGrid(length, rule, calendar)
    if rule == "rmt":
        raise InputError("the price rule rmt requires trading sessions; add --calendar, as XNYS")
    return BlockGrid(length, rule)


@dataclass(frozen=True, slots=True)
class _Schedule:
    """Sessions by date, and the trading intervals that result from splitting them at breaks.

    Every array starts with a `MIN_TIMESTAMP` sentinel, so that every time has a preceding entry.
    """

    dates: _Timestamps
    session_opens: _Timestamps
    session_closes: _Timestamps
    interval_opens: _Timestamps
    interval_closes: _Timestamps
    utc_offsets: _Timestamps


class SessionGrid(BlockGrid):
    """Blocks in the exchange's local time, truncated at the open, the lunch break and the close.

    A daily block is one session. The rule `rmt` is `nearest` without the block ends within half a
    block of an open or close. With hourly blocks in New York, the ends are 10:00 to 15:00.
    """

    calendar: str

    def __init__(self, length: int, rule: PriceRule, calendar: str) -> None:
        super().__init__(length, "last" if length >= DAY else rule)
        self.calendar = _resolve_calendar_name(calendar)
        self._is_daily = length >= DAY
        self._is_interior_only = rule == "rmt" and not self._is_daily
        self._loaded_years = range(0)

    @property
    def timezone(self) -> str:
        return str(_get_calendar_class(self.calendar).tz)

    def get_block_ends(self, times: _Timestamps) -> _Timestamps:
        opens, closes, offsets = self._find_preceding_intervals(times)
        if self._is_daily:
            return np.where(times < closes, closes, MARKET_CLOSED)
        if self._is_interior_only:
            ends = super().get_block_ends(times + offsets) - offsets
            has_block = (opens <= ends - self.lookahead) & (ends + self.lookahead <= closes)
            return np.where(has_block, ends, MARKET_CLOSED)
        starts = (times + offsets) // self.length * self.length - offsets
        ends, has_block = np.minimum(starts + self.length, closes), times < closes
        if self.lookahead:
            ends = np.where((starts > opens) & (times - starts < ends - times), starts, ends)
            has_block &= ends - times <= self.lookahead
        return np.where(has_block, ends, MARKET_CLOSED)

    def get_next_end(self, time: int) -> int:
        opens, closes, offsets = self._load_intervals(np.array([time]))
        margin = self.lookahead if self._is_interior_only else 0
        for index in range(int(np.searchsorted(closes, time, side="right")), len(closes)):
            close, offset = int(closes[index]), int(offsets[index])
            earliest = max(time, int(opens[index]) + max(margin - 1, 0))
            end = close if self._is_daily else super().get_next_end(earliest + offset) - offset
            if not margin or end + margin <= close:
                return min(end, close)
        raise InputError(
            f"the calendar {self.calendar} has no block after {format_time(time)}; "
            "upgrade exchange_calendars, or under the rule rmt use a shorter block"
        )

    def get_start(self, end: int) -> int:
        opens, _, offsets = self._find_preceding_intervals(np.array([end - 1]))
        open_time, offset = int(opens[0]), int(offsets[0])
        if self._is_daily:
            return open_time
        return max(open_time, (end - 1 + offset) // self.length * self.length - offset)

    def find_interval_starts(self, ends: _Timestamps) -> NDArray[np.bool_]:
        if self._is_daily or self._is_interior_only:
            return super().find_interval_starts(ends)
        opens, _, offsets = self._find_preceding_intervals(ends - 1)
        starts = (ends - 1 + offsets) // self.length * self.length - offsets
        return np.asarray(starts <= opens)

    def is_open(self, time: int) -> bool:
        """Return whether the exchange is trading, even if `time` belongs to no block."""
        schedule = self._load_schedule(np.array([time]))
        index = _find_preceding_indices(schedule.interval_opens, time)
        return bool(time < schedule.interval_closes[index])

    def get_bar_ends(self, starts: _Timestamps, length: int) -> _Timestamps:
        """Return the end of each bar, truncated at the close. A daily bar spans one session.

        The start of a daily bar is midnight UTC of its trading date. A bar entirely outside the
        sessions gets an end that is outside them too.
        """
        schedule = self._load_schedule(starts)
        if length < DAY:
            indices = _find_preceding_indices(schedule.interval_opens, starts + length - 1)
            closes = schedule.interval_closes[indices]
            return np.where(closes > starts, np.minimum(starts + length, closes), starts + length)
        indices = _find_preceding_indices(schedule.dates, starts)
        closes = schedule.session_closes[indices]
        return np.where(schedule.dates[indices] == starts, closes, MIN_TIMESTAMP)

    def is_covered(self, times: _Timestamps) -> NDArray[np.bool_]:
        """Return whether each time is in the years for which the calendar lists holidays."""
        first_date, last_date = _get_calendar_bounds(self.calendar)
        return (first_date <= times) & (times < last_date + DAY)

    def _find_preceding_intervals(self, times: _Timestamps) -> _Intervals:
        """Return the last interval that opens at or before each time."""
        opens, closes, offsets = self._load_intervals(times)
        indices = _find_preceding_indices(opens, times)
        return opens[indices], closes[indices], offsets[indices]

    def _load_intervals(self, times: _Timestamps) -> _Intervals:
        schedule = self._load_schedule(times)
        if self._is_daily:
            return schedule.session_opens, schedule.session_closes, np.zeros_like(schedule.dates)
        return schedule.interval_opens, schedule.interval_closes, schedule.utc_offsets

    def _load_schedule(self, times: _Timestamps) -> _Schedule:
        """Return a schedule for `times`. Building is slow, so only the decades in use are built."""
        years = 1970 + times // _MEAN_YEAR
        # An outlier timestamp must not trigger building a century of sessions.
        years = years[(years != 1970) & (years > _MIN_YEAR) & (years < _MAX_YEAR)]
        if len(years):
            required = [int(years.min()) - 1, int(years.max()) + 1, *self._loaded_years]
            self._loaded_years = range(min(required) // 10 * 10, max(required) // 10 * 10 + 10)
        return _build_schedule(self.calendar, self._loaded_years)


def _find_preceding_indices(sorted_times: _Timestamps, times: _Timestamps | int) -> Any:
    """Return the index of the last of `sorted_times` at or before each time."""
    return np.maximum(np.searchsorted(sorted_times, times, side="right") - 1, 0)


def _convert_to_local(times: _Timestamps, timezone: str) -> _Timestamps:
    utc_times = pd.DatetimeIndex(times.view("datetime64[ns]"), tz="UTC")
    return np.asarray(utc_times.tz_convert(timezone).tz_localize(None).asi8)


def _resolve_calendar_name(name: str) -> str:
    """Return the canonical name for a calendar name or alias in any letter case."""
    known_names = {known.upper(): known for known in exchange_calendars.get_calendar_names()}
    if name.upper() not in known_names:
        suggestion = known_names[difflib.get_close_matches(name.upper(), known_names, 1, 0)[0]]
        raise InputError(f"{name!r} is not a known calendar; did you mean {suggestion}?")
    return str(exchange_calendars.resolve_alias(known_names[name.upper()]))


@cache
def _get_calendar_class(name: str) -> Any:
    return type(exchange_calendars.get_calendar(name))


def _get_calendar_bounds(name: str) -> tuple[int, int]:
    calendar_class = _get_calendar_class(name)
    first, last = calendar_class.bound_min(), calendar_class.bound_max()
    return first.value if first else MIN_TIMESTAMP, last.value if last else MAX_TIMESTAMP


@cache
def _build_schedule(name: str, years: range) -> _Schedule:
    first_date, last_date = _get_calendar_bounds(name)
    if years:
        first_date = max(first_date, pd.Timestamp(years[0], 1, 1).value)
        last_date = min(last_date, pd.Timestamp(years[-1], 12, 31).value)
    if not years or first_date >= last_date:
        return _Schedule(*np.full((6, 1), MIN_TIMESTAMP))
    calendar_class = _get_calendar_class(name)
    calendar = calendar_class(start=pd.Timestamp(first_date), end=pd.Timestamp(last_date))
    opens, closes = calendar.opens_nanos, calendar.closes_nanos
    break_starts, break_ends = calendar.break_starts_nanos, calendar.break_ends_nanos
    # A half day may close before its lunch break, and a late start may open after it.
    has_break = (opens < break_starts) & (break_ends < closes)
    break_starts = np.where(has_break, break_starts, closes)
    break_ends = np.where(has_break, break_ends, closes)
    intervals = np.column_stack([opens, break_starts, break_ends, closes]).reshape(-1, 2)
    interval_opens, interval_closes = intervals[intervals[:, 0] < intervals[:, 1]].T.copy()
    offsets = _convert_to_local(interval_opens, str(calendar.tz)) - interval_opens
    columns = (calendar.sessions_nanos, opens, closes, interval_opens, interval_closes, offsets)
    return _Schedule(*(np.r_[MIN_TIMESTAMP, column] for column in columns))
