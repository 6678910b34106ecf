"""Runs the core's lookups against the store."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from turnlane.core.errors import ShuttingDown, StoreUnavailable, Unreadable
from turnlane.core.machine.state import Host, Missing, Snapshot, State
from turnlane.core.machine.tables import CONVERSATIONS, THE_DEFINITIONS, Need, Query
from turnlane.core.policy import backoff
from turnlane.store.contract import Reading, Row, Store

T = TypeVar("T")
C = TypeVar("C")

#: A read lets other tasks run after it has loaded more rows than this.
PAUSE_NEEDS = 100


async def supply(view: Reading, snapshot: Snapshot, needs: Sequence[Need]) -> None:
    """Load what a rule lacks: its rows and scans together, and each query on its own."""
    rows = [need for need in needs if type(need[0]) is not Query]
    if rows:
        snapshot.supply(rows, await view.load(rows))
    if len(rows) < len(needs):
        for source, parameters in needs:
            if isinstance(source, Query):
                snapshot.queries[source, parameters] = await view.query(source, *parameters)


async def through_outage(read: Callable[[], Awaitable[T]]) -> T:
    """Retry a read through an outage, so that an agent does not fail for it."""
    failures = 0
    while True:
        try:
            return await read()
        except Unreadable:
            raise
        except StoreUnavailable:
            await asyncio.sleep(backoff(failures := failures + 1))


class Reader:
    """Every read raises `ShuttingDown` unless the store `is_open`."""

    def __init__(self, store: Store, host: Host) -> None:
        self._store, self._host = store, host
        self.is_open = False

    async def read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        """Run a lookup on one consistent view of the store."""
        self._must_be_open()
        async with self._store.read() as view:
            return await self._look_up(view, conversation, lookup)

    async def read_in_parts(
        self, conversation: str, lookup: Callable[[State, C | None], tuple[T, C | None]]
    ) -> list[T]:
        """Run a lookup from each cursor that it returns, on one view, pausing between the parts."""
        self._must_be_open()
        parts: list[T] = []
        cursor: C | None = None

        def next_part(state: State) -> tuple[T, C | None]:
            return lookup(state, cursor)

        async with self._store.read() as view:
            while True:
                part, cursor = await self._look_up(view, conversation, next_part)
                parts.append(part)
                if cursor is None:
                    return parts
                await asyncio.sleep(0)

    async def _look_up(self, view: Reading, conversation: str, lookup: Callable[[State], T]) -> T:
        snapshot = Snapshot(self._host)
        needs: list[Need] = [(CONVERSATIONS, (conversation,)), THE_DEFINITIONS]
        snapshot.supply(needs, await view.load(needs))
        snapshot.now = view.now
        state = State(conversation, snapshot)
        state.must_be_readable()
        while True:
            try:
                return lookup(state)
            except Missing as lack:
                needs = list(dict.fromkeys(lack.needs))
            await supply(view, snapshot, needs)
            if len(needs) > PAUSE_NEEDS:
                await asyncio.sleep(0)

    async def now(self) -> float:
        """The store's clock."""
        self._must_be_open()
        async with self._store.read() as view:
            await view.load([])
            return view.now

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        self._must_be_open()
        async with self._store.read() as view:
            return await view.query(name, *parameters)

    def _must_be_open(self) -> None:
        if not self.is_open:
            raise ShuttingDown("The inbox is closed. Open it with `async with`.")
