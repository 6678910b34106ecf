"""Why a command is refused, and what an agent or a `deliver` function may raise."""

import math
from typing import ClassVar


class TurnlaneError(Exception):
    """A refusal. `code` and `status` are those that HTTP gives; the message says what to do."""

    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500

    @property
    def message(self) -> str:
        return str(self)


class Invalid(TurnlaneError, ValueError):
    """The input, or the set-up, is not what the call takes."""

    code, status = "invalid", 400


class Unauthorized(TurnlaneError):
    """The token is missing or wrong."""

    code, status = "unauthorized", 401


class Forbidden(TurnlaneError):
    """The caller may not do this."""

    code, status = "forbidden", 403


class NotFound(TurnlaneError):
    """There is no such conversation, message, turn, step, question, job or attachment."""

    code, status = "not_found", 404


class IdConflict(TurnlaneError):
    """The id was first sent with other content."""

    code, status = "id_conflict", 409


class AlreadyRead(TurnlaneError):
    """A turn has read the message, so it can no longer change."""

    code, status = "already_read", 409


class NotResumable(TurnlaneError):
    """The lane is not `interrupted`."""

    code, status = "not_resumable", 409


class Overtaken(NotResumable):
    """The stopped turn could have been resumed, until a timer's turn ran in its paused lane."""


class RecoveryRequired(TurnlaneError):
    """The lane is blocked until a person resolves its uncertain step."""

    code, status = "recovery_required", 409


class Busy(TurnlaneError):
    """A turn of the conversation is not over, so it cannot be rewound."""

    code, status = "busy", 409


class Stale(TurnlaneError):
    """The message was withdrawn, the question, step or attempt is closed, or history moved on."""

    code, status = "stale", 409


class Repeated(Stale):
    """A door's command carried a key that has already taken effect."""


class TooLarge(TurnlaneError):
    """The input is past a stated limit."""

    code, status = "too_large", 413


class QueueFull(TurnlaneError):
    """The lane, or the list of timers or jobs, is full. Nothing was dropped to make room."""

    code, status = "queue_full", 429


class StoreUnavailable(TurnlaneError):
    """The store could not be opened or written. A command may or may not have happened."""

    code, status = "store_unavailable", 503


class ConversationFault(StoreUnavailable):
    """One conversation's command could not be decided or written. The others are not affected."""


class Unreadable(ConversationFault):
    """A stored row is not what its table holds."""


class NewerFormat(StoreUnavailable):
    """A later release has migrated the store, so this process must not write to it."""


class ShuttingDown(TurnlaneError):
    """The inbox admits nothing more."""

    code, status = "shutting_down", 503


BY_CODE: dict[str, type[TurnlaneError]] = {
    error.code: error for error in TurnlaneError.__subclasses__()
}


class RetryLater(Exception):
    """Raise it from an agent, a step or `deliver` to be run again after `seconds`."""

    def __init__(self, seconds: float = 1.0, reason: str | None = None) -> None:
        if not isinstance(seconds, int | float) or not math.isfinite(seconds):
            raise Invalid(f"RetryLater takes a finite number of seconds, not {seconds!r}.")
        super().__init__(reason or f"asked to try again in {seconds:g} s")
        self.seconds = max(0.0, float(seconds))


class NotDone(Exception):
    """Raise it from a step that certainly had no effect, so that it may run again."""


class Uncertain(Exception):
    """Raised by `turn.step` when an earlier run of the step may or may not have had its effect."""


class NoAnswer(Exception):
    """Raised by `turn.ask` when nobody has answered in time."""

    #: The question's key, so that it is asked anew if this error ends the attempt.
    _key: str | None = None


class Undeliverable(Exception):
    """Raise it from `deliver` to give up. The refusal is recorded, and the next one goes out."""
