"""Assign the columns of a long table, which has one price per row."""

from collections.abc import Sequence
from pathlib import PurePath

from comove_streams.files.errors import NO_ROWS_MESSAGE, EmptyFileError, MissingColumnError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.header import (
    ADJUSTED_CLOSE_NAMES,
    CLOSE_NAMES,
    ID_NAMES,
    OPEN_NAMES,
    PRICE_NAMES,
    RETURN_NAMES,
    find_column,
    resolve_column_flag,
)
from comove_streams.files.schema.symbol_column import assign_symbol_column
from comove_streams.files.schema.time_columns import assign_time_columns
from comove_streams.files.schema.value_evidence import find_open_and_close
from comove_streams.files.tables import RawTable

# The single-letter keys of Alpaca's and Massive's JSON.
_NAMES_BY_LETTER = {"t": "time", "s": "symbol", "p": "price"}
# R names the adjusted close `IBM.Adjusted`.
_ADJUSTED_SUFFIXES = (*ADJUSTED_CLOSE_NAMES, "adjusted")


def assign_long_columns(
    schema: ColumnSchema, raw_table: RawTable, path: PurePath, options: ReadOptions
) -> None:
    """Assign the time, price and symbol, and the id column if it exists."""
    names = schema.normalized_header
    if "t" in names:
        # `c` is the close of a bar, but the conditions of a trade.
        names_by_letter = _NAMES_BY_LETTER | ({"c": "close"} if "o" in names else {})
        names = [names_by_letter.get(name, name) for name in names]
    has_time = assign_time_columns(schema, names, options)
    if not (has_time and _assign_price_column(schema, names, options)):
        if not schema.sample_rows:
            raise EmptyFileError(NO_ROWS_MESSAGE)
        missing_column = "price or close" if has_time else "time"
        location = f"in {', '.join(schema.header)[:120]!r}" if any(names) else "and no header"
        advice = "pass --time-column"
        if has_time:
            advice = "pass --price-column (trades) or --close-column (bars)"
        advice += " with a name or a 1-based position"
        if has_time and set(RETURN_NAMES) & set(names):
            advice += ", or --returns simple, percent or log to read the returns"
        raise MissingColumnError(f"found no {missing_column} column {location}; {advice}")
    assign_symbol_column(schema, names, raw_table, path, options)
    if not schema.has_bars and (id_index := find_column(names, ID_NAMES)) is not None:
        schema.column_indexes["id"] = id_index


def _assign_price_column(schema: ColumnSchema, names: Sequence[str], options: ReadOptions) -> bool:
    """Assign the price column and set `schema.has_bars`. Return whether the column exists."""
    known_names = (*ADJUSTED_CLOSE_NAMES, "price", *CLOSE_NAMES, *PRICE_NAMES)
    open_index = next((names.index(name) for name in OPEN_NAMES if name in names), None)
    raw_close_index = next((names.index(name) for name in CLOSE_NAMES if name in names), None)
    schema.has_bars = True
    index: int | None
    if options.price_column:
        [index] = resolve_column_flag(schema.header, "--price-column", options.price_column, 1)
        schema.has_bars = False
    elif options.close_column:
        [index] = resolve_column_flag(schema.header, "--close-column", options.close_column, 1)
    elif options.returns:
        index = find_column(names, (*RETURN_NAMES, *known_names))
    elif (index := find_column(names, known_names)) is None:
        if open_and_close := find_open_and_close(schema):
            open_index, raw_close_index = open_and_close
            is_adjusted = [name.endswith(_ADJUSTED_SUFFIXES) for name in names]
            index = is_adjusted.index(True) if sum(is_adjusted) == 1 else raw_close_index
            schema.warnings.append(
                f"column {schema.describe_column(index)} is read as the close (see --close-column)"
            )
    elif names[index] in PRICE_NAMES:
        schema.has_bars = "close" not in names and {"open", "high", "low"} <= set(names)
        if "close" in names:
            schema.warnings.append("price is read and close ignored (see --close-column)")
    if index is None:
        return False
    schema.column_indexes["price"] = index
    if schema.has_bars and not options.returns:
        if open_index is not None and open_index != index:
            schema.column_indexes["open"] = open_index
        if raw_close_index is not None and names[index].endswith(_ADJUSTED_SUFFIXES):
            schema.column_indexes["raw_close"] = raw_close_index
    return True
