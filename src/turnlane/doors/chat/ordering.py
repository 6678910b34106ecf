"""Works through what has arrived: in order at each destination, side by side across them.

Nothing here has been acknowledged, so a crash loses none of it.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import islice, takewhile

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.doors.chat.arrival import Arrival
from turnlane.inbox.port import Port

ALBUM_GAP_S = 1.25
ALBUM_ITEMS = 10
WAITING = 10_000

_Waiting = deque[tuple[Arrival | None, asyncio.Future[None]]]


class Ordering:
    """`work(destination, arrivals)` is given one arrival, an album, or for a visit none."""

    def __init__(self, port: Port, work: Callable[[str, list[Arrival]], Awaitable[None]]) -> None:
        self._port, self._work = port, work
        self._waiting: dict[str, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.count = 0

    def add(self, destination: str, arrival: Arrival | None) -> "asyncio.Future[None]":
        if self.count >= WAITING:
            raise StoreUnavailable(f"{WAITING:,} arrivals are waiting to be stored.")
        done = asyncio.get_running_loop().create_future()
        # A platform with no acknowledgement never looks at it.
        done.add_done_callback(lambda _: done.cancelled() or done.exception())
        if destination not in self._waiting:
            waiting = self._waiting[destination] = deque()
            task = self._port.spawn(self._work_through(destination, waiting))
            self._tasks.add(task)
            task.add_done_callback(lambda _: self._ended(task, destination, waiting))
        self._waiting[destination].append((arrival, done))
        self.count += 1
        return done

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work_through(self, destination: str, waiting: _Waiting) -> None:
        while waiting:
            together = await _next_together(waiting)
            try:
                await self._work(destination, together)
            except ShuttingDown:
                return
            for _ in range(len(together) or 1):
                self.count -= 1
                if not (done := waiting.popleft()[1]).done():
                    done.set_result(None)
        del self._waiting[destination]

    def _ended(self, task: "asyncio.Task[None]", destination: str, left: _Waiting) -> None:
        self._tasks.discard(task)
        if self._waiting.get(destination) is left:
            del self._waiting[destination]
        self.count -= len(left)
        for _, done in left:
            if not done.done():
                done.set_exception(ShuttingDown("The door stopped before this was stored."))


async def _next_together(waiting: _Waiting) -> list[Arrival]:
    """The first arrival, with the rest of its album."""
    if (first := waiting[0][0]) is None:
        return []
    together = [first]
    while first.album and len(together) < ALBUM_ITEMS:
        await asyncio.sleep(ALBUM_GAP_S)
        arrivals = (arrival for arrival, _ in waiting if arrival)
        items = list(islice(takewhile(lambda a: a.album == first.album, arrivals), ALBUM_ITEMS))
        if len(items) == len(together):
            break
        together = items
    return together
