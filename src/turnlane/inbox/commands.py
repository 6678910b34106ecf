"""All of an inbox's commands: a person's controls, and here those that only an operator has."""

import asyncio
from collections.abc import Sequence
from functools import partial

from turnlane import tracing
from turnlane.core import content, limits
from turnlane.core.delivery import undelivered
from turnlane.core.delivery.posts import Post
from turnlane.core.errors import Invalid, NotFound
from turnlane.core.lanes import takeover
from turnlane.core.machine.state import is_number
from turnlane.core.reads import lookups
from turnlane.core.types import Access, Delivery, Item, Page, Status, Upload
from turnlane.inbox.controls import Controls
from turnlane.inbox.reads import conversation_id, lane_name
from turnlane.inbox.submitting import sender_name


class Commands(Controls):
    def _for(self, access: Access) -> "Commands":
        """The same commands, for a caller who has only this access."""
        lanes = None if access.lanes is None else sorted(access.lanes)
        is_confined = access.prefix or lanes is not None
        within = f"/{limits.key_of(access.prefix, lanes)}" if is_confined else None
        return Commands(self._backend, is_operator=access.operator, lanes=lanes, within=within)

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
        """Add a reply that no turn wrote, and send it. The same `id` again returns the first.

        It answers the message `through`, and the queued ones before that, in the agent's place.
        One that has nowhere to go is stored, and its `meta["unsent"]` says why.
        """
        for what, given in (("id", id), ("message id", through)):
            if given is not None:
                limits.check_id(what, given)
        if not (body := content.checked(text, attachments)):
            raise Invalid("A post needs text or an attachment.")
        body.trace = tracing.current()
        about = id, sender_name(sender), lane if lane is None else lane_name(lane), through
        post = Post(conversation_id(conversation), body, *about, self._addressed(address))
        return await self._submit(post)

    async def take_over(
        self, conversation: str, *, by: str | None = None, timeout: float | None = None
    ) -> Status:
        """End the conversation's turns, and start none until `hand_back` or for `timeout` seconds.

        If another operator has it already, nothing changes. The status's `takeover` says who has.
        """
        seconds = None if timeout is None else limits.check_seconds("timeout", timeout)
        await self._submit(
            takeover.TakeOver(conversation_id(conversation), sender_name(by), seconds)
        )
        ending = await self._read(conversation, lookups.ending_attempts)
        await asyncio.gather(*map(self._until_ended, ending))
        return await self._once_stopped(conversation)

    async def hand_back(self, conversation: str) -> Status:
        """End the takeover, if there is one. The agent answers what is still queued."""
        return await self._act(takeover.HandBack(conversation_id(conversation)))

    async def outbox(
        self, conversation: str, *, after: str | None = None, limit: int = 200
    ) -> Page[Delivery]:
        """A page of what has not gone out: the rows that are pending, and those that failed."""
        limits.check_count("limit", limit, 1, limits.PAGE_ITEMS)
        lookup = partial(undelivered.page, after=_place(after), limit=limit)
        rows, last = await self._read(conversation_id(conversation), lookup)
        return Page(rows, last and f"{last[1]}_{last[0]}")

    async def retry_outgoing(self, conversation: str, id: str) -> Status:
        """Try an outbox row again now, under the same id. Raises `NotFound` if it has gone."""
        place = await self._find_outgoing(conversation, id)
        return await self._act(undelivered.RetryRow(conversation, id, place))

    async def drop_outgoing(self, conversation: str, id: str) -> Status:
        """Give up an outbox row, so that those behind it go out. Its reply stays stored."""
        place = await self._find_outgoing(conversation, id)
        return await self._act(undelivered.DropRow(conversation, id, place))

    async def _find_outgoing(self, conversation: str, id: str) -> undelivered.Place:
        lookup = partial(undelivered.find, id=limits.check_id("outgoing id", id))
        *_, place = await self._backend.reader.read_in_parts(conversation_id(conversation), lookup)
        if place is None:
            raise NotFound(f"Nothing with the id {id!r} is pending or has failed. List the outbox.")
        return place


def _place(after: str | None) -> undelivered.Place:
    if after is None:
        return undelivered.START
    limits.check_text("after", after, limits.LABEL_BYTES)
    number, _, destination = after.partition("_")
    if not is_number(number) or "\0" in destination:
        raise Invalid("`after` must be the `next` of an earlier page of the outbox.")
    return destination, int(number)
