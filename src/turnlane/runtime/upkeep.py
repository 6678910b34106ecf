"""Recovery that goes on in the background, so that a large store opens without waiting for it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from turnlane.core.errors import StoreUnavailable
from turnlane.core.machine.tables import ALL
from turnlane.core.policy import backoff
from turnlane.runtime.recovering import Recoverer
from turnlane.runtime.tasks import Tasks

#: On a shared store, how often to look for what a dead process has left unfinished.
TAKE_UP_S = 5.0
#: Opening waits this long for both, which is enough for all but a large store.
OPENING_S = 0.05


class _Chore:
    """Work that is done once more each time that it is asked for, through any outage."""

    def __init__(self, work: Callable[[], Awaitable[None]], every_s: float | None = None) -> None:
        self._work, self._every_s = work, every_s
        self._asked = asyncio.Event()
        self.done = asyncio.Event()

    def ask(self) -> None:
        self._asked.set()

    async def wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._every_s):
                await self._asked.wait()

    async def run(self) -> None:
        self._asked.clear()
        try:
            await self._work()
        except StoreUnavailable:
            await asyncio.sleep(backoff(1))
            self.ask()
        self.done.set()


class Upkeep:
    """Resettles due times, and takes up the bulk work and the troubles that others have left."""

    def __init__(self, recoverer: Recoverer, tasks: Tasks, *, shared: bool) -> None:
        self._recoverer, self._tasks = recoverer, tasks
        # With the store to itself, every trouble that this process finds was left by a dead one.
        self._overdue_s = TAKE_UP_S if shared else -float(ALL)
        self._resettling = _Chore(recoverer.resettle)
        self._taking_up = _Chore(self._take_up, TAKE_UP_S if shared else None)

    async def _take_up(self) -> None:
        await self._recoverer.take_up(self._overdue_s)
        if not (await self._recoverer.definitions()).settled:
            self.resettle_soon()  # the worker that changed the policy may have gone

    async def start(self, *, resettle: bool) -> None:
        chores = {"take-up": self._taking_up, "resettling": self._resettling}
        for name, chore in chores.items():
            self._tasks.repeat(name, chore.wait, chore.run)
        first = list(chores.values())[: 1 + resettle]
        for chore in first:
            chore.ask()
        with suppress(TimeoutError):
            async with asyncio.timeout(OPENING_S):
                for chore in first:
                    await chore.done.wait()

    def resettle_soon(self) -> None:
        self._resettling.ask()

    def take_up_soon(self) -> None:
        self._taking_up.ask()
