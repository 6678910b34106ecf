"""Asks sources to render their frozen batches."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec

from turnlane.core import content
from turnlane.core.content import Content
from turnlane.core.events.renders import Rendered, TakeOffer
from turnlane.core.machine.effects import Render
from turnlane.core.machine.state import Host
from turnlane.runtime.committer import Committer
from turnlane.runtime.doors import Doors
from turnlane.runtime.reader import Reader
from turnlane.runtime.tasks import Tasks

log = logging.getLogger("turnlane")

Renderer = Callable[[str, list[dict[str, Any]], int], Awaitable[str | None]]

#: How long past its deadline a render is still awaited, so that a late result can be logged.
LATE_S = 25.0


class Renders:
    """A render that fails, or is too slow, gives the fallback."""

    def __init__(
        self,
        host: Host,
        committer: Committer,
        reader: Reader,
        tasks: Tasks,
        doors: Doors,
        renderers: Mapping[str, Renderer],
    ) -> None:
        self._host, self._committer, self._reader, self._tasks = host, committer, reader, tasks
        self._doors, self._renderers = doors, renderers

    def start(self, request: Render) -> None:
        self._tasks.spawn(self._render(request))

    async def _render(self, request: Render) -> None:
        def end(result: Content | None) -> None:
            self._committer.keep_trying(Rendered(request.conversation, request.entry, result))

        deadline = asyncio.get_running_loop().call_later(request.seconds, end, None)
        result = None
        try:
            async with asyncio.timeout(request.seconds + LATE_S):
                result = await self._ask(request)
        except Exception as error:
            log.warning("A render failed", exc_info=error, extra={"source": request.source})
        finally:
            deadline.cancel()
        end(result)

    async def _ask(self, request: Render) -> Content | None:
        if request.origin:
            render = self._doors.by_name[request.origin.door].render
            return await render(request) if render else None
        notices = [
            {"eventId": n.id, "timestamp": n.timestamp, "data": msgspec.json.decode(n.data)}
            for n in request.notices
        ]
        text = await self._renderers[request.source](request.key, notices, request.dropped)
        return content.checked(text, what="rendered text")

    async def take_offers(self) -> None:
        """Take the renders that other workers have frozen for the doors that this one holds."""
        for door in sorted(self._host.doors - {""}):
            for conversation, entry in await self._reader.query("offers", door):
                self._committer.keep_trying(TakeOffer(conversation, door, entry))
