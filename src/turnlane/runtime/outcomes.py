"""Turns what an agent returns or raises into the outcome that the core stores."""

from msgspec import Raw

from turnlane.core import content, limits
from turnlane.core.errors import Invalid, NoAnswer, RetryLater, Uncertain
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
    error_text = "; ".join(map(described, causes[:5]))
    return Interrupted("error", error_text, later, fatal, unanswered=_unanswered(causes))


def _unanswered(errors: list[BaseException]) -> list[str]:
    """The keys of the questions whose `NoAnswer` is among these errors, or led to one."""
    seen: dict[int, BaseException] = {}
    while errors:
        seen |= {id(error): error for error in errors}
        earlier = filter(None, (error.__cause__ or error.__context__ for error in errors))
        errors = [leaf for error in earlier for leaf in _leaves(error) if id(leaf) not in seen]
    return [error._key for error in seen.values() if isinstance(error, NoAnswer) and error._key]


def _leaves(error: BaseException) -> list[BaseException]:
    """The errors that a task group has gathered, or the one error."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in _leaves(member)]
    return [error]
