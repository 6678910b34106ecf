"""An attempt's reads and changes of its conversation's history."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from turnlane.core.history import reading, window
from turnlane.core.history.compaction import CompactInTurn, Compaction
from turnlane.core.machine.command import Command
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State
from turnlane.core.records import Window
from turnlane.core.types import Item
from turnlane.runtime.reader import Reader, through_outage

T = TypeVar("T")


class Past:
    """`Turn` offers `history` and `compact`. The rest is for the adapters."""

    def __init__(
        self, owner: Owner, reader: Reader, store: Callable[[Command[Any]], Awaitable[Any]]
    ) -> None:
        self._owner, self._reader, self._store = owner, reader, store

    async def history(self, limit: int, max_bytes: int | None) -> list[Item]:
        return await self._read(lambda s: reading.history(s, self._owner.turn, limit, max_bytes))

    async def compact(self, summary: str, through: int) -> Item:
        compaction, owner = Compaction.checked(summary, through), self._owner
        await through_outage(
            lambda: self._reader.read_in_parts(owner.conversation, compaction.survey)
        )
        item: Item = await self._store(CompactInTurn(owner.conversation, owner, compaction))
        return item

    async def recent(self, room: int) -> window.Recent:
        return await self._read(lambda state: window.recent(state, self._owner.turn, room))

    async def oldest(self, through: int, room: int) -> tuple[list[Item], int]:
        return await self._read(lambda state: window.oldest(state, self._owner.turn, through, room))

    async def narrow(self, to: Window, *, was_refused: bool) -> None:
        await self._store(window.Narrow(self._owner.conversation, self._owner, to, was_refused))

    async def endings(self, limit: int) -> list[Item]:
        return await self._read(lambda state: reading.endings(state, self._owner, limit))

    def _read(self, lookup: Callable[[State], T]) -> Awaitable[T]:
        return through_outage(lambda: self._reader.read(self._owner.conversation, lookup))
