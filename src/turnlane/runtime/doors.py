"""Runs the doors whose leases this worker holds, and starts one again if it stops."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turnlane.core.content import Content
from turnlane.core.errors import ShuttingDown, TurnlaneError
from turnlane.core.machine.effects import Render
from turnlane.core.machine.state import Host
from turnlane.core.policy import backoff
from turnlane.core.types import Tool
from turnlane.runtime.committer import Committer
from turnlane.runtime.outgoing import Outgoing
from turnlane.runtime.tasks import Tasks, described

log = logging.getLogger("turnlane")

#: A door that has run this long starts its backoff afresh.
STEADY_S = 60.0


@dataclass(frozen=True)
class ConnectedDoor:
    """A door's methods, with its port already given to those that take it."""

    name: str
    run: Callable[[], Awaitable[None]]
    report: Callable[[str, str], Awaitable[None]]
    deliver: Callable[[Outgoing, str], Awaitable[None]]
    attach: Callable[[], Awaitable[None]] | None
    tools: Callable[[str], list[Tool]] | None
    render: Callable[[Render], Awaitable[Content | None]] | None


class Doors:
    """`taken` is called when this worker starts a door, whose outbox rows may then be due."""

    def __init__(
        self, host: Host, committer: Committer, taken: Callable[[], None], grace: float
    ) -> None:
        self._host, self._committer, self._taken, self._grace = host, committer, taken, grace
        self.by_name: dict[str, ConnectedDoor] = {}
        self._tasks = Tasks()
        self._running: dict[str, asyncio.Task[Any]] = {}

    async def attach(self) -> None:
        for door in self.by_name.values():
            if door.attach:
                await door.attach()

    def tools(self, conversation: str) -> list[Tool]:
        offers = (door.tools for door in self.by_name.values() if door.tools)
        return [tool for offer in offers for tool in offer(conversation)]

    def hold(self, names: Sequence[str]) -> None:
        """Run these doors, and stop any other."""
        for name in [name for name in self._running if name not in names]:
            self._running.pop(name).cancel()
            self._host.doors.discard(name)
        for name in names:
            if name not in self._running:
                self._running[name] = self._tasks.spawn(self._run(self.by_name[name]))
                self._host.doors.add(name)
                self._taken()

    async def stop(self) -> None:
        self._running.clear()
        self._host.doors &= {""}
        await self._tasks.cancel(self._grace + 1)

    async def _run(self, door: ConnectedDoor) -> None:
        now, failures = asyncio.get_running_loop().time, 0
        while self._committer.is_admitting:
            began = now()
            try:
                await door.run()
            except ShuttingDown:
                return
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                expected = isinstance(error, TurnlaneError)
                reason = str(error) if expected else described(error)
                trace = None if expected else error
                log.error("The door %s stopped: %s", door.name, reason, exc_info=trace)
                await door.report("failed", reason)
            failures = 1 if now() - began > STEADY_S else failures + 1
            await asyncio.sleep(backoff(failures))
