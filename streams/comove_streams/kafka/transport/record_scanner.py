"""Locate the records in Kafka's record batches (magic 2).

Iterating over an aiokafka batch creates five objects per record, which costs as much as parsing
its JSON. The format is at https://kafka.apache.org/documentation/#recordbatch.
"""

import struct
from collections.abc import Buffer, Sequence
from typing import Any, NamedTuple

import numpy as np
from aiokafka import codec
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from numpy.typing import NDArray

from comove_streams.jit import compile_kernel
from comove_streams.kafka.transport.packed_values import PackedValues

# Of a batch's header, this reads only the last field, the number of records.
_HEADER = struct.Struct(">57xi")
_DECOMPRESSORS: frozendict[int, Any] = frozendict(
    {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
)
_MIN_RECORD_BYTES = 7


class BatchPayload(NamedTuple):
    """The uncompressed records of a batch. With `is_append_time`, all have `base_timestamp`."""

    data: Buffer
    size: int
    record_count: int
    base_offset: int
    base_timestamp: int
    is_append_time: bool


class ScannedRecords(NamedTuple):
    """Columns with one entry per record. `batch_stops` has the index after each batch's last."""

    values: PackedValues
    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    batch_stops: NDArray[np.int64]


def extract_payload(batch: Any, data: memoryview) -> BatchPayload:
    """Decompress the records of an aiokafka `batch`, which was parsed from `data`."""
    if not isinstance(batch, DefaultRecordBatch):
        return _convert_message_set(list(batch))
    (record_count,), payload = _HEADER.unpack_from(data), data[_HEADER.size :]
    if compression_type := batch.compression_type:
        if compression_type not in _DECOMPRESSORS:
            raise UnsupportedCodecError(f"unknown compression type {compression_type}")
        payload = _DECOMPRESSORS[compression_type](payload)
    if not 0 <= record_count <= len(payload) // _MIN_RECORD_BYTES:
        raise CorruptRecordException(f"{len(payload)} bytes cannot hold {record_count} records")
    is_append_time = bool(batch.timestamp_type)
    timestamp = batch.max_timestamp if is_append_time else batch.first_timestamp
    return BatchPayload(
        payload, len(payload), record_count, batch.base_offset, timestamp, is_append_time
    )


def scan_payloads(payloads: Sequence[BatchPayload], min_offset: int) -> ScannedRecords:
    """Locate the records from `min_offset` on. Raise `CorruptRecordException` if one is invalid."""
    data = b"".join([payload.data for payload in payloads])
    headers = np.array([payload[1:] for payload in payloads], np.int64).reshape(-1, 5)
    columns = np.empty((4, headers[:, 1].sum()), np.int64)
    batch_stops = np.empty(len(payloads), np.int64)
    count = _scan_records(np.frombuffer(data, np.uint8), headers, min_offset, columns, batch_stops)
    if count < 0:
        raise CorruptRecordException("the lengths of a batch and of its records disagree")
    offsets, timestamps, starts, lengths = columns[:, :count]
    return ScannedRecords(PackedValues(data, starts, lengths), offsets, timestamps, batch_stops)


def _convert_message_set(records: list[Any]) -> BatchPayload:
    """Re-encode the records of a topic whose message format predates Kafka 0.11."""
    builder: Any = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**31 - 1)
    base_offset = records[0].offset if records else 0
    for record in records:
        builder.append(record.offset - base_offset, record.timestamp or 0, None, record.value, [])
    data = bytes(builder.build())
    payload = extract_payload(DefaultRecordBatch(data), memoryview(data))
    return payload._replace(base_offset=base_offset)


@compile_kernel()
def _scan_records(
    data: NDArray[np.uint8],
    headers: NDArray[np.int64],
    min_offset: int,
    columns: NDArray[np.int64],
    batch_stops: NDArray[np.int64],
) -> int:
    """Fill `columns` and `batch_stops`. Return the number of records, or -1 if one is invalid."""

    # Defined here, because numba inlines a closure without counting references to `data`.
    def read_varint(position: int, stop: int) -> tuple[int, int]:
        """Return a zigzag varint and the next position, which exceeds `stop` if it is invalid."""
        value, shift, byte = 0, 0, 0x80
        while byte & 0x80 and position < stop and shift < 64:
            byte = int(data[position])
            value |= (byte & 0x7F) << shift
            position, shift = position + 1, shift + 7
        magnitude = (value >> 1) & (2**63 - 1)
        return magnitude ^ -(value & 1), stop + 1 if byte & 0x80 else position

    position, count = 0, 0
    for batch in range(len(headers)):
        size, record_count, base_offset, base_timestamp, is_append_time = headers[batch]
        batch_end = position + size
        for _ in range(record_count):
            length, position = read_varint(position, batch_end)
            if not 0 < length <= batch_end - position:
                return -1
            record_end = position + length
            # The first byte contains the record's attributes, which are unused.
            timestamp_delta, position = read_varint(position + 1, record_end)
            offset_delta, position = read_varint(position, record_end)
            key_length, position = read_varint(position, record_end)
            if key_length > length:
                return -1
            value_length, position = read_varint(position + max(key_length, 0), record_end)
            # At least the count of headers follows the value.
            if max(value_length, 0) >= record_end - position:
                return -1
            if base_offset + offset_delta >= min_offset:
                columns[0, count] = base_offset + offset_delta
                columns[1, count] = base_timestamp + (0 if is_append_time else timestamp_delta)
                columns[2, count], columns[3, count] = position, value_length
                count += 1
            position = record_end
        if position != batch_end:
            return -1
        batch_stops[batch] = count
    return count
