"""A person's commands. Each checks its input, then gives the core one command."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import UNSET, Raw, UnsetType

from turnlane import tracing
from turnlane.core import content, limits, policy
from turnlane.core.errors import Invalid, NotFound, NotResumable, RecoveryRequired
from turnlane.core.history.compaction import Compact, Compaction
from turnlane.core.history.erasure import Delete
from turnlane.core.history.rewinding import Rewind
from turnlane.core.jobs import ids
from turnlane.core.jobs.children import EndJob, EraseJob
from turnlane.core.jobs.parents import CancelJob
from turnlane.core.lanes import controls, conversations, sending
from turnlane.core.machine.command import GLOBAL, Command, LaneCommand, owner_of
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State, turn_id
from turnlane.core.reads import listing, views
from turnlane.core.records import MAIN
from turnlane.core.turns.questions import Answer
from turnlane.core.turns.steps import Resolve
from turnlane.core.types import Item, Message, Mode, Resolution, Status, StopQueue, Upload
from turnlane.inbox.events import EventCommands
from turnlane.inbox.reads import conversation_id, lane_name
from turnlane.inbox.submitting import sender_name

#: How long Stop waits for an attempt in a conversation that is set aside.
SET_ASIDE_STOP_S = 2.0
#: How long cancelling a job waits for its outcome to come back.
CANCEL_S = 2.0


def _message_id(value: object) -> str:
    return limits.check_id("message id", value)


class Controls(EventCommands):
    async def _act(self, command: Command[None], shown: str | None = None) -> Status:
        """Submit a command, and return the status of its conversation, or of the one `shown`."""
        await self._submit(command)
        lane = command.lane if isinstance(command, LaneCommand) else MAIN
        return await self._status(shown or command.conversation, "relevant", lane)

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
        address: str | None = None,
    ) -> Message:
        """Queue a message. Sending the same `id` again returns the first, and changes nothing.

        `deliver` is given the `address` with each reply.
        Raises `IdConflict`, `QueueFull`, `RecoveryRequired`, or `Stale` for an id that was deleted.
        """
        conversation_id(conversation)
        is_new = id is None
        id = self._backend.ids.text("m") if id is None else _message_id(id)
        if mode is not None:
            limits.check_choice("mode", mode, Mode)
        if not (body := content.checked(text, attachments, meta)):
            raise Invalid("A message needs text or an attachment.")
        body.trace = tracing.current()
        send = sending.Send(
            conversation, lane_name(lane), id, body, body.digest(), sender_name(sender)
        )
        send.mode, send.address, send.is_new = mode, self._addressed(address), is_new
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
        return await self._once_stopped(conversation, owner.lane if owner else stop.lane)

    async def _once_stopped(self, conversation: str, lane: str = MAIN) -> Status:
        status = await self._status(conversation, "relevant", lane)
        await self._end_jobs(conversation, [j.id for j in status.jobs if j.state == "cancelling"])
        return status

    async def _end_jobs(self, parent: str, jobs: list[str]) -> None:
        """The outbox would do this too, but only once a worker runs, which might start them."""
        ends = (self._backend.committer.try_once(EndJob(id, parent)) for id in jobs)
        await asyncio.gather(*ends, return_exceptions=True)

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
        """Run the lane's interrupted turn again, and its jobs'. `lane` may also be one job's id.

        Raises `NotResumable` or `RecoveryRequired`.
        """
        home = ids.home_of(conversation_id(conversation), lane := lane_name(lane))
        lane = lane if home == conversation else MAIN
        stalled = list(await self._submit(controls.Resume(home, lane)))
        while stalled:
            # What a conversation knows of its jobs may lag.
            with suppress(NotFound, NotResumable, RecoveryRequired):
                stalled += await self._backend.committer.admit(controls.Resume(stalled.pop(), MAIN))
        return await self._status(conversation, "relevant", lane)

    async def release(self, conversation: str, *, lane: str = MAIN) -> Status:
        """Queue the held messages again, and end the pause. Raises `RecoveryRequired`."""
        return await self._act(controls.Release(conversation_id(conversation), lane_name(lane)))

    async def dismiss(self, conversation: str, *, lane: str = MAIN) -> Status:
        """Close the lane's interrupted or failed turn, so that it no longer needs a person.

        Held messages stay held. Raises `RecoveryRequired`.
        """
        return await self._act(controls.Dismiss(conversation_id(conversation), lane_name(lane)))

    async def resolve(
        self, conversation: str, step: str, outcome: Resolution, *, result: Any = None
    ) -> Status:
        """Say what became of an uncertain step. That starts nothing. Raises `Stale`."""
        limits.check_id("step id", step)
        limits.check_choice("outcome", outcome, Resolution)
        raw = Raw(limits.check_json("result", result, limits.RESULT_BYTES))
        home = ids.home_of(conversation_id(conversation), step)
        return await self._act(Resolve(home, step, outcome, raw), conversation)

    async def answer(
        self, conversation: str, question: str, answer: str, *, by: str | None = None
    ) -> Status:
        """Answer an open question, the conversation's or a job's. The turn records `by`.

        Raises `Stale` if it is closed, and `Invalid` for what is not an option.
        """
        limits.check_id("question id", question)
        limits.check_text("answer", answer)
        home = ids.home_of(conversation_id(conversation), question)
        command = Answer(home, question, answer, sender_name(by), self._is_operator)
        return await self._act(command, conversation)

    async def cancel_job(self, conversation: str, id: str) -> Status:
        """End a job, and the jobs that it has started. One that has ended stays as it is."""
        limits.check_id("job's id", id)
        if ids.home_of(conversation_id(conversation), id) != id or id == conversation:
            raise NotFound(f"There is no job {id!r} in {conversation!r}. Check its status.")
        try:
            await self._submit(CancelJob(conversation, id))
        except NotFound:
            await self._submit(EndJob(id))  # it is a job's job
        else:
            await self._end_jobs(conversation, [id])
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_S):
                await self._until_job_ended(conversation, id)
        return await self._status(conversation, "relevant")

    async def _until_job_ended(self, conversation: str, id: str) -> None:
        def is_open(state: State) -> bool:
            return any(job.id == id for job in views.open_jobs(state))

        while not self._backend.feed.ended:
            with self._backend.feed.waiting(conversation, id) as changed:
                if not await self._read(conversation, is_open):
                    return
                await changed.wait()

    async def reset(self, conversation: str) -> Status:
        """Have `history()` start afresh. Nothing is erased."""
        return await self._act(conversations.Reset(conversation_id(conversation)))

    async def compact(self, conversation: str, summary: str, through: int) -> Item:
        """Have `summary` stand for the history up to the position `through`. Nothing is erased.

        Raises `Stale` if a reset, a rewind or a further summary has overtaken it.
        """
        compaction = Compaction.checked(summary, through)
        await self._backend.reader.read_in_parts(conversation_id(conversation), compaction.survey)
        return await self._submit(Compact(conversation, compaction))

    async def rewind(
        self,
        conversation: str,
        turn: str,
        *,
        again: bool = False,
        text: str | None = None,
        id: str | None = None,
    ) -> Status:
        """Take a turn, and all that came later, out of the agent's history. Nothing is erased.

        With `again` the turn's messages are sent anew, or with `text` that in their place. The
        same `id` again changes nothing. Raises `Busy` while a turn is not over, or `Stale`.
        """
        return await self._rewind(conversation, turn, again, text, id)

    async def _rewind(
        self,
        conversation: str,
        turn: str,
        again: bool,
        text: str | None,
        id: str | None,
        edited: str | None = None,
    ) -> Status:
        limits.check_id("turn id", turn)
        limits.check_flag("again", again)
        if id is not None:
            limits.check_id("id", id)
        edit = None if text is None else content.checked(text)
        again = again or edit is not None
        rewind = Rewind(conversation_id(conversation), turn, again, edit, id, self._lanes, edited)
        rewind.trace = tracing.current()
        return await self._status(conversation, "relevant", await self._submit(rewind))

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
        """End the conversation's attempts and deliveries, and erase it with its timers and jobs.

        It is hidden at once, and this returns when it has been erased. A command that is sent to
        it meanwhile waits for that, and then finds it new.
        """
        generation = await self._submit(Delete(conversation_id(conversation)))
        if not ids.is_job(conversation):
            await self._erase_jobs(ids.stem(conversation) + ids.MARK, generation)

    async def _erase_jobs(self, prefix: str, generation: int) -> None:
        """The outbox would do this too, but not before the caller is answered."""
        after = prefix
        while page := await self._read(GLOBAL, partial(listing.ids_after, prefix, after)):
            jobs = [EraseJob(id, generation) for id in page if ids.is_job(id)]
            await asyncio.gather(*map(self._backend.committer.try_once, jobs))
            after = page[-1]
