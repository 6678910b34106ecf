"""`Client`: one method for each route."""

import asyncio
import functools
import math
import time
import uuid
import weakref
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeVar, overload
from urllib.parse import quote, unquote

import httpx
import msgspec
from msgspec import UNSET, UnsetType

from turnlane.client.connection import TIMEOUT, Connection, pauses
from turnlane.client.decoding import decode
from turnlane.client.watcher import RemoteWatcher
from turnlane.core import limits
from turnlane.core.errors import Invalid, ShuttingDown, StoreUnavailable
from turnlane.core.policy import Preset
from turnlane.core.types import (
    Attachment,
    Attention,
    Delivery,
    Item,
    LaneState,
    Message,
    Mode,
    Overview,
    Page,
    Receipt,
    Resolution,
    Scope,
    Status,
    StopQueue,
    Summary,
    Timer,
    TurnInfo,
    TurnState,
    Update,
    Upload,
)

T = TypeVar("T")

#: One request's share of a long wait: short enough for the proxies on the way.
POLL_S = 25
#: For a call that waits for an attempt to end. Only the server knows its grace period.
_GRACE = httpx.Timeout(None, connect=TIMEOUT.connect)


class Client:
    """An inbox's methods, called on the server at `url`. Each promises what `Inbox`'s does.

    `token` defaults to `TURNLANE_TOKEN`. Inside `async with`, connections are kept open between
    calls. A refusal raises the same error as the library; no answer at all raises `Unreachable`,
    a kind of `StoreUnavailable`. Reads, sends and events are repeated a few times before that.
    `wait` and `updates` outlast an outage of up to `patience` seconds.
    """

    def __init__(self, url: str, *, token: str | None = None, patience: float = 60) -> None:
        self.url = url
        self._connection = Connection(url, token)
        self._patience = limits.check_seconds("patience", patience)
        self._watchers: weakref.WeakSet[RemoteWatcher[Any]] = weakref.WeakSet()
        self._opening: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._connection.pool()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """End this client's update streams and close its connections."""
        for watcher in list(self._watchers):
            await watcher.aclose()
        await self._connection.aclose()

    async def send(
        self,
        conversation: str,
        text: str | None = None,
        *,
        id: str | None = None,
        sender: str | None = None,
        lane: str = "main",
        mode: Mode | None = None,
        attachments: Sequence[Upload] = (),
        meta: Mapping[str, Any] | None = None,
        address: str | None = None,
    ) -> Message:
        """Send a message, durably. It always has an id, so a lost answer never makes two."""
        given = _or_new(id)
        body = {"text": text, "id": given, "sender": sender, "lane": lane, "mode": mode}
        files = _beside_text(attachments, meta) | _newer(address=address)
        try:
            message = await self._call(
                Message, "POST", conversation, "/messages", body=body | files, repeatable=True
            )
        except StoreUnavailable as error:
            error.add_note(f"It is safe to send this message again with id={given!r}.")
            raise
        message.duplicate &= id is not None
        return message

    async def message(self, conversation: str, id: str, *, wait: float | None = None) -> Message:
        """A message as it is now, or after `wait` seconds at most, once it has settled."""
        if wait is not None:
            return await self._settled(conversation, id, limits.check_seconds("wait", wait))
        return await self._call(Message, "GET", conversation, _message(id))

    async def wait(self, message: Message, timeout: float | None = None) -> Message:
        """The message once it is neither `queued` nor `read`, or as it is after `timeout`."""
        if not isinstance(message, Message):
            raise Invalid("`wait` takes the Message that `send` returned.")
        seconds = math.inf if timeout is None else limits.check_seconds("timeout", timeout)
        return await self._settled(message.conversation, message.id, seconds)

    async def _settled(self, conversation: str, id: str, seconds: float) -> Message:
        deadline = time.monotonic() + seconds
        outage = pauses(self._patience)
        while True:
            query = {"wait": max(0, min(POLL_S, deadline - time.monotonic()))}
            try:
                message = await self._call(
                    Message, "GET", conversation, _message(id), query=query, repeatable=False
                )
            except (StoreUnavailable, ShuttingDown):
                pause = next(outage, None)
                if pause is None or time.monotonic() >= deadline:
                    raise
            else:
                if message.state not in ("queued", "read") or time.monotonic() >= deadline:
                    return message
                # A server that is shutting down answers at once, and must not be asked in a spin.
                outage, pause = pauses(self._patience), 0.05
            await asyncio.sleep(pause)

    async def edit(
        self,
        conversation: str,
        id: str,
        text: str | None = None,
        *,
        before: str | UnsetType | None = UNSET,
    ) -> Message:
        """Change an unread message's text, its place, or both."""
        body = {"text": text} | ({} if before is UNSET else {"before": before})
        return await self._call(Message, "PATCH", conversation, _message(id), body=body)

    async def move(self, conversation: str, id: str, before: str | None = None) -> Message:
        """Put an unread message before another, or last."""
        return await self.edit(conversation, id, before=before)

    async def withdraw(self, conversation: str, id: str) -> Message:
        """Take an unread message back."""
        return await self._call(Message, "DELETE", conversation, _message(id))

    async def send_now(self, conversation: str, id: str) -> Message:
        """Run an unread message next, alone."""
        return await self._call(Message, "POST", conversation, _message(id) + "/send-now")

    async def stop(
        self,
        conversation: str,
        *,
        lane: str = "main",
        turn: str | None = None,
        queue: StopQueue = "hold",
    ) -> Status:
        """End the lane's attempt or pending retry, and return when it has ended."""
        body = {"lane": lane, "turn": turn, "queue": queue}
        return await self._call(Status, "POST", conversation, "/stop", body=body, timeout=_GRACE)

    async def resume(self, conversation: str, *, lane: str = "main") -> Status:
        """Run the lane's interrupted turn again."""
        return await self._call(Status, "POST", conversation, "/resume", body={"lane": lane})

    async def release(self, conversation: str, *, lane: str = "main") -> Status:
        """Make the lane's held messages queued again."""
        return await self._call(Status, "POST", conversation, "/release", body={"lane": lane})

    async def resolve(
        self, conversation: str, step: str, outcome: Resolution, *, result: Any = None
    ) -> Status:
        """Say what became of an uncertain step."""
        limits.check_json("result", result, limits.RESULT_BYTES)
        body = {"step": step, "outcome": outcome, "result": result}
        return await self._call(Status, "POST", conversation, "/resolve", body=body)

    async def answer(
        self, conversation: str, question: str, answer: str, *, by: str | None = None
    ) -> Status:
        """Answer an open question."""
        body = {"question": question, "answer": answer} | _newer(by=by)
        return await self._call(Status, "POST", conversation, "/answer", body=body)

    async def dismiss(self, conversation: str, *, lane: str = "main") -> Status:
        """Close the lane's interrupted or failed turn."""
        return await self._call(Status, "POST", conversation, "/dismiss", body={"lane": lane})

    async def post(
        self,
        conversation: str,
        text: str | None = None,
        *,
        id: str | None = None,
        sender: str | None = None,
        lane: str | None = None,
        through: str | None = None,
        attachments: Sequence[Upload] = (),
        address: str | None = None,
    ) -> Item:
        """Add a reply that no turn wrote. It always has an id, so a lost answer never makes two."""
        body = {"text": text, "id": _or_new(id), "sender": sender}
        rest = {"lane": lane, "through": through, "address": address}
        fields = body | rest | {"attachments": _files(attachments)}
        return await self._call(Item, "POST", conversation, "/posts", body=fields, repeatable=True)

    async def take_over(
        self, conversation: str, *, by: str | None = None, timeout: float | None = None
    ) -> Status:
        """End the conversation's turns, and start none. The status says which operator has it."""
        limits.check_json("timeout", timeout, limits.LABEL_BYTES)
        body = {"by": by, "timeout": timeout}
        return await self._call(
            Status, "POST", conversation, "/take-over", body=body, timeout=_GRACE
        )

    async def hand_back(self, conversation: str) -> Status:
        """End the takeover, if there is one."""
        return await self._call(Status, "POST", conversation, "/hand-back")

    async def outbox(
        self, conversation: str, *, after: str | None = None, limit: int = 200
    ) -> Page[Delivery]:
        """What has not gone out: the rows that are pending, and those that failed."""
        query = {"after": after, "limit": limit}
        return await self._call(Page[Delivery], "GET", conversation, "/outbox", query=query)

    async def retry_outgoing(self, conversation: str, id: str) -> Status:
        """Try an outbox row again now."""
        return await self._call(Status, "POST", conversation, _outgoing(id) + "/retry")

    async def drop_outgoing(self, conversation: str, id: str) -> Status:
        """Give up an outbox row."""
        return await self._call(Status, "DELETE", conversation, _outgoing(id))

    async def schedule(
        self,
        conversation: str,
        name: str,
        text: str,
        *,
        at: datetime | str | None = None,
        after: float | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        lane: str = "main",
        unless_message: bool = False,
        meta: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> Timer:
        """Set a timer. It always has an id, so a lost answer never sets it twice."""
        limits.check_json("delay `after`", after, limits.LABEL_BYTES)
        when = {"at": at, "after": after, "cron": cron, "timezone": timezone}
        body = {"text": text, "lane": lane, "unless_message": unless_message, "meta": _meta(meta)}
        body |= when | {"id": _or_new(id)}
        path = _timer(name)
        return await self._call(Timer, "PUT", conversation, path, body=body, repeatable=True)

    async def unschedule(self, conversation: str, name: str) -> None:
        """Cancel a timer, and its firing if that is unread."""
        await self._call(type(None), "DELETE", conversation, _timer(name))

    async def cancel_job(self, conversation: str, id: str) -> Status:
        """End a job, and the jobs that it has started."""
        return await self._call(Status, "POST", conversation, f"/jobs/{_segment('job', id)}/cancel")

    async def reset(self, conversation: str) -> Status:
        """Make the agent's history start afresh."""
        return await self._call(Status, "POST", conversation, "/reset")

    async def compact(self, conversation: str, summary: str, through: int) -> Item:
        """Have `summary` stand for the history up to the position `through`."""
        limits.check_count("through", through, 1)
        body = {"summary": summary, "through": through}
        return await self._call(Item, "POST", conversation, "/compact", body=body, repeatable=True)

    async def rewind(
        self,
        conversation: str,
        turn: str,
        *,
        again: bool = False,
        text: str | None = None,
        id: str | None = None,
    ) -> Status:
        """Take a turn and all later ones out of the history, once whatever answers are lost."""
        body = {"turn": turn, "again": again, "text": text, "id": _or_new(id)}
        return await self._call(Status, "POST", conversation, "/rewind", body=body, repeatable=True)

    async def set_policy(
        self, conversation: str, *, preset: Preset | None = None, **fields: Any
    ) -> Status:
        """Override fields of the conversation's policy. A `preset` first clears its overrides."""
        body = {**fields} if preset is None else {**fields, "preset": preset}
        limits.check_json("policy", body, limits.META_BYTES)
        return await self._call(Status, "PATCH", conversation, "/policy", body=body)

    async def status(self, conversation: str, *, lane: str | None = None) -> Status:
        """The conversation's policy, outbox and lanes, or only `lane`."""
        return await self._call(Status, "GET", conversation, "", query={"lane": lane})

    async def transcript(
        self,
        conversation: str,
        *,
        after: int | None = None,
        before: int | Literal["end"] | None = None,
        limit: int = 200,
    ) -> Page[Item]:
        """Part of the transcript, oldest first."""
        query = {"after": after, "before": before, "limit": limit}
        return await self._call(Page[Item], "GET", conversation, "/transcript", query=query)

    async def turns(
        self,
        conversation: str,
        *,
        state: TurnState | None = None,
        after: str | None = None,
        limit: int = 200,
    ) -> Page[TurnInfo]:
        """The conversation's turns, newest first."""
        query = {"state": state, "after": after, "limit": limit}
        return await self._call(Page[TurnInfo], "GET", conversation, "/turns", query=query)

    async def conversations(
        self,
        *,
        state: LaneState | None = None,
        prefix: str | None = None,
        after: str | None = None,
        limit: int = 200,
        attention: Attention | Literal["any"] | None = None,
        held: bool = False,
    ) -> Page[Summary]:
        """The conversations, newest first."""
        query = {"state": state, "prefix": prefix, "after": after, "limit": limit}
        limits.check_flag("held", held)
        query |= {"attention": attention, "held": "true" if held else None}
        return await self._request(Page[Summary], "GET", "/v1/conversations", query=query)

    async def attachment(self, conversation: str, id: str) -> tuple[Attachment, bytes]:
        """A stored attachment and its bytes."""
        path = f"{_conversation(conversation)}/attachments/{_segment('attachment', id)}"
        response = await self._connection.request("GET", path, repeatable=True)
        name = response.headers.get("content-disposition", "").partition("''")[2]
        media_type, content = response.headers["content-type"], response.content
        file = Attachment(id, media_type, unquote(name) or None, len(content), path)
        self._attach(file, conversation)
        return file, content

    async def delete(self, conversation: str) -> None:
        """End the conversation's work and erase its content."""
        await self._call(type(None), "DELETE", conversation, "")

    async def push(
        self,
        conversation: str,
        source: str,
        id: str,
        text: str | None = None,
        *,
        key: str | None = None,
        initial: bool = False,
        deferred: bool = False,
        data: Any = None,
        wake: bool = True,
        lane: str = "main",
        sender: str | None = None,
        meta: Mapping[str, Any] | None = None,
        attachments: Sequence[Upload] = (),
        address: str | None = None,
        scope: Scope = "source",
    ) -> Receipt:
        """Push an event. The same `id` again gets the same receipt."""
        limits.check_json("data", data, limits.NOTICE_DATA_BYTES)
        event = {"id": id, "text": text, "key": key, "initial": initial, "deferred": deferred}
        extra = {"data": data, **_beside_text(attachments, meta), **_newer(address=address)}
        return await self._event(
            conversation, source, scope, wake=wake, lane=lane, sender=sender, **event, **extra
        )

    async def retract(
        self,
        conversation: str,
        source: str,
        id: str,
        key: str,
        text: str | None = None,
        *,
        wake: bool = True,
        lane: str = "main",
        sender: str | None = None,
        scope: Scope = "source",
    ) -> Receipt:
        """Retract the subject `key`. `text` is the notice, in case a version was read."""
        event = {"id": id, "text": text, "key": key, "retract": True}
        return await self._event(
            conversation, source, scope, wake=wake, lane=lane, sender=sender, **event
        )

    async def _event(self, conversation: str, source: str, scope: Scope, **fields: Any) -> Receipt:
        path = f"/v1/sources/{_segment('source', source)}/events"
        body = {"conversation": conversation, **fields}
        body |= _newer(scope=None if scope == "source" else scope)
        return await self._request(Receipt, "POST", path, body=body, repeatable=True)

    async def overview(self) -> Overview:
        """The store's workers and doors, and the conversations that are set aside."""
        return await self._request(Overview, "GET", "/v1/overview")

    @overload
    def updates(self, conversation: str, *, after: int | None = None) -> RemoteWatcher[Update]: ...
    @overload
    def updates(self, conversation: None = None) -> RemoteWatcher[Summary]: ...
    def updates(
        self, conversation: str | None = None, *, after: int | None = None
    ) -> RemoteWatcher[Any]:
        """A conversation's updates after a number or from now, or else every changed summary.

        It sees whatever this client does after the call.
        """
        path = "/v1/updates" if conversation is None else _conversation(conversation) + "/updates"
        shape: Any = Summary if conversation is None else Update
        watcher = RemoteWatcher(self._connection, path, shape, after, self._patience)
        self._watchers.add(watcher)
        self._opening.add(watcher.opening)
        watcher.opening.add_done_callback(self._opening.discard)
        return watcher

    async def _call(
        self, shape: type[T], method: str, conversation: str, path: str, **options: Any
    ) -> T:
        answer = await self._request(shape, method, _conversation(conversation) + path, **options)
        for file in _attachments_in(answer):
            self._attach(file, conversation)
        return answer

    async def _request(self, shape: type[T], method: str, path: str, **options: Any) -> T:
        if self._opening:
            await asyncio.wait(self._opening)
        options.setdefault("repeatable", method == "GET")
        response = await self._connection.request(method, path, **options)
        try:
            return decode(response.content or b"null", shape)
        except msgspec.DecodeError as error:
            raise self._connection.unreachable(f"something else answered: {error}") from None

    def _attach(self, file: Attachment, conversation: str) -> None:
        file.__dict__["fetch"] = functools.partial(self._bytes, conversation, file.id)

    async def _bytes(self, conversation: str, id: str) -> bytes:
        return (await self.attachment(conversation, id))[1]


def _segment(what: str, id: str) -> str:
    return quote(limits.check_id(what, id), safe="")


def _conversation(id: str) -> str:
    return f"/v1/conversations/{_segment('conversation', id)}"


def _message(id: str) -> str:
    return f"/messages/{_segment('message id', id)}"


def _timer(name: str) -> str:
    return f"/timers/{_segment('timer', name)}"


def _outgoing(id: str) -> str:
    return f"/outbox/{_segment('outgoing id', id)}"


def _or_new(id: str | None) -> str:
    return uuid.uuid4().hex if id is None else id


def _newer(**fields: Any) -> dict[str, Any]:
    """Those that are given. The first release's server refuses them."""
    return {name: value for name, value in fields.items() if value is not None}


def _beside_text(attachments: Any, meta: Any) -> dict[str, Any]:
    return {"attachments": _files(attachments), "meta": _meta(meta)}


def _files(attachments: Any) -> Any:
    """Mappings as JSON takes them. Any other shape goes as it is, for the server to refuse."""
    if isinstance(attachments, list | tuple):
        return [dict(file) if isinstance(file, Mapping) else file for file in attachments]
    return attachments


def _meta(meta: Any) -> Any:
    meta = dict(meta) if isinstance(meta, Mapping) else meta
    # Checked here, since encoding would quietly turn NaN into null and a date into text.
    limits.check_json("meta", meta, limits.META_BYTES, limits.META_DEPTH)
    return meta


def _attachments_in(answer: object) -> list[Attachment]:
    match answer:
        case Message() | Item():
            return answer.attachments
        case Page(items=parts):
            return [file for part in parts for file in _attachments_in(part)]
        case Status(lanes=lanes):
            queued = (entry for lane in lanes.values() for entry in lane.queue)
            return [file for entry in queued for file in entry.attachments]
    return []
