"""The store's format: its tables, and the keys of its metadata.

These names are in users' files. Changing one needs a new entry in `MIGRATIONS`.
"""

_CREATE_FORMAT_1_SQL = """
CREATE TABLE markets (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE notes (market INTEGER, key TEXT, value BLOB NOT NULL, PRIMARY KEY (market, key));
CREATE TABLE symbols (market INTEGER, id INTEGER, name TEXT NOT NULL, PRIMARY KEY (market, id));
CREATE TABLE blocks (
    market INTEGER, time INTEGER, origin TEXT NOT NULL,
    symbols BLOB NOT NULL, prices BLOB NOT NULL, PRIMARY KEY (market, time)
);
CREATE TABLE readings (
    market INTEGER, time INTEGER, cells BLOB NOT NULL, PRIMARY KEY (market, time)
);
CREATE TABLE alerts (
    market INTEGER, time TEXT, id TEXT, name TEXT, status TEXT, alert BLOB NOT NULL,
    UNIQUE (market, id, status)
);
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT, route TEXT NOT NULL, queued REAL NOT NULL,
    alerts BLOB NOT NULL
);
"""
# The script at index N migrates format N to N + 1. An empty file has format 0.
MIGRATIONS = (_CREATE_FORMAT_1_SQL, "ALTER TABLE blocks ADD COLUMN open_prices BLOB;")
FORMAT_VERSION = len(MIGRATIONS)

# Keys in the table `notes`, which stores each market's metadata. Feeds add keys of their own.
# The settings that the stored blocks were built with.
IDENTITY_KEY = "identity"
# The detector settings and versions that the stored readings and alerts were computed with.
FINGERPRINT_KEY = "fingerprint"
# The serialized pipeline, and the end of the last block that it includes.
SNAPSHOT_KEY = "snapshot"
SNAPSHOT_END_KEY = "snapshot_end"
# The firings that were enqueued and have no resolution yet, by `Alert.key`.
ACTIVE_ALERTS_KEY = "announced"
# The keys of the routes that each of those firings was enqueued for, by `Alert.key`.
RECIPIENTS_KEY = "recipients"
# The ids of the latest episodes whose resolution was enqueued, oldest first.
RESOLVED_IDS_KEY = "resolved_ids"
# The monitor outage that awaits its `OutageSummary`.
OUTAGE_KEY = "outage"
# The state of `MarketFalling` and `SymbolMove`, which cannot be recomputed.
MOVE_ALERTS_KEY = "move_alerts"
# The state of the user's rules, whose alerts are never recomputed.
RULES_KEY = "rules"
# The due time of the last `DailyDigest`.
DIGEST_TIME_KEY = "digest_time"
# Whether the initial backfill has completed.
HAS_BEEN_LIVE_KEY = "has_been_live"
