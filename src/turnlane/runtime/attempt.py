"""One run of the agent function: its task, its slot, its timeout and its grace period."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from turnlane.core import limits
from turnlane.core.errors import NewerFormat, RetryLater, ShuttingDown, Stale
from turnlane.core.machine.command import Command
from turnlane.core.machine.effects import Launch
from turnlane.core.machine.state import turn_id
from turnlane.core.records import Lane
from turnlane.core.turns.ending import Completed, Finish, Interrupted
from turnlane.core.turns.running import Cut
from turnlane.core.types import Cause, Usage
from turnlane.runtime import outcomes
from turnlane.runtime.committer import Committer
from turnlane.runtime.feed import Feed
from turnlane.runtime.provisional import Provisional
from turnlane.runtime.slots import TurnSlots
from turnlane.runtime.streaming import StreamedText
from turnlane.runtime.tasks import described

log = logging.getLogger("turnlane")
T = TypeVar("T")


@dataclass(frozen=True)
class AttemptContext:
    """What all of a worker's attempts use. `slot_freed` has the scheduler look again."""

    committer: Committer
    feed: Feed
    slots: TurnSlots
    slot_freed: Callable[[], None]
    grace: float
    #: Tasks are kept until they exit, even those that outstay their grace period.
    tasks: "set[asyncio.Task[None]]" = field(default_factory=set)


class Attempt:
    """Awaits `run(self)` in a task, and calls `ended(self)` once its end has been stored."""

    def __init__(
        self,
        context: AttemptContext,
        launch: Launch,
        run: Callable[["Attempt"], Awaitable[object]],
        ended: Callable[["Attempt"], None],
    ) -> None:
        self._context, self._ended, self.launch = context, ended, launch
        self.owner, self.committer = launch.owner, context.committer
        self.ending: Cause | None = None
        self.over = self._began = False
        #: By the key of a question or a join: those who wait to hear that it has ended.
        self.expected: dict[str, list[asyncio.Future[None]]] = {}
        #: How many of its steps in flight are not `rerun` ones.
        self.unsafe_steps = 0
        #: The tokens that are to be stored with the next step's end, or else the attempt's.
        self.usage: Usage | None = None
        #: Its OpenTelemetry span, while tracing is on.
        self.span: Any = None
        self._loop = asyncio.get_running_loop()
        self._waits = 0
        self._time_left = launch.timeout
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0
        self._calls = 0
        #: The names of its steps that are running or have returned.
        self.steps: set[str] = set()
        #: The steps that have asked for an idempotency key, and so have an effect even if they are
        #: `rerun`. `None` is for a key from outside any step, which each later one may use.
        self.keyed: set[str | None] = set()
        self._text: StreamedText | None = None
        self._streamed = 0
        #: With a head start: until the window closes, and for good if the attempt ends before.
        self.provisional: Provisional | None = None
        if (seconds := launch.provisional_s) is not None:
            self.provisional = Provisional(self.owner, seconds, self.committer, self._confirm)
            if self._time_left is not None:
                self._time_left += max(seconds, 0)  # it cannot finish before the window closes
        self._take_slot()
        self.task = self._loop.create_task(self._run(run))
        context.tasks.add(self.task)

    async def _run(self, run: Callable[["Attempt"], Awaitable[object]]) -> None:
        self._began = True
        try:
            if self.ending:
                self.give_up()
            else:
                running = self._run_provisionally(run) if self.provisional else run(self)
                self._finish(outcomes.completed(await running))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, ShuttingDown | NewerFormat) and not self.committer.is_admitting:
                self.ending = self.ending or "restart"  # the shutdown's doing, not the agent's
            self._finish(outcomes.interrupted(error))
            if not self.ending and not isinstance(error, RetryLater):
                about = {"conversation": self.owner.conversation, "turn": turn_id(self.owner.turn)}
                log.warning("The agent raised an error", exc_info=error, extra=about)
        finally:
            self._context.tasks.discard(self.task)

    async def _run_provisionally(self, run: Callable[["Attempt"], Awaitable[object]]) -> object:
        """An error waits too, since a further message would have made it moot."""
        try:
            result = await run(self)
        except Exception:
            await self.until_confirmed()
            raise
        await self.until_confirmed()
        return result

    def next_call(self) -> int:
        """Numbers its calls, so that the store knows one that is repeated."""
        self._calls += 1
        return self._calls

    def must_be_live(self) -> None:
        if self.over:
            raise Stale("This attempt has ended, and can store nothing more.")

    def store(self, command: Command[T]) -> Awaitable[T]:
        self.must_be_live()
        if self.provisional:
            return self._store_once_confirmed(command)
        return self.committer.keep_trying(command)

    async def _store_once_confirmed(self, command: Command[T]) -> T:
        await self.until_confirmed()
        return await self.store(command)

    async def until_confirmed(self) -> None:
        """Wait until it is not provisional. Raises `Stale` if it is told to end first."""
        if self.provisional:
            await self.provisional.wait()
        if self.provisional:
            raise Stale("This attempt has been ended, and can store nothing more.")

    def _confirm(self, streamed: str) -> None:
        self.provisional = None
        if streamed:
            self._show(streamed)

    def stream(self, text: str) -> None:
        """Raises `TooLarge`."""
        if self._streamed + len(text) > limits.REPLY_BYTES:
            raise limits.too_large("streamed text", limits.REPLY_BYTES)
        self._streamed += len(text)
        if self.provisional:
            self.provisional.keep_back(text)
        else:
            self._show(text)

    def _show(self, text: str) -> None:
        feed = self._context.feed
        if self._text is None:
            self._text = StreamedText(self.owner, self.committer.keep_trying)
            feed.streams[self.owner] = self._text
        feed.stream(self._text, self._text.append(text), text)

    def take_usage(self) -> Usage | None:
        usage, self.usage = self.usage, None
        return usage

    # The slot and the timeout, neither of which an attempt uses while it waits

    def _take_slot(self) -> None:
        self._context.slots.used += 1
        if self.launch.suspect:
            self._context.slots.suspects.add(self.owner)
        if self._time_left is not None and not self.ending:
            self._deadline = self._loop.time() + self._time_left
            self._timer = self._loop.call_at(self._deadline, self._time_out)

    def _free_slot(self) -> None:
        self._context.slots.suspects.discard(self.owner)
        self._context.slots.used -= 1
        if self._timer and not self.ending:
            self._time_left = self._deadline - self._loop.time()
            self._timer.cancel()

    def begin_wait(self) -> None:
        self._waits += 1
        if self._waits == 1 and not self.over:
            self._free_slot()
            self._context.slot_freed()

    def end_wait(self) -> None:
        self._waits -= 1
        if not self._waits and not self.over:
            self._take_slot()

    def wake(self, key: str) -> None:
        for woken in self.expected.get(key, ()):
            if not woken.done():
                woken.set_result(None)

    def _time_out(self) -> None:
        self.committer.keep_trying(Cut(self.owner.conversation, self.owner, "timeout"))
        self.end("timeout")

    # Ending

    def catch_up(self, lane: Lane) -> None:
        """Wake each wait that the store no longer has. One woken too soon only waits again."""
        for key in self.expected.keys() - {wait.key for wait in lane.waits}:
            self.wake(key)

    def end(self, cause: Cause) -> None:
        """Cancel it. It has the grace period to exit."""
        if self.ending or self.over:
            return
        self.ending = cause
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(self._context.grace, self.give_up)
        if self._began:
            self.task.cancel()
        if self.provisional:
            self.provisional.abandon()

    def give_up(self) -> None:
        self._finish(Interrupted(self.ending or "restart"))

    def _finish(self, outcome: Completed | Interrupted) -> None:
        if self.over:
            return
        self.over = True
        if self.provisional:
            self.provisional.abandon()
        if not self._waits:
            self._context.slots.used -= 1
        if self._timer:
            self._timer.cancel()
        if self.ending:
            outcome = Interrupted(self.ending)
        if self._text:
            self._text.close(keep=isinstance(outcome, Interrupted))
        finish = Finish(self.owner.conversation, self.owner, outcome, self.take_usage())
        self.committer.keep_trying(finish).add_done_callback(self._leave)

    def _leave(self, stored: "asyncio.Future[Any]") -> None:
        error = stored.exception()
        if error and not isinstance(error, ShuttingDown):
            lost = Interrupted(
                "error" if self.committer.is_admitting else "restart", described(error)
            )
            self.committer.keep_trying(Finish(self.owner.conversation, self.owner, lost))
        if self._text:
            del self._context.feed.streams[self.owner]
        self._ended(self)
        if self.launch.suspect:
            self._context.slots.suspects.discard(self.owner)
            self._context.slot_freed()
