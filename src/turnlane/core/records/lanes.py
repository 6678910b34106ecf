"""A conversation, its lanes, and its log of updates."""

from typing import Any

from msgspec import field

from turnlane.core.policy import Preset
from turnlane.core.records.base import Address, LineName, Record
from turnlane.core.types import (
    Cause,
    LaneState,
    Question,
    Update,
)


class Conversation(Record):
    """A conversation's counters, own policy and totals. `closed` is set while it does not exist."""

    id: str
    closed: float | None = None
    updated: float = 0.0
    seq: int = 0
    entries: int = 0
    turns: int = 0
    items: int = 0
    #: Lanes by state, and unread entries by the name that a status counts them under.
    states: dict[str, int] = field(default_factory=dict)
    unread: dict[str, int] = field(default_factory=dict)
    #: The door of its first entry, whose policy it follows; `None` until there is an entry.
    door: str | None = None
    preset: Preset | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    reset_at_item: int = 0
    reset_at_turn: int = 0
    outbox_pending: int = 0
    outbox_failed: int = 0
    was_deleted: bool = False

    @property
    def idle(self) -> int:
        return self.states.get("idle", 0)


class Line(Record):
    """A line's size, its end ranks, and its oldest and newest arrival."""

    count: int
    head: int
    tail: int
    oldest: float
    newest: float
    #: Rank order is not arrival order, so the ends do not give the arrivals.
    shuffled: bool = False


class Asking(Record):
    """An open question, and the key under which its answer will be stored."""

    question: Question
    key: str


class Live(Record):
    """The lane's live attempt. Only it may store anything for the turn."""

    attempt: int
    worker: str
    #: It began under `hold`, so a later worker's policy must not run it again.
    holds: bool = False
    ending: Cause | None = None
    asking: list[Asking] = field(default_factory=list)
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
    retry: Retry | None = None
    urgent: list[Urgent] = field(default_factory=list)
    rendering: Rendering | None = None
    #: The latest turn did not complete, and it can be resumed.
    cut: bool = False
    resumable: bool = False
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
    def suspect(self) -> int:
        return 1 if self.retry and self.retry.suspect else 0

    @property
    def feedback(self) -> int:
        return 1 if "feedback" in self.lines else 0


class UpdateRow(Record):
    """The updates of one commit to one conversation. `seq` is that of the last."""

    conversation: str
    seq: int
    closed: float
    updates: list[Update]
