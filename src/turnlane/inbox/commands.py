"""The inbox's commands. Each checks its input, then gives the core one command."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import UNSET, Raw, UnsetType

from turnlane.core import content, limits, policy
from turnlane.core.errors import Invalid
from turnlane.core.events.push import Push
from turnlane.core.history.erasure import Delete
from turnlane.core.lanes import controls, conversations, sending
from turnlane.core.machine.command import Command, LaneCommand, owner_of
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State, turn_id
from turnlane.core.records import MAIN, Address
from turnlane.core.turns.questions import Answer
from turnlane.core.turns.steps import Resolve
from turnlane.core.types import Message, Mode, Receipt, Resolution, Status, StopQueue, Upload
from turnlane.inbox.backend import Backend
from turnlane.inbox.reads import Reads, conversation_id, lane_name

T = TypeVar("T")

#: How long Stop waits for an attempt in a conversation that is set aside.
SET_ASIDE_STOP_S = 2.0


def _message_id(value: object) -> str:
    return limits.check_id("message id", value)


def _sender(value: str | None) -> str | None:
    if value is not None:
        limits.check_text("sender", value, limits.LABEL_BYTES)
    return value


class Commands(Reads):
    """A command returns once it is durable. One that is refused has had no effect at all.

    Any of them may raise `Invalid`, `TooLarge`, `ShuttingDown`, or `StoreUnavailable`, after
    which it may or may not have happened.
    """

    def __init__(
        self,
        backend: Backend | None = None,
        address: Address | None = None,
        wrap: Callable[[Command[Any]], Command[Any]] | None = None,
    ) -> None:
        self._opened, self._address, self._wrap = backend, address, wrap

    def _submit(self, command: Command[T]) -> "asyncio.Future[T]":
        return self._backend.committer.admit(self._wrap(command) if self._wrap else command)

    async def _act(self, command: Command[None]) -> Status:
        await self._submit(command)
        lane = command.lane if isinstance(command, LaneCommand) else MAIN
        return await self._status(command.conversation, "relevant", lane)

    async def send(
        self,
        conversation: str,
        text: str | None = None,
        *,
        id: str | None = None,
        sender: str | None = None,
        lane: str = MAIN,
        mode: Mode | None = None,
        attachments: Sequence[Upload] = (),
        meta: Mapping[str, Any] | None = None,
    ) -> Message:
        """Queue a message. Sending the same `id` again returns the first, and changes nothing.

        Raises `IdConflict`, `QueueFull`, `RecoveryRequired`, or `Stale` for an id that was deleted.
        """
        conversation_id(conversation)
        is_new = id is None
        id = self._backend.ids.text("m") if id is None else _message_id(id)
        if mode is not None:
            limits.check_choice("mode", mode, Mode)
        if not (body := content.checked(text, attachments, meta)):
            raise Invalid("A message needs text or an attachment.")
        send = sending.Send(conversation, lane_name(lane), id, body, body.digest(), _sender(sender))
        send.mode, send.address, send.is_new = mode, self._address, is_new
        return await self._submit(send)

    async def edit(
        self,
        conversation: str,
        id: str,
        text: str | None = None,
        *,
        before: str | UnsetType | None = UNSET,
    ) -> Message:
        """Change an unread message's text, its place, or both. Raises `AlreadyRead` or `Stale`."""
        edit = sending.Edit(conversation_id(conversation), _message_id(id))
        edit.content = None if text is None else content.checked(text)
        if before is not UNSET:
            edit.move, edit.before = True, None if before is None else _message_id(before)
        return await self._submit(edit)

    async def move(self, conversation: str, id: str, before: str | None = None) -> Message:
        """Put an unread message before another, or last. Raises `AlreadyRead` or `Stale`."""
        return await self.edit(conversation, id, before=before)

    async def withdraw(self, conversation: str, id: str) -> Message:
        """Take an unread message back, and return it with its text. Raises `AlreadyRead`."""
        return await self._submit(sending.Withdraw(conversation_id(conversation), _message_id(id)))

    async def send_now(self, conversation: str, id: str) -> Message:
        """Run one unread message next, alone. What is running gives way.

        Raises `AlreadyRead`, `Stale` or `RecoveryRequired`.
        """
        return await self._submit(sending.SendNow(conversation_id(conversation), _message_id(id)))

    async def stop(
        self,
        conversation: str,
        *,
        lane: str = MAIN,
        turn: str | None = None,
        queue: StopQueue = "hold",
    ) -> Status:
        """End what the lane is running, and return once it has ended.

        With `turn`, it does nothing once a later turn has read a message.
        """
        limits.check_choice("queue", queue, StopQueue)
        if turn is not None:
            limits.check_id("turn id", turn)
        stop = controls.Stop(conversation_id(conversation), lane_name(lane), turn, queue)
        if owner := await self._submit(stop):
            await self._until_ended(owner)
        return await self._status(conversation, "relevant", owner.lane if owner else stop.lane)

    async def _until_ended(self, owner: Owner) -> None:
        def look(state: State) -> tuple[bool, bool]:
            lane = state.lane(owner.lane)
            is_live = lane.live is not None and not lane.live.erased and owner_of(lane) == owner
            return is_live, state.is_set_aside

        backend, deadline = self._backend, None
        with suppress(TimeoutError):
            while True:
                with backend.feed.waiting(owner.conversation, turn_id(owner.turn)) as changed:
                    is_live, is_set_aside = await backend.reader.read(owner.conversation, look)
                    if not is_live or backend.feed.ended:
                        return
                    if is_set_aside:
                        # It has been told to end, but its end may not be storable.
                        deadline = deadline or backend.loop.time() + SET_ASIDE_STOP_S
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()

    async def resume(self, conversation: str, *, lane: str = MAIN) -> Status:
        """Run an interrupted turn again. Raises `NotResumable` or `RecoveryRequired`."""
        return await self._act(controls.Resume(conversation_id(conversation), lane_name(lane)))

    async def release(self, conversation: str, *, lane: str = MAIN) -> Status:
        """Queue the held messages again, and end the pause. Raises `RecoveryRequired`."""
        return await self._act(controls.Release(conversation_id(conversation), lane_name(lane)))

    async def resolve(
        self, conversation: str, step: str, outcome: Resolution, *, result: Any = None
    ) -> Status:
        """Say what became of an uncertain step. That starts nothing. Raises `Stale`."""
        limits.check_id("step id", step)
        limits.check_choice("outcome", outcome, Resolution)
        raw = Raw(limits.check_json("result", result, limits.RESULT_BYTES))
        return await self._act(Resolve(conversation_id(conversation), step, outcome, raw))

    async def answer(self, conversation: str, question: str, answer: str) -> Status:
        """Answer an open question. Raises `Stale` if it is closed, `Invalid` if not an option."""
        limits.check_id("question id", question)
        limits.check_text("answer", answer)
        return await self._act(Answer(conversation_id(conversation), question, answer))

    async def reset(self, conversation: str) -> Status:
        """Have `history()` start afresh. Nothing is erased."""
        return await self._act(conversations.Reset(conversation_id(conversation)))

    async def set_policy(
        self,
        conversation: str,
        *,
        preset: policy.Preset | None = None,
        **fields: Any,
    ) -> Status:
        """Override fields of the conversation's policy. A `preset` first clears its overrides."""
        base = policy.preset_rules("unattended" if preset is None else preset)
        checked = policy.overridden(base, fields)
        overrides = {name: getattr(checked, name) for name in fields}
        command = conversations.SetPolicy(conversation_id(conversation), preset, overrides)
        return await self._act(command)

    async def delete(self, conversation: str) -> None:
        """End the conversation's attempts and deliveries, and erase its content.

        It is hidden at once, and this returns when it has been erased. A command that is sent to
        it meanwhile waits for that, and then finds it new.
        """
        await self._submit(Delete(conversation_id(conversation)))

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
    ) -> Receipt:
        """Queue a source's event. With a `key`, it replaces its subject's unread event.

        The same `id` again gets the first receipt. Raises `QueueFull`.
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
        event = self._event(conversation, lane, source, id, body, key, wake, sender)
        event.initial, event.deferred = initial, deferred
        if data is not None:
            event.data = Raw(limits.check_json("event's data", data, limits.NOTICE_DATA_BYTES))
        return await self._submit(event)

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
    ) -> Receipt:
        """Remove a subject's unread event. If a version was read, `text` is queued as a notice."""
        if key is None:
            raise Invalid("A retraction needs a `key`.")
        event = self._event(
            conversation, lane, source, id, content.checked(text), key, wake, sender
        )
        event.retract = True
        return await self._submit(event)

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
    ) -> Push:
        limits.check_flag("wake", wake)
        if key is not None and not 0 < limits.check_text("key", key) <= limits.ID_BYTES:
            raise Invalid(f"An event's key must be 1 to {limits.ID_BYTES} bytes.")
        return Push(
            conversation_id(conversation),
            lane_name(lane),
            limits.check_id("source", source),
            limits.check_id("event id", id),
            body,
            key,
            wake=wake,
            sender=_sender(sender),
            address=self._address,
        )
