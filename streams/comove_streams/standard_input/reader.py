"""Read JSON Lines from a file descriptor, and decode each line as a Kafka trade record."""

import codecs
import os
import select
from dataclasses import dataclass, replace
from typing import Any, cast

from comove_streams.errors import InputError
from comove_streams.kafka.codecs.decoder import DecodeResult, TradeDecoder
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.kafka.transport.records import FetchedRecords

MAX_LINE_BYTES = 2**20
READ_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class _LineRecords:
    """The part of `FetchedRecords` that the decoder uses. A record's offset is its line number."""

    values: list[bytes]
    line_numbers: list[int]
    partition: int = 0

    def get_column(self, name: str) -> list[Any]:
        return self.line_numbers if name == "offset" else cast(list[Any], self.values)


class TradeLineReader:
    """Reads `descriptor` in bounded memory. `is_at_end` is set at the end of the input."""

    def __init__(self, descriptor: int, mapping: FieldMapping) -> None:
        self.is_at_end = False
        self._descriptor = descriptor
        self._decoder = TradeDecoder(replace(mapping, max_bytes=MAX_LINE_BYTES))
        self._partial_line = bytearray()
        self._line_count = 0

    def read_trades(self, timeout_seconds: float) -> DecodeResult:
        """Wait up to `timeout_seconds` for input, and decode its complete, non-blank lines."""
        lines = self._read_lines(timeout_seconds)
        if lines and not self._line_count:
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
        numbers = [
            line_number
            for line_number, line in enumerate(lines, self._line_count + 1)
            if line.strip()
        ]
        self._line_count += len(lines)
        records = _LineRecords(list(filter(bytes.strip, lines)), numbers)
        result = self._decoder.decode_records(cast(FetchedRecords, records))
        for index, _ in result.control_events:
            result.reject_record(index, "malformed", "retractions and gaps need Kafka")
        return result

    def _read_lines(self, timeout_seconds: float) -> list[bytes]:
        try:
            if not select.select([self._descriptor], [], [], timeout_seconds)[0]:
                return []
            chunk = os.read(self._descriptor, READ_BYTES)
        except OSError as error:
            raise InputError(f"cannot read standard input: {error.strerror}") from None
        self.is_at_end = not chunk
        first, *others = (chunk or b"\n").split(b"\n")
        # The rest of an oversized line is discarded. The decoder rejects what is retained.
        if len(self._partial_line) <= MAX_LINE_BYTES:
            self._partial_line += first
        if not others:
            return []
        lines, self._partial_line = [bytes(self._partial_line), *others[:-1]], bytearray(others[-1])
        return lines
