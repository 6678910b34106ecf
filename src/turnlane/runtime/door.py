"""Doors that run inside a worker, each on one worker at a time, and what they may ask of it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import msgspec

from turnlane.core import limits
from turnlane.core.command import GLOBAL, Command
from turnlane.core.doors import Announce, Once, Remember
from turnlane.core.errors import ShuttingDown, StoreUnavailable, TurnlaneError
from turnlane.core.model import Tool
from turnlane.core.policy import Policy, backoff
from turnlane.core.records import MAIN, Address
from turnlane.core.state import State
from turnlane.core.tables import NOTES, RECEIPTS
from turnlane.core.workers import Report
from turnlane.runtime.commands import Commands
from turnlane.runtime.outbox import Outgoing
from turnlane.runtime.reads import conversation_id
from turnlane.runtime.tasks import Tasks, described

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

log = logging.getLogger("turnlane")
T = TypeVar("T")

#: A door that has run this long starts its backoff afresh.
STEADY_S = 60.0


class Door(Protocol):
    """A way in that needs a process of its own: a bot's poller, or a source's connection.

    It may also have `async attach(port)`, which every worker awaits before it recovers anything,
    `tools(conversation)`, and `async render(request)`.
    """

    @property
    def name(self) -> str: ...

    @property
    def policy(self) -> Policy: ...

    async def run(self, port: "Port") -> None:
        """Runs while this worker holds the door, and again, with backoff, if it ends."""

    async def deliver(self, outgoing: Outgoing, destination: str) -> None:
        """Send one outbox row. It may raise `RetryLater` or `Undeliverable`."""


class Port:
    """A door's own view of the inbox."""

    def __init__(self, engine: "Engine", door: str) -> None:
        self._engine, self._door = engine, door
        self.inbox: Commands = engine.inbox

    def via(self, destination: str | None = None, *, once: str | None = None) -> Commands:
        """The inbox's methods, with replies addressed to `destination` through this door.

        With `once`, a command commits with a receipt for that key, and a repeat is `Repeated`.
        """
        address = None if destination is None else Address(self._door, destination)
        return Commands(self._engine, address, lambda command: self._once(command, once))

    def submit(self, command: Command[T]) -> "asyncio.Future[T]":
        """Queue a command of the core. Commands are decided in the order of these calls."""
        return self._engine.admit(command)

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Start a task that is cancelled when the inbox closes."""
        return self._engine.tasks.spawn(coroutine)

    async def read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        return await self._engine.read(conversation, lookup)

    async def notify(
        self,
        conversation: str,
        destination: str,
        text: str,
        *,
        lane: str = MAIN,
        once: str | None = None,
    ) -> None:
        """Send a notice through the outbox, and into no transcript."""
        conversation_id(conversation)
        limits.check_text("notice", text)
        announce = Announce(conversation, lane, Address(self._door, destination), text)
        await self.submit(self._once(announce, once))

    async def seen(self, conversation: str, key: str) -> bool:
        """Whether a command with this `once` key has had its effect."""
        receipt = self._receipt(conversation, key)
        return await self.read(GLOBAL, lambda state: state.get(RECEIPTS, *receipt) is not None)

    async def recall(self, key: str) -> Any:
        """What `remember` stored, or `None`."""
        note = await self.read(GLOBAL, lambda s: s.get(NOTES, self._door, limits.escape_id(key)))
        return msgspec.json.decode(note.value) if note else None

    async def remember(self, key: str, value: Any) -> None:
        """Store a JSON note of this door's, or with `None` remove it."""
        raw = None if value is None else msgspec.Raw(limits.check_json("note", value, limits.MIB))
        await self.submit(Remember(GLOBAL, self._door, limits.escape_id(key), raw))

    async def report(self, state: str, detail: str | None = None) -> None:
        """Say how the door is doing, for `turnlane status`. It never fails."""
        detail = detail and detail[:2000].encode(errors="replace").decode()
        try:
            await self.submit(Report(GLOBAL, self._door, state, detail))
        except (StoreUnavailable, ShuttingDown):
            return

    def _receipt(self, conversation: str, key: str) -> tuple[str, str]:
        return f"/once/{self._door}/{conversation}", limits.escape_id(key)

    def _once(self, command: Command[T], key: str | None) -> Command[T]:
        if key is None:
            return command
        return Once(command.conversation, *self._receipt(command.conversation, key), command)


class Doors:
    """Runs the doors that this worker holds."""

    def __init__(self, engine: "Engine", doors: Sequence[Door]) -> None:
        self._engine = engine
        self.by_name = {door.name: door for door in doors}
        self._tasks = Tasks()
        self._running: dict[str, asyncio.Task[Any]] = {}

    async def attach(self) -> None:
        for name, door in self.by_name.items():
            if attach := getattr(door, "attach", None):
                await attach(Port(self._engine, name))

    def tools(self, conversation: str) -> list[Tool]:
        offers = (getattr(door, "tools", None) for door in self.by_name.values())
        return [tool for offer in offers if offer for tool in offer(conversation)]

    def hold(self, names: Sequence[str]) -> None:
        """Run these doors, and stop any other."""
        for name in [name for name in self._running if name not in names]:
            self._running.pop(name).cancel()
            self._engine.host.doors.discard(name)
        for name in names:
            if name not in self._running:
                self._running[name] = self._tasks.spawn(self._run(self.by_name[name]))
                self._engine.host.doors.add(name)
                self._engine.scheduler.ring()

    async def stop(self) -> None:
        self._running.clear()
        self._engine.host.doors &= {""}
        await self._tasks.cancel(self._engine.grace + 1)

    async def _run(self, door: Door) -> None:
        port, now, failures = Port(self._engine, door.name), asyncio.get_running_loop().time, 0
        while self._engine.is_admitting:
            began = now()
            try:
                await door.run(port)
            except ShuttingDown:
                return
            except Exception as error:
                expected = isinstance(error, TurnlaneError)
                reason = str(error) if expected else described(error)
                trace = None if expected else error
                log.error("The door %s stopped: %s", door.name, reason, exc_info=trace)
                await port.report("failed", reason)
            failures = 1 if now() - began > STEADY_S else failures + 1
            await asyncio.sleep(backoff(failures))
