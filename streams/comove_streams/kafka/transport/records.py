"""Unpack the bytes of a fetch response into committed records."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from aiokafka.record.memory_records import MemoryRecords

from comove_streams.errors import VenueError
from comove_streams.kafka.transport.record_scanner import extract_payload, scan_payloads

# A batch starts with its base offset and the length of the rest.
_BATCH_PREFIX = struct.Struct(">8xi")


class RecordMarker(NamedTuple):
    """Identifies a record, so that a recreated topic is recognized. Checkpoints store it."""

    offset: int
    checksum: int

    @classmethod
    def from_record(cls, offset: int, timestamp: int | None, value: bytes | None) -> RecordMarker:
        return cls(offset, zlib.crc32(value or b"", (timestamp or 0) % 2**32))


@dataclass(frozen=True, slots=True)
class FetchResult:
    """One partition's part of a fetch response.

    `end_offset` is the partition's end offset at some time after `requested_at`.
    `aborted_transactions` contains (producer id, first offset) pairs. If `is_reset`, the requested
    offset is invalid, and `offset` is the earliest available one. The cause is retention, unless
    `is_recreated`: then the partition no longer contains the records that were read.
    """

    partition: int
    offset: int
    end_offset: int
    requested_at: int
    data: bytes = b""
    aborted_transactions: Sequence[tuple[int, int]] = ()
    is_reset: bool = False
    is_recreated: bool = False


class FetchedRecords:
    """The committed records of a fetch, as columns. Corrupt data raises a retriable error.

    `batch_timestamps` contains the timestamp of each record's batch, in milliseconds, or -1.

    `missing_count` is the number of offsets that compaction removed. All lay between the records
    `values[missing_range[0] - 1]` and `values[missing_range[1]]`.
    """

    def __init__(self, fetch: FetchResult) -> None:
        self.partition = fetch.partition
        self.next_offset = fetch.offset
        self._fetch = fetch
        self._columns: dict[str, list[Any]] = {}
        self.missing_count, self.missing_range = 0, (0, 0)
        payloads, timestamps, spans = [], [], []
        for batch, data in self._iter_batches():
            if data is not None:
                payloads.append(extract_payload(batch, data))
                timestamps.append(getattr(batch, "max_timestamp", -1))
            spans.append((getattr(batch, "base_offset", -1), batch.next_offset, data is not None))
        # The broker returns a whole batch, even if the requested offset is inside it.
        self.values, self._offsets, self._timestamps, stops = scan_payloads(payloads, fetch.offset)
        self._advance_offset(spans, iter(stops.tolist()))
        self.last_record = self._create_marker(-1) if self.values else None
        self.batch_timestamps = np.array(timestamps, np.int64).repeat(np.diff(stops, prepend=0))

    def get_column(self, name: str) -> list[Any]:
        """Return each record's `key`, `offset`, `timestamp` or `headers`, unpacked on first use."""
        if name not in self._columns:
            self._columns[name] = [
                getattr(record, name)
                for batch, data in self._iter_batches()
                if data is not None
                for record in batch
                if record.offset >= self._fetch.offset
            ]
        return self._columns[name]

    def contradicts(self, marker: RecordMarker) -> bool:
        """Return whether this fetch, from `marker.offset`, shows that another record is there."""
        if self.values and self._offsets[0] == marker.offset:
            return self._create_marker(0) != marker
        # Unless it was compacted, the offset contains a transaction marker or an aborted record.
        return self.next_offset > marker.offset and not self.missing_count

    def _create_marker(self, index: int) -> RecordMarker:
        offset, timestamp = int(self._offsets[index]), int(self._timestamps[index])
        return RecordMarker.from_record(offset, timestamp, self.values[index])

    def _advance_offset(self, spans: list[tuple[int, int, bool]], stops: Iterator[int]) -> None:
        """Move `next_offset` past each batch, and count the offsets that have no record.

        `spans` has each batch's base offset, its next offset, and whether it has committed records.
        For each batch that does, `stops` yields the index after its last record.
        """
        start = 0
        for base_offset, next_offset, is_committed in spans:
            first_offset = max(base_offset, self.next_offset)
            self._add_missing(first_offset - self.next_offset, start, start)
            stop = next(stops) if is_committed else start
            if is_committed and (count := next_offset - first_offset - (stop - start)):
                has_last_record = stop > start and int(self._offsets[stop - 1]) == next_offset - 1
                self._add_missing(count, start, stop - has_last_record)
            start, self.next_offset = stop, max(self.next_offset, next_offset)

    def _add_missing(self, count: int, start_index: int, stop_index: int) -> None:
        if count > 0:
            start_index = self.missing_range[0] if self.missing_count else start_index
            self.missing_count += count
            self.missing_range = (start_index, stop_index)

    def _iter_batches(self) -> Iterator[tuple[Any, memoryview | None]]:
        """Yield each batch with its bytes, or with None if it is aborted or a control batch."""
        fetch, batches = self._fetch, MemoryRecords(self._fetch.data)
        pending_aborts = sorted(fetch.aborted_transactions, key=lambda aborted: -aborted[1])
        aborted_producers, view, stop = set(), memoryview(fetch.data), 0
        while batches.has_next():
            batch: Any = batches.next_batch()
            if not batch.validate_crc():
                offset = max(getattr(batch, "base_offset", -1), fetch.offset)
                raise VenueError(
                    f"checksum mismatch in partition {fetch.partition} at offset {offset}"
                )
            start, stop = stop, stop + _BATCH_PREFIX.size + _BATCH_PREFIX.unpack_from(view, stop)[0]
            while (
                batch.is_transactional
                and pending_aborts
                and pending_aborts[-1][1] <= batch.base_offset
            ):
                aborted_producers.add(pending_aborts.pop()[0])
            data = None
            if batch.is_control_batch:
                aborted_producers.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborted_producers):
                data = view[start:stop]
            yield batch, data


def describe_offset_reset(topic: str, position: int | None, fetch: FetchResult) -> tuple[int, str]:
    """Return the number of lost records, if known, and why reading resumes from another offset."""
    if fetch.is_recreated:
        return 0, (
            f"Partition {fetch.partition} of {topic} was recreated or truncated, so it is read "
            "again from its start. Any records that were unread until then are lost."
        )
    lost_count = fetch.offset - (position or 0)
    return lost_count, (
        f"Partition {fetch.partition} of {topic}: retention deleted {lost_count:,} records before "
        "they were read, so their blocks are a gap. Increase the topic's retention.ms."
    )


def describe_compaction() -> str:
    return (
        "compaction deleted records before they were read, so their blocks are a gap; "
        "set the topic's cleanup.policy to delete"
    )
