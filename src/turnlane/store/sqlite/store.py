"""The SQLite store: one process, a write-ahead log, and a sync at every commit.

Statements run on the event loop, because a thread would wait for the GIL at every row. What is
slow in SQLite itself moves to a thread: a large value, a long sweep, and a commit on a slow disk.
Between many rows a transaction lets other tasks run.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from turnlane.core.errors import StoreUnavailable, Unreadable
from turnlane.core.machine.tables import Conflict, DoesNotFit, Need, Scan, Writes
from turnlane.store import migrations, queries
from turnlane.store.contract import Row
from turnlane.store.sqlite import file, space, threads
from turnlane.store.sqlite.statements import numbered, runs, select

T = TypeVar("T")

#: A commit is made on the loop while commits have lately taken less than this.
QUICK_COMMIT_S = 0.004
CACHE_KIB = 32 * 1024
#: A transaction lets other tasks run after it has read or written this many rows, or this much.
PAUSE_ROWS = 1000
PAUSE_BYTES = 8 * 1024 * 1024
#: A read that pauses keeps its connection, so another may open one more. This many stay open.
IDLE_READERS = 4


def _explained(error: sqlite3.Error) -> StoreUnavailable:
    if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
        return Unreadable(f"A page of the store cannot be read: {error}. Restore a backup.")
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
        self._thread = ThreadPoolExecutor(1, "turnlane-sync")
        self._readers: list[sqlite3.Connection] | None = []

    async def open(self) -> None:
        self._lock = file.own(self.path)
        try:
            await self.in_thread(self._connect)  # a migration may be long
        except BaseException:
            self._thread.shutdown()
            self._lock.release()
            raise

    def _connect(self) -> None:
        space.make_room_to_open(self.path)
        self.writer = file.connect(self.path)
        # Another program's write lock must not stall the event loop for long.
        self.writer.execute("PRAGMA busy_timeout = 100")
        self.writer.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        self.writer.execute("PRAGMA journal_size_limit = 67108864")
        self.space = space.Space(self.path, self.writer)
        self.space.tend()

    async def close(self) -> None:
        self._thread.shutdown()
        readers, self._readers = self._readers, None
        for connection in (*(readers or ()), self.writer):
            connection.close()
        self._lock.release()

    def read(self) -> "_Reading":
        return _Reading(self)

    def write(self) -> "_Writing":
        return _Writing(self)

    def is_short_of_space(self) -> bool:
        return self.space.is_short()

    def listen(self, callback: Callable[[bytes], None]) -> None:
        """No other process writes, so there are no hints."""

    def take_reader(self) -> sqlite3.Connection:
        if self._readers:
            return self._readers.pop()
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def return_reader(self, connection: sqlite3.Connection) -> None:
        if self._readers is not None and len(self._readers) < IDLE_READERS:
            self._readers.append(connection)
        else:
            connection.close()

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Run work on the writer's connection, in the one thread that may."""
        return threads.in_thread(self._thread, work, *arguments)

    async def sync(self, *, slow: bool) -> None:
        """Commit the open transaction."""
        if slow or self.space.is_large or self._commit_s >= QUICK_COMMIT_S:
            await self.in_thread(self._commit)
        else:
            self._commit()

    def _commit(self) -> None:
        began = time.perf_counter()
        if self.sync_delay:
            time.sleep(self.sync_delay)
        self.writer.execute("COMMIT")
        took = time.perf_counter() - began
        # One quick commit is proof of a quick disk, but one slow commit may be a checkpoint.
        self._commit_s = min(took, self._commit_s + QUICK_COMMIT_S / 3)


class _Reading:
    """See `contract.Reading`."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._unpaused = 0.0
        self.now = store.now()

    def _begin(self) -> None:
        self._connection = self._store.take_reader()
        self._connection.execute("BEGIN")

    def _end(self) -> None:
        self._connection.rollback()
        self._store.return_reader(self._connection)

    async def __aenter__(self) -> Self:
        try:
            self._begin()
        except sqlite3.Error as error:
            raise _explained(error) from error
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            self._end()
        except sqlite3.Error as failure:
            raise _explained(failure) from failure

    async def _pause(self) -> None:
        self._unpaused = 0
        await asyncio.sleep(0)

    async def load(self, needs: Sequence[Need]) -> list[Any]:
        execute = self._connection.cursor().execute
        found: list[Any] = []
        try:
            for source, key in needs:
                rows = execute(select(source), key).fetchall()
                if type(source) is Scan:
                    found.append([row[0] for row in rows])
                    self._unpaused += len(rows)
                elif rows:
                    found.append(doc := rows[0][0])
                    self._unpaused += 1 + len(doc) * (PAUSE_ROWS / PAUSE_BYTES)
                else:
                    found.append(None)
                if self._unpaused > PAUSE_ROWS:
                    await self._pause()
        except sqlite3.Error as error:
            raise _explained(error) from error
        return found

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        statement, _ = numbered(queries.QUERIES[name])
        try:
            if name in queries.SLOW_QUERIES:
                return await self._query_in_thread(statement, parameters)
            cursor = self._connection.execute(statement, parameters)
            rows: list[Row] = []
            while len(some := cursor.fetchmany(PAUSE_ROWS)) == PAUSE_ROWS:
                rows += some
                await self._pause()
        except sqlite3.Error as error:
            raise _explained(error) from error
        return rows + some

    async def _query_in_thread(self, statement: str, parameters: Sequence[Any]) -> list[Row]:
        reading = threads.in_thread(
            None, lambda: self._connection.execute(statement, parameters).fetchall()
        )
        try:
            await asyncio.wait([reading])
        except asyncio.CancelledError:
            # The connection cannot be returned or closed while the thread is using it.
            self._connection.interrupt()
            await asyncio.gather(reading, return_exceptions=True)
            raise
        return reading.result()


class _Writing(_Reading):
    """See `contract.Writing`."""

    def _begin(self) -> None:
        self._connection = self._store.writer
        self._connection.rollback()  # in case the last transaction's own rollback failed
        self._connection.execute("BEGIN IMMEDIATE")

    def _end(self) -> None:
        self._connection.rollback()

    async def lock(self, conversations: Collection[str]) -> None:
        """The transaction already has the whole file."""
        try:
            (found,) = self._connection.execute("PRAGMA user_version").fetchone()
        except sqlite3.Error as error:
            raise _explained(error) from error
        if found > migrations.FORMAT:
            raise migrations.newer_format(self._store.path, found)

    claim = _Reading.query

    async def commit(self, writes: Writes, hint: bytes | None = None) -> None:
        store = self._store
        try:
            needs_reserve = writes.may_use_reserve and store.space.is_short()
            fits = not needs_reserve and await self._try(writes)
            if not fits:
                # No other writer can come in between, so the same writes may be tried again.
                fits = await self._try_with_more_room(writes)
        except (sqlite3.IntegrityError, sqlite3.DataError) as error:
            raise Conflict(str(error)) from error
        except sqlite3.Error as error:
            raise _explained(error) from error
        finally:
            self._connection.rollback()
            if store.space.needs_tending:
                await store.in_thread(store.space.tend)
        if not fits:
            raise DoesNotFit("the disk is full")

    async def _try(self, writes: Writes) -> bool:
        """Write and commit. False if there is no room, and the transaction must be rolled back."""
        store, size, slow = self._store, 0, False
        try:
            for run in runs(writes):
                size += run.size
                if run.slow:
                    # Filling the disk with a log that cannot be committed would fail others too.
                    if run.size and not store.space.has_room_for(run.size):
                        return False
                    await store.in_thread(
                        self._connection.executemany, run.statement, run.parameters
                    )
                    slow = True
                else:
                    self._connection.executemany(run.statement, run.parameters)
                    self._unpaused += run.rows
                    if self._unpaused > PAUSE_ROWS:
                        await self._pause()
            await store.sync(slow=slow)
        except sqlite3.Error as error:
            if space.is_full(error):
                return False
            raise
        store.space.wrote(size)
        return True

    async def _try_with_more_room(self, writes: Writes) -> bool:
        store = self._store
        self._connection.rollback()
        await store.in_thread(store.space.make_room, writes.may_use_reserve)
        self._begin()
        fits = await self._try(writes)
        if fits and writes.may_use_reserve:
            await store.in_thread(store.space.shrink)
        return fits
