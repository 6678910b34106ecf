"""The PostgreSQL store: many processes, each batch under advisory locks on its conversations.

A batch takes the same few round trips whatever its size: begin, lock, each load, write, commit.
Every setting and lock lasts for one transaction, so nothing depends on keeping a session.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from turnlane import extras
from turnlane.core.errors import StoreUnavailable, Unreadable
from turnlane.core.machine.tables import Conflict, DoesNotFit, Need, Table, Writes
from turnlane.store import SCHEMA, migrations, queries
from turnlane.store.contract import Row

with extras.required("postgres"):
    import asyncpg

from turnlane.store.postgres import database, hints
from turnlane.store.postgres import statements as statements
from turnlane.store.postgres.database import FAILURES

#: One for the batch, and one so that a lease is renewed while the batch waits for a lock.
WRITERS = 2
READERS = 4
#: How long the server has to answer, beyond the lease for which a frozen worker may hold a lock.
ANSWER_S = 15
#: A lease is renewed four times in its length, so this much of it is left when a worker freezes.
SILENT_SHARE = 0.75

# Every statement has an index made for it. A plan chosen from the statistics of a table that was
# empty a moment ago would scan it, and planning afresh for each batch costs more than running it.
PLANNING = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_sort": "off",
    "jit": "off",
}
_BAD_DATA = (
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.DataError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.DeadlockDetectedError,
    asyncpg.CardinalityViolationError,
)


async def _keep_session(connection: object) -> None:
    """A transaction leaves nothing behind, so the pool's reset would be a wasted round trip."""


class PostgresStore:
    """See `contract.Store`. With no `now`, the clock is the database's.

    The server ends a transaction whose process has fallen silent, before its lease runs out.
    """

    shared = True

    def __init__(
        self,
        url: str,
        lease_s: float,
        now: Callable[[], float] | None = None,
        *,
        is_worker: bool = False,
        schema: str = SCHEMA,
    ) -> None:
        self.where, self._is_worker = database.place(url), is_worker
        self.now = now
        self.answer_s = lease_s + ANSWER_S
        self.listener = hints.Listener(url, schema)
        self._url, self._schema = url, schema
        self._next_look = 0.0
        self._silence_ms = silence_ms = min(max(int(SILENT_SHARE * lease_s * 1000), 1), 2**31 - 1)
        self._settings = {
            "search_path": f'"{schema}"',
            **PLANNING,
            "idle_in_transaction_session_timeout": silence_ms,
            # The first does not count the time in which the server waits to send a result.
            "tcp_user_timeout": silence_ms,
        }

    async def open(self) -> None:
        connection = await database.connect(self._url)
        try:
            await database.migrate(
                connection,
                self.where,
                self._schema,
                is_worker=self._is_worker,
                now=self.now() if self.now else None,
            )
            with self.explained():
                if await connection.fetchval("SHOW synchronous_commit") == "off":
                    self._settings["synchronous_commit"] = "on"
            self._writers, self._readers = await self._pool(WRITERS), await self._pool(READERS)
            await self.listener.start(connection)
        except BaseException:
            connection.terminate()
            raise
        settings = "".join(f"SET LOCAL {name} = {v};" for name, v in self._settings.items())
        self._begin_write = f"BEGIN ISOLATION LEVEL READ COMMITTED; {settings}"
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}"

    async def _pool(self, size: int) -> "asyncpg.Pool[Any]":
        return await asyncpg.create_pool(
            self._url,
            min_size=0,
            max_size=size,
            max_queries=2**62,
            max_inactive_connection_lifetime=0,
            reset=_keep_session,
            **database.options(self._silence_ms),
        )

    async def close(self) -> None:
        self._writers.terminate()
        self._readers.terminate()
        await self.listener.stop()

    def read(self) -> "_Transaction":
        return _Transaction(self, self._readers, self._begin_read)

    def write(self) -> "_Transaction":
        return _Transaction(self, self._writers, self._begin_write)

    def is_short_of_space(self) -> bool:
        return False

    def listen(self, callback: Callable[[bytes], None]) -> None:
        self.listener.callback = callback

    def should_end_silent(self) -> bool:
        """True a few times a lease, so that a renewal does it even while the batch is held up."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + self._silence_ms / 4000
        return True

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the driver's errors into the contract's."""
        try:
            yield
        except _BAD_DATA as error:
            raise Conflict(database.reason(error)) from None
        except asyncpg.DiskFullError as error:
            raise DoesNotFit(database.reason(error)) from None
        except (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError) as error:
            raise Unreadable(
                f"A page of the store cannot be read: {database.reason(error)}."
            ) from None
        except FAILURES as error:
            if isinstance(error, OSError):
                self.listener.suspect()
            advice = "Try again; a send with an id is safe to repeat."
            if database.is_pooler_fault(error):
                advice = database.POOLER_ADVICE
            raise StoreUnavailable(
                f"{self.where} failed: {database.reason(error)}. {advice}"
            ) from None


class _Transaction:
    """See `contract.Writing`."""

    def __init__(self, store: PostgresStore, pool: "asyncpg.Pool[Any]", begin: str) -> None:
        self._store = store
        self._pool = pool
        self._begin = begin
        self._open = False
        #: A statement was given up on, so the connection may never speak again.
        self._waiting = False
        self.now = store.now() if store.now else 0.0

    async def __aenter__(self) -> Self:
        # After a cut each idle connection fails once, and nothing has been done on it yet.
        for stale_left in range(self._pool.get_size(), -1, -1):
            with self._store.explained():
                self._connection = await self._pool.acquire(timeout=self._store.answer_s)
            try:
                await self._call("execute", self._begin)
            except BaseException as error:
                self._waiting = True
                await self._release()
                if not (stale_left and isinstance(error, StoreUnavailable)):
                    raise
            else:
                break
        self._open = True
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if self._open and not self._waiting:
                with suppress(StoreUnavailable):
                    await self._call("execute", "ROLLBACK")
        finally:
            await self._release()

    async def _release(self) -> None:
        with suppress(*FAILURES):
            if self._waiting:
                self._connection.terminate()
            await self._pool.release(self._connection)

    async def _call(self, method: str, statement: str, *arguments: Any) -> Any:
        with self._store.explained():
            self._waiting = True
            try:
                result = await getattr(self._connection, method)(
                    statement, *arguments, timeout=self._store.answer_s
                )
            except _BAD_DATA:
                self._waiting = False
                raise
            self._waiting = False
            return result

    async def lock(self, conversations: Collection[str]) -> None:
        if self._store.should_end_silent():
            await self._call("execute", statements.END_SILENT)
        now, found = await self._call("fetchrow", statements.LOCK, sorted(conversations))
        if found > migrations.FORMAT:
            raise migrations.newer_format(self._store.where, found)
        self.now = self._store.now() if self._store.now else now

    async def load(self, needs: Sequence[Need]) -> list[Any]:
        if not needs:
            self.now = self.now or await self._call("fetchval", f"SELECT {statements.CLOCK}")
            return []
        wanted: dict[Any, list[Row]] = {}
        for position, (source, key) in enumerate(needs):
            wanted.setdefault(source, []).append((position, *key))
        sources = tuple(sorted(wanted, key=id))
        arrays = [array for source in sources for array in _arrays(wanted[source])]
        rows = await self._call("fetch", statements.load(sources), *arrays)
        self.now = self.now or rows[0][3]
        found: list[Any] = [None] * len(needs)
        for position, doc, docs, _ in rows:
            found[position] = doc if docs is None else docs
        return found

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        return list(map(tuple, await self._call("fetch", queries.QUERIES[name], *parameters)))

    async def claim(self, name: str, *parameters: Any) -> list[Row]:
        return list(map(tuple, await self._call("fetch", statements.claim(name), *parameters)))

    async def commit(self, writes: Writes, hint: bytes | None = None) -> None:
        changes: list[tuple[statements.Change, Table[Any]]] = []
        arrays: list[Sequence[Any]] = [hints.pieces(hint)]
        for change, table, columns in _columns(writes):
            changes.append((change, table))
            arrays += columns
        if changes or hint:
            await self._call("fetchval", statements.write(tuple(changes)), *arrays)
        await self._sweep(writes.sweeps)
        await self._call("execute", "COMMIT")
        self._open = False

    async def _sweep(self, sweeps: list[tuple[str, Row]]) -> None:
        calls: dict[str, list[Row]] = {}
        for name, parameters in sweeps:
            calls.setdefault(name, []).append(parameters)
        for name, each in calls.items():
            for statement in queries.SWEEPS[name]:
                text, used = statements.sweep(statement)
                rows = [[parameters[n] for n in used] for parameters in each]
                await self._call("executemany", text, rows)


def _columns(writes: Writes) -> Iterator[tuple[statements.Change, Table[Any], list[Any]]]:
    """Each change as one array a column, in a fixed order so that batches share statements."""
    for tables in (writes.inserts, writes.upserts):
        change: statements.Change = "insert" if tables is writes.inserts else "upsert"
        for table in sorted(tables, key=id):
            if records := tables[table]:
                columns = _arrays(map(table.columns_of, records))
                yield change, table, [*columns, list(map(table.encode, records))]
    for table in sorted(writes.deletes, key=id):
        if keys := writes.deletes[table]:
            yield "delete", table, _arrays(keys)


def _arrays(rows: Iterable[Row]) -> list[str]:
    return list(map(statements.array, zip(*rows, strict=True)))
