"""Virtual time for a running event loop, beside real files and a real database."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Self

import anyio.to_thread

from turnlane.core.errors import Invalid

#: While a test keeps a transaction open on purpose, others may be waiting for its locks.
#: They count as idle once this much real time has passed in silence.
PATIENCE_S = 0.25


class Clock:
    """Inside `with Clock()`, the loop's time stands still while there is anything to do.

    It jumps to the next timer only when no callback is ready, no socket is readable, and no
    thread's job or `busy()` block is in flight. So `asyncio.sleep(60)` costs only the work that
    falls due in that minute, and all of that work has been done when it returns.
    """

    def __init__(self, start: float | None = None) -> None:
        self._loop: Any = asyncio.get_running_loop()
        if not isinstance(self._loop, asyncio.SelectorEventLoop):
            raise Invalid("A virtual clock needs asyncio's own selector event loop.")
        self._time: float = self._loop.time()
        self._wall = (time.time() if start is None else start) - self._time
        self._threads = anyio.to_thread.current_default_thread_limiter()
        #: While it is true, time passes at its real speed.
        self.is_real: Callable[[], bool] = lambda: False
        self._busy = 0
        self._parked = 0

    def __enter__(self) -> Self:
        loop = self._loop
        self._real_select = loop._selector.select
        self._real_run_in_executor = loop.run_in_executor
        loop._selector.select = self._select
        loop.run_in_executor = self._run_in_executor
        loop.time = lambda: self._time
        # After 194 days a float cannot tell a nanosecond, and a timer that is due would never fire.
        self._real_resolution, loop._clock_resolution = loop._clock_resolution, 1e-6
        return self

    def __exit__(self, *exception: object) -> None:
        del self._loop._selector.select, self._loop.run_in_executor, self._loop.time
        self._loop._clock_resolution = self._real_resolution

    def now(self) -> float:
        """The wall clock, for `Seams(now=clock.now)`."""
        return self._wall + self._time

    def sockets(self) -> set[int]:
        """Those that the loop waits on."""
        return set(self._loop._selector.get_map())

    def until(self, moment: datetime) -> float:
        """Seconds from now to `moment`."""
        return (moment - datetime.fromtimestamp(self.now(), UTC)).total_seconds()

    def set_by(self, seconds: float) -> None:
        """Set the wall clock forward or back. Timers do not notice, as on a real machine."""
        self._wall += seconds

    async def settle(self) -> None:
        """Return once everything that can happen at this instant has happened."""
        await asyncio.sleep(1e-3)

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Keep time still while something real, such as a process, is awaited."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    @contextlib.contextmanager
    def parked(self) -> Iterator[None]:
        """Let time pass although the enclosing `busy()` block has not ended."""
        self._busy -= 1
        self._parked += 1
        try:
            yield
        finally:
            self._busy += 1
            self._parked -= 1

    def _select(self, timeout: float | None) -> Any:
        if not timeout:
            return self._real_select(timeout)
        if self._threads.borrowed_tokens or (self._busy and not self._parked):
            return self._real_select(None)
        if self.is_real():
            began, events = time.monotonic(), self._real_select(timeout)
            self._time += min(time.monotonic() - began, timeout) if events else timeout
            return events
        events = self._real_select(PATIENCE_S if self._busy else 0)
        if not events:
            self._time += timeout
        return events

    def _run_in_executor(self, *arguments: object) -> Any:
        job = self._real_run_in_executor(*arguments)
        self._busy += 1
        job.add_done_callback(self._job_done)
        return job

    def _job_done(self, job: object) -> None:
        self._busy -= 1
