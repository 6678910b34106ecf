"""Turns what an agent returns or raises into the outcome that the core stores."""

from msgspec import Raw

from turnlane.core import content, limits
from turnlane.core.errors import Invalid, RetryLater, Uncertain
from turnlane.core.turns.ending import Completed, Interrupted
from turnlane.core.types import Reply
from turnlane.runtime.tasks import described


def completed(result: object) -> Completed:
    """What an agent returned, checked. Raises `Invalid` or `TooLarge`."""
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


def interrupted(error: BaseException) -> Interrupted:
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
