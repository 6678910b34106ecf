"""One attempt as a framework sees it: checkpoints, and responses and tool calls as steps."""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeVar

import msgspec

from turnlane.agents.durable import endings, record, source_tools
from turnlane.agents.durable.faults import RefusedResponse
from turnlane.agents.durable.history import History
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.past_turn import count_through
from turnlane.agents.durable.prompt import Prompt, prompt
from turnlane.agents.durable.record import Call, Ending, Response, Result
from turnlane.core import limits
from turnlane.core.errors import Invalid, NoAnswer, NotDone, RetryLater, TooLarge, Uncertain
from turnlane.core.types import IfUncertain, Tool
from turnlane.runtime.turn import Turn

REOPENINGS = 3
ACTIVITY_CHARS = 4000
BROKEN_RETRY_S = 1.0
APPROVE, DENY = "approve", "deny"

T = TypeVar("T")
Stored = TypeVar("Stored", Response, Result)


class Run:
    """The steps of a turn, and how far the framework has come through them.

    A step's name may be used once in an attempt, while a framework may go over the same ground
    twice, so what has finished is also kept here.
    """

    def __init__(self, turn: Turn, framework: str, options: Options, history: History) -> None:
        self.turn, self._history = turn, history
        self.responses: list[Response] = []
        #: True from the start of a model request until it has succeeded.
        self.requesting = False
        self._framework, self._options = framework, options
        self._rerun = set(options.rerun)
        self._results: dict[str, Result] = {}
        self._answers: dict[str, str | None] = {}
        self._offered: Collection[str] = ()
        self._streamed = 0  # how many responses this attempt has shown
        self._speaker = 0  # the last response that it has shown any text of
        self._half_pair = ""  # a character whose second half is still to be streamed
        self.rewind(0)

    @property
    def ending(self) -> Ending:
        """That of the latest response."""
        return self.responses[self._number - 1].ending if self._number else "whole"

    def rewind(self, image_bytes: int) -> None:
        """Go back to the turn's start. What has finished since is replayed, not repeated."""
        self._answered: list[int] = []  # the number of the response that ended each answer
        self.image_bytes = image_bytes
        self.requesting = False
        self._number = 0  # responses so far
        self._shown = 0  # entries so far
        self._checked = -1  # the value of `_number` at the last checkpoint

    async def recall(self) -> None:
        """Load earlier attempts' responses, which say where each entry was folded in."""

        async def unfinished() -> Any:
            raise NotDone

        while self.turn.attempt > 1:
            name = record.response_step(len(self.responses) + 1)
            try:
                stored = await self.turn.step(name, unfinished, if_uncertain="rerun")
            except NotDone:
                return
            self.responses.append(self._load(stored, Response))

    async def checkpoint(self) -> Prompt | None:
        """The entries that the next model request adds, if there are any."""
        if self._checked == self._number:
            return None
        self._checked = self._number
        if self._number < len(self.responses):
            seen = count_through(self.turn.messages, self.responses[self._number].after)
        else:
            if sum(end < self._number for end in self._answered) < REOPENINGS:
                await self.turn.fold()
            seen = len(self.turn.messages)
        if seen <= self._shown:
            return None
        added = await prompt(self.turn.messages[self._shown : seen], self.image_bytes)
        self.image_bytes -= sum(len(image.data) for image in added.images)
        self._shown = seen
        return added

    async def respond(
        self,
        request: Callable[[], Awaitable[T]],
        save: Callable[[T], Response],
        load: Callable[[Response], T],
    ) -> T:
        """The model's next response: the stored one, or else that of `request`."""
        if self.ending in ("cut", "refused"):
            raise Invalid("The model's last response was not whole, so it is not asked again.")
        number = self._number + 1
        live: list[T] = []

        async def step() -> Any:
            self._half_pair = ""
            live.append(await request())
            response = save(live[0])
            if response.tokens:
                self.turn.add_usage(*response.tokens)
            await self._must_have_ended(response, number)
            if response.ending == "refused" and self._history.is_doubted:
                raise RefusedResponse
            endings.settle(response)
            if response.native is None and response.replay is None:
                live.clear()
            response.framework = self._framework
            response.after = self.turn.messages[self._shown - 1].id
            for call in response.calls:
                call.offered = call.name in self._offered
            return msgspec.to_builtins(response)

        if number > len(self.responses):
            self.requesting = True
            stored = await self.turn.step(record.response_step(number), step, if_uncertain="rerun")
            self.requesting = False
            self.responses.append(self._load(stored, Response))
            if self.responses[-1].ending != "refused":
                await self._history.keep()
        response = self.responses[number - 1]
        if number > max(self._streamed, self._speaker):
            self._show(response.text)
        self._number, self._streamed = number, max(self._streamed, number)
        return live[0] if live else load(response)

    async def refused(self) -> None:
        """The provider has declined the request outright, which stands for its response."""

        async def declined() -> Response:
            return Response("", ending="refused")

        await self.respond(declined, lambda response: response, lambda response: response)

    async def stream(self, text: str) -> None:
        """Show more of the response that the model is writing. At any other time, do nothing."""
        if self.requesting:
            text, self._half_pair = self._half_pair + text, ""
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._half_pair = text[:-1], text[-1]
            self._show(record.mended(text))

    async def call(
        self,
        call: Call,
        execute: Callable[[], Awaitable[T]],
        save: Callable[[T], Result],
        load: Callable[[Result], T],
        pauses: tuple[type[Exception], ...] = (),
    ) -> T:
        """A tool call's result: the stored one, that of `execute`, or else that it is uncertain.

        `pauses` are what the framework has a tool raise, before any effect, to ask a person.
        """
        name = record.call_step(self._number, call)
        if name in self._results:
            return load(self._results[name])
        if self.is_malformed(call.id):
            return load(Result(record.MALFORMED, failed=True))
        live: list[T] = []

        async def step() -> Any:
            try:
                live.append(await execute())
            except pauses as pause:
                raise _Paused from pause
            result = save(live[0])
            result.framework, result.text = self._framework, record.clip(result.text)
            if result.native == result.text:
                result.native = None
            self._report_end(call, result)
            return msgspec.to_builtins(result)

        mode: IfUncertain = "rerun" if call.name in self._rerun else "raise"
        self._report(call, "started", input=_preview(call))
        try:
            stored = await self.turn.step(name, step, input=call.arguments, if_uncertain=mode)
            result = self._load(stored, Result)
        except Uncertain:
            result = Result(record.UNCERTAIN, failed=True)
        except _Paused as paused:
            raise paused.__cause__ or paused from None
        except Exception:
            self._report(call, "failed")
            raise
        self._results[name] = result
        self.told({call.id: result.text})
        if not live:
            self._report_end(call, result)
        return live[0] if live else load(result)

    def latest_calls(self) -> list[Call]:
        return self.responses[self._number - 1].calls if self._number else []

    def is_malformed(self, call_id: str) -> bool:
        return any(call.malformed and call.id == call_id for call in self.latest_calls())

    def passages(self, answer: str | None) -> list[str]:
        """An answer, after what the model wrote beside its tool calls on the way to it.

        An answer that is not the model's own last words, such as JSON, stands alone.
        """
        since = self.responses[max(self._answered, default=0) : self._number]
        if answer is not None and (not since or since[-1].calls or answer != since[-1].text):
            return [answer]
        return [*(response.text for response in since[:-1] if response.calls), answer or ""]

    def told(self, results: Mapping[str, str]) -> None:
        """Keep, for later turns, what the model was given for the latest response's calls."""
        for call in self.latest_calls():
            if call.id in results:
                call.result = record.clip(results[call.id])

    def answered(self, text: str) -> None:
        """Keep an answer that is not the model's own last words, such as a tool's result."""
        self._answered.append(self._number)
        if self._number and text != (response := self.responses[self._number - 1]).text:
            response.answer = text

    async def ask(
        self, key: str, text: str, options: list[str] | None, data: Any = None
    ) -> str | None:
        """The answer, or `None` if none came in time.

        It is a step so that silence is stored too: the responses after it were made knowing that.
        """
        digest = hashlib.sha256(msgspec.json.encode([key, text, options])).hexdigest()
        name = f"question {self._number} {digest[:32]}"
        audience, timeout = self._options.approval_audience, self._options.approval_timeout

        async def step() -> str | None:
            try:
                return await self.turn.ask(
                    name, text, options, timeout, data=data, audience=audience
                )
            except NoAnswer:
                return None

        if name not in self._answers:
            self._answers[name] = await self.turn.step(name, step, if_uncertain="rerun")
        return self._answers[name]

    async def refusal(
        self, call: Call, text: str | None = None, key: str | None = None
    ) -> str | None:
        """Ask for a call's approval. Returns what to tell the model if it is not given.

        `key` tells it from other approvals, where the call's id may not.
        """
        if self.is_malformed(call.id):
            return record.MALFORMED
        text = text or f"Allow {call.name} with {call.arguments}?"
        answer = await self.ask(
            f"{call.name} {key or call.id}", text, [APPROVE, DENY], _approval_data(call)
        )
        if answer == APPROVE:
            return None
        who = "an operator" if self._options.approval_audience == "operator" else "the person"
        why = f"{who} denied it" if answer else "nobody approved it in time"
        return f"This call was not run: {why}."

    def tools(self, own: Collection[str]) -> list[Tool]:
        """The sources' tools, named apart from the agent's `own`."""
        called = [call.name for r in self.responses for call in r.calls if call.offered]
        offered = source_tools.offer(self.turn.tools, own, called)
        self._offered = {*self._offered, *offered}
        self._rerun |= {name for name, tool in offered.items() if tool.rerun}
        return list(offered.values())

    async def _must_have_ended(self, response: Response, number: int) -> None:
        """Some servers never mark a response's end, so a second such response is believed."""

        async def attempt() -> int:
            return self.turn.attempt

        if response.ending == "unmarked":
            first = await self.turn.step(f"unmarked {number}", attempt, if_uncertain="rerun")
            is_empty = not (response.text.strip() or response.calls)
            response.ending = (
                "broken" if first == self.turn.attempt else "empty" if is_empty else "whole"
            )
        if response.ending == "broken":
            raise RetryLater(BROKEN_RETRY_S, "The model's response broke off.")

    def _show(self, text: str) -> None:
        if text:
            gap = "\n\n" if 0 < self._speaker <= self._number else ""
            self._speaker = self._number + 1
            self.turn._stream(gap + text)

    def _report(self, call: Call, state: str, **detail: Any) -> None:
        self.turn._emit_soon("tool", {"id": call.id, "name": call.name, "state": state, **detail})

    def _report_end(self, call: Call, result: Result) -> None:
        state = "failed" if result.failed else "finished"
        self._report(call, state, output=record.clip(result.text, ACTIVITY_CHARS))

    def _load(self, stored: Any, shape: type[Stored]) -> Stored:
        loaded = record.load(stored, shape)
        if loaded is None:
            raise Invalid(
                "This turn's steps were stored by another version of the adapter, which alone "
                "can go on with it. Send the message again."
            )
        if loaded.framework != self._framework:
            loaded.native = None
        return loaded


class _Paused(NotDone):
    """Carries a framework's pause out of a step, which may then run again."""


def _preview(call: Call) -> Any:
    if len(call.arguments) > ACTIVITY_CHARS:
        return record.clip(call.arguments, ACTIVITY_CHARS)
    return call.parsed()


def _approval_data(call: Call) -> dict[str, Any]:
    """Arguments that are too large for a question's `data` are given as the start of their text."""
    data: dict[str, Any] = {"tool": call.name, "arguments": call.parsed(), "call_id": call.id}
    try:
        limits.check_json("data", data, limits.QUESTION_DATA_BYTES, limits.META_DEPTH)
    except (Invalid, TooLarge):
        data["arguments"] = record.clip(call.arguments, ACTIVITY_CHARS)
    return data
