"""Decode records into trades. An invalid record is rejected without affecting the others."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from comove_streams.kafka.codecs import coercion
from comove_streams.kafka.codecs.batches import extract_rows
from comove_streams.kafka.codecs.coercion import FieldColumn
from comove_streams.kafka.codecs.field_mapping import (
    KEY_PATH,
    TIMESTAMP_PATH,
    DocumentTable,
    FieldMapping,
    RecordTable,
    match_filter,
)
from comove_streams.kafka.codecs.gap import GAP_PREFIX, FeedGap, decode_gap
from comove_streams.kafka.codecs.json_objects import JsonParser
from comove_streams.kafka.codecs.retraction import (
    RETRACTION_PREFIX,
    TradeRetraction,
    decode_retraction,
)
from comove_streams.kafka.transport.packed_values import PackedValues
from comove_streams.kafka.transport.records import FetchedRecords
from comove_streams.symbols import SymbolFilter
from comove_streams.types import TradeAmendment, TradeBatch
lazy from comove_streams.kafka.codecs.arrow import group_arrow_tables, parse_arrow

type ValueParser = Callable[[bytes], Any]
type ControlEvent = TradeRetraction | TradeAmendment | FeedGap

SAMPLE_BYTES = 200

_ARROW_PREFIXES = (b"\xff\xff\xff\xff", b"ARROW1")
_PARSE_ERRORS = (
    msgspec.DecodeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@dataclass(frozen=True, slots=True)
class RejectedRecord:
    """A skipped record. `reason` is the label under which it is counted."""

    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str
    detail: str

    def __str__(self) -> str:
        return f"{self.describe_cause()}: {(self.value or b'')[:SAMPLE_BYTES]!r}"

    def describe_cause(self) -> str:
        return f"partition {self.partition}, offset {self.offset} is {self.reason} ({self.detail})"


@dataclass(frozen=True, slots=True)
class DecodedBatch:
    """Trades with the index of each one's record. A missing size is NaN."""

    trades: TradeBatch
    record_indices: NDArray[np.intp]
    sizes: NDArray[np.float64] | None

    def select_rows(self, rows: NDArray[Any] | slice) -> Self:
        sizes = None if self.sizes is None else self.sizes[rows]
        return type(self)(extract_rows(self.trades, rows), self.record_indices[rows], sizes)


@dataclass(slots=True)
class DecodeResult:
    """The contents of one fetch. `control_events` and `rejected` have record indices."""

    records: FetchedRecords
    batches: list[DecodedBatch] = field(default_factory=list)
    control_events: list[tuple[int, ControlEvent]] = field(default_factory=list)
    rejected: dict[int, RejectedRecord] = field(default_factory=dict)
    drops: Counter[str] = field(default_factory=Counter)
    # The last record with a trade that a filter excluded.
    filtered_sample: bytes = b""

    def reject_record(self, index: int, reason: str, detail: str) -> None:
        records = self.records
        self.drops[reason] += 1
        offset, key = (records.get_column(name)[index] for name in ("offset", "key"))
        self.rejected.setdefault(
            index,
            RejectedRecord(records.partition, offset, key, records.values[index], reason, detail),
        )

    def iter_events(self) -> Iterator[DecodedBatch | ControlEvent]:
        """Yield everything in offset order, splitting batches. A record's trades come first."""
        pending = deque(sorted(self.control_events, key=itemgetter(0)))
        for batch in self.batches:
            start = 0
            while pending and pending[0][0] < batch.record_indices[-1]:
                index, event = pending.popleft()
                stop = int(batch.record_indices.searchsorted(index, "right"))
                if stop > start:
                    yield batch.select_rows(slice(start, stop))
                yield event
                start = stop
            yield batch.select_rows(slice(start, None)) if start else batch
        yield from (event for _, event in pending)


class TradeDecoder:
    """Decodes values with `parse_value`, by default as JSON. Arrow is detected by its prefix."""

    def __init__(self, mapping: FieldMapping, parse_value: ValueParser | None = None) -> None:
        self.mapping = mapping
        self.symbol_filter = SymbolFilter(mapping.symbols)
        # Shared by all partitions, so that the log volume does not grow with their number.
        self.rejection_counts: Counter[str] = Counter()
        json_parser = JsonParser(mapping)
        self._parse_value = parse_value or json_parser.parse_value
        self._json_parser = None if parse_value or mapping.prefix_header else json_parser

    def describe_expected_fields(self) -> str:
        mapping = self.mapping
        return (
            f"expected the fields symbol={mapping.symbol}, time={mapping.time}, "
            f"price={mapping.price}. Set other paths with --field; Avro requires --avro-schema or "
            "--schema-registry, and times without a time zone require --timezone"
        )

    def describe_filters(self) -> str:
        mapping = self.mapping
        filters = {"--keep": mapping.keep, "--drop": mapping.drop, "--symbols": mapping.symbols}
        return f"the filter {' or '.join(flag for flag, values in filters.items() if values)}"

    def decode_records(self, records: FetchedRecords) -> DecodeResult:
        result = DecodeResult(records)
        for table in self._parse_tables(result) if records.values else ():
            if len(table.record_indices):
                self._decode_table(table, result)
        return result

    def _get_values(self, records: FetchedRecords) -> list[bytes | None]:
        if not (name := self.mapping.prefix_header):
            return list(records.values)
        return [
            None if value is None else (dict(headers).get(name) or b"") + value
            for value, headers in zip(records.values, records.get_column("headers"), strict=True)
        ]

    def _parse_tables(self, result: DecodeResult) -> Iterator[RecordTable]:
        # Any tombstone, Arrow record or invalid record fails both fast paths.
        records, parser = result.records, self._json_parser
        is_packed = isinstance(records.values, PackedValues)
        if parser and is_packed and (table := parser.parse_objects(records.values)):
            yield table
            return
        mapping, values = self.mapping, cast(list[bytes], self._get_values(records))
        documents = None
        with suppress(*_PARSE_ERRORS):
            if max(map(len, values)) <= mapping.max_bytes:
                documents = list(map(self._parse_value, values))
        if documents is not None:
            yield DocumentTable(np.arange(len(values)), documents, mapping.trades)
            return
        for is_arrow, group in groupby(
            self._parse_records_individually(values, result), itemgetter(0)
        ):
            parsed = [item[1:] for item in group]
            if is_arrow:
                yield from group_arrow_tables(parsed, mapping.timezone)
            else:
                indices = np.array([index for index, _ in parsed])
                yield DocumentTable(indices, [document for _, document in parsed], mapping.trades)

    def _parse_records_individually(
        self, values: Sequence[bytes | None], result: DecodeResult
    ) -> Iterator[tuple[bool, int, Any]]:
        """Yield (is Arrow, record index, parsed value) for each record that parses."""
        max_bytes = self.mapping.max_bytes
        for index, value in enumerate(values):
            if value is None:
                result.reject_record(index, "tombstone", "it has no value")
            elif len(value) > max_bytes:
                result.reject_record(index, "oversized", f"over {max_bytes:,} bytes")
            else:
                is_arrow = value.startswith(_ARROW_PREFIXES)
                try:
                    yield is_arrow, index, (parse_arrow if is_arrow else self._parse_value)(value)
                except _PARSE_ERRORS as error:
                    result.reject_record(index, "malformed", str(error)[:SAMPLE_BYTES])

    def _decode_table(self, table: RecordTable, result: DecodeResult) -> None:
        def get_column(path: str) -> FieldColumn:
            if path not in (KEY_PATH, TIMESTAMP_PATH):
                return table.get_column(path)
            column = result.records.get_column(path.removeprefix("@"))
            return [
                value.decode(errors="replace") if type(value) is bytes else value
                for value in map(column.__getitem__, table.record_indices.tolist())
            ]

        mapping = self.mapping
        symbols = coercion.coerce_symbols(get_column(mapping.symbol))
        times = coercion.coerce_times(get_column(mapping.time), mapping.timezone)
        prices = coercion.coerce_floats(get_column(mapping.price))
        lacks_price = np.isnan(prices)
        lacks_symbol = symbols.build_mask(lambda symbol: symbol is None)
        lacks_time = times == coercion.INVALID_TIME
        is_ambiguous = times == coercion.CLOCK_CHANGE_TIME
        rejections = (
            (lacks_symbol, "malformed", f"no symbol at {mapping.symbol}"),
            (lacks_time, "malformed", f"no epoch or time with a time zone at {mapping.time}"),
            (lacks_price, "malformed", f"no price at {mapping.price}"),
            (is_ambiguous, "clock_change", f"{mapping.timezone} repeats or skips its local time"),
        )
        ids = coercion.coerce_ids(get_column(mapping.id))
        trades = TradeBatch(symbols.values, symbols.indices, times, prices, ids)
        mask = ~symbols.build_mask(self._is_excluded)
        is_control = np.zeros(len(mask), bool)
        for path, filter_values in mapping.cancel.items():
            is_control |= match_filter(coercion.to_list(get_column(path)), filter_values)
        if is_control.any():
            # A cancel needs no time. One without a symbol or price is rejected below.
            is_control &= ~(lacks_symbol | lacks_price)
            self._collect_amendments(table, trades, np.flatnonzero(is_control & mask), result)
        is_control[_collect_control_records(table, np.flatnonzero(lacks_price), result)] = True
        for path, filter_values in mapping.keep.items():
            mask &= match_filter(coercion.to_list(get_column(path)), filter_values)
        for path, filter_values in mapping.drop.items():
            mask &= ~match_filter(coercion.to_list(get_column(path)), filter_values)
        if len(filtered_rows := np.flatnonzero(~(mask | is_control))):
            result.drops["filtered"] += len(filtered_rows)
            sample = result.records.values[table.record_indices[filtered_rows[-1]]]
            result.filtered_sample = (sample or b"")[:SAMPLE_BYTES]
        mask &= ~is_control
        for is_invalid, reason, detail in rejections:
            for index in table.record_indices[is_invalid & mask].tolist():
                result.reject_record(index, reason, detail)
            mask &= ~is_invalid
        batch = DecodedBatch(
            trades,
            table.record_indices,
            coercion.coerce_floats(get_column(mapping.size)) if mapping.size else None,
        )
        # An Arrow dictionary can list symbols that no row uses.
        has_unused_symbols = any(name is None or self._is_excluded(name) for name in symbols.values)
        if mask.all() and not has_unused_symbols:
            result.batches.append(batch)
        elif mask.any():
            result.batches.append(batch.select_rows(mask))

    def _collect_amendments(
        self, table: RecordTable, trades: TradeBatch, rows: NDArray[np.intp], result: DecodeResult
    ) -> None:
        path = self.mapping.correction
        corrections = coercion.to_list(table.get_column(path)) if path else None
        amended_trades = trades.select_rows(rows).to_rows()
        for row, (symbol, _, price, trade_id) in zip(rows.tolist(), amended_trades, strict=True):
            corrected = corrections[row] if corrections else None
            amendment = TradeAmendment(symbol, price, trade_id, corrected)
            result.control_events.append((int(table.record_indices[row]), amendment))

    def _is_excluded(self, symbol: str | None) -> bool:
        return symbol is not None and not self.symbol_filter.matches(symbol)


def _collect_control_records(
    table: RecordTable, unpriced_rows: NDArray[np.intp], result: DecodeResult
) -> list[int]:
    """Add the retractions and gaps to `result`, and return their rows.

    Only rows without a price are inspected, so valid trades skip the check.
    """
    rows, record_indices = [], table.record_indices[unpriced_rows].tolist()
    for row, index in zip(unpriced_rows.tolist(), record_indices, strict=True):
        value = result.records.values[index]
        if value and value.startswith((RETRACTION_PREFIX, GAP_PREFIX)):
            rows.append(row)
            decode = decode_gap if value.startswith(GAP_PREFIX) else decode_retraction
            try:
                result.control_events.append((index, decode(value)))
            except _PARSE_ERRORS as error:
                result.reject_record(index, "malformed", str(error)[:SAMPLE_BYTES])
    return rows
