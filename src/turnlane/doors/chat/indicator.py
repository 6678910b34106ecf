"""The sign that the agent is working, which shows what the status says and nothing of its own."""

import asyncio
from contextlib import suppress
from itertools import count

from turnlane.core.errors import RetryLater, TurnlaneError
from turnlane.core.policy import backoff
from turnlane.core.types import WORK_STATES, LaneStatus, Summary
from turnlane.doors.chat.platform import Platform
from turnlane.inbox.port import Port

LOOK_EVERY_S = 0.2


class Indicator:
    """Keeps one task for each of a door's conversations that has a running or waiting lane."""

    def __init__(self, port: Port, platform: Platform, door: str, tasks: asyncio.TaskGroup) -> None:
        self._port, self._inbox, self._platform, self._tasks = port, port.inbox, platform, tasks
        self._prefix = f"{door}:"
        self._changed: dict[str, asyncio.Event] = {}

    async def watch(self) -> None:
        """Follow the inbox until cancelled."""
        for failures in count(1):
            with suppress(TurnlaneError):
                async with await self._inbox.updates() as summaries:
                    await self._find_active()
                    async for summary in summaries:
                        if summary.id in self._changed or WORK_STATES & {*summary.states}:
                            self._look_at(summary)
            await asyncio.sleep(backoff(failures))

    async def _find_active(self) -> None:
        for state in sorted(WORK_STATES):
            after = None
            while True:
                page = await self._inbox.conversations(
                    state=state, prefix=self._prefix, after=after
                )
                for summary in page.items:
                    self._look_at(summary)
                if page.next is None:
                    break
                after = str(page.next)

    def _look_at(self, summary: Summary) -> None:
        if summary.id in self._changed:
            self._changed[summary.id].set()
        elif summary.id.startswith(self._prefix) and not summary.parent:
            self._changed[summary.id] = asyncio.Event()
            self._tasks.create_task(self._keep_up(summary.id))

    async def _keep_up(self, conversation: str) -> None:
        changed, clock = self._changed[conversation], asyncio.get_running_loop().time
        shown_until, banned_until, repeat = 0.0, 0.0, self._platform.working_s
        while (lanes := await self._active_lanes(conversation)) or shown_until or changed.is_set():
            if not any(map(_working, lanes)):
                if shown_until:
                    shown_until = 0.0
                    await self._show(conversation, False)
                    continue
            elif clock() >= max(shown_until, banned_until):
                shown_until = clock() + repeat
                banned_until = await self._show(conversation, True) + clock()
            await asyncio.sleep(LOOK_EVERY_S)
            remaining = max(shown_until, banned_until) - clock() if shown_until else repeat
            with suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await changed.wait()
        del self._changed[conversation]

    async def _show(self, conversation: str, is_working: bool) -> float:
        """Returns how long the platform asks to be left alone. No other failure matters."""
        try:
            await self._platform.show_working(conversation.removeprefix(self._prefix), is_working)
        except Exception as error:
            return error.seconds if isinstance(error, RetryLater) else 0.0
        return 0.0

    async def _active_lanes(self, conversation: str) -> list[LaneStatus]:
        self._changed[conversation].clear()
        try:
            lanes = await self._port.lanes(conversation)
        except TurnlaneError:
            return []
        return [lane for lane in lanes.values() if lane.state in WORK_STATES]


def _working(lane: LaneStatus) -> bool:
    return lane.waiting_for in ((None,) if lane.state == "running" else ("window", "slot"))
