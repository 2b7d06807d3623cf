"""Trades from the US consolidated tapes: NYSE Daily TAQ, and Massive's and Alpaca's exports."""

import re
from collections.abc import Mapping
from pathlib import PurePath

import polars as pl

from comove_streams.files.errors import FileError
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.tables import RawTable
from comove_streams.files.values.timestamps import COMPACT_DATE_PATTERN
from comove_streams.sale_conditions import can_set_price, can_set_price_by_ids

# Codes 7 and 8 mark trades that were later cancelled, and 10 to 12 the cancel and correction
# records. Code 1 is valid: that trade already has its corrected values.
_CANCELLED_CORRECTION_CODES = [7.0, 8.0, 10.0, 11.0, 12.0]
_NASDAQ_TAPE_VALUES_BY_COLUMN = {"sourceoftrade": ("N",), "tape": ("C", "3")}


def apply_sale_conditions(
    schema: ColumnSchema, indexes: Mapping[str, int], extended_hours: bool
) -> None:
    """Drop cancelled trades, and trades whose sale conditions do not set a price.

    `indexes` maps normalized column names to column indexes.
    """
    tape_column = next((name for name in _NASDAQ_TAPE_VALUES_BY_COLUMN if name in indexes), "")
    conditions_index = indexes.get("salecondition")
    if conditions_index is None and tape_column:
        conditions_index = indexes.get("conditions")
    if conditions_index is None:
        return
    # Each exchange has its own sequence of trade ids, so they do not order the trades.
    schema.column_indexes.pop("id", None)
    schema.column_indexes["conditions"] = conditions_index
    schema.column_indexes["tape"] = indexes[tape_column] if tape_column else conditions_index
    nasdaq_values = _NASDAQ_TAPE_VALUES_BY_COLUMN.get(tape_column, ())

    def is_excluded(tape_and_conditions: str) -> bool:
        tape, _, conditions = tape_and_conditions.partition("|")
        if "siptimestamp" in indexes:
            condition_ids = map(int, re.findall(r"\d{1,4}", conditions))
            return not can_set_price_by_ids(condition_ids, extended_hours)
        tape_letter = "C" if tape.strip().upper() in nasdaq_values else "A"
        return not can_set_price(conditions.upper(), tape_letter, extended_hours)

    def build_exclusion_mask(rows: pl.Series) -> pl.Series:
        keys = _cast_to_text(rows.struct["tape"]) + "|" + _cast_to_text(rows.struct["conditions"])
        return keys.is_in(list(filter(is_excluded, keys.unique())))

    exclusion_mask = pl.struct("tape", "conditions").map_batches(build_exclusion_mask, pl.Boolean)
    drop_reason: pl.Expr = pl.when(exclusion_mask).then(pl.lit("sale_condition"))
    correction_index = indexes.get("tradecorrectionindicator", indexes.get("correction"))
    if correction_index is not None:
        schema.column_indexes["correction"] = correction_index
        code = pl.col("correction").cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
        is_cancelled = code.is_in(_CANCELLED_CORRECTION_CODES)
        drop_reason = pl.when(is_cancelled).then(pl.lit("cancelled")).otherwise(drop_reason)
    schema.derived_columns["drop_reason"] = drop_reason


def apply_taq_timestamps(schema: ColumnSchema, raw_table: RawTable, path: PurePath) -> None:
    """Combine the file's date with its times, which are HHMMSS plus nanoseconds in New York."""
    date_match = re.search(rf"(?<!\d){COMPACT_DATE_PATTERN}(?!\d)", path.name) or re.match(
        COMPACT_DATE_PATTERN, _read_trailer_date(schema, raw_table)
    )
    if not date_match:
        raise FileError(
            "the TAQ file has no END trailer row, which gives the date; "
            "put the date in its name, as in EQY_US_ALL_TRADE_20240315"
        )
    time = pl.col("time").cast(pl.String).str.strip_chars()
    digits = time.str.zfill(15)
    hour, minute, second = (digits.str.slice(offset, 2) for offset in (0, 2, 4))
    date = pl.lit("-".join(date_match.groups()))
    timestamp = pl.format("{} {}:{}:{}.{}", date, hour, minute, second, digits.str.slice(6))
    is_complete = time.str.len_bytes() >= 14
    schema.derived_columns["time"] = pl.when(is_complete).then(timestamp).otherwise(time)
    schema.trailer_filter = time.str.to_uppercase() == "END"
    schema.timezone = "America/New_York"


def _cast_to_text(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.List):
        values = values.cast(pl.List(pl.String)).list.join(",")
    return values.cast(pl.String).fill_null("")


def _read_trailer_date(schema: ColumnSchema, raw_table: RawTable) -> str:
    """Return the second field of the END row, or "" if there is no such row."""
    marker, date = (pl.col(name).cast(pl.String).str.strip_chars() for name in ("0", "1"))
    for chunk in raw_table.read_chunks(schema.skip_rows, {0: pl.String, 1: pl.String}):
        for (text,) in chunk.filter(marker.str.to_uppercase() == "END").select(date).rows():
            return str(text)
    return ""
