"""Runs the core's lookups against the store."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.machine.state import Host, Missing, Snapshot, State
from turnlane.core.machine.tables import CONVERSATIONS, THE_DEFINITIONS, Need
from turnlane.core.policy import backoff
from turnlane.store.contract import Row, Store

T = TypeVar("T")


class Reader:
    """Every read raises `ShuttingDown` unless the store `is_open`."""

    def __init__(self, store: Store, host: Host) -> None:
        self._store, self._host = store, host
        self.is_open = False

    async def read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        """Run a lookup on one consistent view of the store."""
        self._must_be_open()
        snapshot = Snapshot(self._host)
        needs: list[Need] = [(CONVERSATIONS, (conversation,)), THE_DEFINITIONS]
        async with self._store.read() as view:
            snapshot.supply(needs, await view.load(needs))
            snapshot.now = view.now
            state = State(conversation, snapshot)
            while True:
                try:
                    return lookup(state)
                except Missing as lack:
                    needs = list(dict.fromkeys(lack.needs))
                snapshot.supply(needs, await view.load(needs))

    async def read_through_outage(self, conversation: str, lookup: Callable[[State], T]) -> T:
        """As `read`, but it retries through an outage, so that an agent does not fail for it."""
        failures = 0
        while True:
            try:
                return await self.read(conversation, lookup)
            except StoreUnavailable:
                await asyncio.sleep(backoff(failures := failures + 1))

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        self._must_be_open()
        async with self._store.read() as view:
            return await view.query(name, *parameters)

    def _must_be_open(self) -> None:
        if not self.is_open:
            raise ShuttingDown("The inbox is closed. Open it with `async with`.")
