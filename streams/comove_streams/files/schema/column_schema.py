"""The meaning of a table's columns, and its application to the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

import polars as pl

from comove_streams.files.errors import NO_ROWS_MESSAGE, EmptyFileError, FileError
from comove_streams.files.schema.header import normalize_name
from comove_streams.files.tables import DtypesByName, PriceTable, RawTable, TextRows

MAJORITY_SAMPLE_SIZE = 15


@dataclass
class ColumnSchema:
    """How to convert a `RawTable` to a `PriceTable`. Inference fills it in step by step.

    Attributes:
        header: The column names exactly as written in the file.
        skip_rows: The number of rows above the data.
        sample_rows: The first data rows.
        column_indexes: The index in the raw table of each `PriceTable` column.
        wide_symbols: In a wide table, the symbol of each price column, by index.
        wide_indexes: For other `PriceTable` columns, one index for each of `wide_symbols`.
        file_symbol: The symbol of all rows, if there is no symbol column.
        symbol_origin: Describes the source of a symbol that is only assumed.
        derived_columns: Expressions that add or replace `PriceTable` columns.
        trailer_filter: Matches the trailer rows, which are removed without being counted.
        bar_length: The bar length in nanoseconds, if the vendor's layout states it.
        is_timestamp_at_close: Whether a bar's timestamp is its end instead of its start.
        timezone: The zone that the vendor or the header states for naive timestamps.
        price_divisor: The scale of fixed-point prices.
    """

    header: list[str]
    skip_rows: int
    sample_rows: TextRows
    column_indexes: dict[str, int] = field(default_factory=dict)
    wide_symbols: dict[int, str] = field(default_factory=dict)
    wide_indexes: dict[str, list[int]] = field(default_factory=dict)
    file_symbol: str | None = None
    symbol_origin: str | None = None
    derived_columns: dict[str, pl.Expr] = field(default_factory=dict)
    trailer_filter: pl.Expr | None = None
    has_bars: bool = False
    bar_length: int | None = None
    is_timestamp_at_close: bool = False
    timezone: str | None = None
    price_divisor: float = 1.0
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def normalized_header(self) -> list[str]:
        return list(map(normalize_name, self.header))

    def get_sample_values(self, index: int) -> list[str]:
        """Return the non-empty values of column `index` in `sample_rows`."""
        return [row[index] for row in self.sample_rows if index < len(row) and row[index]]

    def get_sample_times(self) -> list[tuple[str, ...]]:
        """Return the sampled values of the time column, each preceded by its date, if any."""
        names = filter(self.column_indexes.__contains__, ("date", "time"))
        columns = (self.get_sample_values(self.column_indexes[name]) for name in names)
        return list(zip(*columns, strict=False))

    def matches_majority(self, index: int, predicate: Callable[[str], object]) -> bool:
        """Return whether `predicate` is true for most of the first values of column `index`."""
        all_values = (row[index] for row in self.sample_rows if index < len(row) and row[index])
        values = list(islice(all_values, MAJORITY_SAMPLE_SIZE))
        return sum(bool(predicate(value)) for value in values) > len(values) / 2

    def describe_column(self, index: int) -> str:
        """Return the 1-based position and the name of a column, for messages."""
        name = self.header[index][:40]
        return f"{index + 1} ({name!r})" if name else str(index + 1)


def apply_schema(raw_table: RawTable, schema: ColumnSchema) -> PriceTable:
    """Return the rows of `raw_table` in long format, with one price per row."""
    column_indexes = dict(schema.column_indexes)
    if raw_table.separator:
        # Read one column past the header. Otherwise an unquoted `37000,5` would parse as 37000.
        column_indexes["extra_field"] = len(schema.header)

    def read_chunks(dtypes: DtypesByName) -> Iterator[pl.DataFrame]:
        raw_dtypes: dict[int, type[pl.DataType]]
        wide_indexes = [*schema.wide_symbols, *chain(*schema.wide_indexes.values())]
        raw_dtypes = dict.fromkeys([*column_indexes.values(), *wide_indexes], pl.String)
        for name in (column_indexes.keys() & dtypes.keys()) - schema.derived_columns.keys():
            raw_dtypes[column_indexes[name]] = dtypes[name]
        if "price" in dtypes:
            raw_dtypes |= dict.fromkeys(schema.wide_symbols, pl.Float64)
        row_number = schema.skip_rows + (not raw_table.has_column_names)
        for raw_chunk in raw_table.read_chunks(schema.skip_rows, raw_dtypes):
            yield _convert_chunk(raw_chunk, row_number, column_indexes, schema)
            row_number += raw_chunk.height

    chunks = list(islice(read_chunks({}), 2))
    if not chunks:
        raise EmptyFileError(NO_ROWS_MESSAGE)
    for name, dtype in chunks[0].select("time", "symbol", "price").schema.items():
        if dtype.is_nested() or (name == "price" and dtype.is_temporal()):
            raise FileError(f"the {name} column has type {dtype}; store text or numbers in it")
    return PriceTable(chunks[0], raw_table.separator, read_chunks if len(chunks) > 1 else None)


def _convert_chunk(
    raw_chunk: pl.DataFrame,
    first_row_number: int,
    column_indexes: dict[str, int],
    schema: ColumnSchema,
) -> pl.DataFrame:
    chunk = pl.DataFrame({name: raw_chunk[str(index)] for name, index in column_indexes.items()})
    chunk.hstack([raw_chunk[str(index)] for index in schema.wide_symbols], in_place=True)
    chunk = chunk.with_row_index("row_number", first_row_number)
    if schema.trailer_filter is not None:
        chunk = chunk.filter(~schema.trailer_filter.fill_null(False))
    if schema.derived_columns:
        chunk = chunk.with_columns(**schema.derived_columns)
    if schema.file_symbol:
        chunk = chunk.with_columns(symbol=pl.lit(schema.file_symbol, pl.Categorical))
    if not schema.wide_symbols:
        return chunk
    symbols = {str(index): symbol for index, symbol in schema.wide_symbols.items()}
    key_columns = [name for name in chunk.columns if name not in symbols]
    rows = chunk.unpivot(
        list(symbols), index=key_columns, variable_name="symbol", value_name="price"
    )
    for name, indexes in schema.wide_indexes.items():
        columns = [raw_chunk[str(index)].to_frame(name) for index in indexes]
        rows = rows.with_columns(pl.concat(columns, how="vertical_relaxed"))
    return rows.drop_nulls("price").with_columns(pl.col("symbol").replace_strict(symbols))
