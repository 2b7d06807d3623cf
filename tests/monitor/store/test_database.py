"""Transactions, migration, and the errors for a store that cannot be used."""

import errno
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from comove_monitor.store.database import DATABASE_FILE_NAME, Database, StoreError
from comove_monitor.store.market_store import MarketStore, get_market_names
from comove_monitor.store.schema import MIGRATIONS
from comove_streams.types import Block
from tests.support.processes import run_comove
from tests.support.released import copy_store


@pytest.mark.parametrize(
    "error",
    [
        BrokenPipeError(errno.EPIPE, "Broken pipe"),
        OSError(errno.ENOSPC, "No space left on device"),
        sqlite3.OperationalError("from another database"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_transaction_rolls_back_and_reraises_the_error_of_its_body(tmp_path, error):
    def write_and_raise(database):
        with database.transaction():
            MarketStore(database, "rolled back")
            raise error

    with Database(tmp_path, write=True) as database:
        with pytest.raises(type(error)) as raised:
            write_and_raise(database)
        with database.transaction():
            MarketStore(database, "committed")
    assert raised.value is error
    with Database(tmp_path, write=False) as database:
        assert get_market_names(database) == ["committed"]


def test_failed_statement_in_a_transaction_raises_store_error(tmp_path):
    with Database(tmp_path, write=True):
        pass
    with Database(tmp_path, write=False) as database:
        with pytest.raises(StoreError, match="it is read-only"), database.transaction():
            MarketStore(database, "new")


def test_read_only_directory_raises_store_error(tmp_path, monkeypatch):
    def raise_read_only_error(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    # File permissions would have no effect on root.
    monkeypatch.setattr(os, "open", raise_read_only_error)
    with pytest.raises(StoreError, match="for state: Read-only file system"):
        Database(tmp_path, write=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("user_version", "message"),
    [(9, "from a newer comove"), (0, "not a comove store"), (None, "corrupt")],
    ids=["newer format", "foreign database", "text file"],
)
def test_unusable_store_is_reported_and_not_modified(tmp_path, user_version, message):
    path = tmp_path / DATABASE_FILE_NAME
    if user_version is None:
        path.write_text("not a database\n" * 100)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"CREATE TABLE t (a); PRAGMA user_version = {user_version}")
    original_bytes = path.read_bytes()
    unreachable_urls = ("--ws-url", "ws://127.0.0.1:1", "--rest-url", "http://127.0.0.1:1")
    for command in ("watch", *unreachable_urls), ("export",):
        result = run_comove(*command, "--state", tmp_path)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert path.read_bytes() == original_bytes


def read_markets(database):
    stores = [MarketStore(database, name) for name in get_market_names(database)]
    return [
        (
            [(b.end, b.symbols, b.prices.tolist(), b.open_prices) for b in store.iter_blocks()],
            list(store.iter_readings()),
            store.get_alerts(),
            database.execute("SELECT * FROM notes") + database.execute("SELECT * FROM outbox"),
        )
        for store in stores
    ]


def test_format_1_is_read_unchanged_and_migrated_without_loss(tmp_path):
    directory = copy_store(tmp_path / "state")
    original_bytes = (directory / DATABASE_FILE_NAME).read_bytes()
    with Database(directory, write=False) as database:
        assert database.format_version == 1
        expected_markets = read_markets(database)
    assert all(blocks for blocks, *_ in expected_markets)
    assert (directory / DATABASE_FILE_NAME).read_bytes() == original_bytes

    open_prices = np.array([0.1, np.nan])
    with Database(directory, write=True) as database:
        assert read_markets(database) == expected_markets
        block = Block(1, ("A", "B"), np.ones(2), open_prices=open_prices)
        MarketStore(database, "new").add_block(block)
    with Database(directory, write=False) as database:
        (stored_block,) = MarketStore(database, "new").iter_blocks()
        assert database.format_version == 2
    assert stored_block.open_prices.tobytes() == open_prices.tobytes()


def test_failed_migration_rolls_back_to_format_1(tmp_path, monkeypatch):
    directory = copy_store(tmp_path / "state")
    with monkeypatch.context() as patch:
        migrations = (MIGRATIONS[0], MIGRATIONS[1] + "SELECT * FROM missing_table;")
        patch.setattr("comove_monitor.store.database.MIGRATIONS", migrations)
        with pytest.raises(StoreError, match="missing_table"):
            Database(directory, write=True)
    with Database(directory, write=True) as database:
        assert database.format_version == 2
