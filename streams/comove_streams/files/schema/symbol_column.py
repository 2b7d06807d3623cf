"""Find the symbol column of a long table, by its name or else by its values."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import polars as pl

from comove_streams.files.errors import MissingColumnError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.file_names import infer_symbol_from_path
from comove_streams.files.schema.header import (
    COMMENT_NAMES,
    FLAG_VALUES,
    ID_NAMES,
    OTHER_NAMES,
    POSSIBLE_SYMBOL_NAMES,
    SYMBOL_NAMES,
    find_column,
    is_number_like,
    is_timestamp_like,
    resolve_column_flag,
)
from comove_streams.files.tables import RawTable
from comove_streams.files.values.prices import NULL_VALUES, parse_with_either_mark

SYMBOL_SEPARATOR = ":"

_EVIDENCE_ROW_COUNT = 100_000
_MIN_MOVE_BETWEEN_SYMBOLS = 0.02
_NON_SYMBOL_NAMES = (*OTHER_NAMES, *ID_NAMES, "currency", "conditions", "tape", "misc")
_CODE_PATTERN = re.compile(r"\d{4,6}")
_SYMBOL_NAME_PATTERN = re.compile(r".*(symbol|ticker|instrument|pair)(name|code|id)?")


def assign_symbol_column(
    schema: ColumnSchema,
    names: Sequence[str],
    raw_table: RawTable,
    path: PurePath,
    options: ReadOptions,
) -> None:
    """Assign the symbol column, or else derive `schema.file_symbol` from `path`."""
    file_symbol = infer_symbol_from_path(path)
    if options.symbol_column == "none":
        indexes = []
    elif options.symbol_column:
        indexes = resolve_column_flag(schema.header, "--symbol-column", options.symbol_column)
    elif (index := find_column(names, SYMBOL_NAMES)) is not None:
        indexes = [index]
    elif indexes := _infer_symbol_column(schema, names, raw_table, file_symbol):
        schema.warnings.append(
            f"column {schema.describe_column(indexes[0])} is read as the symbol "
            "(see --symbol-column)"
        )
    if not indexes:
        schema.file_symbol, schema.symbol_origin = file_symbol, f"the name {path.name!r}"
        return
    parts = {"symbol" + "_" * position: index for position, index in enumerate(indexes)}
    schema.column_indexes |= parts
    if len(parts) > 1:
        texts = [pl.col(name).cast(pl.String).str.strip_chars() for name in parts]
        schema.derived_columns["symbol"] = pl.concat_str(
            texts, separator=SYMBOL_SEPARATOR, ignore_nulls=True
        )


def may_contain_symbols(schema: ColumnSchema, index: int) -> bool:
    """Return whether column `index` is filled in almost every row, mostly with identifiers."""
    return (
        schema.normalized_header[index] not in COMMENT_NAMES
        and len(schema.get_sample_values(index)) >= len(schema.sample_rows) - 2
        and schema.matches_majority(index, _is_symbol_like)
    )


def _is_symbol_like(value: str) -> bool:
    return not (
        is_number_like(value)
        or is_timestamp_like(value)
        or value.count(" ") > 1
        or value.lower() in (*FLAG_VALUES, *NULL_VALUES)
    )


def _contains_codes(schema: ColumnSchema, index: int) -> bool:
    """Return whether column `index` has numeric tickers, such as 7203, and bars share times."""
    values, times = schema.get_sample_values(index), schema.get_sample_times()
    return (
        schema.has_bars
        and all(map(_CODE_PATTERN.fullmatch, values))
        and 2 * max(len(set(values)), len(set(times))) <= len(values)
    )


def _infer_symbol_column(
    schema: ColumnSchema, names: Sequence[str], raw_table: RawTable, file_symbol: str
) -> list[int]:
    """Return [the index of the symbol column], or [] if the file has a single unnamed symbol."""
    ranks = {
        index: 2 * bool(_SYMBOL_NAME_PATTERN.fullmatch(name)) + (name in POSSIBLE_SYMBOL_NAMES)
        for index, name in enumerate(names)
        if index not in schema.column_indexes.values() and name not in _NON_SYMBOL_NAMES
    }
    candidates = [index for index in ranks if ranks[index] or may_contain_symbols(schema, index)]
    candidates = candidates or [index for index in ranks if _contains_codes(schema, index)]
    candidates.sort(key=ranks.__getitem__, reverse=True)
    if not candidates or (rows := _read_evidence(schema, raw_table, candidates)).is_empty():
        return []
    value_counts = {index: rows[str(index)].drop_nulls().n_unique() for index in candidates}
    varying_indexes = [index for index in candidates if value_counts[index] > 1]
    if indexes := [
        index
        for index in varying_indexes
        if ranks[index] > 1 or _separates_series(schema, rows, index)
    ]:
        return [max(indexes, key=value_counts.__getitem__)]
    index = candidates[0]
    is_label = value_counts[index] == 1 and not schema.matches_majority(index, is_number_like)
    if is_label and ranks[index] > 1:
        return [index]
    if varying_indexes:
        # Reading several symbols as one would mix their prices.
        index = varying_indexes[0]
        raise MissingColumnError(
            f"no column is named symbol, but column {schema.describe_column(index)} may contain "
            f"symbols; pass --symbol-column {index + 1}, or --symbol-column none if the file has "
            "a single symbol, which is then its name"
        )
    # A constant may also be a currency or a market, so a ticker as file name has priority.
    if is_label and file_symbol != file_symbol.upper() and (ranks[index] or len(candidates) == 1):
        schema.symbol_origin = f"the constant {rows[str(index)].drop_nulls()[0]!r}"
        return [index]
    return []


def _read_evidence(
    schema: ColumnSchema, raw_table: RawTable, candidates: list[int]
) -> pl.DataFrame:
    """Return rows in which one of the `candidates` varies, or the last rows if none ever does."""
    indexes = {*candidates, *schema.column_indexes.values()}
    has_digits = [pl.col(str(index)).str.contains(r"\d") for index in indexes - set(candidates)]
    rows = pl.DataFrame(schema=dict.fromkeys(map(str, indexes), pl.String))
    for chunk in raw_table.read_chunks(schema.skip_rows, dict.fromkeys(indexes, pl.String)):
        chunk = chunk.select(pl.col(rows.columns).cast(pl.String).str.strip_chars())
        rows = pl.concat([rows.tail(_EVIDENCE_ROW_COUNT), chunk.filter(has_digits)])
        if any(rows[str(index)].drop_nulls().n_unique() > 1 for index in candidates):
            break
    return rows


def _separates_series(schema: ColumnSchema, rows: pl.DataFrame, index: int) -> bool:
    """Return whether the values of column `index` share bar times, or differ in price level."""
    labels = rows[str(index)]
    times = rows.select(
        str(time_index)
        for name, time_index in schema.column_indexes.items()
        if name in ("date", "time")
    )
    if schema.has_bars and times.with_columns(labels).n_unique() > 1.2 * times.n_unique():
        return True
    prices = parse_with_either_mark(rows[str(schema.column_indexes["price"])])
    is_valid = (prices > 0) & np.isfinite(prices)
    labels, moves = labels.filter(is_valid), np.abs(np.diff(np.log(prices[is_valid])))
    is_switch = labels.ne_missing(labels.shift()).to_numpy()[1:]
    if not is_switch.any() or (schema.has_bars and is_switch.all()):
        return False
    median_move = 0.0 if is_switch.all() else float(np.median(moves[~is_switch]))
    return bool(np.median(moves[is_switch]) > max(_MIN_MOVE_BETWEEN_SYMBOLS, 10 * median_move))
