"""Decoding of Arrow IPC records."""

import io
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from tests.kafka.support.decoding import (
    EXPECTED_ROWS,
    TIME_MS,
    TIME_NS,
    VALID_RECORD,
    decode_values,
)


def encode_table(open_writer=pa.ipc.new_stream, **columns):
    table = pa.table({"symbol": ["A"], "time": [TIME_MS], "price": [1.5]} | columns)
    with open_writer(stream := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()


def test_tables_of_any_column_types_can_be_mixed_with_json():
    records = [
        encode_table(),
        encode_table(pa.ipc.new_file, price=[Decimal("1.5")]),
        VALID_RECORD,
        encode_table(time=pa.array([TIME_MS], pa.timestamp("ms", "Asia/Tokyo")), price=["1.5"]),
        encode_table(symbol=pa.array(["A"], pa.dictionary(pa.int8(), pa.string()))),
        encode_table(symbol=pa.array(["A"], pa.string_view())),
        encode_table(symbol=["A", None, "A"], time=[TIME_MS] * 3, price=[1.5, 2, None]),
        encode_table(time=pa.array([2**60], pa.timestamp("s", "UTC"))),
        encode_table()[:-30],
    ]
    assert decode_values(records) == (EXPECTED_ROWS * 7, {"malformed": 4})


def test_field_paths_select_struct_fields():
    record = encode_table(d=[{"p": 2.5, "c": ["@"]}])
    actual = decode_values([record], field=["price=d.p"], keep=["d.c=@"])
    assert actual == ([("A", TIME_NS, 2.5, -1)], {})


def test_naive_timestamps_use_the_timezone():
    record = encode_table(time=pa.array([TIME_MS + 9 * 3_600_000], pa.timestamp("ms")))
    assert decode_values([record], timezone="Asia/Tokyo") == (EXPECTED_ROWS, {})


def test_repeated_or_skipped_local_times_are_dropped_as_clock_change():
    texts = ["2023-11-05T01:30", "2023-03-12T02:30", "2023-11-14T17:13:20.123", "9000-01-01"]
    times = pa.array([*map(datetime.fromisoformat, texts), None], pa.timestamp("ms"))
    record = encode_table(symbol=["A"] * 5, time=times, price=[1.5] * 5)
    actual = decode_values([record], timezone="America/New_York")
    assert actual == (EXPECTED_ROWS, {"clock_change": 2, "malformed": 2})
