"""What `/metrics` shows: counts that this process keeps, and gauges read from the store."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, get_args

from msgspec import Struct

from turnlane.core import backlog, workers
from turnlane.core.command import GLOBAL
from turnlane.core.errors import StoreUnavailable
from turnlane.core.model import Reason, Update

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

LANES_PER_READ = 500
#: A count that took more than one read is kept for this many times as long as it took.
REST_FACTOR = 20

#: The upper bounds, in seconds, of the buckets that commit times are counted in.
COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_OUTCOMES = {f"turn.{name}": name for name in ("completed", "failed", "interrupted", "retrying")}


class Tally:
    """What this process has committed since it started."""

    def __init__(self) -> None:
        self.turns: Counter[str] = Counter(dict.fromkeys(_OUTCOMES.values(), 0))
        #: One count a bucket, and a last one for longer commits.
        self.commits = [0] * (len(COMMIT_BUCKETS) + 1)
        self.commit_seconds = 0.0
        self.failures = 0

    def committed(self, seconds: float, updates: Iterable[Update]) -> None:
        self.commits[bisect_left(COMMIT_BUCKETS, seconds)] += 1
        self.commit_seconds += seconds
        for update in updates:
            if update.type in _OUTCOMES:
                self.turns[_OUTCOMES[update.type]] += 1

    def failed(self) -> None:
        self.failures += 1


class Backlog(Struct):
    """What waits in the whole store. It is the same from every worker."""

    unread: dict[Reason, int]
    oldest_due_s: float
    attempts: int
    outbox_pending: int
    outbox_lag_s: float
    workers: int


class Measures(Struct):
    """`backlog` is `None` while the store cannot be read."""

    tally: Tally
    backlog: Backlog | None


class Gauges:
    """Reads the backlog. Its cost follows what is unread, so a large one is counted less often."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._unread: dict[Reason, int] = {}
        self._good_until = 0.0
        self._counting = asyncio.Lock()

    async def measure(self) -> Measures:
        try:
            return Measures(self._engine.committer.tally, await self._backlog())
        except StoreUnavailable:
            return Measures(self._engine.committer.tally, None)

    async def _backlog(self) -> Backlog:
        async with self._counting:
            if asyncio.get_running_loop().time() >= self._good_until:
                await self._count_unread()
        ((due, attempts, pending, created),) = await self._engine.query("gauges")
        now, overview = await self._engine.read(GLOBAL, lambda s: (s.now, workers.overview(s)))
        due_s, lag_s = (0.0 if at is None else max(now - at, 0.0) for at in (due, created))
        return Backlog(self._unread, due_s, attempts, pending, lag_s, len(overview.workers))

    async def _count_unread(self) -> None:
        engine, clock = self._engine, asyncio.get_running_loop().time
        counts: Counter[Reason] = Counter()
        began, after = clock(), ("", "")
        while True:
            lanes = await engine.query("unread_lanes", *after, LANES_PER_READ)
            counts += await engine.read(GLOBAL, partial(backlog.by_reason, lanes=lanes))
            if len(lanes) < LANES_PER_READ:
                break
            after = lanes[-1]
            await asyncio.sleep(0)  # SQLite's reads never yield
        self._unread = {reason: counts[reason] for reason in get_args(Reason)}
        if any(after):
            self._good_until = clock() + REST_FACTOR * (clock() - began)
