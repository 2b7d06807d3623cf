"""Read ranges of one market's stored data. `start` and `end` are inclusive block ends."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import json

from comove_detectors.base import Reading
from comove_monitor.alerts.alert import Alert
from comove_monitor.store.market_store import PAGE_SIZE, PRICE_DTYPE, SYMBOL_ID_DTYPE, MarketStore
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, format_time


def get_first_block_end(store: MarketStore) -> int | None:
    end: int | None = store.select_rows("min(time) FROM blocks")[0][0]
    return end


def find_block_end(store: MarketStore, time: int, offset: int = 0) -> int | None:
    """Return the end of the block `offset` blocks after the last one that ends by `time`."""
    condition, order = (">", "ASC") if offset > 0 else ("<=", "DESC")
    clauses = f"AND time {condition} ? ORDER BY time {order} LIMIT 1 OFFSET ?"
    rows = store.select_rows("time FROM blocks", clauses, time, abs(offset) - (offset > 0))
    return rows[0][0] if rows else None


def get_reading(store: MarketStore, end: int) -> Reading:
    """Return the reading of the block that ends at `end`, which is empty if none is stored."""
    return dict(store.get_last_readings(1, end)).get(end, {})


def get_block_prices(store: MarketStore, end: int | None) -> dict[str, float]:
    """Return the prices of the block that ends at `end`, which are empty if there is none."""
    for ids, prices in store.select_rows("symbols, prices FROM blocks", "AND time = ?", end):
        symbols = map(store.get_symbols().__getitem__, np.frombuffer(ids, SYMBOL_ID_DTYPE))
        return dict(zip(symbols, np.frombuffer(prices, PRICE_DTYPE).tolist(), strict=True))
    return {}


def get_price_history(
    store: MarketStore, symbol: str, start: int, end: int, limit: int
) -> list[tuple[int, float | None]] | None:
    """Return the last `limit` block ends with the price of `symbol`, or None if it is unknown."""
    if not (id_rows := store.select_rows("id FROM symbols", "AND name = ?", symbol)):
        return None
    history = []
    for page in _iter_pages_newest_first(store, "symbols, prices FROM blocks", start, end, limit):
        for time, ids, prices in page:
            is_match = np.frombuffer(ids, SYMBOL_ID_DTYPE) == id_rows[0][0]
            matches = np.frombuffer(prices, PRICE_DTYPE)[is_match]
            history.append((time, float(matches[0]) if len(matches) else None))
    return history[::-1]


def iter_reading_pages(
    store: MarketStore, start: int, end: int, limit: int
) -> Iterator[list[tuple[int, Reading]]]:
    """Yield the last `limit` readings, newest page first. Each page is in time order."""
    for page in _iter_pages_newest_first(store, "cells FROM readings", start, end, limit):
        yield [(time, json.decode(reading)) for time, reading in reversed(page)]


def iter_alerts_newest_first(
    store: MarketStore, start: int = MIN_TIMESTAMP, end: int = MAX_TIMESTAMP
) -> Iterator[Alert]:
    clauses = "AND time BETWEEN ? AND ? ORDER BY time DESC, rowid DESC"
    rows = store.select_rows("alert FROM alerts", clauses, format_time(start), format_time(end))
    return (json.decode(alert, type=Alert) for (alert,) in rows)


def _iter_pages_newest_first(
    store: MarketStore, selection: str, start: int, end: int, limit: int
) -> Iterator[list[Any]]:
    """Read in pages, because a closing block also needs the database lock and the GIL."""
    clauses = "AND time BETWEEN ? AND ? ORDER BY time DESC LIMIT ?"
    while page := store.select_rows(
        f"time, {selection}", clauses, start, end, min(limit, PAGE_SIZE)
    ):
        yield page
        limit, end = limit - len(page), page[-1][0] - 1
