"""A turn, with what it streamed, its steps and its questions."""

from typing import ClassVar, Literal

from msgspec import Raw, field

from turnlane.core.jobs import ids
from turnlane.core.records.base import NULL, Record
from turnlane.core.types import (
    Cause,
    IfUncertain,
    Question,
    TurnState,
    Update,
    Usage,
)

StepPart = Literal["input", "result"]


class TurnRow(Record):
    """A turn. `attempt` counts every run, and `tries` those that `max_attempts` limits."""

    conversation: str
    number: int
    lane: str
    started: float
    state: TurnState = "running"
    entries: list[str] = field(default_factory=list)
    attempt: int = 1
    tries: int = 1
    crashes: int = 0
    ended: float | None = None
    cause: Cause | None = None
    error: str | None = None
    #: It is interrupted, and a retry or a Resume will run it.
    again: bool = False
    #: The entry that it answers, how strong that entry's claim is, and the reply's body.
    reply_to: str | None = None
    claim: tuple[int, int] = (0, 0)
    reply: int | None = None
    #: The last attempt that streamed, and how many code points of it are stored.
    streamed: tuple[int, int] = (0, 0)
    steps: int = 0
    questions: int = 0
    flying: list[str] = field(default_factory=list)
    #: When it first raised `RetryLater`, and whether the person has been told.
    put_off: float | None = None
    put_off_noticed: bool = False
    #: The turn before it, if that ended in an error.
    after_error: int | None = None
    #: `history()` leaves its entries out.
    hidden: bool = False
    rewound: bool = False
    #: If it is over and has no reply, the position of the transcript's last item at that time.
    ended_at_item: int = 0
    #: How many steps it has begun that are not `rerun` ones and may have had their effect.
    effects: int = 0
    usage: Usage | None = None
    #: Its latest attempt raised `RetryLater`.
    is_put_off: bool = False
    #: Why it has asked for a takeover, until that has begun.
    escalation: str | None = None
    #: The body of the post that answered its messages after it was cut.
    post: int | None = None
    #: The span of its latest attempt.
    trace: str | None = None

    @property
    def is_cut_by_retry_later(self) -> bool:
        """A Stop or a restart that calls its retry off becomes the cause instead."""
        return self.is_put_off and self.cause == "error"


class Chunk(Record):
    """A piece of what an attempt streamed, from the code point `start`.

    The newest grows until it has `FULL` of them, so that a turn's end has few rows to erase.
    """

    FULL: ClassVar[int] = 500

    conversation: str
    turn: int
    attempt: int
    start: int
    text: str


class Step(Record):
    """A step, or with no `if_uncertain` the mark of a call that happens once in its turn."""

    conversation: str
    turn: int
    key: str
    name: str
    state: Literal["flying", "done", "not_done", "uncertain", "unknown"]
    order: int
    #: The attempt that owns it, and which of that attempt's calls.
    attempt: int
    call: int = 0
    if_uncertain: IfUncertain | None = None
    input: Raw = NULL
    result: Raw = NULL
    closed: float | None = None
    #: The size of each of `input` and `result` that is too large for this row, and is a `Payload`.
    payloads: dict[StepPart, int] = field(default_factory=dict)
    #: It is `rerun`, and has finished with an idempotency key, so it has had an effect.
    is_keyed: bool = False

    @property
    def may_have_had_effect(self) -> bool:
        return self.is_keyed or (
            self.if_uncertain in ("raise", "block") and self.state != "not_done"
        )

    @property
    def position(self) -> int:
        return self.order  # `order` is reserved in SQL

    @property
    def id(self) -> str:
        """It names the attempt too, so an old resolution never settles a later run."""
        return f"s{self.turn}.{self.attempt}.{self.key}{ids.suffix_of(self.conversation)}"

    def update(self, type: str, lane: str) -> Update:
        turn = f"t{self.turn}"
        return Update(
            type, lane=lane, turn=turn, attempt=self.attempt, step=self.id, name=self.name
        )


class Payload(Record):
    """A step's large input or result, kept apart so that the step's own row is cheap to load."""

    conversation: str
    turn: int
    key: str
    part: StepPart
    value: Raw


class QuestionRow(Record):
    """A turn's question. A later attempt asks it anew only if it is `closed`."""

    conversation: str
    turn: int
    key: str
    position: int
    question: Question
    state: Literal["open", "answered", "expired", "closed"] = "open"
    answer: str | None = None
    by: str | None = None
    answered: float | None = None
