"""Takes a framework through one attempt, from the history to the reply."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from turnlane.agents.durable import faults, history, record
from turnlane.agents.durable.history import ContextPart
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.run import Run
from turnlane.core import limits
from turnlane.core.errors import RetryLater
from turnlane.core.types import Reply
from turnlane.runtime.turn import Turn

CONTEXT_TOKENS = 100_000
#: The rest is for the instructions, the tools and the turn's own work.
HISTORY_SHARE = 0.7
#: With base64's third on top, this stays under the 32 MB that providers take in one request.
IMAGE_BYTES = 20 * limits.MIB

T = TypeVar("T")

#: A value, or a function of the turn that gives it, plain or async.
PerTurn: TypeAlias = Callable[[Turn], Awaitable[T]] | Callable[[Turn], T] | T


class Dialogue(Protocol):
    """A framework's side of an attempt. It begins with a history, and keeps what it adds."""

    async def answer(self, prompt: Prompt) -> str:
        """Run the user's agent until it has a finished answer."""


async def attempt(
    turn: Turn,
    framework: str,
    begin: Callable[[Run, list[ContextPart]], Dialogue],
    options: Options,
) -> Reply:
    """Answer a turn. What the provider will not take is left out, a little more each time."""
    run = Run(turn, framework, options)
    await run.recall()
    room = int((options.context_tokens or CONTEXT_TOKENS) * HISTORY_SHARE)
    past = await history.newest_turns(turn, framework, room - history.estimate(turn.messages))
    old_images = new_images = True
    while True:  # each pass but the last halves `past` or clears a flag
        run.rewind(IMAGE_BYTES if new_images else 0)
        own = sum(file.size or 0 for entry in turn.messages for file in entry.attachments)
        parts = await history.to_parts(past, IMAGE_BYTES - own if old_images else 0)
        try:
            return await _converse(run, begin(run, parts))
        except Exception as error:
            _raise_retry(error)
            if not run.requesting:
                raise
            fault = faults.diagnose(error)
            unfit = fault in ("too_long", "rejected")
            if fault == "too_long" and past:
                past = past[(len(past) + 1) // 2 :]
            elif unfit and history.image_size(parts):
                old_images = False
            elif unfit and new_images and run.image_bytes < IMAGE_BYTES:
                old_images = new_images = False
            elif (verdict := faults.verdict(error)) is error:
                raise
            else:
                raise verdict from None  # the provider's words may quote the key into a log


async def per_turn(hook: Any, turn: Turn) -> Any:
    """The value of a `PerTurn` for this turn."""
    value = hook(turn) if callable(hook) else hook
    return await value if inspect.isawaitable(value) else value


async def _converse(run: Run, dialogue: Dialogue) -> Reply:
    """The model believes that each finished answer was heard, so the reply holds them all."""
    answers: list[str] = []
    while prompt := await run.checkpoint():
        run.reopenings = len(answers)
        answers.append(await dialogue.answer(prompt))
        run.answered(answers[-1])
    return Reply("\n\n".join(filter(None, answers)) or None, data=record.to_data(run.responses))


def _raise_retry(error: Exception) -> None:
    """A tool's `RetryLater` counts, however the framework has wrapped it."""
    for cause in faults.causes(error):
        if isinstance(cause, RetryLater):
            raise cause from None
