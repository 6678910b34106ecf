"""Runs the agent: one task an attempt, with its slot, its timeout and its grace period."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from turnlane.core import content, limits
from turnlane.core.command import owner_of
from turnlane.core.effects import Answered, End, Launch, Owner
from turnlane.core.ending import Completed, Finish, Interrupted
from turnlane.core.errors import Invalid, RetryLater, ShuttingDown, Uncertain
from turnlane.core.model import Cause, Reply, Update
from turnlane.core.records import Asking, Lane
from turnlane.core.recovery import Review
from turnlane.core.running import Cut, Stream
from turnlane.core.state import turn_id
from turnlane.core.tables import LANES
from turnlane.runtime.tasks import EXIT_S, described, finish_within
from turnlane.runtime.turn import Turn

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

log = logging.getLogger("turnlane")

Agent = Callable[[Turn], Awaitable[str | Reply | None]]

FLUSH_S = 0.2


class Attempts:
    """This worker's attempts. Each stays here until its end has been stored."""

    def __init__(self, engine: "Engine", agent: Agent | None, concurrency: int) -> None:
        self.engine, self.agent, self._concurrency = engine, agent, concurrency
        self.live: dict[Owner, Attempt] = {}
        #: Tasks are kept until they exit, even those that outstay their grace period.
        self.tasks: set[asyncio.Task[None]] = set()
        self.slots_used = 0
        #: The attempts of turns that may be what kills the worker, unless they are asking.
        self.suspects: set[Owner] = set()
        #: Reasons to start nothing.
        self.halts = {"opening"}

    @property
    def free(self) -> int:
        return 0 if self.halts or self.agent is None else self._concurrency - self.slots_used

    def launch(self, launch: Launch) -> None:
        if launch.owner not in self.live:
            self.live[launch.owner] = Attempt(self, launch)

    def end(self, effect: End) -> None:
        if attempt := self.live.get(effect.owner):
            attempt.end(effect.cause)
        else:
            owner = effect.owner
            self.engine.committer.tell(Finish(owner.conversation, owner, Interrupted(effect.cause)))

    def answered(self, effect: Answered) -> None:
        attempt = self.live.get(effect.owner)
        waiting = attempt.asking.get(effect.question) if attempt else None
        if waiting and not waiting[1].done():
            waiting[1].set_result(effect.answer)

    async def review(self) -> None:
        """Bring the attempts here in line with the store's, in case an effect was missed."""
        known = dict(self.live)
        rows = await self.engine.query("lanes_of_worker", self.engine.host.worker)
        reviews = []
        for lane in (LANES.decode(doc) for (doc,) in rows):
            attempt = known.pop(owner_of(lane), None)
            if attempt is None or attempt.lags(lane):
                reviews.append(self.review_lane(lane.conversation, lane.name, attempt))
        for attempt in known.values():
            attempt.end("restart")
        await asyncio.gather(*reviews)

    def review_lane(
        self, conversation: str, lane: str, attempt: "Attempt | None"
    ) -> "asyncio.Future[None]":
        waiting = [asking for asking, _ in attempt.asking.values()] if attempt else None
        return self.engine.committer.insist(Review(conversation, lane, waiting))

    async def drain(self, grace: float) -> None:
        """Give the attempts the grace period, and have the rest recorded as interrupted."""
        self.halts.add("closing")
        deadline = asyncio.get_running_loop().time() + grace
        # A batch that is being committed may still launch some.
        await finish_within([self.engine.flush()], grace)
        for attempt in list(self.live.values()):
            if attempt.asking:
                attempt.end("restart")  # no answer can be admitted any more
        running = [attempt.task for attempt in self.live.values() if not attempt.over]
        await finish_within(running, deadline - asyncio.get_running_loop().time())
        left = [attempt for attempt in self.live.values() if not attempt.over]
        for attempt in left:
            attempt.end("restart")
        await finish_within([attempt.task for attempt in left], EXIT_S)
        for attempt in left:
            attempt.give_up()

    def drop_all(self) -> None:
        """Cancel every attempt and store nothing, as the inbox is closed."""
        for attempt in list(self.live.values()):
            attempt.end("restart")
            attempt.give_up()


class Attempt:
    """One run of the agent function."""

    def __init__(self, attempts: Attempts, launch: Launch) -> None:
        self._attempts, self.engine = attempts, attempts.engine
        self.owner, self.timeout, self._suspect = launch.owner, launch.timeout, launch.suspect
        self.ending: Cause | None = None
        self.over = self._began = False
        self.asking: dict[str, tuple[Asking, asyncio.Future[str]]] = {}
        self._loop = asyncio.get_running_loop()
        self._waits = 0
        self._time_left = launch.timeout
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0
        self._pieces: list[str] = []
        self._length = self._flushed_pieces = self._flushed_length = 0
        self._flusher: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Future[None] | None = None
        self._take_slot()
        self.task = self._loop.create_task(self._run(Turn(self, launch)))
        attempts.tasks.add(self.task)

    async def _run(self, turn: Turn) -> None:
        self._began = True
        try:
            if self.ending or self._attempts.agent is None:
                self.give_up()
            else:
                self._finish(_completed(await self._attempts.agent(turn)))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, ShuttingDown) and not self.engine.is_admitting:
                self.ending = self.ending or "restart"  # the shutdown's doing, not the agent's
            self._finish(_interrupted(error))
            if not self.ending and not isinstance(error, RetryLater):
                about = {"conversation": turn.conversation, "turn": turn.id}
                log.warning("The agent raised an error", exc_info=error, extra=about)
        finally:
            self._attempts.tasks.discard(self.task)

    # The slot and the timeout, neither of which an attempt uses while it is asking

    def _take_slot(self) -> None:
        self._attempts.slots_used += 1
        if self._suspect:
            self._attempts.suspects.add(self.owner)
        if self._time_left is not None and not self.ending:
            self._deadline = self._loop.time() + self._time_left
            self._timer = self._loop.call_at(self._deadline, self._time_out)

    def _free_slot(self) -> None:
        self._attempts.suspects.discard(self.owner)
        self._attempts.slots_used -= 1
        if self._timer and not self.ending:
            self._time_left = self._deadline - self._loop.time()
            self._timer.cancel()

    def begin_wait(self) -> None:
        self._waits += 1
        if self._waits == 1 and not self.over:
            self._free_slot()
            self.engine.scheduler.ring()

    def end_wait(self) -> None:
        self._waits -= 1
        if not self._waits and not self.over:
            self._take_slot()

    def _time_out(self) -> None:
        self.engine.committer.tell(Cut(self.owner.conversation, self.owner, "timeout"))
        self.end("timeout")

    # Ending

    def lags(self, lane: Lane) -> bool:
        """Whether the store has ended it, or closed a question of it, without its knowing."""
        assert lane.live
        stored = {asking.question.id for asking in lane.live.asking}
        return bool((lane.live.ending and not self.ending) or self.asking.keys() - stored)

    def end(self, cause: Cause) -> None:
        """Cancel it. It has the grace period to exit."""
        if self.ending or self.over:
            return
        self.ending = cause
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(self.engine.grace, self.give_up)
        if self._began:
            self.task.cancel()

    def give_up(self) -> None:
        self._finish(Interrupted(self.ending or "restart"))

    def _finish(self, outcome: Completed | Interrupted) -> None:
        if self.over:
            return
        self.over = True
        if not self._waits:
            self._attempts.slots_used -= 1
        for timer in (self._timer, self._flusher):
            if timer:
                timer.cancel()
        if self.ending:
            outcome = Interrupted(self.ending)
        if isinstance(outcome, Interrupted):
            self._flush()
        finish = Finish(self.owner.conversation, self.owner, outcome)
        self.engine.committer.insist(finish).add_done_callback(self._leave)

    def _leave(self, stored: "asyncio.Future[Any]") -> None:
        error = stored.exception()
        if error and not isinstance(error, ShuttingDown):
            lost = Interrupted("error", described(error))
            self.engine.committer.tell(Finish(self.owner.conversation, self.owner, lost))
        del self._attempts.live[self.owner]
        if self._suspect:
            self._attempts.suspects.discard(self.owner)
            self.engine.scheduler.ring()

    # Streaming

    def stream(self, text: str) -> None:
        if self._length + len(text) > limits.REPLY_BYTES:
            raise limits.too_large("streamed text", limits.REPLY_BYTES)
        offset = self._length
        self._pieces.append(text)
        self._length += len(text)
        self.engine.feed.stream(self, offset, text)
        if self._flusher is None:
            self._flusher = self._loop.call_later(FLUSH_S, self._flush_in_time)

    def delta(self, offset: int = 0, text: str | None = None) -> Update:
        """A piece of its streamed text: by default, all of it."""
        owner = self.owner
        update = Update("turn.delta", conversation=owner.conversation, lane=owner.lane)
        update.turn, update.attempt = turn_id(owner.turn), owner.attempt
        update.offset, update.text = offset, "".join(self._pieces) if text is None else text
        return update

    def _flush_in_time(self) -> None:
        if self._flushing and not self._flushing.done():
            self._flusher = self._loop.call_later(FLUSH_S, self._flush_in_time)
        else:
            self._flusher = None
            self._flush()

    def _flush(self) -> None:
        if text := "".join(self._pieces[self._flushed_pieces :]):
            self._pieces[self._flushed_pieces :] = [text]
            command = Stream(self.owner.conversation, self.owner, self._flushed_length, text)
            self._flushed_pieces, self._flushed_length = len(self._pieces), self._length
            self._flushing = self.engine.committer.tell(command)


def _completed(result: object) -> Completed:
    if result is None:
        return Completed()
    if isinstance(result, str):
        result = Reply(result)
    if not isinstance(result, Reply):
        kind = type(result).__name__
        raise Invalid(f"An agent must return a string, None or a Reply, not {kind}.")
    reply = content.checked(result.text, result.attachments, what="reply", limit=limits.REPLY_BYTES)
    if result.data is not None:
        reply.data = Raw(limits.check_json("reply's data", result.data, limits.REPLY_BYTES))
    feedback = (
        None if result.feedback is None else content.checked(result.feedback, what="feedback")
    )
    return Completed(reply if reply or result.data is not None else None, feedback or None)


def _interrupted(error: BaseException) -> Interrupted:
    causes = _leaves(error)
    waits = [cause.seconds for cause in causes if isinstance(cause, RetryLater)]
    later = max(waits) if len(waits) == len(causes) else None
    fatal = any(isinstance(cause, Uncertain) for cause in causes)
    return Interrupted("error", "; ".join(map(described, causes[:5])), later, fatal)


def _leaves(error: BaseException) -> list[BaseException]:
    """The errors that a task group has gathered, or the one error."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in _leaves(member)]
    return [error]
