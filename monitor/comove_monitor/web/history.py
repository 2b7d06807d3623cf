"""Select and encode stored readings and alerts. Call these functions off the event loop."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from comove_detectors.arrays import FloatArray, IndexArray
from comove_detectors.base import Reading
from comove_detectors.portfolio.fields import PORTFOLIO_ALERT_NAME
from comove_detectors.portfolio.positions import SymbolMatcher
from comove_monitor.alerts.alert import Alert
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.queries import iter_alerts_newest_first, iter_reading_pages
from comove_streams.times import MILLISECOND, format_time

TIMELINE_FIELDS = (
    "index",
    "risk",
    "base_rate",
    "supermolecule_share",
    "top_eigenvalue_share",
    "state",
)


class RangeSelection(NamedTuple):
    """The last `limit` entries from `start` to `end`, inclusive."""

    start: int
    end: int
    limit: int


def serialize_reading(market_name: str, end: int, reading: Reading) -> dict[str, Any]:
    return {"time": format_time(end), "market": market_name, **reading}


def encode_readings(stores: Sequence[MarketStore], selection: RangeSelection) -> bytes:
    """Encode each market's readings, oldest first, as one array."""
    arrays: list[bytes] = []
    for store in stores:
        pages = [
            json.encode([serialize_reading(store.market_name, *entry) for entry in page])
            for page in iter_reading_pages(store, *selection)
        ]
        arrays += reversed(pages)
    return _concatenate_json_arrays(arrays)


def select_alerts(store: MarketStore, selection: RangeSelection, symbol: str = "") -> list[Alert]:
    """Return the alerts, oldest first. With `symbol`, return only the episodes that name it."""
    alerts = iter_alerts_newest_first(store, selection.start, selection.end)
    if symbol:
        # A resolution shares the id of its firing, but rarely its evidence.
        candidates = iter_alerts_newest_first(store, end=selection.end)
        ids = {alert.id for alert in candidates if _is_about_symbol(alert, symbol)}
        alerts = (alert for alert in alerts if alert.id in ids)
    return list(islice(alerts, selection.limit))[::-1]


def find_active_alerts(store: MarketStore, time: int) -> list[Alert]:
    """Return the firings that were not resolved by `time`, oldest first."""
    latest_alerts: dict[str, Alert] = {}
    for alert in iter_alerts_newest_first(store, end=time):
        if alert.status != "notice":
            latest_alerts.setdefault(alert.key, alert)
    return [alert for alert in reversed(latest_alerts.values()) if alert.status == "firing"]


def load_columns(
    store: MarketStore, selection: RangeSelection, fields: Sequence[str]
) -> tuple[IndexArray, FloatArray]:
    """Return the block ends, and a table with one column per field and NaN for a missing value."""
    ends, tables = [np.empty(0, np.int64)], [np.empty((0, len(fields)))]
    for page in iter_reading_pages(store, *selection):
        ends.append(np.array([end for end, _ in page]))
        tables.append(np.array([list(map(reading.get, fields)) for _, reading in page], float))
    return np.concatenate(ends[::-1]), np.concatenate(tables[::-1])


def encode_timeline(
    store: MarketStore, selection: RangeSelection, fields: Sequence[str], max_row_count: int
) -> bytes:
    """Encode a header row and the readings, with block ends in milliseconds."""
    ends, table = load_columns(store, selection, fields)
    # One call per row releases the GIL in between. NaN is encoded as null.
    rows = [
        json.encode([[int(ends[index]) // MILLISECOND, *table[index].tolist()]])
        for index in select_extreme_rows(table, max_row_count)
    ]
    return _concatenate_json_arrays([json.encode([["time", *fields]]), *rows])


def select_extreme_rows(table: FloatArray, max_row_count: int) -> IndexArray:
    """Return the first and last row, and each bucket's rows with a column's minimum or maximum.

    There is at least one bucket, even if its rows exceed `max_row_count`.
    """
    if len(table) <= max_row_count:
        return np.arange(len(table))
    bucket_count = max(1, (max_row_count - 2) // (2 * table.shape[1]))
    indices = [np.array([0, len(table) - 1])]
    for bucket in np.array_split(np.arange(len(table)), bucket_count):
        for signed_values in table[bucket], -table[bucket]:
            indices.append(bucket[np.nan_to_num(signed_values, nan=-np.inf).argmax(axis=0)])
    return np.unique(np.concatenate(indices))


def _is_about_symbol(alert: Alert, symbol: str) -> bool:
    if alert.evidence.get("rule") == alert.name:
        # A rule preserves the user's spelling, such as BTC for BTC-USD.
        matcher = SymbolMatcher([symbol])
        return any(map(matcher.find_candidates, alert.evidence.get("symbols", ())))
    if alert.name == PORTFOLIO_ALERT_NAME:
        return _contains_text(alert.evidence, symbol)
    # Every market alert lists the holdings under this key, whichever symbols caused it.
    values = [value for key, value in alert.evidence.items() if key != "portfolio"]
    return _contains_text([alert.subject, *values], symbol)


def _contains_text(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        return text in value or _contains_text(list(value.values()), text)
    if isinstance(value, list):
        return any(_contains_text(item, text) for item in value)
    return bool(value == text)


def _concatenate_json_arrays(arrays: Iterable[bytes]) -> bytes:
    return b"[" + b",".join(array[1:-1] for array in arrays) + b"]"
