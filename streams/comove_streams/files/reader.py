"""Convert the rows of one table to trade batches."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.options import DecimalMark, ReadOptions
from comove_streams.files.returns import convert_to_growth_factors
from comove_streams.files.row_validation import RowValidator
from comove_streams.files.schema.column_schema import ColumnSchema, apply_schema
from comove_streams.files.tables import RawTable
from comove_streams.files.values.prices import (
    AmbiguousDecimalMarkError,
    PriceParser,
    detect_decimal_mark,
)
from comove_streams.files.values.symbols import encode_symbols, normalize_symbols
from comove_streams.files.values.timestamps import SAMPLE_ROWS, TimestampParser
from comove_streams.symbols import SymbolFilter
from comove_streams.time_conversion import convert_local_column
from comove_streams.times import DAY
from comove_streams.types import NO_ID, TradeBatch

# Stop reading once this many rows are unreadable and none is valid.
EARLY_REJECTION_ROWS = 100_000
# The timestamp of the latest daily bar may be the time of the download.
MIN_DATE_FRACTION = 0.9


class ParsedRows(NamedTuple):
    """A batch, the unparsed values of its `times`, and the opens of bars if the table has any."""

    trades: TradeBatch
    time_values: pl.Series
    open_prices: NDArray[np.float64] | None


class FileReader:
    """Read one table. A bar retains its timestamp from the file.

    `has_dates` is True if the first timestamps have no time of day, which implies daily bars.
    `drop_counts`, `warnings`, `row_count` and `assumed_utc` are final once `read_batches` is
    exhausted.
    """

    def __init__(self, raw_table: RawTable, schema: ColumnSchema, options: ReadOptions) -> None:
        self.schema = schema
        self.drop_counts: Counter[str] = Counter()
        self.warnings = list(schema.warnings)
        self.row_count = 0
        self.assumed_utc = False
        self.timezone = options.timezone or schema.timezone
        self.options = options
        self._symbol_filter = SymbolFilter(options.symbols)
        self._table = apply_schema(raw_table, schema)
        self._validator = RowValidator(self._table, schema, self.drop_counts)
        self._timestamp_parser = TimestampParser(self._table, options.date_order, self.timezone)
        decimal_mark = self._resolve_decimal_mark(options.decimal_mark)
        self._price_parser = PriceParser(decimal_mark)

        sample = self._table.first_chunk.head(SAMPLE_ROWS)
        self._dtypes: dict[str, type[pl.DataType]]
        self._dtypes = {"symbol": pl.Categorical, "time": self._timestamp_parser.dtype_hint}
        if decimal_mark == "point":
            self._dtypes |= dict.fromkeys(("price", "open", "raw_close"), pl.Float64)
        if "id" in sample.columns and sample["id"].cast(pl.Int64, strict=False).count():
            self._dtypes["id"] = pl.Int64
        self.has_dates = all(map(self._contains_dates, [sample, self._table.first_chunk]))
        self.has_bars = schema.has_bars or self.has_dates

    def read_batches(self) -> Iterator[ParsedRows]:
        """Yield the valid rows in file order. Raise at the end if too many were unreadable."""
        for chunk in self._table.iter_chunks(self._dtypes):
            chunk = self._drop_excluded_rows(chunk)
            chunk = self._parse_prices(self._timestamp_parser.parse_chunk(chunk))
            chunk = self._convert_to_utc(self._validator.drop_invalid_rows(chunk))
            if chunk.height:
                self.row_count += chunk.height
                batch = _create_batch(chunk, self.schema.price_divisor)
                yield ParsedRows(batch, chunk["time"], self._parse_open_prices(chunk))
            elif not self.row_count and self._validator.unreadable_count > EARLY_REJECTION_ROWS:
                break
        if warning := self._validator.check_drop_rate(self.row_count):
            self.warnings.append(warning)

    def get_utc_offsets(self, rows: ParsedRows, default_zone: str | None) -> NDArray[np.int64]:
        """Return the offset of each row's local time: as stated, or else in the known zone."""
        times = rows.trades.times
        # Midnight UTC denotes a date, in whichever zone it is written.
        has_time = times % DAY != 0
        if not has_time.any():
            return np.zeros_like(times)
        offsets = self._timestamp_parser.parse_utc_offsets(rows.time_values)
        if (zone := self.timezone or default_zone) and not offsets.any():
            zoned_times = pl.Series(times).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(zone)
            offsets = self._timestamp_parser.parse_utc_offsets(zoned_times)
        return np.where(has_time, offsets, 0)

    def _resolve_decimal_mark(self, requested_mark: DecimalMark | None) -> DecimalMark:
        if self.schema.price_divisor != 1 or self._table.first_chunk["price"].dtype.is_numeric():
            return "point"
        try:
            return requested_mark or detect_decimal_mark(self._table)
        except AmbiguousDecimalMarkError as error:
            if not error.likely_mark:
                raise
            self.warnings.append(
                f"{error.ambiguity}; assuming a decimal {error.likely_mark} (see --decimal-mark)"
            )
            return error.likely_mark

    def _contains_dates(self, chunk: pl.DataFrame) -> bool:
        """Treat a naive midnight as a date, which is how pandas and spreadsheets store dates."""
        parsed = self._timestamp_parser.parse_chunk(chunk.select("time")).drop_nulls("timestamp")
        # A zero timestamp is a placeholder, in trades too.
        parsed = parsed.filter(pl.col("timestamp") != 0)
        date_count = (parsed["is_naive"] & (parsed["timestamp"] % DAY == 0)).sum()
        return date_count >= MIN_DATE_FRACTION * parsed.height

    def _drop_excluded_rows(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Normalize the symbols, and drop the rows that `--symbols` or a vendor rule excludes."""
        chunk = chunk.with_columns(normalize_symbols(chunk["symbol"]))
        if self._symbol_filter:
            symbols = chunk["symbol"].unique().drop_nulls()
            if excluded := [name for name in symbols if not self._symbol_filter.matches(name)]:
                is_excluded = chunk["symbol"].cast(pl.String).is_in(excluded).fill_null(False)
                self.drop_counts["other_symbol"] += int(is_excluded.sum())
                chunk = chunk.filter(~is_excluded)
        if "drop_reason" in chunk.columns:
            self.drop_counts.update(dict(chunk["drop_reason"].drop_nulls().value_counts().rows()))
            chunk = chunk.filter(pl.col("drop_reason").is_null())
        return chunk

    def _parse_prices(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Add the column `parsed_price`, which is a growth factor if the values are returns."""
        parse_column = self._price_parser.parse_column
        if kind := self.options.returns:
            text = chunk["price"].cast(pl.String).str.strip_chars()
            is_percentage = text.str.ends_with("%") & (kind != "percent")
            returns = parse_column(text.str.strip_suffix("%")) / (1 + 99 * is_percentage.cast(int))
            return chunk.with_columns(parsed_price=convert_to_growth_factors(returns, kind))
        return chunk.with_columns(parsed_price=parse_column(chunk["price"]))

    def _parse_open_prices(self, chunk: pl.DataFrame) -> NDArray[np.float64] | None:
        """Return the opens with the adjustment factors of their closes, and NaN where missing."""
        if "open" not in chunk.columns:
            return None
        prices = self._price_parser.parse_column(chunk["open"])
        if "raw_close" in chunk.columns:
            prices *= chunk["parsed_price"] / self._price_parser.parse_column(chunk["raw_close"])
        return np.asarray(prices.to_numpy() / self.schema.price_divisor)

    def _convert_to_utc(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Convert the naive timestamps, and drop those that are ambiguous or nonexistent."""
        if self.has_dates or not chunk["is_naive"].any():
            return chunk
        if not self.timezone:
            self.assumed_utc = True
            return chunk
        # A zero timestamp must stay in 1970 to be dropped. An eastern zone would move it to 1969.
        is_local = pl.col("is_naive") & (pl.col("timestamp") != 0)
        utc = convert_local_column(pl.col("timestamp"), self.timezone)
        chunk = chunk.with_columns(timestamp=pl.when(is_local).then(utc).otherwise("timestamp"))
        if null_count := chunk["timestamp"].null_count():
            self.drop_counts["clock_change"] += null_count
        return chunk.drop_nulls("timestamp")


def _create_batch(chunk: pl.DataFrame, price_divisor: float) -> TradeBatch:
    symbols, symbol_indices = encode_symbols(chunk["symbol"])
    return TradeBatch(
        symbols,
        symbol_indices,
        chunk["timestamp"].to_numpy(writable=True),
        chunk["parsed_price"].to_numpy() / price_divisor,
        _parse_ids(chunk["id"]) if "id" in chunk.columns else np.full(chunk.height, NO_ID),
    )


def _parse_ids(ids: pl.Series) -> NDArray[np.int64]:
    """Return the trade ids, with `NO_ID` for any that is not a non-negative integer."""
    if not ids.dtype.is_integer():
        ids = ids.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
    return ids.cast(pl.Int64, strict=False).fill_null(NO_ID).clip(NO_ID).to_numpy(writable=True)
