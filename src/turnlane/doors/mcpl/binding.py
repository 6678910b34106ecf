"""One source's rows in the store. The door keeps no copy of them: it asks each time."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import Raw

from turnlane.core.events import sources
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.state import State
from turnlane.core.records import Address, Channel, Origin, Source
from turnlane.inbox.port import CorePort

T = TypeVar("T")


class Binding:
    """The commands and reads of `core.sources`, for one name and endpoint."""

    def __init__(self, port: CorePort, door: str, source: str, id: str) -> None:
        self.port, self.door, self.source, self.id = port, door, source, id
        self._own = (GLOBAL, source, id)

    def origin(self, feature_set: str | None = None, channel: str | None = None) -> Origin:
        return Origin(self.door, self.id, feature_set, channel)

    def address(self, channel: str) -> Address:
        """It names the binding, so that no reply reaches a later server of the same name."""
        return Address(self.door, f"{self.id}/{channel}")

    def channel_at(self, destination: str) -> str | None:
        id, _, channel = destination.partition("/")
        return channel if id == self.id else None

    async def bind(self, configured: list[str], legacy: bool) -> Source:
        return await self.port.submit(sources.Bind(*self._own, self.door, configured, legacy))

    async def allow(self, paths: list[str]) -> Source:
        return await self.port.submit(sources.Allow(*self._own, paths))

    async def grant(self, paths: list[str], sets: dict[str, list[str]], *, widen: bool) -> Source:
        return await self.port.submit(sources.Grant(*self._own, paths, sets, widen))

    async def register(self, added: dict[str, Raw], removed: list[str]) -> dict[str, bool]:
        return await self.port.submit(sources.Register(*self._own, added, removed))

    async def set_channel(
        self, id: str, open: bool | None = None, wake: bool | None = None
    ) -> None:
        await self.port.submit(sources.SetChannel(*self._own, id, open, wake))

    async def stored(self) -> Source:
        return await self._read(lambda state: sources.bound(state, self.source, self.id))

    async def channel(self, id: str) -> Channel | None:
        """The channel, if it is registered."""
        return await self._read(lambda state: sources.registered(state, self.source, self.id, id))

    async def channels(self) -> list[Channel]:
        return await self._read(lambda state: sources.all_registered(state, self.source, self.id))

    async def admits(self, origin: Origin) -> bool:
        """Whether an event of that origin would be admitted now."""
        return await self._read(lambda state: not sources.denial(state, self.source, origin))

    async def _read(self, lookup: Callable[[State], T]) -> T:
        return await self.port.read(GLOBAL, lookup)
