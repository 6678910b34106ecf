"""Long polling. Telegram keeps an update until the offset passes it, which is after its commit."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count, islice, takewhile
from typing import Any

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.policy import backoff
from turnlane.doors.telegram import wire
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.arrival import Arrival

log = logging.getLogger("turnlane.telegram")

LONG_POLL_S = 25
SHORT_POLL_S = 0.25
ALBUM_GAP_S = 1.0
ALBUM_ITEMS = 10


class Poller:
    """Hands updates to `admit`: in order within a conversation, side by side across them.

    While any update is unfinished the offset stays on it, and Telegram shows only the 100 from
    there on. That bounds all that is held here.
    """

    def __init__(
        self,
        api: BotApi,
        bot: wire.Party,
        admit: Callable[[list[Arrival]], Awaitable[None]],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._api, self._bot, self._admit, self._tasks = api, bot, admit, tasks
        self._unconfirmed: set[int] = set()
        self._unfinished: dict[str, deque[Arrival]] = {}
        self._finished = asyncio.Event()

    async def poll(self, *, wait: bool) -> None:
        """Confirm what is committed, and start on what is new. Raises `ApiError`."""
        batch = await self._api.call(
            "getUpdates",
            offset=self._offset(),
            timeout=LONG_POLL_S if wait and not self._unfinished else 0,
            allowed_updates=wire.UPDATE_KINDS,
        )
        if not isinstance(batch, list):
            raise ApiError(0, "The answer to getUpdates is not a list")
        updates = {raw["update_id"]: raw for raw in batch if _numbered(raw)}
        for update_id, raw in updates.items():
            if update_id not in self._unconfirmed:
                self._start(update_id, raw)
        self._unconfirmed = set(updates)
        # Telegram answers at once while an update is unconfirmed, so the pace is kept here.
        self._finished.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(SHORT_POLL_S):
                await self._finished.wait()

    def _offset(self) -> int | None:
        if self._unfinished:
            return min(arrivals[0].update_id for arrivals in self._unfinished.values())
        # No offset is kept once it has done its work: after a quiet week Telegram's next id is
        # random, and an old offset above it would confirm an update unseen.
        return max(self._unconfirmed) + 1 if self._unconfirmed else None

    def _start(self, update_id: int, raw: object) -> None:
        try:
            arrival = Arrival.of(wire.parse(raw), self._bot)
        except (ValueError, RecursionError):
            log.warning("Skipped Telegram update %d, which cannot be parsed.", update_id)
            return
        if arrival is None:
            return
        if arrival.conversation not in self._unfinished:
            self._unfinished[arrival.conversation] = deque()
            self._tasks.create_task(self._work_through(arrival.conversation))
        self._unfinished[arrival.conversation].append(arrival)

    async def _work_through(self, conversation: str) -> None:
        arrivals = self._unfinished[conversation]
        while arrivals:
            together = await _next_together(arrivals)
            await self._commit(together)
            for _ in together:
                arrivals.popleft()
        del self._unfinished[conversation]
        if not self._unfinished:
            self._finished.set()

    async def _commit(self, together: list[Arrival]) -> None:
        for failures in count(1):
            try:
                await self._admit(together)
            except (StoreUnavailable, ShuttingDown):
                await asyncio.sleep(backoff(failures))
                continue
            except Exception:
                # It would fail the same way again, and every later update would wait behind it.
                log.exception("Skipped Telegram update %d.", together[0].update_id)
            return


def _numbered(raw: Any) -> bool:
    return isinstance(raw, dict) and isinstance(raw.get("update_id"), int)


async def _next_together(arrivals: deque[Arrival]) -> list[Arrival]:
    """The first arrival, with the rest of its album: each item is an update of its own."""
    album, together = arrivals[0].album, [arrivals[0]]
    while album and len(together) < ALBUM_ITEMS:
        await asyncio.sleep(ALBUM_GAP_S)
        items = list(islice(takewhile(lambda item: item.album == album, arrivals), ALBUM_ITEMS))
        if len(items) == len(together):
            break
        together = items
    return together
