"""What a job and its parent each keep of the other, and the relays that pass between them."""

from typing import Any

from msgspec import field

from turnlane.core.policy import Preset
from turnlane.core.records.base import Address, Record
from turnlane.core.types import JobOutcome, JobState, Question


class JobRow(Record):
    """A job, as its parent knows it. A Delete leaves only the key, until the job is erased."""

    conversation: str
    id: str
    name: str = ""
    #: The turn that started it, with that turn's lane, address and the entry that it answers.
    turn: int = 0
    lane: str = ""
    address: Address | None = None
    reply_to: str | None = None
    #: What the job has last told of itself, in its relay of that number.
    state: JobState = "waiting"
    questions: list[Question] = field(default_factory=list)
    reports: int = 0
    #: The lanes whose turns have joined it.
    joiners: list[str] = field(default_factory=list)
    cancelling: bool = False
    #: Its outcome is to wake nobody.
    quiet: bool = False
    outcome: JobOutcome | None = None
    text: str = ""
    #: The event that brought its outcome.
    event: str | None = None

    @property
    def open(self) -> int:
        return 1 if self.turn and not self.outcome else 0


class JobLink(Record):
    """What makes a conversation a job."""

    parent: str
    depth: int
    #: The `generation` of its root conversation when the first job above it was started.
    root_generation: int = 0
    #: The body of its last reply, and that body's size.
    reply: tuple[int, int] | None = None
    #: How it is about to end, and how it has ended.
    ending: JobOutcome | None = None
    outcome: JobOutcome | None = None
    #: How many changes it has told its parent of, and the digest of the last.
    reports: int = 0
    reported: str = ""


class Spawned(Record, tag="spawned"):
    """To a job: begin, with this row's text as the task."""

    name: str
    link: JobLink
    preset: Preset
    overrides: dict[str, Any]


class Cancelled(Record, tag="cancelled"):
    """To a job: end."""


class Erased(Record, tag="erased"):
    """To a job: its parent has been deleted."""


class Changed(Record, tag="changed"):
    """To a parent: the job's state and open questions, and the ids of those just answered."""

    number: int
    state: JobState
    questions: list[Question]
    answered: list[str]


class Ended(Record, tag="ended"):
    """To a parent: the job's outcome, with this row's body as its last reply."""

    outcome: JobOutcome


#: An outbox row's payload that goes to another conversation, and not through a door.
Relay = Spawned | Cancelled | Erased | Changed | Ended
