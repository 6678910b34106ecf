"""Updates as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from sse_starlette import EventSourceResponse
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turnlane.core.errors import TurnlaneError
from turnlane.core.limits import KIB
from turnlane.core.types import Update
from turnlane.doors.http.call import Call
from turnlane.doors.json_text import unbroken_json
from turnlane.runtime.watchers import Watcher

PING_S = 10
WRITE_BYTES = 64 * KIB


async def event_stream(call: Call, conversation: str | None, after: int | None) -> Response:
    """A response that begins once the watcher is subscribed, so a read after it misses nothing."""
    inbox = call.inbox
    watcher = await (
        inbox.updates() if conversation is None else inbox.updates(conversation, after=after)
    )

    headers = {} if conversation is None else {"Turnlane-After": str(watcher.seq)}
    return _EventStream(watcher, call, headers)


class _EventStream(EventSourceResponse):
    """The library pings, and ends the stream when the client leaves or a host's uvicorn stops."""

    def __init__(self, watcher: Watcher[Any], call: Call, headers: dict[str, str]) -> None:
        super().__init__(self._frames(), headers=headers, ping=PING_S, sep="\n")
        self._watcher, self._call = watcher, call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._write = send
        async with self._watcher:
            await super().__call__(scope, receive, send)

    async def _frames(self) -> AsyncIterator[bytes]:
        yield b": watching\n\n"
        watcher = self._watcher
        # It is too late for a status. The client reconnects, and is told then.
        with contextlib.suppress(TurnlaneError):
            async for update in watcher:
                # A write costs far more than a frame, so those in hand share one. It is made
                # here, as each `yield` would add a cancel scope that costs as much again.
                frames = bytearray(self._frame(update))
                while watcher.ready and len(frames) < WRITE_BYTES:
                    frames += self._frame(await anext(watcher))
                if frames:
                    await self._write(
                        {"type": "http.response.body", "body": bytes(frames), "more_body": True}
                    )
                if watcher.ready:
                    # A write seldom waits, and never once the client has gone. Without a pause a
                    # long backlog would hold the loop, and not notice that.
                    await asyncio.sleep(0)

    def _frame(self, update: msgspec.Struct) -> bytes:
        return _frame(self._call.shown(update)) if self._call.may_see(update) else b""


def _frame(update: msgspec.Struct) -> bytes:
    data = b"data: %b\n\n" % unbroken_json(update)
    if not isinstance(update, Update):
        return data
    number = b"" if update.seq is None else b"id: %d\n" % update.seq
    return b"%bevent: %b\n%b" % (number, update.type.encode(), data)
