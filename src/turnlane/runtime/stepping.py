"""Runs an attempt's steps: it stores an intent, calls the function, and stores the result."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from msgspec import Raw

from turnlane import tracing
from turnlane.core import limits
from turnlane.core.errors import Invalid, NotDone, RetryLater, Uncertain
from turnlane.core.turns.steps import BeginStep, EndStep
from turnlane.core.types import IfUncertain
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.provisional import TooEarly

#: The name of the step whose function is running in this task.
CURRENT: ContextVar[str | None] = ContextVar("turnlane.step", default=None)

Work = Callable[[], Awaitable[Any]]


async def run(attempt: Attempt, name: str, fn: Work, input: Raw, mode: IfUncertain | None) -> Raw:
    """See `Turn.step`. A name is free again once its step has raised."""
    if name in attempt.steps:
        raise Invalid(f"The step name {name!r} is already used. Give each step its own name.")
    attempt.steps.add(name)
    attempt.unsafe_steps += mode != "rerun"
    outer = CURRENT.set(name)
    try:
        with tracing.span(f"step {name}") as span:
            if mode == "rerun":
                fn = await _given_a_head_start(attempt, fn)
            return await _run_once(attempt, name, fn, input, mode, span)
    except BaseException:
        attempt.steps.discard(name)
        raise
    finally:
        attempt.unsafe_steps -= mode != "rerun"
        # A coroutine that is dropped unfinished is closed in another context.
        with suppress(ValueError):
            CURRENT.reset(outer)


async def _given_a_head_start(attempt: Attempt, fn: Work) -> Work:
    """While the window is open, run `fn` now, and return a function that gives its result.

    A provisional attempt has no earlier run to look up, so the intent can be stored after the work.
    """
    if attempt.provisional and attempt.provisional.is_open and not attempt.keyed:
        try:
            fn = partial(asyncio.sleep, 0, await fn())
        except* TooEarly:
            pass
    return fn


async def _run_once(
    attempt: Attempt, name: str, fn: Work, input: Raw, mode: IfUncertain | None, span: Any
) -> Raw:
    about = (attempt.owner.conversation, attempt.owner, name, attempt.next_call())
    keep_trying = attempt.committer.keep_trying
    try:
        earlier = await attempt.store(BeginStep(*about, input, mode))
    except asyncio.CancelledError:
        keep_trying(EndStep(*about, None))  # `fn` has not run
        raise
    if span:
        span.set_attribute("turnlane.replayed", earlier is not None)
    if earlier and earlier.state == "done":
        return earlier.result
    if earlier:
        raise Uncertain(f"The step {name!r} ran before, and may or may not have had its effect.")
    try:
        returned = await fn()
    except (NotDone, RetryLater):
        await keep_trying(EndStep(*about, None, attempt.take_usage()))
        raise
    result = Raw(limits.check_json(f"result of step {name!r}", returned, limits.RESULT_BYTES))
    is_keyed = mode == "rerun" and not attempt.keyed.isdisjoint((name, None))
    await keep_trying(EndStep(*about, result, attempt.take_usage(), is_keyed))
    return result
