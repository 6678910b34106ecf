"""Every `/v1` route. Each translates a request into one call of the inbox.

A function's annotations are its contract: `body` and `query` are parsed as theirs say, other
parameters are the ids in the path, and the OpenAPI document is made from the same.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar, get_type_hints
from urllib.parse import quote

from msgspec import UNSET, Struct
from msgspec.structs import asdict
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from turnlane.core import limits
from turnlane.core.errors import Invalid, TooLarge
from turnlane.core.types import (
    Delivery,
    Item,
    Message,
    Overview,
    Page,
    Receipt,
    Status,
    Summary,
    Timer,
    TurnInfo,
    Update,
)
from turnlane.doors.http import shapes
from turnlane.doors.http.call import Call
from turnlane.doors.http.reading import parse_query, parse_small
from turnlane.doors.http.streams import event_stream

_OF_ANY_EVENT = ("wake", "lane", "sender", "scope")

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True, slots=True)
class Operation:
    """A route and its contract."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    operator: bool
    body: type[shapes.Body] | None
    query: type[Struct] | None
    answer: Any

    @property
    def name(self) -> str:
        return self.handler.__name__


OPERATIONS: list[Operation] = []


def route(method: str, path: str, *, operator: bool = False) -> Callable[[Handler], Handler]:
    """Add a route. Its path is under the conversation's unless it begins with `/v1`."""
    if not path.startswith("/v1"):
        path = "/v1/conversations/{conversation}" + path

    def add(handler: Handler) -> Handler:
        hints = get_type_hints(handler, include_extras=True)
        contract = hints.get("body"), hints.get("query"), hints["return"]
        OPERATIONS.append(Operation(method, path, handler, operator, *contract))
        return handler

    return add


@route("POST", "/messages")
async def send(call: Call, conversation: str, body: shapes.Send) -> Message:
    """Send a message. It is durable when this answers."""
    return await call.inbox.send(
        conversation,
        body.text,
        id=body.id,
        sender=call.sender(body.sender),
        lane=body.lane,
        mode=body.mode,
        attachments=_uploads(body.attachments),
        meta=parse_small("meta", body.meta, limits.META_BYTES),
        address=call.operators("address", body.address),
    )


def _uploads(files: list[shapes.Upload]) -> list[dict[str, Any]]:
    return [{k: v for k, v in asdict(file).items() if v is not None} for file in files]


@route("GET", "/messages/{id}")
async def message(call: Call, conversation: str, id: str, query: shapes.MessageQuery) -> Message:
    """Read a message. `wait` waits up to that many seconds until it is neither queued nor read."""
    if query.wait is None:
        return await call.inbox.message(conversation, id)
    waiting = asyncio.create_task(call.inbox.message(conversation, id, wait=query.wait))
    leaving = asyncio.create_task(_until_disconnected(call.request))
    try:
        await asyncio.wait((waiting, leaving), return_when=asyncio.FIRST_COMPLETED)
        return (waiting if waiting.done() else leaving).result()
    finally:
        waiting.cancel()
        leaving.cancel()


async def _until_disconnected(request: Request) -> NoReturn:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    raise ClientDisconnect


@route("PATCH", "/messages/{id}")
async def edit(call: Call, conversation: str, id: str, body: shapes.Edit) -> Message:
    """Edit an unread message, move it, or both."""
    return await call.inbox.edit(conversation, id, **asdict(body))


@route("DELETE", "/messages/{id}")
async def withdraw(call: Call, conversation: str, id: str, body: shapes.Nothing) -> Message:
    """Withdraw an unread message."""
    return await call.inbox.withdraw(conversation, id)


@route("POST", "/messages/{id}/send-now")
async def send_now(call: Call, conversation: str, id: str, body: shapes.Nothing) -> Message:
    """Run an unread message next, alone. A running attempt gives way."""
    return await call.inbox.send_now(conversation, id)


@route("POST", "/stop")
async def stop(call: Call, conversation: str, body: shapes.Stop) -> Status:
    """End a lane's running attempt or pending retry. It answers when the attempt has ended."""
    return await call.inbox.stop(conversation, **asdict(body))


@route("POST", "/resume")
async def resume(call: Call, conversation: str, body: shapes.InLane) -> Status:
    """Run a lane's interrupted turn again, and its jobs'."""
    return await call.inbox.resume(conversation, **asdict(body))


@route("POST", "/release")
async def release(call: Call, conversation: str, body: shapes.InLane) -> Status:
    """Make a lane's held messages queued again."""
    return await call.inbox.release(conversation, **asdict(body))


@route("POST", "/resolve", operator=True)
async def resolve(call: Call, conversation: str, body: shapes.Resolve) -> Status:
    """Say what became of an uncertain step."""
    return await call.inbox.resolve(conversation, **asdict(body))


@route("POST", "/answer")
async def answer(call: Call, conversation: str, body: shapes.Answer) -> Status:
    """Answer an open question. Only an operator may choose `by`, or answer an operator's."""
    by = call.sender(body.by) if call.access.operator else call.access.sender
    return await call.inbox.answer(conversation, body.question, body.answer, by=by)


@route("POST", "/dismiss")
async def dismiss(call: Call, conversation: str, body: shapes.InLane) -> Status:
    """Close a lane's interrupted or failed turn, so that it no longer needs a person."""
    return await call.inbox.dismiss(conversation, **asdict(body))


@route("POST", "/posts", operator=True)
async def post(call: Call, conversation: str, body: shapes.Post) -> Item:
    """Add a reply that no turn wrote, and send it. This creates the conversation."""
    fields = asdict(body)
    fields.update(sender=call.sender(body.sender), attachments=_uploads(body.attachments))
    return await call.inbox.post(conversation, **fields)


@route("POST", "/take-over", operator=True)
async def take_over(call: Call, conversation: str, body: shapes.TakeOver) -> Status:
    """End a conversation's turns, and start none. The answer says which operator has it."""
    return await call.inbox.take_over(conversation, by=call.sender(body.by), timeout=body.timeout)


@route("POST", "/hand-back", operator=True)
async def hand_back(call: Call, conversation: str, body: shapes.Nothing) -> Status:
    """End the takeover, if there is one."""
    return await call.inbox.hand_back(conversation)


@route("GET", "/outbox", operator=True)
async def outbox(call: Call, conversation: str, query: shapes.OutboxQuery) -> Page[Delivery]:
    """List what has not gone out: the rows that are pending, and those that failed."""
    return await call.inbox.outbox(conversation, **asdict(query))


@route("POST", "/outbox/{id}/retry", operator=True)
async def retry_outgoing(call: Call, conversation: str, id: str, body: shapes.Nothing) -> Status:
    """Try an outbox row again now."""
    return await call.inbox.retry_outgoing(conversation, id)


@route("DELETE", "/outbox/{id}", operator=True)
async def drop_outgoing(call: Call, conversation: str, id: str, body: shapes.Nothing) -> Status:
    """Give up an outbox row, so that those behind it go out."""
    return await call.inbox.drop_outgoing(conversation, id)


@route("PUT", "/timers/{name}", operator=True)
async def schedule(call: Call, conversation: str, name: str, body: shapes.Schedule) -> Timer:
    """Set a timer, in place of any with its name. This creates the conversation."""
    meta = parse_small("meta", body.meta, limits.META_BYTES)
    return await call.inbox.schedule(conversation, name, **asdict(body) | {"meta": meta})


@route("DELETE", "/timers/{name}")
async def unschedule(call: Call, conversation: str, name: str, body: shapes.Nothing) -> None:
    """Cancel a timer, if there is one, and its unread firing."""
    await call.inbox.unschedule(conversation, name)


@route("POST", "/jobs/{id}/cancel")
async def cancel_job(call: Call, conversation: str, id: str, body: shapes.Nothing) -> Status:
    """End a job, and the jobs that it has started."""
    return await call.inbox.cancel_job(conversation, id)


@route("POST", "/reset")
async def reset(call: Call, conversation: str, body: shapes.Nothing) -> Status:
    """Make the agent's history start afresh. Nothing is erased."""
    return await call.inbox.reset(conversation)


@route("POST", "/compact", operator=True)
async def compact(call: Call, conversation: str, body: shapes.Compact) -> Item:
    """Have a summary stand for the agent's history up to a position. Nothing is erased."""
    return await call.inbox.compact(conversation, **asdict(body))


@route("POST", "/rewind")
async def rewind(call: Call, conversation: str, body: shapes.Rewind) -> Status:
    """Take a turn and all that came later out of the agent's history, and perhaps send it again."""
    return await call.inbox.rewind(conversation, **asdict(body))


@route("PATCH", "/policy", operator=True)
async def set_policy(call: Call, conversation: str, body: shapes.PolicyChange) -> Status:
    """Override fields of a conversation's policy. This creates the conversation."""
    fields = {name: value for name, value in asdict(body).items() if value is not UNSET}
    return await call.inbox.set_policy(conversation, **fields)


@route("GET", "")
async def status(call: Call, conversation: str, query: shapes.StatusQuery) -> Status:
    """Read a conversation's lanes, policy and outbox. With `lane`, it has that lane alone."""
    return await call.inbox.status(conversation, **asdict(query))


@route("DELETE", "")
async def delete(call: Call, conversation: str, body: shapes.Nothing) -> None:
    """End a conversation's work and erase its content."""
    await call.inbox.delete(conversation)


@route("GET", "/transcript")
async def transcript(call: Call, conversation: str, query: shapes.TranscriptQuery) -> Page[Item]:
    """Read part of the transcript, oldest first."""
    before: Any = query.before if query.before in (None, "end") else int(query.before or 0)
    return await call.inbox.transcript(
        conversation, after=query.after, before=before, limit=query.limit
    )


@route("GET", "/turns")
async def turns(call: Call, conversation: str, query: shapes.TurnsQuery) -> Page[TurnInfo]:
    """List a conversation's turns, newest first."""
    return await call.inbox.turns(conversation, **asdict(query))


@route("GET", "/attachments/{id}")
async def attachment(call: Call, conversation: str, id: str) -> Annotated[Response, bytes]:
    """Download an attachment's bytes."""
    file, content = await call.inbox.attachment(conversation, id)
    plain_type = file.media_type.isascii() and file.media_type.isprintable()
    headers = {
        "Content-Type": file.media_type.strip() if plain_type else "application/octet-stream",
        # A sender chose these bytes and their type, so no browser may run them as this origin.
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name or id, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(content, headers=headers)


@route("GET", "/updates")
async def updates(
    call: Call, conversation: str, query: shapes.UpdatesQuery
) -> Annotated[Response, Update]:
    """Watch a conversation, from `Last-Event-ID`, or else from `after`, or else from now."""
    if last := call.request.headers.get("last-event-id"):
        query = parse_query({"after": last}, shapes.UpdatesQuery)
    return await event_stream(call, conversation, query.after)


@route("GET", "/v1/conversations", operator=True)
async def conversations(call: Call, query: shapes.ConversationsQuery) -> Page[Summary]:
    """List conversations, newest first."""
    own, asked = call.access.prefix or "", query.prefix or ""
    if not (asked.startswith(own) or own.startswith(asked)):
        return Page([], None)
    query.prefix = max(own, asked, key=len) or None
    return await call.inbox.conversations(**asdict(query))


@route("GET", "/v1/updates", operator=True)
async def summaries(call: Call) -> Annotated[Response, Summary]:
    """Watch the summary of each conversation that changes."""
    return await event_stream(call, None, None)


@route("POST", "/v1/sources/{source}/events", operator=True)
async def push(call: Call, source: str, body: shapes.Event) -> Receipt:
    """Push an event, or retract a subject."""
    place = body.conversation, source, body.id
    content: dict[str, Any] = {
        "initial": body.initial,
        "deferred": body.deferred,
        "data": parse_small("event's data", body.data, limits.NOTICE_DATA_BYTES),
        "meta": parse_small("meta", body.meta, limits.META_BYTES),
        "attachments": _uploads(body.attachments),
        "address": body.address,
    }
    common: dict[str, Any] = {name: getattr(body, name) for name in _OF_ANY_EVENT}
    if body.retract:
        if body.key is None:
            raise Invalid("A retraction needs the `key` of its subject.")
        for name, value in content.items():
            if value:
                raise Invalid(f"A retraction takes no `{name}`. Leave it out.")
        return await call.inbox.retract(*place, body.key, body.text, **common)
    return await call.inbox.push(*place, body.text, key=body.key, **common | content)


@route("GET", "/v1/overview", operator=True)
async def overview(call: Call) -> Overview:
    """List the store's workers and doors, and the conversations that are set aside."""
    return await call.inbox.overview()


@route("POST", "/v1/markdown", operator=True)
async def markdown(call: Call, body: shapes.Markdown) -> shapes.Html:
    """Render Markdown as the console shows it."""
    from turnlane.doors.http.markdown import render  # Only the console needs the parser.

    size = sum(map(len, body.texts))
    if size > shapes.MARKDOWN_CHARACTERS:
        raise TooLarge(
            f"The texts are over {shapes.MARKDOWN_CHARACTERS:,} characters in all. Send fewer."
        )
    return shapes.Html(await asyncio.to_thread(lambda: [render(text) for text in body.texts]))
