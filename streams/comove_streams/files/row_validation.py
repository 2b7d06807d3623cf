"""Drop and count the rows that cannot be parsed, and reject a file that has too many."""

import re
from collections import Counter
from typing import NamedTuple

import polars as pl

from comove_streams.files.errors import NO_ROWS_MESSAGE, EmptyFileError, FileError
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.tables import FIELD_PADDING, PriceTable
from comove_streams.files.values.prices import IS_PRICE_MISSING

MAX_UNREADABLE_FRACTION = 0.05
MAX_LOST_FRACTION = 0.25
# A row of units and a row of totals must not cause a short file to be rejected.
TOLERATED_UNREADABLE_ROWS = 2

_REQUIRED_COLUMNS = ["timestamp", "symbol", "parsed_price"]


class _ParseFailure(NamedTuple):
    """The parts of a message about an unreadable row. It quotes the value in `column`."""

    column: str
    description: str
    advice: str


_PARSE_FAILURES_BY_REASON = {
    "extra_cells": _ParseFailure(
        "extra_field",
        "more fields than the header",
        "quote fields that contain the separator, and name every column",
    ),
    "unreadable_time": _ParseFailure(
        "time",
        "an unreadable time",
        "write times like 2021-03-04T15:30:00Z, or select another column with --time-column",
    ),
    "no_symbol": _ParseFailure("symbol", "no symbol", "give every row a symbol"),
    "unreadable_price": _ParseFailure("price", "an unreadable price", "write prices like 1234.5"),
}


class RowValidator:
    """Filter the parsed chunks of one table, and count the dropped rows in `drop_counts`."""

    def __init__(self, table: PriceTable, schema: ColumnSchema, drop_counts: Counter[str]) -> None:
        self._table = table
        self._schema = schema
        self._drop_counts = drop_counts
        self._examples_by_reason: dict[str, str] = {}
        self._unadjusted_count = 0

    @property
    def unreadable_count(self) -> int:
        return sum(self._drop_counts[reason] for reason in _PARSE_FAILURES_BY_REASON)

    def drop_invalid_rows(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Return the valid rows. Empty rows and repeated headers are removed but not counted."""
        has_extra_fields = "extra_field" in chunk.columns and chunk["extra_field"].count() > 0
        if not has_extra_fields and not any(chunk[name].has_nulls() for name in _REQUIRED_COLUMNS):
            return chunk
        chunk = chunk.with_columns(
            extra_field=_strip_padding("extra_field") if has_extra_fields else None
        )
        is_valid = pl.all_horizontal(
            pl.col(_REQUIRED_COLUMNS).is_not_null(), pl.col("extra_field").is_null()
        )
        is_empty = _strip_padding("time").is_null() & IS_PRICE_MISSING
        has_no_timestamp = pl.col("timestamp").is_null()
        # Concatenated files repeat their header.
        header = [name.lower() for name in self._schema.header]
        is_header = _strip_padding("price").str.to_lowercase().is_in(header) & has_no_timestamp
        invalid_rows = chunk.filter(~is_valid & ~is_empty & ~is_header.fill_null(False))
        if "raw_close" in chunk.columns:
            has_close = pl.col("raw_close").cast(pl.String).str.contains("[1-9]")
            self._unadjusted_count += invalid_rows.filter(IS_PRICE_MISSING & has_close).height
        # Each row is counted under the first reason that applies.
        for reason, condition in {
            "extra_cells": pl.col("extra_field").is_not_null(),
            "unreadable_time": has_no_timestamp,
            "no_symbol": pl.col("symbol").is_null(),
            "unreadable_price": ~IS_PRICE_MISSING,
            "no_price": IS_PRICE_MISSING,
        }.items():
            self._record_drops(reason, invalid_rows.filter(condition))
            invalid_rows = invalid_rows.filter(~condition)
        return chunk.filter(is_valid)

    def check_drop_rate(self, valid_count: int) -> str | None:
        """Raise if the file has no rows or too many unreadable ones, else return any warning."""
        if not (total_count := valid_count + self._drop_counts.total()):
            raise EmptyFileError(NO_ROWS_MESSAGE)
        if self._unadjusted_count > max(TOLERATED_UNREADABLE_ROWS, MAX_LOST_FRACTION * total_count):
            raise FileError(
                f"{self._unadjusted_count:,} of {total_count:,} rows have a close but no adjusted "
                "close; pass --close-column close"
            )
        if not (unreadable_count := self.unreadable_count):
            return None
        most_common_reason = max(self._examples_by_reason, key=self._drop_counts.__getitem__)
        example = self._examples_by_reason[most_common_reason]
        message = f"{unreadable_count:,} of {total_count:,} rows cannot be read: {example}"
        # Each line of a wide table yields one row per symbol.
        tolerated_count = TOLERATED_UNREADABLE_ROWS * max(len(self._schema.wide_symbols), 1)
        threshold = max(tolerated_count, MAX_UNREADABLE_FRACTION * total_count)
        if unreadable_count >= valid_count or unreadable_count > threshold:
            raise FileError(message)
        return message

    def _record_drops(self, reason: str, rows: pl.DataFrame) -> None:
        if not rows.height:
            return
        self._drop_counts[reason] += rows.height
        failure = _PARSE_FAILURES_BY_REASON.get(reason)
        if failure and reason not in self._examples_by_reason:
            row_number, value = rows.select(
                "row_number", pl.col(failure.column).cast(pl.String)
            ).row(0)
            location = self._table.format_location(row_number)
            quoted_value = f", {value[:60]!r}" if value else ""
            advice = failure.advice
            if reason == "unreadable_price" and value.rstrip().endswith("%"):
                advice = "if the values are returns, pass --returns percent"
            elif reason == "unreadable_time" and re.search(r":\d\d [A-Z]{2,5}$", value or ""):
                advice = f"pass --timezone with the zone of that abbreviation, or {advice}"
            self._examples_by_reason[reason] = (
                f"{location} has {failure.description}{quoted_value}; {advice}"
            )


def _strip_padding(column: str) -> pl.Expr:
    """Return `column` as text without padding, and null where nothing remains."""
    text = pl.col(column).cast(pl.String).str.strip_chars(FIELD_PADDING)
    return pl.when(text != "").then(text)
