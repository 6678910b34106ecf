"""The store contract over an in-memory SQLite database, with the real schema and the real SQL.

Exclusive, it behaves as the SQLite store does. Shared, it behaves as the PostgreSQL one does:
writers lock conversations and interleave, and hints arrive late or never.
"""

import asyncio
import contextvars
import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import cache
from random import Random
from typing import Any, Self

from simulation.audit import Audit
from simulation.damage import PADDING
from simulation.weather import Weather
from turnlane.core.errors import StoreUnavailable
from turnlane.core.machine.tables import (
    CONVERSATIONS,
    UPDATES,
    Conflict,
    DoesNotFit,
    Need,
    Scan,
    Writes,
)
from turnlane.store import queries
from turnlane.store.contract import Row
from turnlane.store.sqlite.file import migrate
from turnlane.store.sqlite.statements import numbered, runs, select


@cache
def _empty() -> bytes:
    database = sqlite3.connect(":memory:")
    migrate(database, 0)
    database.commit()
    return database.serialize()


class Disk:
    """What survives a crash. The `audit` is told of each commit as it lands."""

    def __init__(
        self,
        weather: Weather,
        random: Random,
        now: Callable[[], float],
        audit: Audit,
    ) -> None:
        self.weather, self.random, self.now, self.audit = weather, random, now, audit
        self.database = sqlite3.connect(":memory:", isolation_level=None, cached_statements=256)
        self.database.deserialize(_empty())
        self.stores: list[SimulatedStore] = []
        self.locks: dict[str, Transaction] = {}
        self.waiters: list[asyncio.Future[None]] = []
        self.commits = 0

    def apply(self, writes: Writes) -> None:
        database = self.database
        for table, records in (*writes.inserts.items(), *writes.upserts.items()):
            if self.weather.oversize and any(PADDING.encode() in table.encode(r) for r in records):
                raise DoesNotFit("a row is too large")
        database.execute("BEGIN")
        try:
            for run in runs(writes):
                database.executemany(run.statement, run.parameters)
        except sqlite3.IntegrityError as error:
            database.execute("ROLLBACK")
            raise Conflict(str(error)) from None
        database.execute("COMMIT")
        self.commits += 1
        self.audit.waiting.written(writes)
        self.audit.head_start.written(writes)
        for log in writes.inserts.get(UPDATES, ()):
            self.audit.committed(log)
        for conversation in writes.upserts.get(CONVERSATIONS, ()):
            self.audit.saved(conversation)

    def unlock(self, transaction: "Transaction") -> None:
        for conversation in transaction.locked:
            del self.locks[conversation]
        transaction.locked.clear()
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class SimulatedStore:
    """One process's connection to the disk. `crash` kills that process."""

    def __init__(self, disk: Disk, crash: Callable[[], None]) -> None:
        self.disk = disk
        self.crash = crash
        self.shared = disk.weather.shared
        self.unreachable = False
        self.writing: list[Transaction] = []
        self._hear: Callable[[bytes], None] | None = None

    async def open(self) -> None:
        self.disk.stores.append(self)

    async def close(self) -> None:
        if self in self.disk.stores:
            self.disk.stores.remove(self)

    def read(self) -> "Transaction":
        return Transaction(self, writes=False)

    def write(self) -> "Transaction":
        return Transaction(self, writes=True)

    def is_short_of_space(self) -> bool:
        return False

    def listen(self, callback: Callable[[bytes], None]) -> None:
        # The callback belongs to the listener's process, and so is frozen with it.
        context, loop = contextvars.copy_context(), asyncio.get_running_loop()

        def hear(hint: bytes) -> None:
            loop.call_later(self.disk.weather.latency, callback, hint, context=context)

        self._hear = hear

    def hear(self, hint: bytes) -> None:
        if self._hear and not self.unreachable and not self.strikes(self.disk.weather.lost_hint):
            self._hear(hint)

    def abort(self) -> None:
        """End its open transactions, as the database does to a silent or a dead client's."""
        for transaction in self.writing:
            transaction.aborted = True
            self.disk.unlock(transaction)

    def strikes(self, rate: float) -> bool:
        return rate > 0 and not self.disk.weather.calm and self.disk.random.random() < rate


class Transaction:
    """A read never yields between its statements, so it sees one state, as a snapshot would."""

    def __init__(self, store: SimulatedStore, *, writes: bool) -> None:
        self._store, self._disk, self._writes = store, store.disk, writes
        self.now = store.disk.now()
        self.locked: list[str] = []
        self.aborted = False

    async def __aenter__(self) -> Self:
        if self._store.shared and not self._writes:
            await self._travel()
            self.now = self._disk.now()
        self._check()
        if self._writes:
            self._store.writing.append(self)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._writes:
            self._store.writing.remove(self)
            self._disk.unlock(self)
        elif self._store.shared:
            await self._travel()

    async def lock(self, conversations: Collection[str]) -> None:
        if not self._store.shared:
            return
        await self._travel()
        for conversation in sorted(conversations):
            while conversation in self._disk.locks:
                self._disk.waiters.append(waiter := asyncio.get_running_loop().create_future())
                await waiter
            self._check()
            self._take(conversation)
        self.now = self._disk.now()

    async def load(self, needs: Sequence[Need]) -> list[Any]:
        self._check()
        execute = self._disk.database.execute
        found: list[Any] = []
        for source, key in needs:
            rows = execute(select(source), key).fetchall()
            if type(source) is Scan:
                found.append([row[0] for row in rows])
            else:
                found.append(rows[0][0] if rows else None)
        return found

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        self._check()
        return self._disk.database.execute(
            numbered(queries.QUERIES[name])[0], parameters
        ).fetchall()

    async def claim(self, name: str, *parameters: Any) -> list[Row]:
        if not self._store.shared:
            return await self.query(name, *parameters)
        *filters, limit = parameters
        rows = await self.query(name, *filters, -1)
        rows = [row for row in rows if self._disk.locks.get(row[0], self) is self][:limit]
        for row in rows:
            self._take(row[0])
        return rows

    async def commit(self, writes: Writes, hint: bytes | None = None) -> None:
        store, weather = self._store, self._disk.weather
        await self._travel()
        await self._may_crash()
        self._check()
        if store.strikes(weather.failed_commit):
            raise StoreUnavailable("The commit failed.")
        self._disk.apply(writes)
        self._disk.unlock(self)
        if hint and store.shared:
            for listener in self._disk.stores:
                listener.hear(hint)
        await self._may_crash()
        await self._travel()
        if store.strikes(weather.lost_answer):
            raise StoreUnavailable("The commit's answer was lost.")

    def _take(self, conversation: str) -> None:
        if conversation not in self._disk.locks:
            self._disk.locks[conversation] = self
            self.locked.append(conversation)

    def _check(self) -> None:
        if self.aborted or self._store.unreachable:
            raise StoreUnavailable("The store is out of reach.")

    async def _travel(self) -> None:
        if latency := self._disk.weather.latency:
            await asyncio.sleep(latency * self._disk.random.random())

    async def _may_crash(self) -> None:
        if self._store.strikes(self._disk.weather.crash_in_transaction):
            self._store.crash()
            await asyncio.sleep(0)
