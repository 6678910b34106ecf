"""What `turnlane status` shows of a source: its state, and what has gone wrong of late."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from turnlane.core.errors import TurnlaneError
from turnlane.core.machine.command import GLOBAL
from turnlane.core.policy import backoff
from turnlane.core.workers.door_leases import Report
from turnlane.inbox.port import CorePort

log = logging.getLogger("turnlane.mcpl")

TROUBLES = 6
TROUBLE_S = 600
#: A flood of junk costs one commit in this time.
REPORT_S = 1

State = Literal["connecting", "connected", "degraded", "disconnected"]


@dataclass
class _Trouble:
    count: int
    at: float
    quote: str


class Health:
    """Collects cheaply, and `keep_reporting` stores the result."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.state: State = "connecting"
        self._notes: list[str] = []
        self._troubles: dict[str, _Trouble] = {}
        self._changed, self._moved = asyncio.Event(), asyncio.Event()
        self._changed.set()

    def now(self, state: State, *notes: str) -> None:
        """Set the state, with what an operator should know while it lasts."""
        if (state, list(notes)) != (self.state, self._notes):
            self.state, self._notes = state, list(notes)
            level = logging.WARNING if state == "degraded" else logging.INFO
            log.log(level, "The source %r is %s.", self._source, "; ".join([state, *notes]))
            self._changed.set()
            self._moved.set()

    def trouble(self, what: str, quote: str = "") -> None:
        """Count a fault. `what` is our own wording; `quote` is the server's, and is not logged."""
        earlier = self._troubles.pop(what, None)
        if earlier is None:
            log.warning("The source %r: %s.", self._source, what)
        count = earlier.count + 1 if earlier else 1
        self._troubles[what] = _Trouble(count, asyncio.get_running_loop().time(), quote[:200])
        if len(self._troubles) > TROUBLES:
            del self._troubles[next(iter(self._troubles))]
        self._changed.set()

    @contextlib.contextmanager
    def unless_within(self, seconds: float, what: str) -> Iterator[None]:
        """Count a fault as soon as the block has taken that long."""
        timer = asyncio.get_running_loop().call_later(seconds, self.trouble, what)
        try:
            yield
        finally:
            timer.cancel()

    async def keep_reporting(self, port: CorePort, door: str) -> None:
        failures = 0
        while True:
            await _within(TROUBLE_S / 10 if self._troubles else None, self._changed)
            self._changed.clear()
            self._moved.clear()
            try:
                await port.submit(Report(GLOBAL, door, self.state, self._detail()))
                failures = 0
            except TurnlaneError:
                self._changed.set()
                failures += 1
            await _within(backoff(failures) if failures else REPORT_S, self._moved)

    def _detail(self) -> str | None:
        since = asyncio.get_running_loop().time() - TROUBLE_S
        self._troubles = {what: t for what, t in self._troubles.items() if t.at > since}
        lately = [_told(what, trouble) for what, trouble in reversed(self._troubles.items())]
        return "; ".join([*self._notes, *lately]).encode(errors="replace").decode() or None


def _told(what: str, trouble: _Trouble) -> str:
    times = f" ({trouble.count:,} times)" if trouble.count > 1 else ""
    return f"{what}{times}: {trouble.quote!r}" if trouble.quote else what + times


async def _within(seconds: float | None, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
