"""What an agent is given: what it has read, and all that it may do during an attempt."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Raw

from turnlane import tracing
from turnlane.core import limits
from turnlane.core.errors import Invalid, NoAnswer
from turnlane.core.events import timers
from turnlane.core.jobs import ids
from turnlane.core.jobs.parents import Join, Spawn
from turnlane.core.lanes.takeover import Escalate
from turnlane.core.limits import key_of
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import turn_id
from turnlane.core.reads.views import moment
from turnlane.core.turns import questions
from turnlane.core.turns.running import Emit, Fold, Notify, traces_of
from turnlane.core.turns.waits import Abandon
from turnlane.core.types import (
    Audience,
    IfUncertain,
    Item,
    Job,
    JobResult,
    Message,
    Question,
    Reply,
    Timer,
    Tool,
    Usage,
)
from turnlane.runtime import stepping
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.past import Past
from turnlane.runtime.provisional import TooEarly
from turnlane.runtime.reader import Reader, through_outage

if TYPE_CHECKING:
    from turnlane.inbox import Inbox

T = TypeVar("T")


class Turn:
    """One attempt of a turn.

    An attempt that is told to end is cancelled. From then on each call here that would store
    something raises `Stale`, except that streamed text and step outcomes are still kept.
    """

    def __init__(
        self,
        attempt: Attempt,
        reader: Reader,
        inbox: "Inbox",
        tools: Callable[["Turn"], list[Tool]],
    ) -> None:
        launch = attempt.launch
        self._attempt, self._owner, self._committer = attempt, launch.owner, attempt.committer
        self._reader, self._inbox, self._tools = reader, inbox, tools
        self._store = attempt.store
        self.id = turn_id(launch.owner.turn)
        self.conversation = launch.owner.conversation
        self.lane = launch.owner.lane
        #: Counts every run from 1, also those that `max_attempts` does not.
        self.attempt = launch.owner.attempt
        #: The entries read so far, in order.
        self.messages: list[Message] = launch.messages
        #: What the last attempt streamed.
        self.partial = launch.partial
        self._read = len(launch.messages)
        self._occurrences: Counter[str] | None = None
        self._folding: asyncio.Lock | None = None

    @property
    def inbox(self) -> "Inbox":
        return self._inbox

    @property
    def text(self) -> str:
        """The texts of `messages`, joined by a blank line."""
        return "\n\n".join([message.text for message in self.messages if message.text])

    @property
    def tools(self) -> list[Tool]:
        """The inbox's own `tools`, and those that the sources offer."""
        return self._tools(self)

    def key(self, name: str) -> str:
        """An idempotency key: the same in every attempt, and in no other turn of any store."""
        limits.check_text("key's name", name, limits.LABEL_BYTES)
        self._attempt.keyed.add(step := stepping.CURRENT.get())
        if step and self._attempt.provisional:
            raise TooEarly
        return self._key("key", name)

    def _key(self, *parts: object) -> str:
        return key_of(self.conversation, self.id, self._attempt.launch.nonce, *parts, size=16)

    async def _now(self) -> datetime:
        """By the store's clock, which timers follow."""
        return moment(await self._reader.now())

    @property
    def _past(self) -> Past:
        return Past(self._owner, self._reader, self._store)

    async def history(self, limit: int = 200, *, max_bytes: int | None = None) -> list[Item]:
        """Any summary, and then the newest `limit` items outside this turn, oldest first.

        Past `max_bytes`, older items come with no `data` for as long as their text fits. The
        summary and the newest turn's text always come.
        """
        limits.check_count("limit", limit, 0, 2**31)
        if max_bytes is not None:
            limits.check_count("max_bytes", max_bytes, 0)
        return await self._past.history(limit, max_bytes)

    async def compact(self, summary: str, through: int) -> Item:
        """Have `summary` stand for the history up to the position `through`.

        Raises `Stale` if a reset, a rewind or a further summary has overtaken it.
        """
        return await self._past.compact(summary, through)

    def add_usage(self, input_tokens: int, output_tokens: int) -> None:
        """Count a model's tokens in the turn's `usage`. Call it inside the request's step."""
        limits.check_count("input_tokens", input_tokens, 0, 2**40)
        limits.check_count("output_tokens", output_tokens, 0, 2**40)
        self._attempt.usage = Usage(input_tokens, output_tokens) + self._attempt.usage

    async def fold(self, accept: Callable[[Message], bool] | None = None) -> list[Message]:
        """A checkpoint: take waiting entries into this turn, durably, and return them.

        With `accept`, take them only up to the first that it refuses. Only a turn's first
        attempt folds, not counting those that a head start throws away. If the call is cancelled,
        the next one returns what it had taken.
        """
        if inspect.iscoroutinefunction(accept):
            raise Invalid("`accept` must be a plain function, not an async one.")
        if self._attempt.provisional:
            return []  # a message that arrives now has the attempt run again
        self._folding = self._folding or asyncio.Lock()
        async with self._folding:
            fold = Fold(self.conversation, self._owner, self._read)
            if accept:
                fold.accepted = []
                read = partial(self._reader.read, self.conversation, fold.candidates)
                for message, revision in await through_outage(read):
                    if not accept(message):
                        break
                    fold.accepted.append((message.id, revision))
            folded = await self._store(fold)
            self._read += len(folded)
            self.messages += folded
        if folded and self._attempt.span:
            tracing.link(self._attempt.span, await self._traces(folded))
        return folded

    async def _traces(self, messages: list[Message]) -> list[str]:
        lookup = partial(traces_of, messages)
        return await through_outage(partial(self._reader.read, self.conversation, lookup))

    async def stream(self, text: str) -> None:
        """Show more of the reply."""
        self._stream(text)
        await asyncio.sleep(0)

    def _stream(self, text: str) -> None:
        """For a caller that lets other tasks run by itself."""
        limits.check_text("streamed text", text, limits.REPLY_BYTES)
        self._attempt.must_be_live()
        if text:
            self._attempt.stream(text)

    async def emit(self, name: str, data: Any = None, *, public: bool = False) -> None:
        """Show activity, such as a tool call, to watchers. `data` is JSON of at most 64 KiB.

        Only operators are shown the `data`, unless it is `public`.
        """
        limits.check_flag("public", public)
        limits.check_text("activity's name", name, limits.LABEL_BYTES)
        data = _activity(data)
        # It is numbered only after any wait, as the store drops a call that a later one has passed.
        await self._attempt.until_confirmed()
        await self._store(
            Emit(self.conversation, self._owner, self._attempt.next_call(), name, data, public)
        )

    def _emit_soon(self, name: str, data: Any) -> None:
        """As `emit`, but it shares a commit with whatever is stored next."""
        self._attempt.must_be_live()
        data = _activity(data)
        self._committer.keep_trying(
            Emit(self.conversation, self._owner, self._attempt.next_call(), name, data)
        )

    async def notify(self, text: str) -> None:
        """Give the person a notice, in the transcript and through the outbox, once in the turn."""
        limits.check_text("notice", text)
        key = self._occurrence(key_of("notify", text))
        await self._store(Notify(self.conversation, self._owner, key, text))

    async def escalate(self, reason: str) -> None:
        """Ask for an operator to take over, from when this turn ends. In a job it is `Invalid`."""
        if not limits.check_text("reason", reason, limits.REASON_BYTES):
            raise Invalid("Give a reason, which the operator reads.")
        key = self._occurrence(key_of("escalate", reason))
        await self._store(Escalate(self.conversation, self._owner, key, reason))

    async def step(
        self,
        name: str,
        fn: Callable[[], Awaitable[T]],
        input: Any = None,
        if_uncertain: IfUncertain | None = None,
    ) -> T:
        """Run `fn` and store its JSON result, which a later attempt gets without running it.

        Raises `Uncertain` if an earlier run may have had its effect, `Invalid` for a name that
        is used twice or a result that is not JSON, and `TooLarge` for one over 8 MiB.
        """
        limits.check_text("step's name", name, limits.LABEL_BYTES)
        if not callable(fn):
            raise Invalid("A step takes an async function with no arguments. Do not call it.")
        if if_uncertain is not None:
            limits.check_choice("if_uncertain", if_uncertain, IfUncertain)
        given = Raw(limits.check_json("step's input", input, limits.RESULT_BYTES))
        result = await stepping.run(self._attempt, name, fn, given, if_uncertain)
        decoded: T = msgspec.json.decode(result)
        return decoded

    async def ask(
        self,
        name: str,
        text: str,
        options: Sequence[str] | None = None,
        timeout: float | None = None,
        *,
        data: Any = None,
        audience: Audience = "person",
    ) -> str:
        """Put a question to the person or an operator, and return the option or the free text.

        It stays the same question through restarts. Raises `NoAnswer` after `timeout`, which
        defaults to the policy's `turn_timeout`.
        """
        return await self._ask(name, questions.checked(text, options, data, audience), timeout)

    async def _ask(
        self, name: str, question: Question, timeout: float | None, *, fleeting: bool = False
    ) -> str:
        limits.check_text("question's name", name, limits.LABEL_BYTES)
        seconds = self._attempt.launch.timeout
        if timeout is not None:
            seconds = limits.check_seconds("timeout", timeout)
        question.id = questions.question_id(self._owner, self._attempt.next_call())
        key = self._occurrence(questions.identity(name, question))
        ask = questions.Ask(self.conversation, self._owner, key, question, seconds, fleeting)
        with tracing.span("ask", question=name, audience=question.audience):
            answer = (await self._wait(key, ask)).answer
        if answer is None:
            within = "in time" if seconds is None else f"within {seconds:g} s"
            error = NoAnswer(f"Nobody answered the question {name!r} {within}.")
            error._key = key
            raise error
        return answer

    async def schedule(
        self,
        name: str,
        text: str,
        *,
        at: datetime | str | None = None,
        after: float | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        unless_message: bool = False,
        meta: Mapping[str, Any] | None = None,
    ) -> Timer:
        """As `Inbox.schedule`, for this lane, once in the turn. In a job it raises `Invalid`."""
        when = (at, after, cron, timezone)
        setting = timers.checked(name, text, self.lane, when, unless_message, meta)
        key = self._occurrence(key_of("schedule", name))
        due = await self._store(timers.SetTimerInTurn(self.conversation, self._owner, key, setting))
        assert due is not None
        return setting.shown(due)

    async def unschedule(self, name: str) -> None:
        """Cancel one of the conversation's timers, and its unread firing, once in the turn."""
        key = self._occurrence(key_of("unschedule", timers.timer_name(name)))
        await self._store(timers.CancelTimerInTurn(self.conversation, self._owner, key, name))

    async def spawn(self, name: str, text: str, *, agent: str | None = None) -> Job:
        """Start a job with `text` as its task, once for this turn and `name`.

        It runs `agent`, or else this conversation's. Raises `Invalid` for an unknown agent or a
        job that is nested too deep, and `QueueFull` when too many are open.
        """
        return await self._spawn(name, text, agent)

    async def _spawn(self, name: str, text: str, agent: str | None, *apart: str) -> Job:
        limits.check_id("job's name", name)
        if not limits.check_text("job's task", text):
            raise Invalid("A job needs text, which says what it is to do.")
        if agent is not None:
            limits.check_id("agent's name", agent)
        id = ids.job_id(self.conversation, self._key("job", name, *apart))
        with tracing.span("spawn", job=id, agent=agent):
            about = (id, name, text, agent, tracing.current())
            return await self._store(Spawn(self.conversation, self._owner, *about))

    async def join(self, job: Job | str) -> JobResult:
        """Wait for one of the conversation's jobs, with no slot and no timeout, for its result.

        Raises `NotFound` for the id of any other.
        """
        id = limits.check_id("job's id", job.id if isinstance(job, Job) else job)
        with tracing.span("join", job=id):
            return await self._wait(id, Join(self.conversation, self._owner, id))

    def _occurrence(self, call: str) -> str:
        """A key for this call that is the same in each attempt, and new each time it is made.

        Calls are counted apart in each step, since a later attempt skips the finished ones.
        """
        if step := stepping.CURRENT.get():
            call = key_of(call, step)
        self._occurrences = self._occurrences or Counter()
        self._occurrences[call] += 1
        return key_of(call, self._occurrences[call])

    async def _wait(self, key: str, command: Command[T | None]) -> T:
        """Submit the command until it has a result: again each time that its wait may be over."""
        attempt = self._attempt
        while True:
            waiters = attempt.expected.setdefault(key, [])
            waiters.append(woken := asyncio.get_running_loop().create_future())
            try:
                if (result := await self._store(command)) is not None:
                    return result
                attempt.begin_wait()
                try:
                    await woken
                finally:
                    attempt.end_wait()
            except asyncio.CancelledError:
                if not attempt.ending and waiters == [woken]:
                    self._committer.keep_trying(Abandon(self.conversation, self._owner, key))
                raise
            finally:
                waiters.remove(woken)
                if not waiters:
                    del attempt.expected[key]

    def __repr__(self) -> str:
        return f"<Turn {self.id} of {self.conversation!r}, attempt {self.attempt}>"


Agent = Callable[[Turn], Awaitable[str | Reply | None]]
#: Gives the tools that a turn is offered.
Toolset = Callable[[Turn], Sequence[Tool]]


def _activity(data: Any) -> Any:
    """A copy, which the agent can no longer change."""
    return msgspec.json.decode(limits.check_json("activity", data, limits.ACTIVITY_BYTES))
