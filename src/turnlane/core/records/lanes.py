"""A lane, with the summary of its queue and its live attempt."""

from msgspec import field

from turnlane.core.records.base import MAIN, Address, LineName, Record
from turnlane.core.types import Attention, Cause, LaneState, Reason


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


class Early(Record):
    """The lane's turn has had a head start. Its window closes at `until`, and began at `oldest`."""

    oldest: float
    until: float
    #: How often a further message has ended its attempt.
    restarts: int = 0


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


class Stopwatch(Record):
    """How long a lane's queue has waited for each reason: `totals`, and what follows `since`.

    That is `reason`, and from `until` on a slot.
    """

    since: float
    reason: Reason
    until: float | None = None
    totals: dict[Reason, float] = field(default_factory=dict)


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
    #: While it is set, the live attempt is provisional, or the parked turn waits to run again.
    early: Early | None = None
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
    #: The conversation's latest turn when a rewind last reached this lane.
    rewound_at_turn: int = 0
    #: The last address that an entry has named, and whether there have been others.
    named: Address | None = None
    has_had_several: bool = False
    #: It runs while anything is unread.
    stopwatch: Stopwatch | None = None
    #: The latest turn that failed for good, until that is dismissed.
    failed: int = 0
    #: What it is counted under in its conversation's `lanes_need`.
    needs: list[Attention] = field(default_factory=list)
    #: In `main`: when the conversation's takeover runs out.
    takeover_ends: float | None = None

    @property
    def worker(self) -> str | None:
        return self.live.worker if self.live else None

    @property
    def is_resuming(self) -> bool:
        """Whether a Resume waits to start."""
        return bool(self.urgent) and self.urgent[0].entry is None

    @property
    def has_turn_to_end(self) -> bool:
        """Whether its latest turn runs, waits, or is about to run again."""
        return bool(self.live or self.parked or self.retry or self.is_resuming)

    @property
    def deadline(self) -> float | None:
        """When the first of its open questions, or the takeover, runs out of time."""
        if not self.waits:
            return self.takeover_ends
        times = [self.takeover_ends, *(wait.due for wait in self.waits)]
        return min((time for time in times if time is not None), default=None)

    @property
    def suspect(self) -> int:
        return 1 if self.retry and self.retry.suspect else 0

    @property
    def active(self) -> int:
        """Whether anything runs or waits here. `main` is read by its key, so it is not indexed."""
        is_busy = self.state != "idle" or self.lines or self.paused or self.failed
        return 1 if self.name != MAIN and is_busy else 0
