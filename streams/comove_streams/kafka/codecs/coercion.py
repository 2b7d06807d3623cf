"""Coerce columns of loosely typed values to arrays, with a sentinel for each invalid value."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comove_streams.time_conversion import convert_local_datetime, infer_epoch_units
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, datetime_to_timestamp
from comove_streams.types import NO_ID

MAX_SYMBOL_LENGTH = 128
INVALID_TIME = MIN_TIMESTAMP
# Marks a local time that a change of the UTC offset repeats or skips.
CLOCK_CHANGE_TIME = MIN_TIMESTAMP + 1

# The group captures the nanosecond digits, which `datetime` discards.
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6}(\d{0,3})\d*)?)?[-+Z\d:]*")


@dataclass(frozen=True, slots=True)
class DictionaryColumn:
    """A column stored as `indices` into its distinct `values`."""

    values: Sequence[Any]
    indices: NDArray[np.int32]

    def build_mask(self, predicate: Callable[[Any], bool]) -> NDArray[np.bool_]:
        """Mark the rows whose value satisfies `predicate`."""
        matches = np.array(list(map(predicate, self.values)), bool)
        return matches[self.indices] if matches.any() else np.zeros(len(self.indices), bool)


class DictionaryEncoder:
    """Numbers distinct values in the order in which they first occur."""

    def __init__(self) -> None:
        self._index_by_value: defaultdict[Any, int] = defaultdict(itertools.count().__next__)

    def encode_values(self, values: Sequence[Any]) -> NDArray[np.int32]:
        return np.fromiter(map(self._index_by_value.__getitem__, values), np.int32, len(values))

    def create_column(self, indices: NDArray[np.int32]) -> DictionaryColumn:
        return DictionaryColumn(list(self._index_by_value), indices)


type FieldColumn = list[Any] | NDArray[Any] | DictionaryColumn


def to_list(column: FieldColumn) -> list[Any]:
    if isinstance(column, DictionaryColumn):
        return [column.values[index] for index in column.indices.tolist()]
    return column if isinstance(column, list) else column.tolist()


def coerce_symbols(column: FieldColumn) -> DictionaryColumn:
    """Coerce values to symbols. An invalid value becomes None."""
    if not isinstance(column, DictionaryColumn):
        values = to_list(column)
        if set(map(type, values)) != {str}:
            values = list(map(_coerce_symbol, values))
        encoder = DictionaryEncoder()
        column = encoder.create_column(encoder.encode_values(values))
    return DictionaryColumn(list(map(_coerce_symbol, column.values)), column.indices)


def coerce_floats(column: FieldColumn) -> NDArray[np.float64]:
    """Coerce values to floats. An invalid value becomes NaN."""
    if (numbers := _to_numeric_array(column, {int, float})) is not None:
        return numbers.astype(np.float64, copy=False)
    return np.array(list(map(_coerce_float, to_list(column))), np.float64)


def coerce_ids(column: FieldColumn) -> NDArray[np.int64]:
    """Coerce values to trade ids. Anything but a non-negative integer becomes `NO_ID`."""
    if isinstance(column, DictionaryColumn):
        ids = coerce_ids(list(column.values))
        return np.full(len(column.indices), ids[0]) if len(ids) == 1 else ids[column.indices]
    if (integers := _to_numeric_array(column, {int})) is not None and integers.dtype.kind in "iu":
        return np.maximum(integers.astype(np.int64, copy=False), NO_ID)
    if (values := to_list(column)).count(None) == len(values):
        return np.full(len(values), NO_ID)
    return np.array([_coerce_integer(value, NO_ID) for value in values], np.int64)


def coerce_times(column: FieldColumn, timezone: tzinfo | None) -> NDArray[np.int64]:
    """Coerce values to timestamps. An invalid value becomes `INVALID_TIME`.

    A local time is invalid without `timezone`. An ambiguous one becomes `CLOCK_CHANGE_TIME`.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return column.view(np.int64).clip(INVALID_TIME, MAX_TIMESTAMP)
    if (counts := _to_numeric_array(column, {int})) is not None and counts.dtype.kind in "iu":
        return _convert_epoch_counts(counts.astype(np.int64, copy=False))
    values = to_list(column)
    counts = np.array([_coerce_integer(value, -1) for value in values], np.int64)
    times, other_rows = _convert_epoch_counts(counts), np.flatnonzero(counts < 0).tolist()
    times[other_rows] = [coerce_time(values[row], timezone) for row in other_rows]
    return times


def _to_numeric_array(column: FieldColumn, allowed_types: set[type]) -> NDArray[Any] | None:
    if isinstance(column, list) and set(map(type, column)) <= allowed_types:
        dtype = np.float64 if float in allowed_types else np.int64
        with suppress(OverflowError):
            return np.fromiter(column, dtype, len(column))
    return column if isinstance(column, np.ndarray) and column.dtype.kind in "iuf" else None


def _convert_epoch_counts(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    # A count too small to have a unit becomes 0, which the validator drops as `stamped_1970`.
    units = infer_epoch_units(counts)
    is_valid = (counts >= 0) & (counts * units.astype(np.float64) < MAX_TIMESTAMP)
    return np.where(is_valid, counts * units, INVALID_TIME)


def coerce_time(value: Any, timezone: tzinfo | None) -> int:
    nanoseconds, timestamp = 0, None
    if isinstance(value, str) and (match := _RFC_3339.fullmatch(value.upper())):
        nanoseconds = int((match[1] or "").ljust(3, "0"))
        with suppress(ValueError):
            value = datetime.fromisoformat(match[0])
    if isinstance(value, datetime):
        if value.tzinfo:
            timestamp = datetime_to_timestamp(value)
        elif timezone and (timestamp := convert_local_datetime(value, timezone)) is None:
            return CLOCK_CHANGE_TIME
    elif 0 <= (count := _coerce_float(value)) < MAX_TIMESTAMP:
        # A float represents a present-day time to the microsecond.
        unit = int(infer_epoch_units(np.array([int(count)]))[0])
        timestamp = round(count * (unit / 1_000)) * 1_000
    if timestamp is None or not MIN_TIMESTAMP < timestamp + nanoseconds < MAX_TIMESTAMP:
        return INVALID_TIME
    return timestamp + nanoseconds


def _coerce_symbol(value: Any) -> str | None:
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            value = value.decode()
    symbol = value.strip() if isinstance(value, str) else str(value) if type(value) is int else ""
    return symbol if 0 < len(symbol) <= MAX_SYMBOL_LENGTH else None


def _coerce_float(value: Any) -> float:
    try:
        return float(value) if type(value) in (str, float, int, Decimal) else math.nan
    except ValueError, OverflowError:
        return math.nan


def _coerce_integer(value: Any, default: int) -> int:
    if isinstance(value, str) and len(value) < 20 and value.isdecimal():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else default
