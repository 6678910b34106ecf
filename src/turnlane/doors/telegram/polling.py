"""Long polling. Telegram keeps an update until the offset passes it, which is after its commit."""

import asyncio
from typing import Any

from turnlane.doors.chat import ChatDoor
from turnlane.doors.telegram import wire
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.updates import arrival_of

LONG_POLL_S = 25
#: If an offset is asked for again within half a second, Telegram gives only one update.
REPEAT_S = 0.55


class Poller:
    """While any update is unfinished the offset stays on it, and Telegram shows the next 100."""

    def __init__(self, door: ChatDoor, api: BotApi, bot: wire.Party) -> None:
        self._door, self._api, self.bot = door, api, bot
        #: The updates that the offset has not passed, each with its commit if it needs one.
        self._unconfirmed: dict[int, asyncio.Future[None] | None] = {}

    async def poll(self, *, wait: bool) -> None:
        """Confirm what is committed, and start on what is new. Raises `ApiError`."""
        unfinished = self._unfinished()
        # No offset is kept once it has done its work: after a quiet week Telegram's next id is
        # random, and an old offset above it would confirm an update unseen.
        beyond = max(self._unconfirmed) + 1 if self._unconfirmed else None
        offset = min(unfinished) if unfinished else beyond
        batch = await self._api.call(
            "getUpdates",
            offset=offset,
            timeout=LONG_POLL_S if wait and not unfinished else 0,
            allowed_updates=wire.UPDATE_KINDS,
        )
        if not isinstance(batch, list):
            raise ApiError(0, "The answer to getUpdates is not a list")
        self._unconfirmed = {id: it for id, it in self._unconfirmed.items() if id >= (offset or 0)}
        for raw in filter(_numbered, batch):
            if raw["update_id"] not in self._unconfirmed:
                self._unconfirmed[raw["update_id"]] = self._start(raw)
        if unfinished := self._unfinished():
            await asyncio.wait(unfinished.values(), timeout=REPEAT_S)
        elif not batch:
            await asyncio.sleep(0.1)  # a server that does not hold a poll

    def _unfinished(self) -> "dict[int, asyncio.Future[None]]":
        """Raises `ShuttingDown` if a commit was given up."""
        commits = {id: commit for id, commit in self._unconfirmed.items() if commit}
        return {
            id: commit for id, commit in commits.items() if not commit.done() or commit.result()
        }

    def _start(self, raw: dict[str, Any]) -> "asyncio.Future[None] | None":
        try:
            arrival = arrival_of(wire.parse(raw), self.bot)
            return self._door.receive(arrival) if arrival else None
        except (ValueError, RecursionError):
            self._door.fault(f"Skipped the update {raw['update_id']}, which cannot be parsed.")
            return None


def _numbered(raw: Any) -> bool:
    return isinstance(raw, dict) and isinstance(raw.get("update_id"), int)
