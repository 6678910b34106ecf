"""A conversation, the bulk work that it has pending, its trouble, and its updates."""

from typing import Any, Literal

from msgspec import field

from turnlane.core.policy import Preset
from turnlane.core.records.base import Record
from turnlane.core.records.jobs import JobLink
from turnlane.core.types import Attention, JobOutcome, LaneState, Update

#: The bits of `Conversation.flags`. They are stored, so each keeps its value.
HAS_LANE: dict[LaneState, int] = {
    "asking": 1,
    "running": 2,
    "blocked": 4,
    "waiting": 8,
    "interrupted": 16,
    "idle": 32,
    "joining": 64,
}
HAS_QUEUE_BEHIND_WAIT = 128
HAS_FEEDBACK = 256
HOLDS_AT_COLD_START = 512
HAS_BULK_WORK = 1024
HAS_HELD = 2048
NEEDS: dict[Attention, int] = {
    "question": 1 << 12,
    "blocked": 1 << 13,
    "interrupted": 1 << 14,
    "failed": 1 << 15,
    "paused": 1 << 16,
    "operator": 1 << 17,
    "undelivered": 1 << 18,
    "trouble": 1 << 19,
}
_OF_STATE: dict[LaneState, Attention] = {
    "asking": "question",
    "blocked": "blocked",
    "interrupted": "interrupted",
}


class ChangeMessages(Record, tag="messages"):
    """Hold, release or discard all of a lane's messages."""

    action: Literal["hold", "release", "discard"]
    lane: str
    cause: str | None = None


class VisitLanes(Record, tag="lanes"):
    """Apply a rule to each active lane whose name sorts after `after`, or with none to all."""

    action: Literal["policy", "resettle", "cold_start", "late_start", "take_over", "hand_back"]
    after: str | None = None


class Erase(Record, tag="erase"):
    """Erase a deleted conversation's rows, and its updates through `seq`.

    `cursors` has, for each table that is not finished, the key of the last row erased.
    """

    seq: int
    cursors: dict[str, list[Any]]
    #: It was a job: the parent that is then told, and the outcome.
    report: tuple[str, JobOutcome] | None = None


class MarkRewound(Record, tag="rewind"):
    """Mark the items that the rewind at `item` undoes: `turn` and later ones, from `since` on."""

    turn: int
    since: int
    item: int
    #: The last position that it has marked, and where that item's `hidden_from` points.
    after: int
    hidden_from: int
    #: The names of the steps that those turns began, and how many more there were.
    steps: list[str] = field(default_factory=list)
    unnamed: int = 0


#: Work that follows the size of a queue or a conversation, and so is done a piece in each commit.
BulkWork = ChangeMessages | VisitLanes | Erase | MarkRewound


class Window(Record):
    """The positions from which an adapter sends a model words, tool results and images.

    They hold for a model that has `room` bytes for its history.
    """

    room: int
    words: int = 0
    results: int = 0
    images: int = 0
    #: A summary before this position is not sent.
    summary: int = 0


class TakenOver(Record):
    """An operator's hold on a conversation. `unasked` are jobs' questions that it has kept back."""

    since: float
    by: str | None = None
    reason: str | None = None
    until: float | None = None
    unasked: list[str] = field(default_factory=list)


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
    states: dict[LaneState, int] = field(default_factory=dict)
    unread: dict[str, int] = field(default_factory=dict)
    #: The door of its first entry, whose policy it follows; `None` until there is an entry.
    door: str | None = None
    preset: Preset | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    reset_at_item: int = 0
    reset_at_turn: int = 0
    #: The latest turn at the time of the latest rewind.
    rewound_at_turn: int = 0
    #: The position of the summary that the history begins with, or 0.
    summary: int = 0
    window: Window | None = None
    #: A notice has said that the model is no longer sent the earliest words.
    told_of_forgetting: bool = False
    outbox_pending: int = 0
    outbox_failed: int = 0
    #: Outbox rows that have failed or are stuck, and that nobody has retried or dropped.
    undelivered: int = 0
    takeover: TakenOver | None = None
    #: How many lanes need a person for each reason that is no lane's state, and why its jobs do.
    lanes_need: dict[Attention, int] = field(default_factory=dict)
    jobs_need: list[Attention] = field(default_factory=list)
    #: How many times it has been deleted.
    generation: int = 0
    #: The lane that is due first, and when. It has no name if the lanes could not be read.
    next_lane: str | None = None
    due: float | None = None
    #: When an attempt last started or ended, if it has several lanes to share the slots among.
    served: float = 0.0
    #: The agent that its waiting lanes need, with `""` for the inbox's own.
    agent: str = ""
    #: Its `recovery` is `hold`, and it has something that a cold start would hold.
    holds: bool = False
    #: Its timers: how many, their size, and how many of them a message cancels.
    timers: int = 0
    timer_bytes: int = 0
    nudges: int = 0
    open_jobs: int = 0
    job: JobLink | None = None
    #: Its commands wait until this is done, so each of them sees all of it or none.
    bulk: list[BulkWork] = field(default_factory=list)
    #: It has an open `TroubleRow`.
    set_aside: bool = False
    #: When it was last set aside, and when that healed.
    aside: tuple[float, float | None] | None = None

    @property
    def lanes(self) -> int:
        return sum(self.states.values())

    @property
    def has_queue_behind_wait(self) -> bool:
        """Whether messages may be queued behind a turn that is in `ask` or `join`."""
        states = self.states
        return ("asking" in states or "joining" in states) and bool(self.unread.get("queued"))

    @property
    def ready(self) -> float | None:
        """Its place in the queue for slots. Being served sends it to the back."""
        return None if self.due is None or self.bulk else max(self.due, self.served)

    @property
    def attention(self) -> list[Attention]:
        """Each reason for which it needs a person."""
        found = [_OF_STATE[state] for state in self.states if state in _OF_STATE]
        if self.lanes_need or self.jobs_need:
            found += [*self.lanes_need, *self.jobs_need]
        if self.takeover:
            found.append("operator")
        if self.undelivered:
            found.append("undelivered")
        if self.set_aside:
            found.append("trouble")
        return found and [reason for reason in NEEDS if reason in found]

    @property
    def flags(self) -> int:
        """What it can be listed by, as one indexed number."""
        flags = HAS_BULK_WORK if self.bulk else 0
        if self.closed is None:
            for state in self.states:
                flags |= HAS_LANE[state]
            for reason in self.attention:
                flags |= NEEDS[reason]
            if self.unread.get("held"):
                flags |= HAS_HELD
            if self.unread.get("feedback"):
                flags |= HAS_FEEDBACK
            if self.has_queue_behind_wait:
                flags |= HAS_QUEUE_BEHIND_WAIT
            if self.holds:
                flags |= HOLDS_AT_COLD_START
        return flags


class TroubleRow(Record):
    """Why a conversation is set aside. It is `closed` once that has healed."""

    conversation: str
    cause: str
    since: float
    due: float
    failures: int = 1
    #: A cold start could not be applied to it, and must be before anything of it runs.
    owes_cold_start: bool = False
    closed: float | None = None

    @property
    def owes(self) -> int:
        """A column, so that it is known even when the rest of the row cannot be read."""
        return int(self.owes_cold_start)


class UpdateRow(Record):
    """The updates of one commit to one conversation. `seq` is that of the last."""

    conversation: str
    seq: int
    closed: float
    updates: list[Update]
