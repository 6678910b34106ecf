"""The inbox's reads. Each checks its input, and changes nothing."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, overload

from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.jobs import ids
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL
from turnlane.core.reads import belonging, listing, lookups, status, views
from turnlane.core.reads.overview import overview
from turnlane.core.reads.status import Lanes
from turnlane.core.records import MAIN
from turnlane.core.records.conversations import HAS_HELD, HAS_LANE, NEEDS
from turnlane.core.types import (
    Attachment,
    Attention,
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


def conversation_id(value: object) -> str:
    return limits.check_id("conversation id", value)


def lane_name(value: object) -> str:
    return MAIN if value is None or value == MAIN else limits.check_id("lane", value)


def not_open() -> Invalid:
    return Invalid("The inbox is not open. Use it inside `async with Inbox(...) as inbox`.")


class Reads:
    """A read of a conversation that does not exist raises `NotFound`."""

    _opened: Backend | None = None

    @property
    def _backend(self) -> Backend:
        if self._opened is None:
            raise not_open()
        if self._opened.reader.is_open and self._opened.loop is not asyncio.get_running_loop():
            raise Invalid(
                "This inbox was opened on another thread's event loop. Call it on that loop, "
                "as with asyncio.run_coroutine_threadsafe(inbox.send(...), loop)."
            )
        return self._opened

    async def _read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        found = await self._backend.reader.read(conversation, lookup)
        await asyncio.sleep(0)  # SQLite never yields, so a caller that polls would starve the loop
        return found

    async def status(self, conversation: str, *, lane: str | None = None) -> Status:
        """The conversation's policy and lanes, each with what it waits for, or only `lane`."""
        if lane is None:
            return await self._status(conversation_id(conversation), "all")
        return await self._status(conversation_id(conversation), "one", lane_name(lane))

    async def _status(self, conversation: str, which: Lanes, lane: str = MAIN) -> Status:
        lookup = partial(status.part, which=which, lane=lane)
        first, *rest = await self._backend.reader.read_in_parts(conversation, lookup)
        for part in rest:
            first.lanes |= part.lanes
        await asyncio.sleep(0)
        return first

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
        attention: Attention | Literal["any"] | None = None,
        held: bool = False,
    ) -> Page[Summary]:
        """A page of conversations, the latest to change first. `state` is that of any lane.

        With `attention`, those that need a person for that reason. With `held`, those that have
        held messages.
        """
        flags = [listing.EXISTING]
        if state is not None:
            limits.check_choice("lane state", state, LaneState)
            flags.append(HAS_LANE[state])
        if attention is not None:
            limits.check_choice("attention", attention, Literal[Attention, "any"])
            flags.append(sum(NEEDS.values()) if attention == "any" else NEEDS[attention])
        limits.check_flag("held", held)
        flags += [HAS_HELD] if held else []
        limits.check_count("limit", limit, 1, limits.PAGE_ITEMS)
        prefix = "" if prefix is None else prefix
        if limits.check_text("prefix", prefix) > limits.ID_BYTES or "\0" in prefix:
            return Page([], None)
        lookup = partial(
            listing.page, flags=flags, prefix=prefix, before=_cursor(after), limit=limit
        )
        page, last = await self._read(GLOBAL, lookup)
        return Page(list(map(views.summary, page)), f"{last[0]!r}_{last[1]}" if last else None)

    async def _lane_of(self, conversation: str, kind: belonging.Thing, id: str) -> str | None:
        """What is a job's belongs to the lane that started that job, or the job above it."""
        conversation_id(conversation)
        limits.check_id("id", id)
        job = ids.home_of(conversation, id) if kind in ("turn", "job") else conversation
        while job != conversation:
            kind, id = "job", job
            if (parent := await self._read(job, belonging.parent_of)) is None:
                break
            job = parent
        return await self._read(conversation, lambda state: belonging.lane_of(state, kind, id))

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
        """The store's workers, how each door is doing, and the conversations that are set aside."""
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
