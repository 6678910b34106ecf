"""The one path that changes state: it batches what is waiting, commits it, and only then answers.

A failure is either the store's, and then everything backs off, or one command's. That command is
found by halving its batch, and only its own conversation waits.
"""

import asyncio
import logging
import time
from collections import deque
from typing import Any, Protocol, TypeVar

from turnlane.core.errors import (
    ConversationFault,
    NewerFormat,
    ShuttingDown,
    Stale,
    StoreUnavailable,
)
from turnlane.core.lanes.bulk import FinishBulkWork
from turnlane.core.limits import KIB
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.machine.command import Command, is_conversation
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import Host, Snapshot
from turnlane.core.machine.tables import Conflict, DoesNotFit
from turnlane.core.policy import backoff
from turnlane.core.workers.troubles import SetAside
from turnlane.runtime.queue import LARGE_BYTES, CommandQueue, Persistence, Waiting, goes_alone
from turnlane.runtime.shelf import Shelf, owner_of
from turnlane.runtime.tally import Tally
from turnlane.runtime.tasks import described
from turnlane.runtime.transaction import Hinter, Planner, transact
from turnlane.store.contract import Store

log = logging.getLogger("turnlane")
T = TypeVar("T")

CONFLICT_TRIES = 4
#: If a caller's command no larger than this does not fit, the disk is full for everyone.
SMALL_BYTES = 16 * KIB


class Stage(Planner, Hinter, Protocol):
    """The rest of the runtime, as the committer sees it."""

    def committed(self, batch: Batch, scheduled: bool) -> None:
        """Run the effects."""

    def failed(self) -> None:
        """A commit failed, and may have happened all the same."""

    def faulted(self, conversation: str, error: Exception, *, was_chosen: bool) -> None:
        """One of the conversation's commands could not be decided or written."""

    def shelved(self, owner: Owner, answer: "asyncio.Future[Any]") -> None:
        """An attempt's command waits for its conversation to heal."""

    def superseded(self) -> None:
        """The store has a newer format, so nothing more will be written."""


class Committer:
    """Commits whatever is waiting as one batch. Nothing sleeps to fill it."""

    def __init__(self, store: Store, host: Host) -> None:
        self._store, self._host = store, host
        self._loop = asyncio.get_running_loop()
        self._queue, self._shelf = CommandQueue(), Shelf()
        #: What waits for the end of an outage, and the parts of a batch that failed on its data.
        self._kept: list[Waiting] = []
        self._halves: deque[list[Waiting]] = deque()
        self._taken: list[Waiting] = []
        self._idle: asyncio.Future[None] | None = None
        self._woken = self._closed = False
        self._failures = 0
        self._backing_off: asyncio.TimerHandle | None = None
        self._flushes: list[asyncio.Future[None]] = []
        self.is_admitting = False
        #: An inbox must be able to open on a full disk, or nothing could be deleted from it.
        self.is_opening = True
        self.newer_format: NewerFormat | None = None
        self.tally = Tally()

    @property
    def healthy(self) -> bool:
        return not self._failures and not self._closed

    # Submitting

    def admit(self, command: Command[T]) -> "asyncio.Future[T]":
        """As `try_once`, for a caller's command. Raises `ShuttingDown`."""
        if not self.is_admitting:
            self.must_be_admitting()
        return self._enqueue(command, "once")

    def must_be_admitting(self) -> None:
        if self.newer_format:
            raise self._closed_error()
        if not self.is_admitting:
            raise ShuttingDown("The inbox is shutting down. Try again once it is back.")

    def try_once(self, command: Command[T]) -> "asyncio.Future[T]":
        """Queue a command, which is refused if it cannot be stored."""
        return self._enqueue(command, "once")

    def keep_trying(self, command: Command[T]) -> "asyncio.Future[T]":
        """Queue a command that is safe to repeat, and retry it until the store has taken it."""
        return self._enqueue(command, "kept")

    def try_or_shelve(self, command: Command[Any]) -> "asyncio.Future[Any]":
        """For work across conversations: it fails in an outage, but waits for no faulty one."""
        return self._enqueue(command, "shelved")

    async def try_beside_batch(self, command: Command[T]) -> T:
        """On a shared store, commit a command that has no effects in a transaction of its own."""
        batch = Batch(Snapshot(self._host))
        try:
            await transact(self._store, batch, [command])
        except NewerFormat as error:
            self._give_up(error)
            raise
        except DoesNotFit as error:
            raise _no_room(error) from None
        (decision,) = batch.decisions
        if decision.error:
            raise decision.error
        self._failures = 0
        self.try_now()
        result: T = decision.result
        return result

    def _enqueue(self, command: Command[T], persistence: Persistence) -> "asyncio.Future[T]":
        waiting = self._queue.make(command, persistence)
        if self._closed:
            waiting.refuse(self._closed_error())
        elif persistence == "kept" and self._backing_off:
            self._kept.append(waiting)
        else:
            self._queue.append(waiting)
            self._rouse()
        return waiting.answer

    def flush(self) -> "asyncio.Future[None]":
        """Done once no command is left to store, apart from those that are shelved."""
        self._flushes.append(flushed := self._loop.create_future())
        if self._closed:
            flushed.set_result(None)
        self._rouse()
        return flushed

    def retry_shelved(self, conversation: str) -> None:
        self._queue.put_back(self._shelf.remove(conversation))
        self._rouse()

    def retry_all_shelved(self) -> bool:
        """False if nothing is shelved."""
        self._queue.put_back(shelved := self._shelf.remove_all())
        self._rouse()
        return bool(shelved)

    def drop_shelved(self, owner: Owner | None = None) -> None:
        """Refuse what is shelved for an attempt that has ended, or with none the whole shelf."""
        if self._shelf:
            shelved = (
                self._shelf.remove(owner.conversation, owner) if owner else self._shelf.remove_all()
            )
            for waiting in shelved:
                waiting.refuse(Stale("The attempt ended before this could be stored."))

    # Running

    def wake(self) -> None:
        """Run a batch even if no command waits, because something may be due."""
        self._woken = True
        self._rouse()

    def _rouse(self) -> None:
        if self._idle and not self._idle.done():
            self._idle.set_result(None)

    def try_now(self) -> None:
        """Stop backing off."""
        if self._backing_off:
            self._backing_off.cancel()
            self._backing_off = None
            self._queue.put_back(self._kept)
            self._kept = []
            self.wake()

    def close(self) -> None:
        """Have `run` return after the batch in hand."""
        self._closed = True
        self._rouse()

    async def run(self, stage: Stage) -> None:
        self._stage = stage
        try:
            while not self._closed:
                if self._queue or self._halves or (self._woken and not self._backing_off):
                    await self._commit_next()
                    # Those just answered run first, so their next commands share a batch.
                    await asyncio.sleep(0)
                else:
                    if not self._kept:
                        self._answer_flushes()
                    self._idle = self._loop.create_future()
                    await self._idle
        finally:
            self._closed = True
            if self._backing_off:
                self._backing_off.cancel()
            for waiting in self._taken:
                waiting.refuse(StoreUnavailable("The inbox closed during this commit."))
            left = [*self._kept, *self._queue.remove(), *self._shelf.remove_all()]
            for waiting in (*left, *(waiting for half in self._halves for waiting in half)):
                waiting.refuse(self._closed_error(waiting))
            self._answer_flushes()

    def _answer_flushes(self) -> None:
        while self._flushes:
            if not (flushed := self._flushes.pop()).done():
                flushed.set_result(None)

    async def _commit_next(self) -> None:
        is_half = bool(self._halves)
        taken = self._halves.popleft() if is_half else self._queue.take()
        if is_half or self._shelf:
            taken = [waiting for waiting in taken if self._may_go(waiting, is_half)]
        apart = is_half or bool(taken and goes_alone(taken[0]))
        self._woken, self._taken = apart, taken
        schedule = not (apart or self._backing_off)
        try:
            if taken or schedule:
                await self._commit(taken, schedule)
        except Exception as error:
            # A fault in running the effects. They are found again as after a lost answer.
            log.error("A commit's effects failed", exc_info=error)
            self._fail(
                [w for w in taken if not w.answer.done()], StoreUnavailable(described(error))
            )
        self._taken = []

    def _may_go(self, waiting: Waiting, is_half: bool) -> bool:
        """Otherwise it is put behind the earlier command that it must follow."""
        if is_half and self._queue.is_behind(waiting):
            self._queue.divert(waiting)
            return False
        if self._shelf.must_follow(waiting):
            self._shelve(waiting, ConversationFault("Too much waits for it to heal."))
            return False
        return True

    async def _commit(self, taken: list[Waiting], schedule: bool, tries: int = 1) -> None:
        began, batch = time.perf_counter(), Batch(Snapshot(self._host))
        commands, planner = [w.command for w in taken], self._stage if schedule else None
        try:
            wrote = await transact(
                self._store, batch, commands, planner, self._stage, may_use_reserve=self.is_opening
            )
        except NewerFormat as error:
            self._give_up(error)
            for waiting in taken:
                waiting.refuse(self._closed_error())
        except StoreUnavailable as error:
            if isinstance(error, ConversationFault):
                await self._find_culprit(taken, batch, error, tries)
            else:
                self._fail(taken, error)
        except Exception as error:
            await self._find_culprit(taken, batch, error, tries)
        else:
            if wrote:
                self.tally.committed(time.perf_counter() - began, batch)
                self._failures = 0
                self.try_now()
            self._stage.committed(batch, schedule)
            self._answer(taken, batch)

    def _answer(self, taken: list[Waiting], batch: Batch) -> None:
        for waiting, decision in zip(taken, batch.decisions, strict=False):
            if waiting.persistence == "chosen":
                self._follow_up(decision)
            elif decision.postponed:
                self._queue.divert(waiting)
            elif decision.error is None and decision.left_bulk_work:
                self._answer_later(waiting, decision)
            elif decision.error is None:
                waiting.resolve(decision.result)
            elif decision.is_fault:
                self._blame(waiting, decision.error)
            else:
                waiting.refuse(decision.error)
        for decision in batch.decisions[len(taken) :]:
            self._follow_up(decision)

    def _follow_up(self, chosen: Decision) -> None:
        if chosen.error and chosen.is_fault:
            self._stage.faulted(chosen.command.conversation, chosen.error, was_chosen=True)
        elif chosen.left_bulk_work:
            self.keep_trying(FinishBulkWork(chosen.command.conversation))

    def _answer_later(self, waiting: Waiting, decision: Decision) -> None:
        """Answer once the bulk work that the command has left is done."""
        # The work goes on even if its caller is refused part-way, as in an outage.
        conversation = waiting.command.conversation
        self.keep_trying(FinishBulkWork(conversation))
        if decision.minimal:
            waiting.resolve(decision.result)
        else:
            waiting.command, waiting.size = FinishBulkWork(conversation, decision.result), 0
            self._queue.divert(waiting)

    # Failing

    async def _find_culprit(
        self, taken: list[Waiting], batch: Batch, error: Exception, tries: int
    ) -> None:
        """Nothing was written, because of some command's data or size."""
        chosen = [self._queue.make(command, "chosen") for command in batch.beyond(len(taken))]
        suspects, self._woken = taken + chosen, True
        if len(suspects) > 1:
            middle = len(suspects) // 2
            self._halves.extendleft([suspects[middle:], suspects[:middle]])
        elif isinstance(error, Conflict) and suspects and tries < CONFLICT_TRIES:
            await self._commit(suspects, False, tries + 1)
        elif isinstance(error, DoesNotFit):
            self._lacks_room(suspects, _no_room(error))
        elif suspects and not isinstance(suspects[0].command, SetAside):
            self._blame(suspects[0], error)
        else:
            log.error("A batch could not be committed", exc_info=error)
            self._fail(suspects, StoreUnavailable(f"The store refused this: {described(error)}."))

    def _lacks_room(self, alone: list[Waiting], error: StoreUnavailable) -> None:
        """The engine's command is shelved. If the disk is full, setting it aside fails in turn."""
        waiting = alone[0] if alone else None
        if waiting and waiting.persistence == "once" and waiting.size > SMALL_BYTES:
            self.tally.failed()
            waiting.refuse(error)
        elif waiting and waiting.persistence in ("kept", "chosen") and _has_conversation(waiting):
            self._blame(waiting, ConversationFault(str(error)))
        else:
            self._fail(alone, error)

    def _blame(self, waiting: Waiting, error: Exception) -> None:
        """Set the command's conversation aside, and shelve the command or refuse it."""
        if not _has_conversation(waiting):
            log.error("%s failed", type(waiting.command).__name__, exc_info=error)
            waiting.refuse(_fault(error))
            return
        was_chosen = waiting.persistence == "chosen"
        self._stage.faulted(waiting.command.conversation, error, was_chosen=was_chosen)
        if waiting.persistence in ("once", "chosen"):
            waiting.refuse(_fault(error))
        else:
            self._shelve(waiting, _fault(error))

    def _shelve(self, waiting: Waiting, error: ConversationFault) -> None:
        if not self._shelf.has_room_for(waiting):
            waiting.refuse(error)
            return
        self._shelf.add(waiting)
        if waiting.persistence == "shelved":
            waiting.resolve(None)
            waiting.persistence = "kept"
        elif owner := owner_of(waiting):
            self._stage.shelved(owner, waiting.answer)

    def _fail(self, taken: list[Waiting], error: StoreUnavailable) -> None:
        """The store has failed. Callers are refused, and the engine's commands wait for it."""
        self.tally.failed()
        if not self._backing_off:
            self._failures += 1
            delay = backoff(self._failures)
            self._backing_off = self._loop.call_later(delay, self.try_now)
            log.warning("%s Trying again in %g s.", error, delay)
        halves, self._halves = self._halves, deque()
        for waiting in (*taken, *(waiting for half in halves for waiting in half)):
            if (
                waiting.size > LARGE_BYTES
                and waiting.persistence == "kept"
                and _has_conversation(waiting)
                and self._shelf.has_room_for(waiting)
            ):
                # Its size may be the cause. At the head of the queue it would then stop all.
                self._blame(waiting, ConversationFault(str(error)))
            elif waiting.persistence == "kept":
                self._kept.append(waiting)
            else:
                waiting.refuse(StoreUnavailable(str(error)))
        self._kept += self._queue.remove("kept")
        self._stage.failed()

    def _give_up(self, error: NewerFormat) -> None:
        if self.newer_format is None:
            self.newer_format, self.is_admitting = error, False
            log.error("%s This process writes nothing more.", error)
            self.close()
            self._stage.superseded()

    def _closed_error(self, waiting: Waiting | None = None) -> Exception:
        if self.newer_format:
            return NewerFormat(str(self.newer_format))
        if waiting and isinstance(waiting.command, FinishBulkWork):
            return StoreUnavailable("The inbox closed part-way. Its next start finishes this.")
        return ShuttingDown("The inbox has shut down. Try again once it is back.")


def _has_conversation(waiting: Waiting) -> bool:
    """Whether a failure of it can be kept to one conversation."""
    return is_conversation(waiting.command.conversation) and not isinstance(
        waiting.command, SetAside
    )


def _fault(error: Exception) -> ConversationFault:
    cause = str(error) if isinstance(error, ConversationFault) else f"{described(error)}."
    return ConversationFault(cause)


def _no_room(error: DoesNotFit) -> StoreUnavailable:
    return StoreUnavailable(
        f"The store has no room for this: {error}. Free some space or delete a conversation, then "
        "try again; a send with an id is safe to repeat."
    )
