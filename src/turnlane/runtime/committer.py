"""The one path that changes state: gather, load, decide, write, commit, and only then answer."""

import asyncio
import logging
import time
from collections import deque
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from turnlane.core.errors import Invalid, ShuttingDown, StoreUnavailable, TurnlaneError
from turnlane.core.lanes.conversations import ReadSeq
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.machine.command import GLOBAL, Command
from turnlane.core.machine.state import Host, Snapshot
from turnlane.core.machine.tables import Conflict, Table
from turnlane.core.policy import backoff
from turnlane.runtime.tally import Tally
from turnlane.store.contract import Store, Writing

log = logging.getLogger("turnlane")
T = TypeVar("T")

BATCH_COMMANDS = 512
CONFLICT_TRIES = 4


class Stage(Protocol):
    """The rest of the runtime, as the committer sees it."""

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        """Find what is due, before anything is loaded."""

    def choose(self, batch: Batch) -> None:
        """Add the commands that start it, now that the waiting ones are decided."""

    def hint(self, batch: Batch) -> bytes | None:
        """What other workers should hear of this commit."""

    def committed(self, batch: Batch, scheduled: bool) -> None:
        """Run the effects."""

    def failed(self) -> None:
        """A commit failed, and may have happened all the same."""


class _Waiting(Struct):
    command: Command[Any]
    answer: "asyncio.Future[Any]"
    #: The engine's own commands are kept and tried again; a caller's are refused.
    kept: bool


class Committer:
    """Commits whatever is waiting as one batch. Nothing sleeps to fill it."""

    def __init__(self, store: Store, host: Host) -> None:
        self._store, self._host = store, host
        self.is_admitting = False
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Waiting] = deque()
        self._kept: list[_Waiting] = []
        self._taken: list[_Waiting] = []
        self._idle: asyncio.Future[None] | None = None
        self._woken = self._closed = False
        self._failures = self._singly = 0
        self._backing_off: asyncio.TimerHandle | None = None
        self.tally = Tally()

    @property
    def healthy(self) -> bool:
        return not self._failures and not self._closed

    def admit(self, command: Command[T]) -> "asyncio.Future[T]":
        """As `try_once`, for a caller's command. Raises `ShuttingDown`."""
        if not self.is_admitting:
            raise ShuttingDown("The inbox is shutting down. Try again once it is back.")
        return self._enqueue(command, kept=False)

    def try_once(self, command: Command[T]) -> "asyncio.Future[T]":
        """Queue a command, which is refused if the store fails. They are decided in this order."""
        return self._enqueue(command, kept=False)

    def keep_trying(self, command: Command[T]) -> "asyncio.Future[T]":
        """Queue a command that is safe to repeat, and retry it until the store has taken it."""
        return self._enqueue(command, kept=True)

    def flush(self) -> "asyncio.Future[int]":
        """Done once all of the engine's own commands so far have been stored."""
        return self.keep_trying(ReadSeq(GLOBAL))

    async def try_beside_batch(self, command: Command[T]) -> T:
        """Commit a command with no effects at once, beside the batch. Only on a shared store."""
        batch = Batch(Snapshot(self._host))
        decision = batch.add(command)
        async with self._store.write() as transaction:
            await transaction.lock([command.conversation])
            batch.snapshot.now = transaction.now
            await _decide(transaction, batch)
            if decision.error:
                raise decision.error
            await transaction.commit(batch.writes())
        self._failures = 0
        self.try_now()
        result: T = decision.result
        return result

    def _enqueue(self, command: Command[T], *, kept: bool) -> "asyncio.Future[T]":
        waiting = _Waiting(command, self._loop.create_future(), kept)
        if self._closed:
            _refuse(waiting, _closed_error())
        elif kept and self._backing_off:
            self._kept.append(waiting)
        else:
            self._queue.append(waiting)
            self._rouse()
        return waiting.answer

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
            self._queue.extendleft(reversed(self._kept))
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
                if self._queue or (self._woken and not self._backing_off):
                    self._woken = False
                    self._taken = self._take()
                    await self._commit(self._taken, schedule=not self._backing_off)
                    self._taken = []
                    # Those just answered run first, so their next commands share a batch.
                    await asyncio.sleep(0)
                else:
                    self._idle = self._loop.create_future()
                    await self._idle
        finally:
            self._closed = True
            if self._backing_off:
                self._backing_off.cancel()
            for waiting in self._taken:
                _refuse(waiting, StoreUnavailable("The inbox closed during this commit."))
            for waiting in (*self._kept, *self._queue):
                _refuse(waiting, _closed_error())

    def _take(self) -> list[_Waiting]:
        queue = self._queue
        taken: list[_Waiting] = []
        if queue and (self._singly or queue[0].command.alone):
            self._singly = max(self._singly - 1, 0)
            return [queue.popleft()]
        while queue and len(taken) < BATCH_COMMANDS and not queue[0].command.alone:
            taken.append(queue.popleft())
        return taken

    async def _commit(self, taken: list[_Waiting], *, schedule: bool, tries: int = 1) -> None:
        if taken and taken[0].command.alone and schedule:
            schedule, self._woken = False, True
        try:
            batch, decisions, wrote = await self._transact(taken, schedule)
        except StoreUnavailable as error:
            self._fail(taken, error)
        except Exception as error:
            await self._commit_singly(taken, error, schedule, tries)
        else:
            if wrote:
                self._failures = 0
                self.try_now()
            self._stage.committed(batch, schedule)
            for waiting, decision in zip(taken, decisions, strict=True):
                _answer(waiting, decision)

    async def _commit_singly(
        self, taken: list[_Waiting], error: Exception, scheduled: bool, tries: int
    ) -> None:
        """The batch failed on its data, so find the command at fault and fail it alone."""
        if not isinstance(error, Conflict):
            log.error("A batch could not be committed", exc_info=error)
        if len(taken) > 1:
            self._queue.extendleft(reversed(taken))
            self._singly, self._woken = len(taken), True
        elif tries < CONFLICT_TRIES:
            self._woken = bool(taken)
            await self._commit(taken, schedule=scheduled and not taken, tries=tries + 1)
        elif taken and not isinstance(error, Conflict):
            # Keeping it would only fail it for ever, and hold up all that is behind it.
            _refuse(taken[0], Invalid(f"This cannot be stored: {error}."))
        else:
            self._fail(taken, StoreUnavailable(f"The store refused this: {error}. Try again."))

    async def _transact(
        self, taken: list[_Waiting], schedule: bool
    ) -> tuple[Batch, list[Decision], bool]:
        began = time.perf_counter()
        batch = Batch(snapshot := Snapshot(self._host))
        commands = [waiting.command for waiting in taken]
        async with self._store.write() as transaction:
            await self._route(transaction, snapshot, commands)
            await transaction.lock({command.conversation for command in commands})
            snapshot.now = transaction.now
            decisions = [batch.add(command) for command in commands]
            if schedule:
                await self._stage.gather(transaction, batch)
            await _decide(transaction, batch)
            if schedule:
                self._stage.choose(batch)
                await _decide(transaction, batch)
            if writes := batch.writes():
                await transaction.commit(writes, self._stage.hint(batch))
                updates = [update for state in batch.changed() for update in state.updates]
                self.tally.committed(time.perf_counter() - began, updates)
        return batch, decisions, bool(writes)

    async def _route(
        self, transaction: Writing, snapshot: Snapshot, commands: list[Command[Any]]
    ) -> None:
        """Find the conversation of each command that a stored route decides."""
        routed = [(command, need) for command in commands if (need := command.finder())]
        if routed:
            needs = [need for _, need in routed]
            docs = await transaction.load(needs)
            for (command, (table, _)), doc in zip(routed, docs, strict=True):
                command.found(table.decode(doc) if doc and isinstance(table, Table) else None)
            if not self._store.shared:
                snapshot.supply(needs, docs)

    def _fail(self, taken: list[_Waiting], error: StoreUnavailable) -> None:
        self.tally.failed()
        if not self._backing_off:
            self._failures += 1
            delay = backoff(self._failures)
            self._backing_off = self._loop.call_later(delay, self.try_now)
            log.warning("%s Trying again in %g s.", error, delay)
        self._kept += [waiting for waiting in (*taken, *self._queue) if waiting.kept]
        self._queue = deque(waiting for waiting in self._queue if not waiting.kept)
        for waiting in taken:
            if not waiting.kept:
                _refuse(waiting, StoreUnavailable(str(error)))
        self._stage.failed()


async def _decide(transaction: Writing, batch: Batch) -> None:
    while needs := batch.advance():
        batch.snapshot.supply(needs, await transaction.load(needs))


def _answer(waiting: _Waiting, decision: Decision) -> None:
    if decision.error is None:
        if not waiting.answer.done():
            waiting.answer.set_result(decision.result)
        return
    if not isinstance(decision.error, TurnlaneError):
        log.error("%s failed", type(waiting.command).__name__, exc_info=decision.error)
    _refuse(waiting, decision.error)


def _refuse(waiting: _Waiting, error: Exception) -> None:
    if not waiting.answer.done():
        waiting.answer.set_exception(error)
        waiting.answer.exception()  # nobody need await an answer, so asyncio must not warn of it


def _closed_error() -> ShuttingDown:
    return ShuttingDown("The inbox has shut down. Try again once it is back.")
