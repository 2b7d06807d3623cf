"""Delete the blocks and readings that are older than the setting `retention`."""

import asyncio
import logging
from collections.abc import Sequence

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.store.market_store import PAGE_SIZE
from comove_monitor.store.schema import SNAPSHOT_END_KEY
from comove_streams.errors import InputError
from comove_streams.live.older_history import HISTORY_REQUEST_KEY
from comove_streams.times import DAY, MIN_TIMESTAMP, format_time, parse_duration

logger = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 60.0
# A recomputation needs one warm-up, and this retains as many blocks with results.
MIN_WARM_UP_COUNT = 2

_MARKET_CONDITION = "market = (SELECT id FROM markets WHERE name = ?)"


def parse_retention(text: str) -> int:
    """Return the setting in nanoseconds."""
    # `m` is minutes, so "6m" must not be accepted from a user who means months.
    if (retention := parse_duration(text, "retention")) < DAY:
        raise InputError(f"retention must be 1d or more, as 180d or 2y, not {text!r}")
    return retention


async def enforce_retention(markets: Sequence[MarketRunner], retention: int) -> None:
    """Delete expired data until cancelled, in pages to limit the latency of new blocks."""
    while True:
        for market in markets:
            deleted_count, arguments = 0, (market.persistent_engine, retention)
            while market.is_caught_up and (
                page_count := await market.run_on_engine_thread(delete_expired_page, *arguments)
            ):
                deleted_count += page_count
            if deleted_count:
                first_block = await asyncio.to_thread(next, market.store.iter_blocks())
                message = "%s: retention deleted %d blocks; the history now starts at %s"
                logger.info(message, market.name, deleted_count, format_time(first_block.end))
        await asyncio.sleep(CHECK_INTERVAL_SECONDS)


def delete_expired_page(persistent_engine: PersistentEngine, retention: int) -> int:
    """Delete the oldest expired blocks with their readings, and return their count."""
    store, name = persistent_engine.store, persistent_engine.store.market_name
    if (cutoff := _find_cutoff(persistent_engine, retention)) is None:
        return 0
    with store.database.transaction():
        rows = store.database.execute(
            f"SELECT time FROM blocks WHERE {_MARKET_CONDITION} AND time <= ? "
            "ORDER BY time LIMIT ?",
            *(name, cutoff, PAGE_SIZE),
        )
        for table in ("blocks", "readings") if rows else ():
            statement = f"DELETE FROM {table} WHERE {_MARKET_CONDITION} AND time <= ?"
            store.database.execute(statement, name, rows[-1][0])
    return len(rows)


def _find_cutoff(persistent_engine: PersistentEngine, retention: int) -> int | None:
    """Return the latest block end that may be deleted, or None if no block may."""
    engine, store = persistent_engine.engine, persistent_engine.store
    last_end, snapshot_end = persistent_engine.last_stored_end, store.get_metadata(SNAPSHOT_END_KEY)
    # The backfill of older history extends the first stored block, and then replays all blocks.
    if last_end is None or snapshot_end is None or store.get_metadata(HISTORY_REQUEST_KEY):
        return None
    min_count = max(
        MIN_WARM_UP_COUNT * engine.settings.warm_up_blocks, engine.rules.history_block_count
    )
    rows = store.database.execute(
        f"SELECT time FROM blocks WHERE {_MARKET_CONDITION} ORDER BY time DESC LIMIT 1 OFFSET ?",
        *(store.market_name, min_count),
    )
    # Whole days expire at once, so that the log has one line per day.
    expired_end = max(MIN_TIMESTAMP, (last_end - retention) // DAY * DAY)
    return min(expired_end, snapshot_end, rows[0][0] // DAY * DAY) if rows else None
