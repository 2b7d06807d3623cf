"""Parse a `time` column of any dtype to nanoseconds since the Unix epoch."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.files.options import DateOrder
from comove_streams.files.tables import PriceTable
from comove_streams.files.values.zones import resolve_zone_name
from comove_streams.time_conversion import (
    EPOCH_UNITS,
    convert_local_column,
    infer_epoch_unit_column,
)
from comove_streams.times import HOUR, MAX_TIMESTAMP, MILLISECOND, MINUTE

SAMPLE_ROWS = 200
COMPACT_DATE_PATTERN = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"

_MAX_ZONE_COUNT = 100
_TIME_TEXT = pl.col("time").cast(pl.String)
_IS_NAIVE_BY_ISO_FORMAT = {
    "%+": False,
    "%Y-%m-%d": True,
    "%Y-%m-%dT%H:%M:%S%.f": True,
    "%Y-%m-%d %H:%M:%S%.f": True,
}
_NANOSECONDS_BY_TIME_UNIT = {"ms": MILLISECOND, "us": 1_000, "ns": 1}

_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY_PATTERN = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_YEAR_LAST_PATTERN = rf"^\s*{_WEEKDAY_PATTERN}" + r"(\d\d?)[-/., ]+(\d\d?)[-/., ]+(\d{4}|\d\d)"
_FREE_FORM_PATTERN = r"""(?x)
    (?<first>\d{4}|\d\d?|[a-z]{3,9}) [-/.,\s]+ (?<second>\d\d?|[a-z]{3,9}) [-/.,\s]+
    (?<third>\d{4}|\d\d?)
    (?: [t_,\s]+ (?<hour>\d\d?) : (?<minute>\d\d) (?: : (?<seconds>\d\d(?:[.,]\d+)?) )?
        \s* (?<am_pm>[ap]m\b)? \s*
        (?<zone> (?:z|utc|gmt)?
            (?: (?<offset_sign>[+-]) (?<offset_hours>[01]?\d) :? (?<offset_minutes>[0-5]\d)? )? )
        (?: \s* [\[(]? (?<zone_name>[a-z][\w/+\s-]+) [\])]? )?
    )?$"""
_HAS_YEAR_LAST = _TIME_TEXT.str.contains(_YEAR_LAST_PATTERN)


class TimestampParser:
    """Parse the `time` column of one table.

    A fast parser handles the format of the first rows, and a general parser all other values.
    `dtype_hint` is the dtype in which the table should supply the column.
    """

    def __init__(
        self, table: PriceTable, date_order: DateOrder | None, timezone: str | None
    ) -> None:
        self._table = table
        self._timezone = timezone
        self._requested_date_order = date_order
        sample = table.first_chunk.select("time").drop_nulls().head(SAMPLE_ROWS)
        self._fast_parser, self._is_naive = _select_fast_parser(sample)
        is_integer_epoch = (
            self._fast_parser is None
            and not sample["time"].cast(pl.Int64, strict=False).has_nulls()
        )
        self.dtype_hint: type[pl.DataType] = pl.Int64 if is_integer_epoch else pl.String

    def parse_chunk(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Add the columns `timestamp`, which is null for an invalid time, and `is_naive`.

        A naive timestamp is a local time that has not been converted to UTC.
        """
        is_temporal = chunk["time"].dtype.is_temporal()
        parser, is_naive = (
            _select_fast_parser(chunk) if is_temporal else (self._fast_parser, self._is_naive)
        )
        if parser is None:
            parser = _select_epoch_parser(chunk["time"])
        chunk = chunk.with_columns(timestamp=parser, is_naive=is_naive)
        if is_temporal or not chunk["timestamp"].has_nulls():
            return chunk
        # Many symbols share each time, so parse only the distinct values.
        unparsed = chunk.filter(pl.col("timestamp").is_null()).select("time").unique()
        return chunk.update(self._parse_distinct(unparsed), on="time", maintain_order="left")

    def parse_utc_offsets(self, times: pl.Series) -> NDArray[np.int64]:
        """Return the UTC offset that each of `times` states, or 0."""
        if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
            offsets = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_nanoseconds()
        elif times.dtype.is_temporal() or times.dtype.is_numeric():
            return np.zeros(len(times), np.int64)
        elif (texts := times.cast(pl.String)).str.contains(r":\d\d[.\d]*[+-]\d\d:\d\d$").all():
            hours, minutes = (texts.str.slice(start, 2).cast(pl.Int64) for start in (-5, -2))
            signs = 1 - 2 * (texts.str.slice(-6, 1) == "-").cast(pl.Int64)
            offsets = signs * (hours * HOUR + minutes * MINUTE)
        else:
            parsed = self._parse_distinct(times.unique().to_frame())
            offsets = times.to_frame().join(parsed, "time", "left", maintain_order="left")["offset"]
        return offsets.fill_null(0).to_numpy()

    def _parse_distinct(self, times: pl.DataFrame) -> pl.DataFrame:
        date_order = self._date_order if times.select(_HAS_YEAR_LAST.any()).item() else None
        return times.hstack(_parse_free_form(times, date_order, self._timezone))

    @cached_property
    def _date_order(self) -> DateOrder:
        return _detect_date_order(self._table, self._requested_date_order)


def is_descending(times: Sequence[str]) -> bool:
    """Return whether most of `times` precede the previous one, with either date order."""
    frame = pl.DataFrame({"time": times}, schema={"time": pl.String})
    candidates = [_parse_free_form(frame, order, None)["timestamp"] for order in ("dmy", "mdy")]
    candidates.append(frame["time"].cast(pl.Float64, strict=False))
    return max(candidates, key=pl.Series.count).drop_nulls().diff().sign().sum() < 0


def validate_timezone(timezone: str) -> None:
    try:
        # Polars accepts "" as no zone.
        pl.select(convert_local_column(pl.lit(0, pl.Int64), timezone or "?"))
    except pl.exceptions.PolarsError:
        raise FileError(
            f"--timezone {timezone!r} is not a known zone; use a name like America/New_York or UTC"
        ) from None


def _select_fast_parser(sample: pl.DataFrame) -> tuple[pl.Expr | None, bool]:
    """Return the parser that fits `sample` best, and whether its timestamps are naive.

    The parser is None for epoch timestamps, for which it is selected per chunk.
    """
    time, dtype = pl.col("time"), sample["time"].dtype
    if dtype == pl.Date:
        return _multiply_checked(time.dt.epoch("ms"), pl.lit(MILLISECOND)), True
    if isinstance(dtype, pl.Datetime):
        unit = pl.lit(_NANOSECONDS_BY_TIME_UNIT[dtype.time_unit])
        return _multiply_checked(time.to_physical(), unit), dtype.time_zone is None
    if dtype.is_temporal() or dtype == pl.Float32:
        raise FileError(
            f"the time column has type {dtype}, which cannot represent a timestamp; "
            "store timestamps or dates in it"
        )
    formats = _infer_fixed_width_format(sample.select(_TIME_TEXT.first()).item() or "")
    formats |= _IS_NAIVE_BY_ISO_FORMAT
    match_counts = {}
    for time_format, is_naive in formats.items():
        parser = _parse_iso(_TIME_TEXT, time_format)
        match_counts[time_format] = sample.select(parser.count()).item()
        if 0 < match_counts[time_format] == sample.height:
            return parser, is_naive
    best_format = max(formats, key=match_counts.__getitem__)
    # 202103041000 is also a valid count of milliseconds, so the majority of the sample decides.
    compact_pattern = "^" + COMPACT_DATE_PATTERN + r"(\d{4}|\d{6})?(\.0)?$"
    compact_count, epoch_count = sample.select(
        compact_count=_TIME_TEXT.str.strip_chars().str.contains(compact_pattern).sum(),
        epoch_count=_parse_epoch(dtype).count(),
    ).row(0)
    if compact_count <= sample.height / 2 and epoch_count > match_counts[best_format]:
        return None, False
    if not match_counts[best_format]:
        return pl.lit(None, pl.Int64), True
    return _parse_iso(_TIME_TEXT, best_format), formats[best_format]


def _infer_fixed_width_format(text: str) -> dict[str, bool]:
    """Return {format: is_naive} for an ISO timestamp, or {} for other `text`.

    Polars parses a fixed-width format five times as fast as a general one.
    """
    match = re.fullmatch(r"[\d-]{10}([T ])[\d:]{8}(?:\.((?:\d{3}){1,3}))?(Z|\+00:00)?", text)
    if not match:
        return {}
    separator, fraction, zone = match.groups("")
    fraction_format = f".%{len(fraction)}f" if fraction else ""
    return {f"%Y-%m-%d{separator}%H:%M:%S{fraction_format}{zone}": not zone}


def _parse_iso(text: pl.Expr, time_format: str) -> pl.Expr:
    # Polars overflows silently on years outside the nanosecond range, and accepts `21` as a year.
    datetimes = text.str.to_datetime(time_format, time_unit="ns", strict=False, cache=False)
    return pl.when(text.str.contains(r"^(19|2[01])[0-9]{2}-")).then(datetimes.to_physical())


def _select_epoch_parser(values: pl.Series) -> pl.Expr:
    """Return a single multiplication if all `values` have one unit, else the per-row parser."""
    if values.dtype == pl.Int64 and len(values) and not values.has_nulls():
        counts = values.to_numpy()
        for min_count, unit in EPOCH_UNITS.items():
            if min_count <= counts.min() and counts.max() < MAX_TIMESTAMP // unit:
                return pl.col("time") * unit
    return _parse_epoch(values.dtype)


def _parse_epoch(dtype: pl.DataType) -> pl.Expr:
    """Parse epoch timestamps, inferring the unit of each row from its magnitude."""
    if dtype.is_numeric():
        value = pl.col("time")
    else:
        # Reject scientific notation: a spreadsheet's 1.61546E+12 has lost its last digits.
        value = pl.when(~_TIME_TEXT.str.contains("[eE]")).then(_TIME_TEXT.str.strip_chars())
        value = value.str.replace(r"^(\d{10}),", "$1.")
    float_count = value.cast(pl.Float64, strict=False)
    unit = infer_epoch_unit_column(float_count)
    # A float resolves a current timestamp only to the microsecond, so integers bypass it.
    microseconds = (float_count * (unit / 1_000)).round().cast(pl.Int64, strict=False)
    rounded = _multiply_checked(microseconds, pl.lit(1_000))
    if dtype.is_float() or dtype.is_decimal():
        return rounded
    return _multiply_checked(value.cast(pl.Int64, strict=False), unit).fill_null(rounded)


def _multiply_checked(count: pl.Expr, unit: pl.Expr) -> pl.Expr:
    """Return `count * unit`, or null where it would overflow."""
    return pl.when(count.abs() < MAX_TIMESTAMP // unit.cast(pl.Int64)).then(count * unit)


def _parse_free_form(
    frame: pl.DataFrame, date_order: DateOrder | None, timezone: str | None
) -> pl.DataFrame:
    """Return `timestamp`, `is_naive` and the UTC `offset` for each `time`.

    `date_order` applies to numeric dates, and `timezone` to ambiguous zone abbreviations.
    """
    compact_date = "^" + COMPACT_DATE_PATTERN
    text = (
        _TIME_TEXT.str.strip_chars()
        .str.to_lowercase()
        .str.replace(compact_date + r"[t\s-]*(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6")
        .str.replace(compact_date + r"[t\s-]*(\d\d):?(\d\d)", "$1-$2-$3 $4:$5")
        .str.replace(r"\s(\d\d?)[ -]?([ap]m)\b", " $1:00 $2")
        .str.replace(compact_date + r"(\.0)?$", "$1-$2-$3")
    )
    groups = frame.select(text.str.extract_groups(f"^{_WEEKDAY_PATTERN}{_FREE_FORM_PATTERN}"))
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    is_year_first = first.str.contains(r"^\d{4}$")
    is_day_first = second.str.contains("[a-z]") | (
        first.str.contains(r"\d") & (date_order == "dmy")
    )
    year = pl.when(is_year_first).then(first).otherwise(third).cast(pl.Int64, strict=False)
    year += pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0)
    month = pl.when(is_year_first | is_day_first).then(second).otherwise(first)
    month = month.str.head(3).replace(_MONTH_NAMES, [str(number) for number in range(1, 13)])
    day = pl.when(is_year_first).then(third).when(is_day_first).then(first).otherwise(second)
    hour, minute, am_pm = _parse_group("hour"), _parse_group("minute"), pl.col("am_pm")
    hour = pl.when(am_pm.is_null()).then(hour).otherwise(hour % 12 + 12 * (am_pm == "pm"))
    seconds = pl.col("seconds").fill_null("00").str.replace(",", ".")
    iso_text = pl.format("{}-{}-{} {}:{}:{}", year, month, day, hour, minute, seconds)
    offset = _parse_group("offset_hours") * HOUR + _parse_group("offset_minutes") * MINUTE
    offset = pl.when(pl.col("offset_sign") == "-").then(-offset).otherwise(offset)
    local_time = _parse_iso(pl.col("iso_text"), "%Y-%m-%d %H:%M:%S%.f")
    fields = groups.unnest("time").with_columns(iso_text=iso_text).with_columns(local=local_time)
    # A name after an offset, as in `+01:00[Europe/Paris]`, is redundant.
    has_offset = pl.col("zone").fill_null("") != ""
    zone_name = pl.when(~has_offset).then("zone_name")
    offsets = [pl.when(zone_name.is_null()).then(offset)]
    for name in fields.select(zone_name.unique().drop_nulls().head(_MAX_ZONE_COUNT)).to_series():
        if zone := resolve_zone_name(name, timezone):
            zone_offset = pl.col("local") - convert_local_column(pl.col("local"), zone)
            offsets.append(pl.when(zone_name == name).then(zone_offset))
    return fields.select(
        timestamp=pl.col("local") - pl.coalesce(offsets),
        is_naive=~has_offset & zone_name.is_null(),
        offset=pl.coalesce(offsets),
    )


def _parse_group(name: str) -> pl.Expr:
    """Parse the regex group `name` as an integer, with 0 if it did not match."""
    return pl.col(name).fill_null("0").cast(pl.Int64, strict=False)


def _detect_date_order(table: PriceTable, requested_order: DateOrder | None) -> DateOrder:
    """Determine whether the day or the month is first, from all dates that end with the year."""
    first, second, year = (_TIME_TEXT.str.extract(_YEAR_LAST_PATTERN, i) for i in (1, 2, 3))
    is_first_day, is_second_day = (
        part.cast(pl.Int64, strict=False) > 12 for part in (first, second)
    )
    filters = {
        "dmy": is_first_day & ~is_second_day,
        "mdy": is_second_day & ~is_first_day,
        "two_digit_year": year.str.len_chars() == 2,
        "any": _HAS_YEAR_LAST,
    }
    examples: dict[str, str] = {}
    for chunk in table.iter_chunks():
        dates = chunk.group_by("time").agg(pl.col("row_number").min()).sort("row_number")
        for name in filters.keys() - examples.keys():
            for text, row_number in dates.filter(filters[name]).head(1).rows():
                examples[name] = f"{text!r} on {table.format_location(row_number)}"
    if "dmy" in examples and "mdy" in examples:
        raise FileError(
            f"{examples['dmy']} has the day first but {examples['mdy']} the month; "
            "write all dates in one order"
        )
    detected_order: DateOrder | None = (
        "dmy" if "dmy" in examples else "mdy" if "mdy" in examples else None
    )
    if requested_order and detected_order and requested_order != detected_order:
        raise FileError(
            f"{examples[detected_order]} contradicts --date-order {requested_order}; "
            f"use {detected_order}"
        )
    # In 21/03/04 the 21 may be the year, so it does not determine the order.
    if date_order := requested_order or (None if "two_digit_year" in examples else detected_order):
        return date_order
    raise FileError(
        f"the date {examples.get('two_digit_year', examples['any'])} is ambiguous; pass "
        "--date-order dmy (day first) or --date-order mdy (month first)"
    )
