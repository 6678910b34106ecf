"""Updates as server-sent events."""

from collections.abc import AsyncIterator

import msgspec
from sse_starlette import EventSourceResponse
from starlette.background import BackgroundTask
from starlette.responses import Response

from turnlane.core.errors import TurnlaneError
from turnlane.core.model import Update
from turnlane.doors.http.call import Call
from turnlane.doors.lines import json_line

PING_S = 10


async def event_stream(call: Call, conversation: str | None, after: int | None) -> Response:
    """A response that begins once the watcher is subscribed, so a read after it misses nothing."""
    inbox = call.inbox
    watcher = await (
        inbox.updates() if conversation is None else inbox.updates(conversation, after=after)
    )

    async def frames() -> AsyncIterator[bytes]:
        try:
            yield b": watching\n\n"
            async for update in watcher:
                yield _frame(call.shown(update))
        except TurnlaneError:
            return  # Too late for a status. The client reconnects, and is told then.
        finally:
            await watcher.aclose()

    return EventSourceResponse(
        frames(),
        headers={} if conversation is None else {"Turnlane-After": str(watcher.seq)},
        ping=PING_S,
        sep="\n",
        background=BackgroundTask(watcher.aclose),  # HEAD never starts `frames`.
    )


def _frame(update: msgspec.Struct) -> bytes:
    data = b"data: %b\n\n" % json_line(update)
    if not isinstance(update, Update):
        return data
    number = b"" if update.seq is None else b"id: %d\n" % update.seq
    return b"%bevent: %b\n%b" % (number, update.type.encode(), data)
