"""A wrapper for the real store that fails, or stalls, when a test says so."""

import asyncio
import contextlib
from typing import Any, NamedTuple

from turnlane.core.errors import StoreUnavailable, Unreadable
from turnlane.core.machine.tables import LANES, DoesNotFit
from turnlane.testing.clock import Clock
from turnlane.testing.power import Power, Transaction


class Cost(NamedTuple):
    rows: int
    size: int


def total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.rows for cost in costs), sum(cost.size for cost in costs))


class Gate:
    """Stalls one commit: await `reached.wait()`, look around, then `opened.set()`."""

    def __init__(self) -> None:
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()


class Faults(Power):
    """Pass `Seams(wrap_store=faults.wrap)`. With a clock, time stands still in transactions.

    Set `full` and every commit fails; set `gone` and no transaction begins either. `commits` and
    `failures` hold the loop's time at each. `watch` is called with "before" and "after" each.
    A commit of more than `room` bytes does not fit. `written` has the rows and bytes of each one,
    and `loaded` those of each load or query. No lane of the conversation `corrupt` can be loaded.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self.full = False
        self.room: int | None = None
        self.corrupt: str | None = None
        self.written: list[Cost] = []
        self.loaded: list[Cost] = []
        self.commits: list[float] = []
        self.failures: list[float] = []
        self._parked = clock.parked if clock else contextlib.nullcontext
        self._plan: list[str | Gate | None] = []

    def transaction(self, inner: Any) -> Any:
        return _Transaction(inner, self)

    def fail_commit(self, times: int = 1, *, skip: int = 0) -> None:
        """After `skip` commits that work, the next ones fail and store nothing."""
        self._plan += [None] * skip + ["before"] * times

    def lose_answer(self, *, skip: int = 0) -> None:
        """After `skip` commits, the next one is stored but reported as failed."""
        self._plan += [None] * skip + ["after"]

    def stall_commit(self, *, skip: int = 0) -> Gate:
        """After `skip` commits, the next one waits at the gate before it is stored."""
        gate = Gate()
        self._plan += [None] * skip + [gate]
        return gate

    def heal(self) -> None:
        self.full, self.gone, self.room = False, False, None
        self._plan.clear()

    async def commit(self, transaction: Any, writes: Any, *arguments: Any) -> Any:
        tables = [*writes.inserts.items(), *writes.upserts.items()]
        sizes = [len(table.encode(record)) for table, records in tables for record in records]
        if self.room is not None and sum(sizes) > self.room:
            raise DoesNotFit("a test said so")
        fault = self._plan.pop(0) if self._plan else None
        if isinstance(fault, Gate):
            fault.reached.set()
            with self._parked():
                await fault.opened.wait()
        if self.full or fault == "before":
            raise self.failure()
        result = await super().commit(transaction, writes, *arguments)
        self.written.append(Cost(len(sizes), sum(sizes)))
        if fault == "after":
            raise self.failure()
        self.commits.append(asyncio.get_running_loop().time())
        return result

    def failure(self) -> StoreUnavailable:
        self.failures.append(asyncio.get_running_loop().time())
        return super().failure()


class _Transaction(Transaction):
    async def load(self, needs: Any) -> Any:
        if any(source is LANES and key[0] == self._power.corrupt for source, key in needs):
            raise Unreadable("A page of the store cannot be read, because a test said so.")
        found = await self._inner.load(needs)
        docs = [doc for each in found for doc in (each if type(each) is list else [each]) if doc]
        self._power.loaded.append(Cost(len(docs), sum(map(len, docs))))
        return found

    async def query(self, *arguments: Any) -> Any:
        rows = await self._inner.query(*arguments)
        self._power.loaded.append(Cost(len(rows), 0))
        return rows
