"""Read and write one market's blocks, readings, alerts and metadata."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import json

from comove_detectors.base import Reading
from comove_monitor.alerts.alert import WALL_CLOCK_ALERT_NAMES, Alert, AlertStatus
from comove_monitor.config.values import suggest_name
from comove_monitor.store.database import Database, StoreError
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP
from comove_streams.types import Block

PAGE_SIZE = 500

SYMBOL_ID_DTYPE = "<u4"
PRICE_DTYPE = "<f8"
_decode_alert = json.Decoder(Alert).decode


def get_market_names(database: Database) -> list[str]:
    """Return the names of the stored markets, in order of creation."""
    return [name for (name,) in database.execute("SELECT name FROM markets ORDER BY id")]


def select_market(database: Database, name: str | None) -> str:
    """Return `name` if that market is stored, or the only stored market if `name` is None."""
    names = get_market_names(database)
    if not names:
        raise StoreError(f"{database.path} contains no market yet")
    if name is None and len(names) > 1:
        raise StoreError(f"the state holds {', '.join(names)}; pick one with --market")
    if name is not None and name not in names:
        raise StoreError(
            f"the state has no market {name!r}; did you mean {suggest_name(name, names)}?"
        )
    return name or names[0]


class MarketStore:
    """The stored data of `market_name`, which is created if it does not exist.

    Callers group their writes with `database.transaction`. The parameters `after` (exclusive) and
    `until` (inclusive) are block ends.
    """

    def __init__(self, database: Database, market_name: str) -> None:
        self.database = database
        self.market_name = market_name
        if market_name not in get_market_names(database):
            database.execute("INSERT INTO markets (name) VALUES (?)", market_name)
        ((self._id,),) = database.execute("SELECT id FROM markets WHERE name = ?", market_name)
        self._symbol_ids = {symbol: index for index, symbol in enumerate(self.get_symbols())}

    def get_metadata(self, key: str) -> Any:
        """Return the decoded JSON value of `key`, or None."""
        return json.decode(self.get_raw_metadata(key) or b"null")

    def get_raw_metadata(self, key: str) -> bytes | None:
        rows = self.select_rows("value FROM notes", "AND key = ?", key)
        return bytes(rows[0][0]) if rows else None

    def set_metadata(self, key: str, value: Any) -> None:
        """Store `value` under `key`: bytes unchanged, and any other value as JSON."""
        encoded = value if isinstance(value, bytes) else json.encode(value)
        self.database.execute("REPLACE INTO notes VALUES (?, ?, ?)", self._id, key, encoded)

    def get_last_block_end(self) -> int | None:
        end: int | None = self.select_rows("max(time) FROM blocks")[0][0]
        return end

    def count_blocks(self, after: int = MIN_TIMESTAMP) -> int:
        return int(self.select_rows("count(*) FROM blocks", "AND time > ?", after)[0][0])

    def iter_blocks(self, after: int = MIN_TIMESTAMP) -> Iterator[Block]:
        open_column = "open_prices" if self.database.format_version > 1 else "NULL"
        for page in self._iter_pages(f"origin, symbols, prices, {open_column} FROM blocks", after):
            all_symbols = np.array(self.get_symbols(), object)
            for end, origin, symbol_ids, prices, open_prices in page:
                symbols = all_symbols[np.frombuffer(symbol_ids, SYMBOL_ID_DTYPE)].tolist()
                yield Block(
                    end,
                    tuple(symbols),
                    np.frombuffer(prices, PRICE_DTYPE),
                    origin,
                    None if open_prices is None else np.frombuffer(open_prices, PRICE_DTYPE),
                )

    def add_block(self, block: Block) -> None:
        new_symbols = [symbol for symbol in block.symbols if symbol not in self._symbol_ids]
        new_ids = {symbol: i for i, symbol in enumerate(new_symbols, len(self._symbol_ids))}
        self._symbol_ids |= new_ids
        rows = [(self._id, symbol_id, symbol) for symbol, symbol_id in new_ids.items()]
        self.database.execute_many("INSERT INTO symbols VALUES (?, ?, ?)", rows)
        ids = np.array([self._symbol_ids[symbol] for symbol in block.symbols], SYMBOL_ID_DTYPE)
        prices, open_prices = (
            None if values is None else values.astype(PRICE_DTYPE).tobytes()
            for values in (block.prices, block.open_prices)
        )
        row = (self._id, block.end, block.origin, ids.tobytes(), prices, open_prices)
        self.database.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", *row)

    def iter_readings(self, after: int = MIN_TIMESTAMP) -> Iterator[tuple[int, Reading]]:
        """Yield each block's end and reading, oldest first."""
        for page in self._iter_pages("cells FROM readings", after):
            yield from ((end, json.decode(reading)) for end, reading in page)

    def get_last_readings(
        self, limit: int, until: int = MAX_TIMESTAMP
    ) -> list[tuple[int, Reading]]:
        """Return the ends and readings of the last `limit` blocks, oldest first."""
        clauses = "AND time <= ? ORDER BY time DESC LIMIT ?"
        rows = self.select_rows("time, cells FROM readings", clauses, until, limit)
        return [(end, json.decode(reading)) for end, reading in reversed(rows)]

    def add_reading(self, end: int, reading: Reading) -> None:
        statement = "REPLACE INTO readings VALUES (?, ?, ?)"
        self.database.execute(statement, self._id, end, json.encode(reading))

    def get_alerts(self, limit: int = -1) -> list[Alert]:
        """Return the last `limit` alerts, or all if it is negative, oldest first."""
        clauses = "ORDER BY time DESC, rowid DESC LIMIT ?"
        rows = self.select_rows("alert FROM alerts", clauses, limit)
        return [_decode_alert(alert) for (alert,) in reversed(rows)]

    def get_alerts_after(self, row_id: int, limit: int) -> list[tuple[int, Alert]]:
        """Return up to `limit` alerts stored after `row_id`, each with its own row id."""
        clauses = "AND rowid > ? ORDER BY rowid LIMIT ?"
        rows = self.select_rows("rowid, alert FROM alerts", clauses, row_id, limit)
        return [(alert_row_id, _decode_alert(alert)) for alert_row_id, alert in rows]

    def get_latest_alerts(self) -> dict[str, Alert]:
        """Return the last stored firing or resolution for each `Alert.key`."""
        rows = self.select_rows("alert FROM alerts", "AND status != 'notice' ORDER BY rowid")
        return {alert.key: alert for alert in (_decode_alert(row[0]) for row in rows)}

    def get_alerts_since(self, time: str) -> list[Alert]:
        """Return the alerts whose `time` is later than the RFC 3339 `time`, oldest first."""
        rows = self.select_rows("alert FROM alerts", "AND time > ? ORDER BY time, rowid", time)
        return [_decode_alert(alert) for (alert,) in rows]

    def get_alert(self, alert_id: str, status: AlertStatus) -> Alert | None:
        rows = self.select_rows("alert FROM alerts", "AND id = ? AND status = ?", alert_id, status)
        return _decode_alert(rows[0][0]) if rows else None

    def add_alerts(self, alerts: Sequence[Alert]) -> None:
        """Store `alerts`, except those whose id and status are already stored."""
        rows = [
            (self._id, alert.time, alert.id, alert.name, alert.status, json.encode(alert))
            for alert in alerts
        ]
        self.database.execute_many("INSERT OR IGNORE INTO alerts VALUES (?, ?, ?, ?, ?, ?)", rows)

    def delete_derived_data(self) -> None:
        """Delete the readings and alerts that can be recomputed from the blocks."""
        self.database.execute("DELETE FROM readings WHERE market = ?", self._id)
        placeholders = ", ".join("?" * len(WALL_CLOCK_ALERT_NAMES))
        statement = (
            f"DELETE FROM alerts WHERE market = ? AND name NOT IN ({placeholders}) "
            "AND json_extract(CAST(alert AS TEXT), '$.evidence.rule') IS NULL"
        )
        self.database.execute(statement, self._id, *WALL_CLOCK_ALERT_NAMES)

    def get_symbols(self) -> list[str]:
        return [symbol for (symbol,) in self.select_rows("name FROM symbols", "ORDER BY id")]

    def _iter_pages(self, selection: str, after: int) -> Iterator[list[Any]]:
        clauses = "AND time > ? ORDER BY time LIMIT ?"
        while page := self.select_rows(f"time, {selection}", clauses, after, PAGE_SIZE):
            yield page
            after = page[-1][0]

    def select_rows(self, selection: str, clauses: str = "", *parameters: Any) -> list[Any]:
        statement = f"SELECT {selection} WHERE market = ? {clauses}"
        return self.database.execute(statement, self._id, *parameters)
