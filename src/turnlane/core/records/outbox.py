"""What waits to go out."""

from msgspec import Raw

from turnlane.core.records.base import NULL, Record
from turnlane.core.records.jobs import Relay
from turnlane.core.types import (
    OutgoingKind,
    Question,
)

#: The `closed` of a row that has failed, which stays until somebody retries or drops it.
FAILED = 1e18


class Destination(Record):
    """One ordered stream of the outbox. Rows `head` to `tail` have not gone out."""

    conversation: str
    key: str
    door: str
    destination: str
    head: int = 1
    tail: int = 0
    due: float | None = None
    decided: float = 0.0
    #: Who is delivering the head, under a number that no earlier claim had.
    worker: str | None = None
    claim: int = 0
    #: When the head first failed, and how much of its next wait is left once it counts as stuck.
    failing: float | None = None
    rest: float = 0.0


class OutboxRow(Record):
    """An outbox row. A reply refers to its `body`; a notice or a question holds its text."""

    conversation: str
    destination: str
    number: int
    id: str
    lane: str
    kind: OutgoingKind
    created: float
    text: str = ""
    body: int | None = None
    question: Question | None = None
    reply_to: str | None = None
    attempt: int = 0
    progress: Raw = NULL
    error: str | None = None
    #: The size of its `body`.
    size: int = 0
    relay: Relay | None = None
    is_stuck: bool = False
    #: The span that its deliveries are under.
    trace: str | None = None
    closed: float | None = None
