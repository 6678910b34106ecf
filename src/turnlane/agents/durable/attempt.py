"""Takes a framework through one attempt, from the history to the reply."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from turnlane.agents.durable import faults, record
from turnlane.agents.durable.endings import NOTICES
from turnlane.agents.durable.history import IMAGE_BYTES, History
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.past_turn import BYTES_PER_TOKEN, ContextPart
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.record import Ending
from turnlane.agents.durable.run import Run
from turnlane.agents.durable.summaries import Summaries, Summariser
from turnlane.core.errors import RetryLater
from turnlane.core.jobs.ids import is_job
from turnlane.core.types import Reply
from turnlane.runtime.turn import Turn

CONTEXT_TOKENS = 100_000
#: The rest is for the instructions, the tools and the turn's own work.
HISTORY_SHARE = 0.7

T = TypeVar("T")

#: A value, or a function of the turn that gives it, plain or async.
PerTurn: TypeAlias = Callable[[Turn], Awaitable[T]] | Callable[[Turn], T] | T


class Dialogue(Protocol):
    """A framework's side of an attempt. It begins with a history, and keeps what it adds."""

    async def answer(self, prompt: Prompt) -> list[str] | None:
        """Run the user's agent until it has an answer, or the model's response is not whole.

        Returns the answer's passages, of which the last is its end. `None` is a chosen silence.
        """


async def attempt(
    turn: Turn,
    framework: str,
    begin: Callable[[Run, list[ContextPart]], Dialogue],
    options: Options,
    summariser: Summariser | None,
) -> Reply:
    """Answer a turn. What the provider will not take is left out, a little more each time."""
    room = int((options.context_tokens or CONTEXT_TOKENS) * HISTORY_SHARE * BYTES_PER_TOKEN)
    history = History(turn, framework, room, Summaries(turn, summariser))
    run = Run(turn, framework, options, history)
    await run.recall()
    await history.load()
    image_bytes = IMAGE_BYTES
    while True:  # each pass but the last leaves something more out
        run.rewind(image_bytes)
        try:
            return await _converse(run, begin(run, await history.parts()))
        except Exception as error:
            _raise_retry(error)
            if not run.requesting:
                raise
            run.requesting, fault = False, faults.diagnose(error)
            if fault == "too_long" and await history.halve():
                continue
            if fault == "rejected" and history.drop_images():
                continue
            if fault in ("too_long", "rejected") and run.image_bytes < image_bytes:
                image_bytes = 0
                continue
            if fault == "rejected" and (history.drop_results() or history.drop_words()):
                continue
            if fault == "refused" and history.is_doubted:
                history.drop_words()
                continue
            if (verdict := faults.verdict(error)) is error:
                raise
            raise verdict from None  # the provider's words may quote the key into a log


async def per_turn(hook: Any, turn: Turn) -> Any:
    """The value of a `PerTurn` for this turn."""
    value = hook(turn) if callable(hook) else hook
    return await value if inspect.isawaitable(value) else value


async def _converse(run: Run, dialogue: Dialogue) -> Reply:
    """The model believes that each finished answer was heard, so the reply holds them all."""
    passages: list[str] = []
    ending: Ending = "whole"
    while ending == "whole" and (prompt := await run.checkpoint()):
        answer, ending = await _answer(run, dialogue, prompt)
        run.answered(answer[-1] if answer else "")
        passages += filter(str.strip, answer)
    turn = run.turn
    is_awaited = is_job(turn.conversation) or any(m.kind == "message" for m in turn.messages)
    if ending in ("cut", "refused") or (ending == "empty" and is_awaited and not passages):
        await turn.notify(NOTICES[ending])
        if is_job(turn.conversation):  # whose parent is given nothing but the reply
            passages.append(f"[{NOTICES[ending]}]")
    return Reply("\n\n".join(passages) or None, data=record.to_data(run.responses))


async def _answer(run: Run, dialogue: Dialogue, prompt: Prompt) -> tuple[list[str], Ending]:
    try:
        answer = await dialogue.answer(prompt)
    except Exception as error:
        _raise_retry(error)
        if run.requesting and faults.diagnose(error) == "refused":
            await run.refused()
        elif run.requesting or run.ending == "whole":
            raise
        # The framework could make nothing of the response, and no later attempt would.
        return [], run.ending
    return ([], "whole") if answer is None else (answer, run.ending)


def _raise_retry(error: Exception) -> None:
    """A tool's `RetryLater` counts, however the framework has wrapped it."""
    for cause in faults.causes(error):
        if isinstance(cause, RetryLater):
            raise cause from None
