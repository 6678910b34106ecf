"""The SQLite store: one process, a write-ahead log, and a sync at every commit.

Statements run on the event loop, because a thread would wait for the GIL at every row. Only
the commit, which waits for the disk, moves to a thread, and only while the disk is slow.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from turnlane.core.errors import StoreUnavailable
from turnlane.core.machine.tables import Conflict, Need, Scan, Writes
from turnlane.store import queries
from turnlane.store.contract import Row
from turnlane.store.sqlite import file
from turnlane.store.sqlite.statements import numbered, select, write

#: A commit is made on the loop while commits have lately taken less than this.
QUICK_COMMIT_S = 0.004
CACHE_KIB = 32 * 1024
#: A sync is quicker once the log has stopped growing, and a checkpoint costs two more syncs.
CHECKPOINT_PAGES = 2000


def _unavailable(error: sqlite3.Error) -> StoreUnavailable:
    return StoreUnavailable(
        f"The store failed: {error}. Check the disk and its free space, then try again; "
        "a send with an id is safe to repeat."
    )


class SqliteStore:
    """See `contract.Store`."""

    shared = False

    def __init__(self, path: Path, now: Callable[[], float]) -> None:
        self.path = path
        self.now = now
        #: Added to each sync, for measuring a slow disk.
        self.sync_delay = 0.0
        self._commit_s = 0.0
        self._syncer = ThreadPoolExecutor(1, "turnlane-sync")

    async def open(self) -> None:
        self._lock = file.own(self.path)
        try:
            self._writer = file.connect(self.path)
        except BaseException:
            self._lock.release()
            raise
        # Another program's write lock must not stall the event loop for long.
        self._writer.execute("PRAGMA busy_timeout = 100")
        self._writer.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        self._writer.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        self._writer.execute("PRAGMA journal_size_limit = 67108864")
        self._writer.execute("PRAGMA secure_delete = ON")  # so that Delete overwrites the text
        self._reader = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)

    async def close(self) -> None:
        self._syncer.shutdown()
        self._reader.close()
        self._writer.close()
        self._lock.release()

    def read(self) -> "_Transaction":
        return _Transaction(self, self._reader, "BEGIN")

    def write(self) -> "_Transaction":
        return _Transaction(self, self._writer, "BEGIN IMMEDIATE")

    def listen(self, callback: Callable[[bytes], None]) -> None:
        """No other process writes, so there are no hints."""

    async def sync(self) -> None:
        """Commit the open transaction."""
        if self._commit_s < QUICK_COMMIT_S:
            self._commit()
        else:
            await asyncio.get_running_loop().run_in_executor(self._syncer, self._commit)

    def _commit(self) -> None:
        began = time.perf_counter()
        if self.sync_delay:
            time.sleep(self.sync_delay)
        self._writer.execute("COMMIT")
        took = time.perf_counter() - began
        # One quick commit is proof of a quick disk, but one slow commit may be a checkpoint.
        self._commit_s = min(took, self._commit_s + QUICK_COMMIT_S / 3)


class _Transaction:
    """See `contract.Writing`. Nothing but a slow commit yields to the event loop."""

    def __init__(self, store: SqliteStore, connection: sqlite3.Connection, begin: str) -> None:
        self._store = store
        self._connection = connection
        self._begin = begin
        self.now = store.now()

    async def __aenter__(self) -> Self:
        try:
            self._connection.rollback()  # in case the last transaction's own rollback failed
            self._connection.execute(self._begin)
        except sqlite3.Error as error:
            raise _unavailable(error) from error
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            self._connection.rollback()
        except sqlite3.Error as failure:
            raise _unavailable(failure) from failure

    async def lock(self, conversations: Collection[str]) -> None:
        """The transaction already has the whole file."""

    async def load(self, needs: Sequence[Need]) -> list[Any]:
        execute = self._connection.cursor().execute
        found: list[Any] = []
        try:
            for source, key in needs:
                rows = execute(select(source), key).fetchall()
                if type(source) is Scan:
                    found.append([row[0] for row in rows])
                else:
                    found.append(rows[0][0] if rows else None)
        except sqlite3.Error as error:
            raise _unavailable(error) from error
        return found

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        statement, _ = numbered(queries.QUERIES[name])
        try:
            return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise _unavailable(error) from error

    claim = query

    async def commit(self, writes: Writes, hint: bytes | None = None) -> None:
        try:
            write(self._connection, writes)
            await self._store.sync()
        except (sqlite3.IntegrityError, sqlite3.DataError) as error:
            raise Conflict(str(error)) from error
        except sqlite3.Error as error:
            self._make_room()
            raise _unavailable(error) from error

    def _make_room(self) -> None:
        """On a full disk the log may hold the only space left, and a checkpoint frees it."""
        try:
            self._connection.rollback()
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except sqlite3.Error:
            return
