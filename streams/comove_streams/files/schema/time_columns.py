"""Find the time column of a table, by its name or else by its values."""

import re
from collections.abc import Sequence

import polars as pl

from comove_streams.files.errors import FileError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.header import (
    DATE_NAMES,
    INDEX_NAMES,
    TIME_NAMES,
    find_column,
    is_timestamp_like,
    resolve_column_flag,
)
from comove_streams.files.values.timestamps import COMPACT_DATE_PATTERN
from comove_streams.files.values.zones import resolve_zone_name

EPOCH_PATTERN = re.compile(r"1\d{9}(\d{3}){0,3}([.,]\d+)?")
TIME_NAME_PATTERN = re.compile(r".*(time|date|stamp|epoch|unix).*")

_CLOCK_PATTERN = re.compile(r"(1899-12-3\d |1900-01-01 )?\d\d?:\d\d.*")
_CLOCK_DIGITS_PATTERN = re.compile(r"([01]?\d|2[0-3])([0-5]\d){1,2}|\d\d?")
_DATE_WITHOUT_CLOCK_PATTERN = re.compile(r"[^:]{6,20}([ T]00:00:00(\.0+)?)?")
_NUMBER_PATTERN = re.compile(r"\d+([.,]\d+)?")
_NUMERIC_TIME_PATTERN = re.compile(
    rf"{EPOCH_PATTERN.pattern}|{COMPACT_DATE_PATTERN}(\d{{4}}|\d{{6}})?"
)
_START_NAME_PATTERN = re.compile(r".*(open|start|begin).*")
_END_NAME_PATTERN = re.compile(r"(time|bar|period|window|interval)*(close|end)(time|timestamp|ts)?")


def assign_time_columns(
    schema: ColumnSchema,
    names: Sequence[str],
    options: ReadOptions,
    fallback_indexes: Sequence[int] = (),
) -> bool:
    """Assign the time column, or a date and a time-of-day column. Return whether one exists.

    `fallback_indexes` take precedence over other columns with unknown names.
    """
    if options.time_column:
        indexes = resolve_column_flag(schema.header, "--time-column", options.time_column, 2)
    elif not (indexes := _find_time_columns(schema, names, fallback_indexes)):
        return False
    schema.column_indexes, schema.derived_columns = {"time": indexes[-1]}, {}
    if len(indexes) == 2:
        schema.column_indexes["date"] = indexes[0]
        time_width = max(map(len, schema.get_sample_values(indexes[-1])), default=0)
        schema.derived_columns["time"] = _join_date_and_time(time_width)
    schema.is_timestamp_at_close = bool(_END_NAME_PATTERN.fullmatch(names[indexes[-1]]))
    # A name such as `Gmt time` or `Time (CET)` states the zone.
    zone = re.search(r"(?i)(?<![a-z])(gmt|utc)(?![a-z+-])|\(([\w/]+)\)", schema.header[indexes[-1]])
    schema.timezone = zone and resolve_zone_name(zone[1] or zone[2])
    return True


def contains_dates(schema: ColumnSchema, index: int) -> bool:
    """Return whether column `index` has dates or timestamps, based on its values alone."""
    return schema.matches_majority(index, _is_date_like)


def contains_times(schema: ColumnSchema, index: int) -> bool:
    """Return whether column `index` has dates, timestamps or times of day."""
    return contains_dates(schema, index) or schema.matches_majority(index, _CLOCK_PATTERN.fullmatch)


def _is_date_like(value: str) -> bool:
    if _NUMBER_PATTERN.fullmatch(value):
        return bool(_NUMERIC_TIME_PATTERN.fullmatch(value))
    return is_timestamp_like(value) and not _CLOCK_PATTERN.fullmatch(value)


def _find_time_columns(
    schema: ColumnSchema, names: Sequence[str], fallback_indexes: Sequence[int]
) -> list[int]:
    """Return the indexes [date, time of day], [timestamp] or []."""
    time_index, date_index = find_column(names, TIME_NAMES), find_column(names, DATE_NAMES)
    named_indexes = [index for index in (time_index, date_index) if index is not None]
    unnamed_indexes = [index for index, name in enumerate(names) if name in INDEX_NAMES]
    # DAY and TS are also tickers, so a name does not suffice. The numbers in a headerless table
    # may be ids, so only the first column uses the less strict check.
    indexes = [
        index
        for index in (*named_indexes, *unnamed_indexes, *fallback_indexes)
        if contains_dates(schema, index)
        or (
            (index in named_indexes or index == 0)
            and schema.matches_majority(index, re.compile(r"\d{8,}([.,]\d+)?").fullmatch)
        )
    ] or _find_dates_with_unknown_name(schema, names)
    if not indexes:
        return named_indexes[:1]
    index = indexes[0]
    if time_index is not None and time_index != index:
        if schema.matches_majority(time_index, re.compile(r"\d{1,6}").fullmatch):
            return [index, time_index]
        clock_index = time_index
    else:
        clock_index = index + 1
    is_clock = schema.matches_majority(clock_index, _CLOCK_PATTERN.fullmatch) or (
        not any(names) and schema.matches_majority(clock_index, _is_clock_digits)
    )
    is_date = schema.matches_majority(index, _DATE_WITHOUT_CLOCK_PATTERN.fullmatch)
    is_epoch = schema.matches_majority(index, EPOCH_PATTERN.fullmatch)
    return [index, clock_index] if is_clock and is_date and not is_epoch else [index]


def _is_clock_digits(value: str) -> bool:
    """Match `0930` and `093000`. Without the leading zero, they could be a price or a symbol."""
    return len(value) in (4, 6) and bool(_CLOCK_DIGITS_PATTERN.fullmatch(value))


def _find_dates_with_unknown_name(schema: ColumnSchema, names: Sequence[str]) -> list[int]:
    """Return the index of the only column that can be the time, or []. Raise if several can."""
    indexes = [index for index in range(len(names)) if contains_dates(schema, index)]
    numeric_indexes = [
        index for index in indexes if schema.matches_majority(index, _NUMBER_PATTERN.fullmatch)
    ]
    # Ids and volumes may have the length of an epoch timestamp.
    indexes = [
        index
        for index in indexes
        if index not in numeric_indexes or TIME_NAME_PATTERN.fullmatch(names[index])
    ] or indexes
    if len(indexes) <= 1:
        return indexes
    if start_indexes := [index for index in indexes if _START_NAME_PATTERN.fullmatch(names[index])]:
        return start_indexes[:1]
    raise FileError(
        f"the columns {', '.join(map(schema.describe_column, indexes[:5]))} all contain times; "
        "pass --time-column with the one that gives the time of the trade or the start of the bar"
    )


def _join_date_and_time(time_width: int) -> pl.Expr:
    """Concatenate `date` and `time`, whose longest sampled value has `time_width` characters.

    Spreadsheets append midnight to a date, prepend their epoch to a time of day, and remove the
    leading zero of 093000.
    """
    date, time = (pl.col(name).cast(pl.String).str.strip_chars() for name in ("date", "time"))
    date = date.str.replace(r"[ T]00:00:00(\.0+)?$", "")
    digits = time.str.zfill(4) + "00" if time_width in (3, 4) else time.str.zfill(6)
    digits = digits.str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1:$2:$3")
    time = time.str.replace(r"^(1899|1900)-\d\d-\d\d ", "")
    return date + " " + pl.when(time.str.contains(":")).then(time).otherwise(digits)
