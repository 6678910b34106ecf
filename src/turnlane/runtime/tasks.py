"""An owner for background tasks, so that none is lost and none outlives its inbox."""

import asyncio
import logging
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any

log = logging.getLogger("turnlane")

#: How long cancelled tasks are awaited. One that swallows its cancellation is left behind.
EXIT_S = 0.25


class Tasks:
    """A set of tasks that are cancelled together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.get_running_loop().create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)

    def cancel_nowait(self) -> None:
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
