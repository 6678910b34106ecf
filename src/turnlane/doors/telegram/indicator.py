"""The typing indicator, which shows what the status says and nothing of its own."""

import asyncio
from contextlib import suppress
from itertools import count

from turnlane.core.errors import TurnlaneError
from turnlane.core.policy import backoff
from turnlane.core.types import LaneState, LaneStatus
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.arrival import PREFIX, Place
from turnlane.inbox.port import Port

#: Telegram shows the indicator for five seconds.
REPEAT_S = 4.0
LOOK_EVERY_S = 0.2
ACTIVE: tuple[LaneState, ...] = ("running", "waiting")


class Indicator:
    """Keeps one task for each Telegram conversation that has a running or waiting lane."""

    def __init__(self, port: Port, api: BotApi, tasks: asyncio.TaskGroup) -> None:
        self._port, self._inbox, self._api, self._tasks = port, port.inbox, api, tasks
        self._changed: dict[str, asyncio.Event] = {}

    async def watch(self) -> None:
        """Follow the inbox until cancelled."""
        for failures in count(1):
            with suppress(TurnlaneError):
                async with await self._inbox.updates() as summaries:
                    await self._find_active()
                    async for summary in summaries:
                        if summary.id in self._changed or set(summary.states) & set(ACTIVE):
                            self._look_at(summary.id)
            await asyncio.sleep(backoff(failures))

    async def _find_active(self) -> None:
        for state in ACTIVE:
            after = None
            while True:
                page = await self._inbox.conversations(state=state, prefix=PREFIX, after=after)
                for summary in page.items:
                    self._look_at(summary.id)
                if page.next is None:
                    break
                after = str(page.next)

    def _look_at(self, conversation: str) -> None:
        if conversation in self._changed:
            self._changed[conversation].set()
        elif conversation.startswith(PREFIX):
            with suppress(ValueError):  # Another door may use the prefix too.
                place = Place.of(conversation.removeprefix(PREFIX))
                self._changed[conversation] = asyncio.Event()
                self._tasks.create_task(self._show(conversation, place))

    async def _show(self, conversation: str, place: Place) -> None:
        changed, clock = self._changed[conversation], asyncio.get_running_loop().time
        shown_until = banned_until = 0.0
        while (lanes := await self._active_lanes(conversation)) or changed.is_set():
            if not any(map(_working, lanes)):
                shown_until = 0.0
            elif clock() >= max(shown_until, banned_until):
                shown_until = clock() + REPEAT_S
                try:
                    await self._api.call("sendChatAction", action="typing", **place.fields)
                except ApiError as error:
                    banned_until = clock() + (error.retry_after or 0)
            await asyncio.sleep(LOOK_EVERY_S)
            remaining = max(shown_until, banned_until) - clock() if shown_until else REPEAT_S
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await changed.wait()
        del self._changed[conversation]

    async def _active_lanes(self, conversation: str) -> list[LaneStatus]:
        self._changed[conversation].clear()
        try:
            lanes = await self._port.relevant_lanes(conversation)
        except TurnlaneError:
            return []
        return [lane for lane in lanes.values() if lane.state in ACTIVE]


def _working(lane: LaneStatus) -> bool:
    return lane.waiting_for in ((None,) if lane.state == "running" else ("window", "slot"))
