"""What `/metrics` shows: counts that this process keeps, and gauges read from the store."""

import asyncio
from collections import Counter
from functools import partial
from typing import get_args

from msgspec import Struct

from turnlane.core.errors import StoreUnavailable
from turnlane.core.machine.command import GLOBAL
from turnlane.core.reads import backlog
from turnlane.core.reads.overview import overview
from turnlane.core.records.conversations import NEEDS
from turnlane.core.types import Attention, Reason
from turnlane.runtime.reader import Reader
from turnlane.runtime.tally import Tally

LANES_PER_READ = 200
#: A count that took more than one read is kept for this many times as long as it took.
REST_FACTOR = 20


class Backlog(Struct):
    """What waits in the whole store. It is the same from every worker."""

    unread: dict[Reason, int]
    oldest_due_s: float
    attempts: int
    outbox_pending: int
    outbox_lag_s: float
    workers: int
    attention: dict[Attention, int]


class Measures(Struct):
    """`backlog` is `None` while the store cannot be read."""

    tally: Tally
    backlog: Backlog | None


class Gauges:
    """Reads the backlog. Its cost follows what is unread, so a large one is counted less often."""

    def __init__(self, reader: Reader, tally: Tally) -> None:
        self._reader, self._tally = reader, tally
        self._unread: dict[Reason, int] = {}
        self._good_until = 0.0
        self._counting = asyncio.Lock()

    async def measure(self) -> Measures:
        try:
            return Measures(self._tally, await self._backlog())
        except StoreUnavailable:
            return Measures(self._tally, None)

    async def _backlog(self) -> Backlog:
        async with self._counting:
            if asyncio.get_running_loop().time() >= self._good_until:
                await self._count_unread()
        ((due, attempts, pending, created),) = await self._reader.query("gauges")
        now, workers = await self._reader.read(GLOBAL, lambda s: (s.now, overview(s).workers))
        due_s, lag_s = (0.0 if at is None else max(now - at, 0.0) for at in (due, created))
        counts = await self._reader.query("flag_counts", sum(NEEDS.values()))
        needs = {why: sum(n for flags, n in counts if flags & bit) for why, bit in NEEDS.items()}
        return Backlog(self._unread, due_s, attempts, pending, lag_s, len(workers), needs)

    async def _count_unread(self) -> None:
        reader, clock = self._reader, asyncio.get_running_loop().time
        counts: Counter[Reason] = Counter()
        began, after = clock(), ("", "")
        while True:
            lanes = await reader.query("unread_lanes", *after, LANES_PER_READ)
            counts += await reader.read(GLOBAL, partial(backlog.by_reason, lanes=lanes))
            if len(lanes) < LANES_PER_READ:
                break
            after = lanes[-1]
            await asyncio.sleep(0)  # SQLite's reads never yield
        self._unread = {reason: counts[reason] for reason in get_args(Reason)}
        if any(after):
            self._good_until = clock() + REST_FACTOR * (clock() - began)
