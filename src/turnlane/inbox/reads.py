"""The inbox's reads. Each checks its input, and changes nothing."""

import asyncio
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, CONVERSATIONS
from turnlane.core.reads import lookups, views
from turnlane.core.reads.overview import overview
from turnlane.core.types import (
    Attachment,
    Item,
    LaneState,
    Message,
    Overview,
    Page,
    Status,
    Summary,
    TurnInfo,
    TurnState,
    Update,
)
from turnlane.inbox.backend import Backend
from turnlane.runtime.watchers import Watcher

T = TypeVar("T")

#: Sorts after every id that begins with what it is appended to.
_LAST = "\U0010ffff" * 65


def conversation_id(value: object) -> str:
    return limits.check_id("conversation id", value)


def not_open() -> Invalid:
    return Invalid("The inbox is not open. Use it inside `async with Inbox(...) as inbox`.")


class Reads:
    """A read of a conversation that does not exist raises `NotFound`."""

    _opened: Backend | None = None

    @property
    def _backend(self) -> Backend:
        if self._opened is None:
            raise not_open()
        return self._opened

    async def _read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        found = await self._backend.reader.read(conversation, lookup)
        await asyncio.sleep(0)  # SQLite never yields, so a caller that polls would starve the loop
        return found

    async def status(self, conversation: str) -> Status:
        """The conversation's policy and lanes, each with what it waits for."""
        return await self._read(conversation_id(conversation), lookups.status)

    async def message(self, conversation: str, id: str, *, wait: float | None = None) -> Message:
        """A message as it stands, after up to `wait` seconds while it is `queued` or `read`."""
        conversation_id(conversation)
        limits.check_id("message id", id)
        return await self._watch(conversation, id, limits.check_seconds("wait", wait or 0))

    async def wait(self, message: Message, timeout: float | None = None) -> Message:
        """Wait until a message is neither `queued` nor `read`, and return it as it then is.

        It is also returned, as it stands, after `timeout` seconds or at shutdown.
        """
        if not isinstance(message, Message):
            raise Invalid("wait() takes the Message that send() returned.")
        seconds = None if timeout is None else limits.check_seconds("timeout", timeout)
        return await self._watch(message.conversation, message.id, seconds)

    async def _watch(self, conversation: str, id: str, seconds: float | None) -> Message:
        feed, now = self._backend.feed, asyncio.get_running_loop().time
        deadline = None if seconds is None else now() + seconds
        turn = None
        while True:
            with feed.waiting(conversation, id, turn or id) as changed:
                message = await self._read(conversation, lambda s: lookups.message(s, id))
                late = feed.ended or (deadline is not None and now() >= deadline)
                if late or message.state not in ("queued", "read"):
                    return message
                if message.turn == turn:
                    try:
                        async with asyncio.timeout_at(deadline):
                            await changed.wait()
                    except TimeoutError:
                        deadline = -math.inf
                turn = message.turn

    async def transcript(
        self,
        conversation: str,
        *,
        after: int | None = None,
        before: int | Literal["end"] | None = None,
        limit: int = 200,
    ) -> Page[Item]:
        """A page of the transcript, oldest first: from the start, or `after` or `before`."""
        if after is not None and before is not None:
            raise Invalid("Give `after` or `before`, and not both.")
        if after is not None:
            limits.check_count("after", after, 0)
        if before is not None:
            before = ALL if before == "end" else limits.check_count("before", before, 0)
        limits.check_count("limit", limit, 1, limits.PAGE_ITEMS)
        return await self._read(
            conversation_id(conversation), lambda s: lookups.transcript(s, after, before, limit)
        )

    async def turns(
        self,
        conversation: str,
        *,
        state: TurnState | None = None,
        after: str | None = None,
        limit: int = 200,
    ) -> Page[TurnInfo]:
        """A page of turns, newest first."""
        if state is not None:
            limits.check_choice("turn state", state, TurnState)
        if after is not None:
            limits.check_id("turn id", after)
        limits.check_count("limit", limit, 1, limits.PAGE_ITEMS)
        return await self._read(
            conversation_id(conversation), lambda s: lookups.turns(s, state, after, limit)
        )

    async def attachment(self, conversation: str, id: str) -> tuple[Attachment, bytes]:
        """A stored attachment and its bytes."""
        limits.check_id("attachment id", id)
        return await self._read(
            conversation_id(conversation), lambda state: lookups.attachment(state, id)
        )

    async def conversations(
        self,
        *,
        state: LaneState | None = None,
        prefix: str | None = None,
        after: str | None = None,
        limit: int = 200,
    ) -> Page[Summary]:
        """A page of conversations, the latest to change first. `state` is that of any lane."""
        if state is not None:
            limits.check_choice("lane state", state, LaneState)
        limits.check_count("limit", limit, 1, limits.PAGE_ITEMS)
        prefix = "" if prefix is None else prefix
        if limits.check_text("prefix", prefix) > limits.ID_BYTES or "\0" in prefix:
            return Page([], None)
        bounds = (*_cursor(after), prefix, prefix + _LAST, limit + 1)
        query = self._backend.reader.query
        if state is None:
            rows = await query("conversations_by_prefix" if prefix else "conversations", *bounds)
        elif state == "idle":
            rows = await query("idle_conversations", *bounds)
        else:
            rows = await query("conversations_in_state", *bounds, state)
        await asyncio.sleep(0)
        page = [CONVERSATIONS.decode(doc) for (doc,) in rows[:limit]]
        cursor = f"{page[-1].updated!r}_{page[-1].id}" if len(rows) > limit else None
        return Page([views.summary(conversation) for conversation in page], cursor)

    @overload
    def updates(self, conversation: str, *, after: int | None = None) -> Watcher[Update]: ...

    @overload
    def updates(self) -> Watcher[Summary]: ...

    def updates(self, conversation: str | None = None, *, after: int | None = None) -> Watcher[Any]:
        """A conversation's updates, from now or `after` a number. It need not exist yet.

        With no conversation, the summary of each conversation that changes.
        """
        if conversation is None:
            return self._backend.feed.watch_all()
        if after is not None:
            limits.check_count("after", after, 0)
        return self._backend.feed.watch(conversation_id(conversation), after)

    async def overview(self) -> Overview:
        """The store's workers, and how each door is doing."""
        return await self._read(GLOBAL, overview)


def _cursor(after: str | None) -> tuple[float, str]:
    if after is None:
        return float(ALL), ""
    try:
        updated, _, id = after.partition("_")
        if math.isfinite(float(updated)):
            return float(updated), conversation_id(id)
    except (AttributeError, ValueError):
        pass
    raise Invalid("`after` must be the `next` of an earlier page of conversations.")
