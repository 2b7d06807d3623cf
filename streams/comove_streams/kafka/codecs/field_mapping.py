"""Locate a trade's fields in a record, and read parsed records as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import reduce
from itertools import repeat
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from comove_streams.kafka.codecs.coercion import FieldColumn

KEY_PATH, TIMESTAMP_PATH = "@key", "@timestamp"
# Starts a path at the root of a record whose trades are in a nested list.
ROOT_PREFIX = "$."


@dataclass(frozen=True, slots=True)
class FieldMapping:
    """The paths of a trade's fields, such as `data.p` or `1.0`, and the record filters.

    `trades` is the path of a list of trades. If `size` is None, sizes are not read.
    `keep` and `drop` map paths to values in the form of `format_filter_value`. So does `cancel`,
    whose matches cancel the trade with their symbol, price and id; if they have a [price, id] pair
    at `correction`, they correct it instead. The record header `prefix_header` is prepended to the
    value before it is parsed.
    """

    symbol: str = "symbol"
    time: str = "time"
    price: str = "price"
    id: str = "id"
    size: str | None = None
    trades: str | None = None
    keep: Mapping[str, frozenset[str]] = frozendict()
    drop: Mapping[str, frozenset[str]] = frozendict()
    cancel: Mapping[str, frozenset[str]] = frozendict()
    correction: str | None = None
    prefix_header: str | None = None
    symbols: frozenset[str] = frozenset()
    timezone: tzinfo | None = None
    max_bytes: int = 16 * 2**20

    def list_paths(self) -> list[str]:
        """Return every path that is read from a trade."""
        paths = (self.symbol, self.time, self.price, self.id, self.size, self.correction)
        return [path for path in (*paths, *self.keep, *self.drop, *self.cancel) if path is not None]


class RecordTable(Protocol):
    """Parsed records with one row per trade. `record_indices` maps each row to its record."""

    record_indices: NDArray[np.intp]

    def get_column(self, path: str) -> FieldColumn:
        """Return the value at `path` in each row, or None where the field is missing."""


class DocumentTable:
    """A `RecordTable` over JSON or Avro documents, each one trade or a list of trades."""

    def __init__(
        self, record_indices: NDArray[np.intp], documents: list[Any], trades_path: str | None
    ) -> None:
        self.record_indices = record_indices
        self._roots = documents
        self._rows = resolve_path(documents, trades_path) if trades_path else documents
        if list in set(map(type, self._rows)):
            groups = [row if _is_trade_list(row) else [row] for row in self._rows]
            self._rows = [row for rows in groups for row in rows]
            self._roots = [root for root, rows in zip(documents, groups, strict=True) for _ in rows]
            self.record_indices = record_indices.repeat(list(map(len, groups)))

    def get_column(self, path: str) -> FieldColumn:
        if path.startswith(ROOT_PREFIX):
            return resolve_path(self._roots, path.removeprefix(ROOT_PREFIX))
        return resolve_path(self._rows, path)


def match_filter(values: Sequence[Any], filter_values: frozenset[str]) -> NDArray[np.bool_]:
    """Mark each value that is in `filter_values`, or is a list with an item that is."""
    lists = (value if type(value) is list else [value] for value in values)
    return np.array(
        [not filter_values.isdisjoint(map(format_filter_value, items)) for items in lists], bool
    )


def format_filter_value(value: Any) -> str:
    """Format `value` like JSON, so that `true` and `37` in a flag match a boolean and a number."""
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


def _is_trade_list(value: Any) -> bool:
    # A flat list such as `["BTC", 1700000000, 37000.5]` is a single trade.
    return type(value) is list and (not value or type(value[0]) in (dict, list))


def resolve_path(documents: list[Any], path: str) -> list[Any]:
    return reduce(_get_children, path.split("."), documents)


def _get_children(parents: list[Any], key: str) -> list[Any]:
    try:
        return list(map(dict.get, parents, repeat(key)))
    except TypeError:
        return [_get_child(parent, key) for parent in parents]


def _get_child(parent: Any, key: str) -> Any:
    if type(parent) is list and key.isdecimal():
        return parent[int(key)] if int(key) < len(parent) else None
    return parent.get(key) if type(parent) is dict else None
