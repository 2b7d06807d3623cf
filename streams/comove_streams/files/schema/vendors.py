"""Vendor-specific layouts: Binance, Databento, Kraken, Stooq and yfinance."""

import re
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

import polars as pl

from comove_streams.files.errors import FileError
from comove_streams.files.options import ReadOptions
from comove_streams.files.schema.column_schema import ColumnSchema
from comove_streams.files.schema.file_names import KRAKEN_BAR_MINUTES, get_stem
from comove_streams.files.schema.header import (
    ADJUSTED_CLOSE_NAMES,
    CLOSE_NAMES,
    FLAG_VALUES,
    is_data_row,
    is_number_like,
    normalize_name,
)
from comove_streams.files.schema.taq import apply_sale_conditions, apply_taq_timestamps
from comove_streams.files.tables import RawTable
from comove_streams.times import DAY, HOUR, MINUTE, SECOND

# The header that each vendor omits, by a pattern of the type codes from `_classify_field`.
_HEADERS_BY_TYPE_PATTERN = {
    # Binance klines, aggTrades and trades
    "Tn{4}[nT]T[nT]{5}": "open_time,open,high,low,close,volume,close_time,quote_volume,count",
    "[nT]n[nT]{3}Tbb?": "id,price,qty,,,time",
    "[nT]n[nT]{2}Tbb?": "id,price,qty,,time",
    # Kraken OHLCVT, trades, and trades with a side and an order type
    "Tn{4}[nT]n": "time,open,high,low,close,volume,trades",
    "Tn[nT]": "time,price,volume",
    "Tn[nT]f[xf].*": "time,price,volume,side,,misc",
}
_DATABENTO_BAR_LENGTHS_BY_RECORD_TYPE = {"32": SECOND, "33": MINUTE, "34": HOUR, "35": DAY}
_DATABENTO_UNDEFINED_PRICE = str(2**63 - 1)
_DATABENTO_PRICE_SCALE = 1e9


def infer_missing_header(row: list[str]) -> list[str]:
    """Return column names for a `row` of a headerless file, with "" for unknown columns."""
    type_codes = "".join(map(_classify_field, row)).rstrip(" ")
    names = [""] * len(row)
    for pattern, header in _HEADERS_BY_TYPE_PATTERN.items():
        if re.fullmatch(pattern, type_codes):
            return (header.split(",") + names)[: len(row)]
    return names


def _classify_field(field: str) -> str:
    """Return a type code for `field`.

    T is a number with the length of an epoch timestamp, n any other number, b a boolean, f a side
    or order type, x any other text, and a space an empty field.
    """
    if re.fullmatch(r"1\d{9}([.,]\d+|(\d{3}){1,3})?", field):
        return "T"
    if field.lower() in FLAG_VALUES:
        return "b" if field.lower() in ("true", "false") else "f"
    return "n" if is_number_like(field) else "x" if field else " "


def infer_yfinance_schema(raw_table: RawTable, field_name: str | None) -> ColumnSchema | None:
    """Return the schema of a table with two header levels, or None for any other table.

    The levels are the fields and the tickers, in either order. `field_name` selects the price
    columns, and defaults to the adjusted close or else the close.
    """
    time_index = 0
    if raw_table.has_column_names:
        # In Parquet, pandas writes a two-level column name as "('Close', 'IBM')".
        matches = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in raw_table.preview[0]]
        if matches.count(None) != 1:
            return None
        time_index = matches.index(None)
        upper, lower = ([match[level] if match else "" for match in matches] for level in (1, 2))
        header_pairs = [(upper, lower, 1)]
    else:
        rows = [(index, row) for index, row in enumerate(raw_table.preview) if any(row[1:])]
        header_pairs = [(upper, lower, index + 1) for (_, upper), (index, lower) in pairwise(rows)]
    candidates = (
        [normalize_name(field_name)] if field_name else [*ADJUSTED_CLOSE_NAMES, *CLOSE_NAMES]
    )
    for upper, lower, skip_rows in header_pairs:
        if is_data_row(upper) or is_data_row(lower) or len(upper) != len(lower):
            continue
        if not raw_table.has_column_names:
            # A workbook merges the equal cells of the upper row.
            upper = _forward_fill(upper)
        for fields, tickers in ((upper, lower), (lower, upper)):
            names = list(map(normalize_name, fields))
            if {names[time_index], normalize_name(tickers[time_index])} - {"price", "ticker", ""}:
                continue
            for candidate in candidates:
                if symbols := {
                    index: tickers[index]
                    for index, name in enumerate(names)
                    if name == candidate and lower[index]
                }:
                    schema = ColumnSchema(
                        fields, skip_rows, [], {"time": time_index}, symbols, has_bars=True
                    )
                    _assign_yfinance_opens(schema, tickers, candidate in ADJUSTED_CLOSE_NAMES)
                    return schema
    return None


def _assign_yfinance_opens(schema: ColumnSchema, tickers: list[str], is_adjusted: bool) -> None:
    columns = zip(schema.normalized_header, tickers, strict=True)
    indexes = {column: index for index, column in enumerate(columns)}
    fields = {"open": "open"} | ({"raw_close": "close"} if is_adjusted else {})
    with suppress(KeyError):
        schema.wide_indexes = {
            name: [indexes[field, symbol] for symbol in schema.wide_symbols.values()]
            for name, field in fields.items()
        }


def _forward_fill(row: list[str]) -> list[str]:
    previous = ""
    return [previous := field or previous for field in row]


def apply_vendor_rules(
    schema: ColumnSchema, raw_table: RawTable, path: PurePath, options: ReadOptions
) -> None:
    """Recognize the vendor of a long table by its header, and update `schema` accordingly."""
    indexes = {name: index for index, name in enumerate(schema.normalized_header)}
    first_values = {
        name: next(iter(schema.get_sample_values(index)), "") for name, index in indexes.items()
    }
    apply_sale_conditions(schema, indexes, options.extended_hours)
    if (
        "salecondition" in indexes
        and "date" not in schema.column_indexes
        and first_values.get("time", "").isdigit()
    ):
        apply_taq_timestamps(schema, raw_table, path)
    if {"tsevent", "rtype"} <= indexes.keys():
        _apply_databento_rules(schema, first_values["rtype"])
    if {"per", "openint"} <= indexes.keys():
        _apply_stooq_rules(schema, first_values["per"])
    if {"opentime", "closetime", "volume"} <= indexes.keys():
        _apply_binance_kline_rules(
            schema, indexes["volume"], first_values["opentime"], first_values["closetime"]
        )
    if "trades" in indexes:
        _apply_kraken_rules(schema, path)


def _apply_databento_rules(schema: ColumnSchema, record_type: str) -> None:
    schema.bar_length = _DATABENTO_BAR_LENGTHS_BY_RECORD_TYPE.get(record_type)
    if not schema.has_bars and "action" in schema.header:
        # Order book files have the same columns, and their trades have the action T.
        schema.column_indexes["action"] = schema.header.index("action")
        is_book_event = pl.col("action") != "T"
        schema.derived_columns["drop_reason"] = pl.when(is_book_event).then(pl.lit("not_a_trade"))
    prices = schema.get_sample_values(schema.column_indexes["price"])
    are_integers = all(price.lstrip("-").isdigit() for price in prices)
    if are_integers and max(map(len, prices), default=0) > 6:
        schema.price_divisor = _DATABENTO_PRICE_SCALE
        is_defined = pl.col("price").cast(pl.String) != _DATABENTO_UNDEFINED_PRICE
        schema.derived_columns["price"] = pl.when(is_defined).then("price")


def _apply_stooq_rules(schema: ColumnSchema, period: str) -> None:
    """Use Warsaw time. The timestamp is the close of an hourly bar, the open of a shorter one."""
    if period.isdecimal() and int(period):
        schema.bar_length, schema.timezone = int(period) * MINUTE, "Europe/Warsaw"
        schema.is_timestamp_at_close = schema.bar_length == HOUR
    elif period.upper() == "D":
        schema.bar_length = DAY
    elif period:
        raise FileError(f"the bars have the period {period!r}; use daily or shorter bars")


def _apply_binance_kline_rules(
    schema: ColumnSchema, volume_index: int, open_time: str, close_time: str
) -> None:
    """Drop klines with zero volume, which repeat the last price, and derive the bar length."""
    schema.column_indexes["volume"] = volume_index
    has_zero_volume = pl.col("volume").cast(pl.String).str.contains(r"^\s*0([.,]0*)?\s*$")
    schema.derived_columns["drop_reason"] = pl.when(has_zero_volume).then(pl.lit("no_volume"))
    if all(_classify_field(time) == "T" and time.isdigit() for time in (open_time, close_time)):
        length = (int(close_time) + 1 - int(open_time)) * 10 ** (19 - len(open_time))
        # An outage truncates a kline. The length is then inferred from the spacing.
        is_standard = length == SECOND or (length > 0 and length % MINUTE == 0)
        schema.bar_length = length if is_standard else None


def _apply_kraken_rules(schema: ColumnSchema, path: PurePath) -> None:
    """Read the bar length from a file name such as `XBTUSD_60.csv`."""
    if match := re.fullmatch(r"[A-Z0-9]+_(\d{1,4})", get_stem(path)):
        minutes = int(match[1])
        is_kraken = schema.has_bars and minutes in KRAKEN_BAR_MINUTES
        schema.bar_length = minutes * MINUTE if is_kraken else None
