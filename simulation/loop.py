"""An event loop with no I/O and no real time, on which several processes run, freeze and die."""

import asyncio
import contextvars
import heapq
from collections import deque
from collections.abc import Coroutine
from typing import Any

#: More callbacks than this with no time passing means that something spins.
SPIN_LIMIT = 200_000


class Process:
    """Owns every task and timer that descends from `spawn`. While frozen, none of them runs.

    One that never thaws has been killed: no `finally` block and no cancellation handler runs.
    """

    def __init__(self) -> None:
        self.frozen = False
        self.parked: list[asyncio.Handle] = []


_PROCESS: contextvars.ContextVar[Process | None] = contextvars.ContextVar("process", default=None)


class Stuck(Exception):
    """The loop spins without time passing, or has nothing left to wait for."""


class Loop(asyncio.BaseEventLoop):
    """Runs what is ready, in order, and then jumps to the next timer."""

    _ready: deque[asyncio.Handle]
    _scheduled: list[asyncio.TimerHandle]

    def __init__(self) -> None:
        super().__init__()
        self.elapsed = 0.0
        self._spins = 0
        self._tasks: dict[asyncio.Task[Any], Process | None] = {}

    def time(self) -> float:
        return self.elapsed

    def spawn(self, process: Process, work: Coroutine[Any, Any, Any]) -> None:
        context = contextvars.Context()
        context.run(_PROCESS.set, process)
        self._keep(super().create_task(work, context=context), process)

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        if (context := options.get("context")) is not None and _PROCESS not in context:
            context.run(_PROCESS.set, _PROCESS.get())
        return self._keep(super().create_task(coro, **options), _PROCESS.get())

    def _keep(self, task: "asyncio.Task[Any]", process: Process | None) -> "asyncio.Task[Any]":
        # Collecting a dead process's task would run its `finally` blocks, at no fixed moment.
        if len(self._tasks) % 512 == 511:
            self._tasks = {kept: its for kept, its in self._tasks.items() if not kept.done()}
        self._tasks[task] = process
        return task

    def thaw(self, process: Process) -> None:
        process.frozen = False
        self._ready.extend(process.parked)
        process.parked.clear()

    def tasks_of(self, process: Process) -> "list[asyncio.Task[Any]]":
        return [task for task in self.unfinished() if self._tasks[task] is process]

    def unfinished(self) -> "list[asyncio.Task[Any]]":
        return [task for task in self._tasks if not task.done()]

    def _run_once(self) -> None:
        ready, timers = self._ready, self._scheduled
        while not ready:
            if not timers:
                raise Stuck("nothing is left to wait for")
            timer = heapq.heappop(timers)
            if not timer.cancelled():
                if timer.when() > self.elapsed:
                    self.elapsed, self._spins = timer.when(), 0
                ready.append(timer)
        while timers and timers[0].when() <= self.elapsed:
            ready.append(heapq.heappop(timers))
        self._spins += len(ready)
        if self._spins > SPIN_LIMIT:
            self._spins = 0
            raise Stuck(f"the loop spins at {ready[0]}")
        for _ in range(len(ready)):
            handle: Any = ready.popleft()
            if handle._cancelled:
                continue
            process = handle._context.get(_PROCESS)
            if process is not None and process.frozen:
                process.parked.append(handle)
            else:
                handle._run()

    def _write_to_self(self) -> None:
        """There is no selector to wake."""
