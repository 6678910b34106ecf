"""A lane, with the summary of its queue and its live attempt."""

from msgspec import field

from turnlane.core.records.base import MAIN, Address, LineName, Record
from turnlane.core.types import Cause, LaneState


class Line(Record):
    """A line's size, its end ranks, and its oldest and newest arrival."""

    count: int
    head: int
    tail: int
    oldest: float
    newest: float
    #: Rank order is not arrival order, so the ends do not give the arrivals.
    shuffled: bool = False


class Wait(Record):
    """An open question of the lane's turn, or with no `question` its join of the job `key`."""

    key: str
    #: The last attempt that has come to it.
    attempt: int
    question: str | None = None
    due: float | None = None
    #: It ends with its attempt, because something that cannot be run again has asked it.
    fleeting: bool = False


class Parked(Record):
    """The turn waits with no process. From `woken` on, its next attempt is due."""

    attempt: int
    woken: float | None = None


class Live(Record):
    """The lane's live attempt. Only it may store anything for the turn."""

    attempt: int
    worker: str
    #: It began under `hold`, so a later worker's policy must not run it again.
    holds: bool = False
    ending: Cause | None = None
    #: It folds entries numbered above this; `None` if it does not fold.
    folds_after: int | None = None
    #: The last of its numbered calls that has been stored.
    calls: int = 0
    #: Its conversation was deleted, and only the attempt's exit is awaited.
    erased: bool = False


class Retry(Record):
    """The latest turn runs again at `at`. The other times are set by `RetryLater`."""

    at: float
    decided: float
    suspect: bool = False
    notice_at: float | None = None
    give_up_at: float | None = None


class Urgent(Record):
    """A Send now for the message `entry`, or with none a Resume, that has not started."""

    at: float
    entry: str | None = None


class Rendering(Record):
    """The deferred events that a lane has frozen and still waits for."""

    deadline: float
    entries: list[str]


class Lane(Record):
    """All that the scheduler needs to know of a lane. `state` and `due` are derived."""

    conversation: str
    name: str
    state: LaneState | None = None
    due: float | None = None
    lines: dict[LineName, Line] = field(default_factory=dict)
    paused: bool = False
    #: The latest turn, and the latest that read a message.
    turn: int = 0
    message_turn: int = 0
    ended: float = 0.0
    live: Live | None = None
    parked: Parked | None = None
    waits: list[Wait] = field(default_factory=list)
    retry: Retry | None = None
    urgent: list[Urgent] = field(default_factory=list)
    rendering: Rendering | None = None
    #: The latest turn did not complete, and it can be resumed.
    cut: bool = False
    resumable: bool = False
    #: A timer's turn has run in its pause, and so ended the stopped turn's chance of Resume.
    overtaken: bool = False
    #: The keys of the latest turn's steps that a person must resolve.
    uncertain: list[str] = field(default_factory=list)
    #: Turns in a row that read feedback and no message.
    rounds: int = 0
    #: Where its last reply went and what that answered, for a turn with neither of its own.
    reply_to: str | None = None
    address: Address | None = None

    @property
    def worker(self) -> str | None:
        return self.live.worker if self.live else None

    @property
    def deadline(self) -> float | None:
        """When the first of its open questions runs out of time."""
        if not self.waits:
            return None
        return min((wait.due for wait in self.waits if wait.due is not None), default=None)

    @property
    def suspect(self) -> int:
        return 1 if self.retry and self.retry.suspect else 0

    @property
    def active(self) -> int:
        """Whether anything runs or waits here. `main` is read by its key, so it is not indexed."""
        return 1 if self.name != MAIN and (self.state != "idle" or self.lines or self.paused) else 0
