"""Infer a table's schema from its header, its first rows and the user's options."""

from collections import Counter
from itertools import takewhile
from pathlib import PurePath

from comove_streams.files.errors import MissingColumnError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.header import (
    DATE_NAMES,
    KNOWN_NAMES,
    TIME_NAMES,
    find_header_index,
    is_data_row,
    is_number_like,
)
from comove_streams.files.schema.long_table import assign_long_columns
from comove_streams.files.schema.time_columns import contains_dates
from comove_streams.files.schema.vendors import (
    apply_vendor_rules,
    infer_missing_header,
    infer_yfinance_schema,
)
from comove_streams.files.schema.wide_table import assign_wide_columns
from comove_streams.files.tables import RawTable


def infer_schema(raw_table: RawTable, path: PurePath, options: ReadOptions) -> ColumnSchema:
    """Return the schema of `raw_table`. Without a symbol column, derive it from `path`."""
    schema = infer_yfinance_schema(raw_table, options.close_column)
    if schema is None:
        schema = _create_unassigned_schema(raw_table)
        if not assign_wide_columns(schema, options):
            assign_long_columns(schema, raw_table, path, options)
            apply_vendor_rules(schema, raw_table, path, options)
    schema.has_bars |= bool(options.bar_stamp or options.returns)
    if options.bar_stamp:
        schema.is_timestamp_at_close = options.bar_stamp == "close"
    return schema


def _create_unassigned_schema(raw_table: RawTable) -> ColumnSchema:
    """Return a schema that has a header and sample rows, but no column assignments."""
    rows = raw_table.preview
    header_index = 0 if raw_table.has_column_names else find_header_index(rows)
    if header_index is not None:
        header = list(rows[header_index])
        sample_rows = [row for row in rows[header_index + 1 :] if any(row) and row != header]
        schema = ColumnSchema(header, header_index + 1, sample_rows)
        if _has_unnamed_first_column(schema, raw_table.separator):
            return ColumnSchema(["", *header], header_index + 1, sample_rows)
        return schema
    if not (sample_rows := list(filter(is_data_row, rows))):
        raise MissingColumnError("found neither a header nor a row with a time and a price")
    skip_rows = len(list(takewhile(lambda row: not is_data_row(row), rows)))
    header_counts = Counter(tuple(infer_missing_header(row)) for row in sample_rows)
    return ColumnSchema(list(header_counts.most_common(1)[0][0]), skip_rows, sample_rows)


def _has_unnamed_first_column(schema: ColumnSchema, separator: str | None) -> bool:
    """Return whether the header is one field short, because it omits the row names as R does."""
    rows, width = schema.sample_rows, len(schema.header)
    if 2 * sum(len(row) == width + 1 and bool(row[-1]) for row in rows) <= len(rows):
        return False
    for index, name in enumerate(schema.normalized_header):
        if name in (*TIME_NAMES, *DATE_NAMES) and contains_dates(schema, index):
            return False
    # An unquoted decimal comma also adds a field, but does not put dates under a name like `Open`.
    return (
        separator != ","
        or not schema.matches_majority(width, str.isdecimal)
        or any("." in field and is_number_like(field) for field in rows[0][1:])
        or (schema.normalized_header[0] in KNOWN_NAMES and contains_dates(schema, 0))
    )
