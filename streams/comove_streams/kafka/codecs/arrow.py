"""Read and write records that each contain an Arrow IPC stream or file of trades."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import polars as pl

from comove_streams.kafka.codecs.coercion import CLOCK_CHANGE_TIME, DictionaryColumn, FieldColumn
from comove_streams.time_conversion import convert_local_column
from comove_streams.times import MAX_TIMESTAMP
from comove_streams.types import NO_ID, TradeBatch

MAX_ROWS = 2_000_000

# NumPy represents NaT as the smallest integer.
_NAT = np.iinfo(np.int64).min


def parse_arrow(value: bytes) -> Any:
    """Parse a record's value into an Arrow table. Raise `ValueError` if it is invalid."""
    try:
        open_reader = pa.ipc.open_file if value.startswith(b"ARROW1") else pa.ipc.open_stream
        table = open_reader(pa.py_buffer(value)).read_all()
        if table.num_rows > MAX_ROWS:
            raise ValueError(f"{table.num_rows:,} rows exceed the limit of {MAX_ROWS:,}")
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not Arrow IPC: {error}") from None
    return table


def group_arrow_tables(
    parsed: Sequence[tuple[int, Any]], timezone: tzinfo | None
) -> Iterator[ArrowTable]:
    """Concatenate each run of (record index, table) pairs that share a schema."""
    for _, group in groupby(parsed, lambda pair: pair[1].schema):
        record_indices, tables = zip(*group, strict=True)
        yield ArrowTable(record_indices, tables, timezone)


class ArrowTable:
    """A `RecordTable` over Arrow tables with one schema."""

    def __init__(
        self, record_indices: Sequence[int], tables: Sequence[Any], timezone: tzinfo | None
    ) -> None:
        self.record_indices = np.repeat(record_indices, [table.num_rows for table in tables])
        self._table = pa.concat_tables(tables)
        self._timezone = timezone

    def get_column(self, path: str) -> FieldColumn:
        name, *nested_names = path.split(".")
        try:
            array = self._table[name]
            return self._convert_array(
                pc.struct_field(array, nested_names) if nested_names else array
            )
        except KeyError, ValueError, OverflowError, pa.ArrowException:
            return self._create_null_column()

    def _create_null_column(self) -> DictionaryColumn:
        return DictionaryColumn([None], np.zeros(len(self.record_indices), np.int32))

    def _convert_array(self, array: Any) -> FieldColumn:
        dtype = array.type
        if pa.types.is_timestamp(dtype):
            return self._convert_timestamps(array)
        if not array.null_count and (pa.types.is_integer(dtype) or pa.types.is_floating(dtype)):
            return np.asarray(array.to_numpy())
        is_dictionary = pa.types.is_dictionary(dtype)
        is_string = dtype in (pa.string(), pa.large_string(), pa.string_view())
        if not array.null_count and (is_dictionary or is_string):
            if is_dictionary and dtype.index_type != pa.int32():
                # The union of the records' dictionaries can overflow a narrow index type.
                array = array.cast(pa.dictionary(pa.int32(), dtype.value_type))
            encoded = array.dictionary_encode().combine_chunks()
            return DictionaryColumn(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())
        return list(array.to_pylist())

    def _convert_timestamps(self, array: Any) -> FieldColumn:
        is_local = not array.type.tz
        if is_local and not self._timezone:
            return self._create_null_column()
        counts = array.to_numpy().view(np.int64)
        unit = int(np.timedelta64(1, array.type.unit) / np.timedelta64(1, "ns"))
        if unit > 1 or is_local:
            # One out-of-range value must not fail the whole column.
            is_in_range = np.abs(counts.astype(np.float64)) < MAX_TIMESTAMP / unit
            counts = np.where(is_in_range, counts * unit, _NAT)
        if is_local:
            local_times = pl.lit(pl.Series(counts.view("datetime64[ns]")))
            timestamps = convert_local_column(local_times, str(self._timezone))
            converted = pl.select(timestamps.fill_null(CLOCK_CHANGE_TIME)).to_series().to_numpy()
            counts = np.where(counts == _NAT, _NAT, converted)
        return np.asarray(counts.view("datetime64[ns]"))


def encode_arrow(trades: TradeBatch) -> bytes:
    """Encode `trades` as an Arrow IPC stream."""
    columns = {
        "symbol": pa.DictionaryArray.from_arrays(trades.symbol_indices, trades.symbols),
        "time": pa.array(trades.times, pa.timestamp("ns", "UTC")),
        "price": trades.prices,
    }
    if (trades.ids != NO_ID).any():
        columns["id"] = trades.ids
    batch, stream = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(stream.getvalue())
