"""What a door that runs inside a worker must have, and what it may ask of the inbox."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec

from turnlane.core import limits
from turnlane.core.content import Content
from turnlane.core.delivery.notes import Remember
from turnlane.core.delivery.once import Once
from turnlane.core.delivery.outbox import Announce
from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.jobs import ids
from turnlane.core.machine.command import GLOBAL, Command
from turnlane.core.machine.effects import Render
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import NOTES, RECEIPTS
from turnlane.core.policy import Policy
from turnlane.core.records import MAIN, Address
from turnlane.core.types import LaneStatus, Tool
from turnlane.core.workers.door_leases import Report
from turnlane.inbox.backend import Backend
from turnlane.inbox.commands import Commands
from turnlane.inbox.reads import conversation_id
from turnlane.runtime.doors import ConnectedDoor
from turnlane.runtime.outgoing import Outgoing

T = TypeVar("T")


class Door(Protocol):
    """A way in that needs a process of its own, such as a bot's connection to its platform.

    It may also have `async attach(port)`, which every worker awaits before it recovers anything.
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

    def __init__(self, inbox: Commands, backend: Backend, door: str) -> None:
        self.inbox, self._backend, self._door = inbox, backend, door

    def via(
        self, destination: str | None = None, *, once: str | None = None, lane: str | None = None
    ) -> Commands:
        """A person's commands, with replies addressed to `destination` through this door.

        With `once`, a command commits with a receipt for that key, and a repeat is `Repeated`.
        With `lane`, a rewind may reach no other.
        """
        address = None if destination is None else Address(self._door, destination)
        wrap = partial(self._once, key=once)
        return Commands(self._backend, address, wrap, is_operator=False, lanes=lane and [lane])

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Start a task that is cancelled when the inbox closes."""
        return self._backend.tasks.spawn(coroutine)

    async def lanes(self, conversation: str) -> dict[str, LaneStatus]:
        """Every lane where anything runs or waits. In a large conversation it has no others."""
        return (await self.inbox._status(conversation, "relevant")).lanes

    async def notify(
        self,
        conversation: str,
        destination: str,
        text: str,
        *,
        lane: str = MAIN,
        once: str | None = None,
        is_refusal: bool = False,
    ) -> None:
        """Send a notice through the outbox, and into no transcript.

        During a takeover it is left out, unless it says that a message was refused.
        """
        conversation_id(conversation)
        limits.check_text("notice", text)
        announce = Announce(conversation, lane, Address(self._door, destination), text, is_refusal)
        await self._submit(self._once(announce, once))

    async def seen(self, conversation: str, key: str) -> bool:
        """Whether a command with this `once` key has had its effect."""
        receipt = self._receipt(conversation, key)
        return await self._read(GLOBAL, lambda state: state.get(RECEIPTS, *receipt) is not None)

    async def recall(self, key: str) -> Any:
        """What `remember` stored, or `None`."""
        note = await self._read(GLOBAL, lambda s: s.get(NOTES, self._door, limits.escape_id(key)))
        return msgspec.json.decode(note.value) if note else None

    async def remember(self, key: str, value: Any) -> None:
        """Store a JSON note of this door's, or with `None` remove it."""
        raw = None if value is None else msgspec.Raw(limits.check_json("note", value, limits.MIB))
        await self._submit(Remember(GLOBAL, self._door, limits.escape_id(key), raw))

    async def report(self, state: str, detail: str | None = None) -> None:
        """Say how the door is doing, for `turnlane status`. It never fails."""
        detail = detail and detail[:2000].encode(errors="replace").decode()
        try:
            await self._submit(Report(GLOBAL, self._door, state, detail))
        except (StoreUnavailable, ShuttingDown):
            return

    def _submit(self, command: Command[T]) -> "asyncio.Future[T]":
        return self._backend.committer.admit(command)

    async def _read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        return await self._backend.reader.read(conversation, lookup)

    def _receipt(self, conversation: str, key: str) -> tuple[str, str]:
        root = ids.stem(conversation) if ids.is_job(conversation) else conversation
        return f"/once/{self._door}/{root}", limits.escape_id(key)

    def _once(self, command: Command[T], key: str | None) -> Command[T]:
        if key is None:
            return command
        return Once(command.conversation, *self._receipt(command.conversation, key), command)


class CorePort(Port):
    """What a `CoreDoor` is given. Commands are decided in the order of the calls of `submit`."""

    submit = Port._submit
    read = Port._read

    def repeat(
        self, wait: Callable[[], Awaitable[object]], work: Callable[[], Awaitable[object]]
    ) -> None:
        """Run `wait` and then `work` for ever, in a task that is started again if it dies."""
        self._backend.tasks.repeat(self._door, wait, work)


class CoreDoor(ABC):
    """A door of our own that writes the core's commands, offers tools and renders events."""

    @abstractmethod
    def tools(self, conversation: str) -> list[Tool]: ...

    @abstractmethod
    async def render(self, request: Render) -> Content | None: ...


def connect(door: Door, inbox: Commands, backend: Backend) -> ConnectedDoor:
    """A door with its port filled in, which is how the runtime runs it."""
    core = door if isinstance(door, CoreDoor) else None
    port = (CorePort if core else Port)(inbox, backend, door.name)
    attach = getattr(door, "attach", None)
    return ConnectedDoor(
        door.name,
        partial(door.run, port),
        port.report,
        door.deliver,
        attach and partial(attach, port),
        core.tools if core else None,
        core.render if core else None,
    )
