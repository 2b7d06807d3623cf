"""Assign each daily bar to its trading date, for any timestamp convention."""

import numpy as np
from numpy.typing import NDArray

from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from comove_streams.trade_table import find_unique_times

type _Times = NDArray[np.int64]

_SLOT = 15 * MINUTE
_SLOTS_PER_HOUR, _SLOTS_PER_DAY = HOUR // _SLOT, DAY // _SLOT
# Vendors record the midnight snapshot with a delay.
_SNAPSHOT_DELAY = 10 * MINUTE
# A bar that starts at this time or later may belong to the next date: in UTC the easternmost
# local midnight is at 11:00, and in local time overnight sessions open at 17:00.
_MIN_EVE_TIME_UTC, _MIN_EVE_TIME_LOCAL = 11 * HOUR, 17 * HOUR
# No stock exchange closes this late in UTC.
_CERTAIN_EVE_TIME = 22 * HOUR
_EPOCH_WEEKDAY = 3


class TradingDateResolver:
    """Map the timestamps of one table's daily bars to dates.

    The date is the one in local time, unless the weekdays contradict it: bars at 15:00 from Sunday
    to Thursday are Tokyo's midnights in UTC, and bars from Tuesday to Saturday have end timestamps.
    `is_at_close` means that timestamps are ends, and `is_certain` that the user set this.
    """

    def __init__(self, is_at_close: bool, is_certain: bool) -> None:
        self._is_at_close = is_at_close
        self._is_certain = is_certain
        self._slots = np.empty(0, np.int64)

    def add_evidence(self, local_times: _Times) -> None:
        """Record the weekday and time of day of the timestamps that follow a schedule."""
        slots, is_scheduled = self._find_slots(find_unique_times(local_times))
        self._slots = np.union1d(self._slots, slots[is_scheduled])

    def resolve_dates(self, local_times: _Times, is_utc: NDArray[np.bool_]) -> _Times:
        """Return the midnight that starts each trading date. `is_utc` marks an unknown zone."""
        if not self._is_at_close and not (local_times % DAY).any():
            return local_times
        monday, _, _, _, friday, saturday, sunday = self._count_weekdays()
        slot_times = np.arange(_SLOTS_PER_DAY) * _SLOT
        is_after_date = (slot_times < _MIN_EVE_TIME_UTC) & (saturday > 1) & (monday == 0)
        is_before_date = (4 * (saturday + sunday) > friday) | (
            (friday == 0) & (slot_times >= _CERTAIN_EVE_TIME)
        )
        if self._is_at_close:
            # Midnights from Monday to Friday are dates.
            is_after_date[0] = self._is_certain or saturday[0] + sunday[0] > 0
            is_before_date[:] = False
        else:
            is_after_date[0] = False
        slots, is_scheduled = self._find_slots(local_times)
        slots %= _SLOTS_PER_DAY
        dates, times_of_day = np.divmod(local_times, DAY)
        # 23:59:59 is in the slot of the next midnight, but is already on the date that it ends.
        dates -= is_scheduled & is_after_date[slots] & (times_of_day < _MIN_EVE_TIME_UTC)
        is_eve = times_of_day >= np.where(is_utc, _MIN_EVE_TIME_UTC, _MIN_EVE_TIME_LOCAL)
        dates += is_eve & (times_of_day % _SLOT == 0) & is_before_date[slots]
        return dates * DAY

    def _find_slots(self, local_times: _Times) -> tuple[_Times, NDArray[np.bool_]]:
        """Return the index of each 15-minute slot, and whether the time is at its start."""
        slots, remainders = np.divmod(local_times + SECOND, _SLOT)
        is_snapshot = (slots % _SLOTS_PER_DAY == 0) & (remainders < _SNAPSHOT_DELAY)
        return slots, (remainders <= SECOND) | (is_snapshot & self._is_at_close)

    def _count_weekdays(self) -> NDArray[np.int64]:
        """Return the number of dates, by weekday and by slot of the day."""
        week_slots = (self._slots + _EPOCH_WEEKDAY * _SLOTS_PER_DAY) % (7 * _SLOTS_PER_DAY)
        counts = np.bincount(week_slots, minlength=7 * _SLOTS_PER_DAY).reshape(7, -1)
        # A time with under a week of dates may have just moved by an hour, for daylight saving.
        padded = np.pad(counts, [(0, 0), (_SLOTS_PER_HOUR, _SLOTS_PER_HOUR)])
        pooled = counts + padded[:, :_SLOTS_PER_DAY] + padded[:, -_SLOTS_PER_DAY:]
        return np.where(counts.sum(axis=0) >= 5, counts, pooled)
