"""Read a market from a state directory, also while a monitor writes to it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from comove_monitor.config.schema import MarketConfig, get_market_name
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore, get_market_names, select_market
from comove_streams.errors import InputError
from comove_streams.types import Block, BlockHistory


@contextmanager
def open_market_store(directory: Path, market: MarketConfig) -> Iterator[MarketStore]:
    """Open the market read-only, in one transaction so that all reads are consistent."""
    with Database(directory, write=False) as database, database.transaction():
        name = market.name
        # Without any setting that identifies a market, the store must have only one.
        is_identified = market.kafka or market.venue != MarketConfig().venue
        if not name and is_identified and get_market_name(market) in get_market_names(database):
            name = get_market_name(market)
        yield MarketStore(database, select_market(database, name))


def load_stored_history(directory: Path, market: MarketConfig) -> tuple[MarketConfig, BlockHistory]:
    """Return `market` with the stored name and calendar, and the stored blocks."""
    with open_market_store(directory, market) as store:
        identity, block_count = store.get_metadata("identity"), store.count_blocks()
    if not block_count:
        raise InputError(f"{directory} contains no block of {store.market_name!r} yet")
    stored_market = replace(market, name=store.market_name, calendar=identity["calendar"])

    def iter_blocks() -> Iterator[Block]:
        with Database(directory, write=False) as database:
            yield from MarketStore(database, store.market_name).iter_blocks()

    warnings = ["the market is simulated"] if identity["simulated"] else []
    history = BlockHistory(identity["block"], block_count, iter_blocks(), Counter(), warnings)
    return stored_market, history
