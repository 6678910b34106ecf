"""Catches up on what was written while a door was not connected.

Each destination has a stored cursor: the order of its newest committed message. After a gap, a
destination is read from its cursor before anything new can move that.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TypeVar

from turnlane.core.errors import RetryLater, StoreUnavailable, Undeliverable
from turnlane.core.policy import backoff
from turnlane.doors.chat.arrival import Arrival
from turnlane.doors.chat.platform import Platform
from turnlane.inbox.port import Port
from turnlane.runtime.tasks import described

T = TypeVar("T")

CURSORS = 200
#: Past the first destinations, a sweep leaves the platform's rate to those that are written to.
UNPACED, PACE_S = 20, 1.5


class Gaps:
    def __init__(self, port: Port, platform: Platform, fault: Callable[[str], None]) -> None:
        self._port, self._platform, self._fault = port, platform, fault
        #: The least recently used first. A destination with none is read from `_floor`.
        self._cursors: dict[str, int] = {}
        self._private: set[str] = set()
        self._floor: int | None = None
        self._newest = 0
        #: During a sweep: the destinations that have been read since the connection was made.
        self._read: set[str] | None = None
        self._saving = asyncio.Lock()
        self._saved: object = None

    async def load(self) -> None:
        self._saved = await self._port.recall("cursors")
        if isinstance(self._saved, list):
            self._floor, cursors, private = self._saved
            self._cursors, self._private = dict(cursors), set(private)

    def begin(self, now: int) -> None:
        """A connection has been made. What was written before the first ever is not read."""
        self._floor = now if self._floor is None else self._floor
        self._read = set()

    async def sweep(self, visit: Callable[[str], Awaitable[None]]) -> None:
        await self.save()
        await _visit_all([*reversed(self._cursors)], visit)
        active = await self._persist(partial(self._platform.active, self._floor or 0))
        await _visit_all([each for each in active if each not in (self._read or ())], visit)
        self._read = None

    async def close(self, destination: str, admit: Callable[[Arrival], Awaitable[object]]) -> None:
        """Admit what the destination has missed, if it may have missed anything."""
        after = self._cursors.get(destination, self._floor or 0)
        while (read := self._read) is not None and destination not in read:
            missed = partial(self._platform.missed, destination, after)
            # One that has never been written in may be one that the bot cannot see.
            page = await self._persist(missed, is_expected=destination in self._cursors)
            for arrival in page:
                await admit(arrival)
            if (newest := max((arrival.order[-1] for arrival in page), default=0)) > after:
                after = newest
                await self.save()
            else:
                read.add(destination)

    async def know(self, destination: str) -> None:
        """A platform may not list private chats, so one is noted before it can be answered."""
        if self._floor is not None and destination not in self._cursors:
            self._cursors[destination] = self._floor
            await self.save()

    def advance(self, message: Arrival, is_allowed: bool) -> None:
        """What is ignored makes no cursor, but is passed, so that it is not read later."""
        destination, order = message.destination, message.order[-1]
        self._newest = max(self._newest, order)
        if self._floor is not None and (is_allowed or destination in self._cursors):
            self._cursors[destination] = max(order, self._cursors.pop(destination, order))
            if not message.in_group:
                self._private.add(destination)

    def settle(self) -> None:
        """Nothing waits, so unless a gap is open, all up to the newest message has been read."""
        if self._read is None and self._floor is not None:
            self._floor = max(self._floor, self._newest)
            if len(self._cursors) > CURSORS:  # groups push out no private chat
                private = [each for each in self._cursors if each in self._private][-CURSORS:]
                kept = {*private, *list(self._cursors)[-CURSORS:]}
                self._cursors = {each: at for each, at in self._cursors.items() if each in kept}
                self._private &= kept

    async def save(self) -> None:
        """A cursor that is not saved is only behind, and receipts cover what is then read again."""
        async with self._saving:
            value = [
                self._floor,
                [[*pair] for pair in self._cursors.items()],
                sorted(self._private),
            ]
            if self._floor is not None and value != self._saved:
                with suppress(StoreUnavailable):
                    await self._port.remember("cursors", value)
                    self._saved = value

    async def _persist(
        self, read: Callable[[], Awaitable[list[T]]], is_expected: bool = True
    ) -> list[T]:
        for failures in count(1):
            try:
                return await read()
            except Undeliverable as refusal:
                if is_expected:
                    self._fault(f"Could not catch up: {refusal}")
                break
            except RetryLater as wait:
                await asyncio.sleep(max(wait.seconds, 0.1))
            except Exception as error:
                self._fault(f"Catching up will be tried again: {described(error)}.")
                await asyncio.sleep(backoff(failures))
        return []


async def _visit_all(destinations: list[str], visit: Callable[[str], Awaitable[None]]) -> None:
    for number, destination in enumerate(destinations):
        await asyncio.sleep(PACE_S * (number >= UNPACED))
        await visit(destination)
