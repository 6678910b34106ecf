"""The inbox's commands for what is not a person's: sources' events, and timers."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw

from turnlane import tracing
from turnlane.core import content, limits
from turnlane.core.errors import Invalid
from turnlane.core.events import timers
from turnlane.core.events.push import Push
from turnlane.core.records import MAIN
from turnlane.core.types import Receipt, Scope, Timer, Upload
from turnlane.inbox.reads import conversation_id, lane_name
from turnlane.inbox.submitting import Submitting, sender_name

log = logging.getLogger("turnlane")

WARNED_SOURCES = 1000
_ASTRAY = (
    "An event of the source %r was pushed to %r, but its id or key belongs to %r, and so does the "
    'event. If those are unique only within a conversation, push with scope="conversation".'
)


class EventCommands(Submitting):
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
        lane: str = MAIN,
        unless_message: bool = False,
        meta: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> Timer:
        """Set a timer, in place of any with its name: `at` a time, `after` seconds, or by `cron`.

        It fires as an event with `text`. With `unless_message`, the conversation's next message
        cancels it. The same `id` again changes nothing. Raises `QueueFull` past 1,000 timers.
        """
        when = (at, after, cron, timezone)
        setting = timers.checked(name, text, lane_name(lane), when, unless_message, meta)
        if id is not None:
            limits.check_id("id", id)
        command = timers.SetTimer(conversation_id(conversation), setting, self._address, id)
        return await self._submit(command)

    async def unschedule(self, conversation: str, name: str) -> None:
        """Cancel a timer, and its firing if that is unread. There need be none."""
        await self._submit(
            timers.CancelTimer(conversation_id(conversation), timers.timer_name(name))
        )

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
        lane: str = MAIN,
        sender: str | None = None,
        meta: Mapping[str, Any] | None = None,
        attachments: Sequence[Upload] = (),
        address: str | None = None,
        scope: Scope = "source",
    ) -> Receipt:
        """Queue a source's event. With a `key`, it replaces its subject's unread event.

        The same `id` again gets the first receipt. `id` and `key` belong to the source, or with
        that `scope` to the source in this conversation. Raises `QueueFull`.
        """
        limits.check_flag("initial", initial)
        limits.check_flag("deferred", deferred)
        body = content.checked(text, attachments, meta)
        if not body and not deferred:
            raise Invalid("An event needs text or an attachment.")
        if key is None and (initial or deferred):
            raise Invalid("An `initial` or `deferred` event needs a `key`.")
        if data is not None and not deferred:
            raise Invalid("Only a `deferred` event takes `data`.")
        event = self._event(conversation, lane, source, id, body, key, wake, sender, scope)
        event.initial, event.deferred, event.address = initial, deferred, self._addressed(address)
        if data is not None:
            event.data = Raw(limits.check_json("event's data", data, limits.NOTICE_DATA_BYTES))
        return await self._push(event)

    async def retract(
        self,
        conversation: str,
        source: str,
        id: str,
        key: str,
        text: str | None = None,
        *,
        wake: bool = True,
        lane: str = MAIN,
        sender: str | None = None,
        scope: Scope = "source",
    ) -> Receipt:
        """Remove a subject's unread event. If a version was read, `text` is queued as a notice."""
        if key is None:
            raise Invalid("A retraction needs a `key`.")
        event = self._event(
            conversation, lane, source, id, content.checked(text), key, wake, sender, scope
        )
        event.retract = True
        return await self._push(event)

    async def _push(self, event: Push) -> Receipt:
        named, warned = event.conversation, self._backend.warned
        receipt = await self._submit(event)
        is_astray = receipt.conversation not in (None, named)
        if is_astray and event.source not in warned and len(warned) < WARNED_SOURCES:
            warned.add(event.source)
            log.warning(_ASTRAY, event.source, named, receipt.conversation)
        return receipt

    def _event(
        self,
        conversation: str,
        lane: str,
        source: str,
        id: str,
        body: content.Content,
        key: str | None,
        wake: bool,
        sender: str | None,
        scope: Scope,
    ) -> Push:
        limits.check_choice("scope", scope, Scope)
        limits.check_flag("wake", wake)
        if key is not None and not 0 < limits.check_text("key", key) <= limits.ID_BYTES:
            raise Invalid(f"An event's key must be 1 to {limits.ID_BYTES} bytes.")
        body.trace = tracing.current()
        return Push(
            conversation_id(conversation),
            lane_name(lane),
            limits.check_id("source", source),
            limits.check_id("event id", id),
            body,
            key,
            wake=wake,
            sender=sender_name(sender),
            address=self._address,
            within=self._namespace(conversation, scope),
        )

    def _namespace(self, conversation: str, scope: Scope) -> str | None:
        """A caller who is confined can reach no id or key that is not their own."""
        if self._within and self._lanes is not None:
            return conversation + self._within
        return conversation if scope == "conversation" else self._within
