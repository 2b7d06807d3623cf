"""Scanning of record batches, compared with aiokafka's own parser."""

from contextlib import suppress

import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

from comove_streams.errors import VenueError
from comove_streams.kafka.transport.records import FetchedRecords, FetchResult, RecordMarker

NULLABLE_BYTES = st.none() | st.binary(max_size=5) | st.just(b"x" * 300)
HEADERS = st.lists(st.tuples(st.just("name"), NULLABLE_BYTES), max_size=2)
# The offset increment, timestamp, key, value and headers.
RECORDS = st.tuples(
    st.integers(1, 2), st.integers(0, 2**42), NULLABLE_BYTES, NULLABLE_BYTES, HEADERS
)
APPEND_TIME_FLAG = 8


def build_batch(records, base_offset=0, compression_type=0):
    builder, offset = DefaultRecordBatchBuilder(2, compression_type, 0, -1, -1, -1, 2**30), -1
    for increment, *fields in records:
        builder.append(offset := offset + increment, *fields)
    return bytearray(base_offset.to_bytes(8)) + builder.build()[8:]


def update_checksum(batch):
    return bytes(batch[:17] + calc_crc32c(bytes(batch[21:])).to_bytes(4) + batch[21:])


def assert_matches_aiokafka(data, offset):
    batches = iter(MemoryRecords(data).next_batch, None)
    expected = [record for batch in batches for record in batch if record.offset >= offset]
    actual = FetchedRecords(FetchResult(0, offset, 0, 0, data))
    assert list(actual.values) == [record.value for record in expected]
    assert actual.get_column("key") == [record.key for record in expected]
    if expected:
        last = expected[-1]
        assert actual.last_record == RecordMarker.from_record(
            last.offset, last.timestamp, last.value
        )
        assert actual.missing_count == last.offset + 1 - offset - len(expected)


@given(
    st.lists(st.tuples(st.lists(RECORDS, min_size=1, max_size=4), st.integers(0, 4)), max_size=3),
    st.integers(0, 3),
    st.sampled_from([0, APPEND_TIME_FLAG]),
)
def test_scan_matches_aiokafka(batches, offset, flags):
    data = b""
    for index, (records, compression_type) in enumerate(batches):
        batch = build_batch(records, 10 * index, compression_type)
        batch[22] |= flags
        data += update_checksum(batch)
    # A broker truncates the last batch of a response.
    assert_matches_aiokafka(data + data[:30], offset)


@pytest.mark.parametrize(("magic", "compression_type"), [(0, 0), (0, 1), (1, 0)])
def test_legacy_message_sets_are_read(magic, compression_type):
    builder = LegacyRecordBatchBuilder(magic, compression_type, 2**20)
    for offset, value in enumerate([b"a", None, b"c"]):
        builder.append(offset, 1_000 + offset, b"key", value)
    data = bytes(builder.build())
    # The broker assigns a compressed message set the offset of its last record.
    assert_matches_aiokafka((2).to_bytes(8) + data[8:] if compression_type else data, 1)


def test_corrupt_batch_is_rejected_or_read_within_its_bounds():
    batch = build_batch([(1, 5, b"key", b"value", [])] * 3)
    with pytest.raises(VenueError, match="checksum mismatch"):
        FetchedRecords(FetchResult(0, 0, 3, 0, bytes(batch[:-1] + b"\x01")))
    for record_count in 2, 4, 2**31 - 1:
        data = update_checksum(batch[:57] + record_count.to_bytes(4) + batch[61:])
        with pytest.raises(CorruptRecordException):
            FetchedRecords(FetchResult(0, 0, 3, 0, data))
    for position in range(61, len(batch)):
        for byte in b"\x00", b"\x01", b"\x7e", b"\xff":
            data = update_checksum(batch[:position] + byte + batch[position + 1 :])
            with suppress(CorruptRecordException):
                values = FetchedRecords(FetchResult(0, 0, 3, 0, data)).values
                assert all(len(value or b"") <= len(b"keyvalue") + 1 for value in values)
