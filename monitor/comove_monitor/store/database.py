"""Open the state directory's SQLite file, and translate its errors to `StoreError`."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from comove_monitor.store.schema import FORMAT_VERSION, MIGRATIONS
from comove_streams.errors import InputError

DATABASE_FILE_NAME = "comove.sqlite"

_ERROR_MESSAGES = {
    sqlite3.SQLITE_FULL: "the disk is full; free some space and restart",
    sqlite3.SQLITE_IOERR: "the disk failed or is full; check it and restart",
    sqlite3.SQLITE_READONLY: "it is read-only; allow writing, or choose another --state",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check the directory's permissions",
    sqlite3.SQLITE_CORRUPT: "it is corrupt; restore a backup, or choose another --state",
    sqlite3.SQLITE_NOTADB: (
        "it is corrupt or not a database; restore a backup, or choose another --state"
    ),
}
_PRIMARY_ERROR_CODE_MASK = 0xFF


class StoreError(InputError):
    """The state directory cannot be read or written. Its contents are unchanged."""


class Database:
    """A thread-safe connection. One process may write to a directory, and any number may read.

    A writer migrates an older format. A reader does not migrate, so `format_version` can be
    lower than `FORMAT_VERSION`.
    """

    def __init__(self, directory: Path, write: bool) -> None:
        self.path = directory / DATABASE_FILE_NAME
        self._lock = threading.RLock()
        with ExitStack() as stack, self._translate_os_errors(), self._translate_sqlite_errors():
            if write:
                directory.mkdir(parents=True, exist_ok=True, mode=0o700)
                stack.enter_context(FileLock(directory / "lock", timeout=0, thread_local=False))
            elif not self.path.is_file():
                raise StoreError(
                    f"{directory} contains no state; pass the --state directory of a `comove watch`"
                )
            uri = f"{self.path.resolve().as_uri()}?mode={'rwc' if write else 'ro'}"
            self._connection = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False
            )
            stack.callback(self._connection.close)
            self._initialize_store(write)
            self._exit_stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._exit_stack.close()

    def execute(self, statement: str, *parameters: Any) -> list[Any]:
        """Execute `statement` and return all its rows."""
        with self._lock, self._translate_sqlite_errors():
            return self._connection.execute(statement, parameters).fetchall()

    def execute_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """Execute `statement` once with the parameters in each of `rows`."""
        with self._lock, self._translate_sqlite_errors():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the body's statements, or roll them back and re-raise its exception unchanged."""
        with self._lock:
            self.execute("BEGIN")
            try:
                yield
                self.execute("COMMIT")
            finally:
                # This is a no-op after a commit, or after SQLite's automatic rollback.
                with self._translate_sqlite_errors():
                    self._connection.rollback()

    def _initialize_store(self, write: bool) -> None:
        ((version,),) = self.execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, from a newer comove than this one, which "
                f"reads up to {FORMAT_VERSION}; upgrade comove"
            )
        if version == 0 and (not write or self.execute("SELECT 1 FROM sqlite_master")):
            raise StoreError(f"{self.path} is not a comove store; choose another --state")
        self.format_version: int = version
        if not write:
            return
        # Writing to a corrupt file could destroy data that is still recoverable.
        if self.execute("PRAGMA quick_check(1)") != [("ok",)]:
            raise StoreError(f"cannot use {self.path}: {_ERROR_MESSAGES[sqlite3.SQLITE_CORRUPT]}")
        self.execute("PRAGMA journal_mode = WAL")
        # Enqueued alerts and Kafka offsets must survive a power failure.
        self.execute("PRAGMA synchronous = FULL")
        if migrations := "".join(MIGRATIONS[version:]):
            self._connection.executescript(
                f"BEGIN; {migrations} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
            self.format_version = FORMAT_VERSION

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        directory = self.path.parent
        try:
            yield
        except Timeout:
            raise StoreError(
                f"another comove is using {directory}; stop it, or choose another --state"
            ) from None
        except OSError as error:
            raise StoreError(f"cannot use {directory} for state: {error.strerror}") from None

    @contextmanager
    def _translate_sqlite_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_ERROR_CODE_MASK
            message = _ERROR_MESSAGES.get(code, error)
            raise StoreError(f"cannot use {self.path}: {message}") from None
