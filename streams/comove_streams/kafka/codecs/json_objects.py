"""Parse many JSON objects in one call, skipping the fields that no path uses."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import starmap
from operator import iadd
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from comove_streams.kafka.codecs.coercion import DictionaryEncoder, FieldColumn, to_list
from comove_streams.kafka.codecs.field_mapping import (
    ROOT_PREFIX,
    FieldMapping,
    resolve_path,
)
from comove_streams.kafka.transport.packed_values import PackedValues

# The objects of one chunk fit in a core's cache, and those of a whole fetch do not.
RECORDS_PER_CHUNK = 2_048

_NUMERIC_TYPES = frozendict({int: np.int64, float: np.float64})
_JSON_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class ObjectTable:
    """A `RecordTable` over records that are one object each. `columns` has the top-level keys."""

    def __init__(self, columns: dict[str, FieldColumn], record_count: int) -> None:
        self.record_indices = np.arange(record_count)
        self._columns = columns

    def get_column(self, path: str) -> FieldColumn:
        key, *child_path = _split_path(path)
        column = self._columns[key]
        return resolve_path(to_list(column), *child_path) if child_path else column


class _ColumnBuilder:
    """Joins the chunks of a column, and converts each to an array if its values have one type.

    Strings are converted only with `encodes_strings`, which is faster if few are distinct.
    """

    def __init__(self, encodes_strings: bool) -> None:
        self._encodes_strings = encodes_strings
        self._encoder = DictionaryEncoder()
        self._chunks: list[tuple[type, Any]] = []

    def add_chunk(self, values: list[Any]) -> None:
        value_type, *other_types = set(map(type, values))
        chunk: tuple[type, Any] = (object, values)
        if value_type in _NUMERIC_TYPES and not other_types:
            with suppress(OverflowError):
                chunk = value_type, np.fromiter(values, _NUMERIC_TYPES[value_type], len(values))
        elif value_type is str and self._encodes_strings and not other_types:
            chunk = str, self._encoder.encode_values(values)
        self._chunks.append(chunk)

    def build_column(self) -> FieldColumn:
        types, chunks = zip(*self._chunks, strict=True)
        if len(set(types)) == 1 and types[0] is not object:
            return self._wrap_chunk(types[0], np.concatenate(chunks))
        return reduce(iadd, map(to_list, starmap(self._wrap_chunk, self._chunks)), [])

    def _wrap_chunk(self, value_type: type, chunk: Any) -> FieldColumn:
        return self._encoder.create_column(chunk) if value_type is str else chunk


class JsonParser:
    """Parses values singly or all at once, with the same result."""

    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        self._keys = sorted({_split_path(path)[0] for path in mapping.list_paths()})
        self._decode_any = msgspec.json.Decoder().decode
        self._object_decoder = None if mapping.trades else _create_object_decoder(self._keys)

    def parse_value(self, value: bytes) -> Any:
        try:
            return self._decode_any(value)
        except _JSON_ERRORS:
            # As in `parse_objects`, an invalid string or number in an unused field is ignored.
            if self._object_decoder:
                with suppress(*_JSON_ERRORS):
                    fields = astuple(self._object_decoder.decode(value))
                    return dict(zip(self._keys, fields, strict=True))
            raise

    def parse_objects(self, values: PackedValues) -> ObjectTable | None:
        """Return None unless every value is one valid JSON object within the size limit."""
        builders = {key: _ColumnBuilder(key == self._mapping.symbol) for key in self._keys}
        for start in range(0, len(values), RECORDS_PER_CHUNK):
            stop = min(start + RECORDS_PER_CHUNK, len(values))
            if (fields := self._parse_fields(values, start, stop)) is None:
                return None
            for index, builder in enumerate(builders.values()):
                builder.add_chunk(fields[index :: len(builders)])
        columns = {key: builder.build_column() for key, builder in builders.items()}
        return ObjectTable(columns, len(values))

    def _parse_fields(self, values: PackedValues, start: int, stop: int) -> list[Any] | None:
        """Return the fields of all objects in one list, which is faster to split than they are."""
        decoder = self._object_decoder
        if decoder and (lines := values.join_objects(start, stop, self._mapping.max_bytes)):
            with suppress(*_JSON_ERRORS):
                if len(objects := decoder.decode_lines(lines)) == stop - start:
                    return reduce(iadd, map(astuple, objects), [])
        return None


def _split_path(path: str) -> list[str]:
    """Return the top-level key, followed by the rest of the path if there is any."""
    return path.removeprefix(ROOT_PREFIX).split(".", 1)


def _create_object_decoder(keys: Iterable[str]) -> msgspec.json.Decoder[Any] | None:
    """Return None if msgspec rejects one of `keys`, as it does one with a quote or a backslash."""
    key_by_field = {f"field_{index}": key for index, key in enumerate(keys)}
    fields: list[Any] = [(name, Any, None) for name in key_by_field]
    try:
        struct_type = msgspec.defstruct("JsonObject", fields, rename=key_by_field, gc=False)
    except ValueError:
        return None
    return msgspec.json.Decoder(struct_type)
