"""Opens a SQLite file as a store: owns it, checks that it is ours, and migrates it."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import filelock

from turnlane.core.errors import StoreUnavailable
from turnlane.store import migrations
from turnlane.store.sqlite.statements import numbered

APPLICATION_ID = 0x544C4E45  # "TLNE"
BUSY_MS = 1000
#: Lets the file give free pages back to the disk. It takes effect only as a file is created.
RETURNS_SPACE = "PRAGMA auto_vacuum = INCREMENTAL"


def own(path: Path) -> filelock.BaseFileLock:
    """Take the lock beside the file, which the system frees when the process dies."""
    if os.path.isdir(path):
        raise StoreUnavailable(f"{path} is a folder. Give the path of a database file.")
    if not os.path.isdir(path.parent):
        raise StoreUnavailable(f"The folder {path.parent} does not exist. Create it first.")
    lock = filelock.FileLock(f"{os.path.realpath(path)}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise StoreUnavailable(
            f"{path} is locked: it is in use by another turnlane inbox. Stop that one, reach it "
            "with Client, or use PostgreSQL for several workers."
        ) from None
    except OSError as error:
        raise StoreUnavailable(
            f"Cannot write beside {path}: {error.strerror}. Choose a folder that you can write to."
        ) from None
    return lock


def connect(path: Path) -> sqlite3.Connection:
    """A connection that syncs every commit, to a file of the present format."""
    try:
        version = _format_of(path)
        connection = sqlite3.connect(
            path,
            timeout=BUSY_MS / 1000,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
    except sqlite3.Error as error:
        raise _explained(path, error) from None
    try:
        if not version:
            connection.execute(RETURNS_SPACE)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        # Without these macOS acknowledges a sync that is still in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA checkpoint_fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")  # so that Delete overwrites the text
        connection.execute("BEGIN IMMEDIATE")
        if version < migrations.FORMAT:
            migrate(connection, version)
        connection.execute("COMMIT")
    except BaseException as error:
        connection.close()
        if isinstance(error, sqlite3.Error):
            raise _explained(path, error) from None
        raise
    return connection


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a store from that format to the present one, in the open transaction."""
    plan = migrations.plan("sqlite", version)
    with suppress(StopIteration):
        statement = next(plan)
        while True:
            text = numbered(statement.text)[0]
            if statement.each is None:
                cursor = connection.execute(text, statement.parameters)
            else:
                cursor = connection.executemany(text, statement.each)
            statement = plan.send(cursor.fetchall())
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {migrations.FORMAT}")


def _format_of(path: Path) -> int:
    if not path.exists() or not path.stat().st_size:
        return 0
    # Read-only, so that closing does not checkpoint a file that is then refused. A journal that
    # a crash left while the file was being created can only be rolled back by a writer.
    mode = "rw" if Path(f"{path}-journal").exists() else "ro"
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, timeout=BUSY_MS / 1000, uri=True)) as probe:
        (application,) = probe.execute("PRAGMA application_id").fetchone()
        version: int = probe.execute("PRAGMA user_version").fetchone()[0]
        tables = probe.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        if version > migrations.FORMAT and (application == APPLICATION_ID or not tables):
            raise migrations.newer_format(path, version)
        if application != APPLICATION_ID and (tables or application or version):
            raise StoreUnavailable(
                f"{path} is another program's database, not a turnlane store. Choose another path."
            )
        # Reading each table's first row finds gross damage in a time that size does not affect.
        for (name,) in tables:
            probe.execute(f'SELECT 1 FROM "{name}" NOT INDEXED LIMIT 1').fetchone()
    return version


def _explained(path: Path, error: sqlite3.Error) -> StoreUnavailable:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        return StoreUnavailable(
            f"{path} is corrupt or is not a turnlane store ({error}). "
            "Restore a backup, or choose another path."
        )
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return StoreUnavailable(f"{path} is locked by another program. Close that program first.")
    return StoreUnavailable(
        f"Cannot open {path}: {error}. Check its permissions and the disk's free space."
    )
