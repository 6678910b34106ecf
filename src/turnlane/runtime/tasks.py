"""An owner for background tasks, so that none is lost and none outlives its inbox."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.policy import backoff

log = logging.getLogger("turnlane")

#: How long cancelled tasks are awaited. One that swallows its cancellation is left behind.
EXIT_S = 0.25
#: How long a shutdown waits for the store to take its last commands.
LAST_COMMIT_S = 3.0
#: A repeating task that dies starts again after this long, doubling to 3 s.
RESTART_S = 0.05


class Tasks:
    """A set of tasks that are cancelled together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._restarts: dict[str, asyncio.TimerHandle] = {}
        self._cancelled = False
        #: The repeating tasks that have died and have not yet done a round since, with how often.
        self.down: Counter[str] = Counter()

    def spawn(
        self, coroutine: Coroutine[Any, Any, Any], name: str | None = None
    ) -> "asyncio.Task[Any]":
        task = asyncio.get_running_loop().create_task(coroutine, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("The task %r failed", task.get_name(), exc_info=error)

    def repeat(
        self,
        name: str,
        wait: Callable[[], Awaitable[object]],
        work: Callable[[], Awaitable[object]],
    ) -> None:
        """Run `wait` and then `work` for ever. A round that meets an outage is left to the next.

        If the task dies in any other way, it is `down` until a new one has done its `work`.
        """

        async def rounds() -> None:
            while True:
                if name not in self.down:
                    await wait()
                with suppress(StoreUnavailable, ShuttingDown):
                    await work()
                self.down.pop(name, None)

        def start() -> None:
            self._restarts.pop(name, None)
            self.spawn(rounds(), f"turnlane {name}").add_done_callback(died)

        def died(task: "asyncio.Task[Any]") -> None:
            if not self._cancelled:
                self.down[name] += 1
                delay = RESTART_S * backoff(self.down[name])
                self._restarts[name] = task.get_loop().call_later(delay, start)

        start()

    def cancel_nowait(self) -> None:
        self._cancelled = True
        for restart in self._restarts.values():
            restart.cancel()
        for task in self._tasks:
            task.cancel()

    async def cancel(self, seconds: float = EXIT_S) -> None:
        self.cancel_nowait()
        await finish_within(self._tasks, seconds)


async def finish_within(futures: Collection["asyncio.Future[Any]"], seconds: float) -> None:
    """Wait until all are done, or the time is up."""
    if futures:
        await asyncio.wait(list(futures), timeout=max(seconds, 0))


def described(error: BaseException) -> str:
    """An error as one bounded, storable text."""
    text = type(error).__name__
    with suppress(Exception):  # its own `__str__` may be at fault
        text += f": {error}" if str(error) else ""
    return text[:2000].encode(errors="replace").decode()
