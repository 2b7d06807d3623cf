"""Copy a store consistently, also while a monitor writes to it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from comove_monitor.store.database import DATABASE_FILE_NAME, Database, StoreError


def create_backup(state_directory: Path, output_directory: Path) -> Path:
    """Make `output_directory`, which must be new or empty, a copy of `state_directory`.

    Return the new file. It appears only once it is complete and verified.
    """
    # This validates the source, and does not migrate an older format.
    with Database(state_directory, write=False) as database:
        source_path = database.path
    path = output_directory / DATABASE_FILE_NAME
    partial_path = path.with_suffix(".part")
    try:
        output_directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        # A mounted volume initially contains this directory.
        if any(entry.name != "lost+found" for entry in output_directory.iterdir()):
            raise StoreError(
                f"{output_directory} is not empty, and was not changed; name a new directory"
            )
        partial_path.touch(0o600, exist_ok=False)
        try:
            _copy_database(source_path, partial_path)
            partial_path.rename(path)
        finally:
            partial_path.unlink(missing_ok=True)
        if os.name == "posix":
            _sync_directory(output_directory)
    except (OSError, sqlite3.Error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise StoreError(f"cannot copy {source_path} to {output_directory}: {reason}") from None
    return path


def _copy_database(source_path: Path, target_path: Path) -> None:
    with (
        closing(sqlite3.connect(f"{source_path.resolve().as_uri()}?mode=ro", uri=True)) as source,
        closing(sqlite3.connect(target_path)) as target,
    ):
        # One step reads one snapshot. VACUUM INTO could renumber the rows of alerts.
        source.backup(target)
        # Without a write-ahead log, the copy is one file and opens on read-only media.
        target.execute("PRAGMA journal_mode = DELETE")
        if target.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise sqlite3.DatabaseError("the store is corrupt")


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
