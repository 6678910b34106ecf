"""What an agent is given: what it has read, and all that it may do during an attempt."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Raw

from turnlane.core import limits
from turnlane.core.errors import Invalid, NoAnswer, NotDone, RetryLater, Stale, Uncertain
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import turn_id
from turnlane.core.reads import lookups
from turnlane.core.records import Asking
from turnlane.core.turns.questions import Ask, CloseQuestion, question_id
from turnlane.core.turns.running import Emit, Fold, Notify
from turnlane.core.turns.steps import BeginStep, EndStep, key_of
from turnlane.core.types import IfUncertain, Item, Message, Question, Reply, Tool
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.reader import Reader

if TYPE_CHECKING:
    from turnlane.inbox import Inbox

T = TypeVar("T")


class Turn:
    """One attempt of a turn.

    An attempt that is told to end is cancelled. From then on each call here that would store
    something raises `Stale`, except that streamed text and step outcomes are still kept.
    """

    def __init__(
        self, attempt: Attempt, reader: Reader, inbox: "Inbox", tools: Callable[[str], list[Tool]]
    ) -> None:
        launch = attempt.launch
        self._attempt, self._owner, self._committer = attempt, launch.owner, attempt.committer
        self._reader, self._inbox, self._tools = reader, inbox, tools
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
        self._calls = 0
        self._steps: set[str] = set()
        self._asked: Counter[str] | None = None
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
        """The tools that the sources offer."""
        return self._tools(self.conversation)

    async def history(self, limit: int = 200) -> list[Item]:
        """The newest transcript items outside this turn, oldest first."""
        limits.check_count("limit", limit, 0, 2**31)
        return await self._reader.read_through_outage(
            self.conversation, lambda state: lookups.history(state, self._owner.turn, limit)
        )

    async def fold(self, accept: Callable[[Message], bool] | None = None) -> list[Message]:
        """A checkpoint: take waiting entries into this turn, durably, and return them.

        With `accept`, take them only up to the first that it refuses. Only a turn's first
        attempt folds. If the call is cancelled, the next one returns what it had taken.
        """
        if inspect.iscoroutinefunction(accept):
            raise Invalid("`accept` must be a plain function, not an async one.")
        self._folding = self._folding or asyncio.Lock()
        async with self._folding:
            fold = Fold(self.conversation, self._owner, self._read)
            if accept:
                fold.accepted = []
                for message, revision in await self._reader.read_through_outage(
                    self.conversation, fold.candidates
                ):
                    if not accept(message):
                        break
                    fold.accepted.append((message.id, revision))
            folded = await self._store(fold)
            self._read += len(folded)
            self.messages += folded
        return folded

    async def stream(self, text: str) -> None:
        """Show more of the reply."""
        limits.check_text("streamed text", text, limits.REPLY_BYTES)
        self._must_be_live()
        if text:
            self._attempt.stream(text)
        await asyncio.sleep(0)

    async def emit(self, name: str, data: Any = None) -> None:
        """Show activity, such as a tool call, to watchers. `data` is JSON of at most 64 KiB."""
        limits.check_text("activity's name", name, limits.LABEL_BYTES)
        data = msgspec.json.decode(limits.check_json("activity", data, limits.ACTIVITY_BYTES))
        await self._store(Emit(self.conversation, self._owner, self._call(), name, data))

    async def notify(self, text: str) -> None:
        """Give the person a notice, in the transcript and through the outbox."""
        limits.check_text("notice", text)
        await self._store(Notify(self.conversation, self._owner, self._call(), text))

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
        if name in self._steps:
            raise Invalid(f"The step name {name!r} is already used. Give each step its own name.")
        self._steps.add(name)
        try:
            result = await self._step(name, fn, given, if_uncertain)
        except BaseException:
            self._steps.discard(name)
            raise
        decoded: T = msgspec.json.decode(result)
        return decoded

    async def _step(
        self, name: str, fn: Callable[[], Awaitable[Any]], input: Raw, mode: IfUncertain | None
    ) -> Raw:
        about = (self.conversation, self._owner, name, self._call())
        try:
            earlier = await self._store(BeginStep(*about, input, mode))
        except asyncio.CancelledError:
            self._committer.keep_trying(EndStep(*about, None))  # `fn` has not run
            raise
        if earlier and earlier.state == "done":
            return earlier.result
        if earlier:
            raise Uncertain(
                f"The step {name!r} ran before, and may or may not have had its effect."
            )
        try:
            returned = await fn()
        except (NotDone, RetryLater):
            await self._committer.keep_trying(EndStep(*about, None))
            raise
        result = Raw(limits.check_json(f"result of step {name!r}", returned, limits.RESULT_BYTES))
        await self._committer.keep_trying(EndStep(*about, result))
        return result

    async def ask(
        self,
        name: str,
        text: str,
        options: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> str:
        """Put a question to the person, and return the chosen option or their free text.

        Raises `NoAnswer` after `timeout`, which defaults to the policy's `turn_timeout`.
        """
        asking = self._asking(name, text, options)
        seconds = self._attempt.launch.timeout
        if timeout is not None:
            seconds = limits.check_seconds("timeout", timeout)
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._attempt.asking[asking.question.id] = (asking, answer)
        close = CloseQuestion(self.conversation, self._owner, asking)
        try:
            given = await self._store(Ask(self.conversation, self._owner, asking))
            if given is None:
                given = await self._wait_for(answer, seconds)
            if given is None:
                given = await self._store(close)
        except asyncio.CancelledError:
            self._committer.keep_trying(close)
            raise
        finally:
            del self._attempt.asking[asking.question.id]
        if given is None:
            raise NoAnswer(f"Nobody answered the question {name!r} within {seconds:g} s.")
        return given

    def _asking(self, name: str, text: str, options: Sequence[str] | None) -> Asking:
        limits.check_text("question's name", name, limits.LABEL_BYTES)
        if not limits.check_text("question", text):
            raise Invalid("A question needs text.")
        if options is not None and not isinstance(options, list | tuple):
            raise Invalid("A question's options must be a list of strings.")
        if options and len(options) > limits.OPTIONS:
            raise Invalid(f"A question takes at most {limits.OPTIONS} options.")
        for option in options or ():
            limits.check_text("option", option, limits.LABEL_BYTES)
        choices = list(options) if options else None
        # Asking the same again in one attempt is a new question, never the old answer.
        self._asked = self._asked or Counter()
        self._asked[same := key_of(name, text, choices)] += 1
        id = question_id(self._owner.turn, self.attempt, self._call())
        return Asking(Question(id, text, choices), key_of(same, self._asked[same]))

    async def _wait_for(self, answer: "asyncio.Future[str]", seconds: float | None) -> str | None:
        self._attempt.begin_wait()
        try:
            await asyncio.wait([answer], timeout=seconds)
        finally:
            self._attempt.end_wait()
        return answer.result() if answer.done() else None

    def _call(self) -> int:
        self._calls += 1
        return self._calls

    def _must_be_live(self) -> None:
        if self._attempt.over:
            raise Stale("This attempt has ended, and can store nothing more.")

    def _store(self, command: Command[T]) -> "asyncio.Future[T]":
        self._must_be_live()
        return self._committer.keep_trying(command)

    def __repr__(self) -> str:
        return f"<Turn {self.id} of {self.conversation!r}, attempt {self.attempt}>"


Agent = Callable[[Turn], Awaitable[str | Reply | None]]
