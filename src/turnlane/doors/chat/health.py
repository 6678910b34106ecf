"""How a chat door is doing, as the log and `turnlane status` show it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from turnlane.inbox.port import Port

#: How long a fault keeps a connected door `degraded`.
FAULT_S = 600.0
FAULTS = 5


class Health:
    def __init__(self, title: str, log: logging.Logger, redact: Callable[[str], str]) -> None:
        self._title, self._log, self._redact = title, log, redact
        self._connection = ("connecting", "")
        #: The newest faults, each with the time until which it shows.
        self._faults: dict[str, float] = {}
        self._changed = asyncio.Event()

    def connection(self, state: str, detail: str) -> None:
        detail = self._redact(detail)
        if (state, detail) != self._connection:
            level = logging.INFO if state == "connected" else logging.ERROR
            self._log.log(level, "%s %s: %s", self._title, state, detail)
            self._connection = state, detail
            self._changed.set()

    def fault(self, what: str) -> None:
        what = self._redact(what)[:300]
        if self._faults.pop(what, None) is None:
            self._log.warning("%s: %s", self._title, what)
        self._faults[what] = asyncio.get_running_loop().time() + FAULT_S
        self._faults = dict(list(self._faults.items())[-FAULTS:])
        self._changed.set()

    async def keep_reporting(self, port: Port) -> None:
        """It also reports when nothing has changed, since an outage of the store drops a report."""
        while True:
            self._changed.clear()
            now = asyncio.get_running_loop().time()
            self._faults = {what: until for what, until in self._faults.items() if until > now}
            state, detail = self._connection
            if self._faults and state == "connected":
                state, detail = "degraded", " ".join([f"{detail}.", *self._faults])
            await port.report(state, detail or None)
            with suppress(TimeoutError):
                async with asyncio.timeout(FAULT_S / 10):
                    await self._changed.wait()
