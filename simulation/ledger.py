"""The independent record: what callers asked and were told, and what the updates then claimed.

It shares no code with the core. `audit` keeps it, and everything else checks against it.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any

UNREAD = ("queued", "held")


class Promise(Enum):
    KEPT = "Nothing acknowledged is lost"
    ONCE = "Nothing happens twice"
    MOVING = "Nothing is stranded"
    HELD = "Nothing held is sent without a person"
    FIXED = "What the agent has read never changes"
    TRUE = "The status is true"
    WAITS = "Waiting needs no process"


@dataclass(slots=True)
class Entry:
    """A message, event or feedback. Its `name` is unique in the run, and begins its text."""

    name: str
    conversation: str
    lane: str
    kind: str
    text: str
    #: `Ledger.age` when it was first sent.
    born: float
    #: "unknown" until an update admits it; "deleted" once its conversation has been.
    state: str = "unknown"
    id: str = ""
    #: Counts its changes of state.
    version: int = 0
    turn: "Turn | None" = None
    #: A cold start has begun, which must hold it.
    owed_hold: bool = False
    #: For an event: how it was pushed, and the outcome that its source was told.
    push: dict[str, Any] = field(default_factory=dict)
    outcome: str | None = None
    renders: int = 0
    #: Where the transcript has it, once it is read.
    position: int = 0
    #: A rewind sent it, under an id of the inbox's choosing.
    is_again: bool = False


@dataclass(slots=True)
class Step:
    """The runs of one side effect."""

    #: False from the moment that it runs, until it or a person says that it had no effect.
    may_run: bool = True
    results: list[str] = field(default_factory=list)
    #: The result that the agent was given.
    result: str | None = None


@dataclass(slots=True)
class Turn:
    id: str
    conversation: str
    lane: str
    #: "running", "again" (it will run by itself), "interrupted", "completed" or "failed".
    state: str = "running"
    attempt: int = 0
    entries: list[Entry] = field(default_factory=list)
    #: By attempt: the inbox that called the agent, and what the agent returned or raised.
    launched: dict[int, object] = field(default_factory=dict)
    replies: dict[int, str | None] = field(default_factory=dict)
    errors: dict[int, type[Exception]] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    deleted: bool = False
    #: The questions that its latest attempt has asked and the jobs that it has joined, while open.
    waits: set[str] = field(default_factory=set)
    #: What has ended a wait since the last one began: "answer" or "other".
    woken: set[str] = field(default_factory=set)
    #: The texts of its answered questions, and the names of the timers and jobs that it has made.
    done: set[str] = field(default_factory=set)
    #: The position of its reply.
    replied_at: int = 0
    is_before_reset: bool = False
    is_rewound: bool = False
    has_escalated: bool = False
    #: It was cut, and then dismissed, or perhaps answered by a post.
    is_closed: bool = False
    may_be_closed: bool = False
    #: The latest thing that its agent has shown or done, and whether a message came before any.
    shown: str = ""
    is_overtaken: bool = False
    #: The first attempt that was not ended unseen by such a message.
    first_attempt: int = 1

    @property
    def may_be_parked(self) -> bool:
        return bool(self.woken) or self.is_overtaken


@dataclass(slots=True)
class Timer:
    """Its name's first word says what kind it is: "once", "nudge" or "rule"."""

    #: For a rule that has fired, only a time before its next. `None` if it will not fire again.
    due: datetime | None
    firing: Entry | None = None

    @property
    def is_unread(self) -> bool:
        return self.firing is not None and self.firing.state in UNREAD


@dataclass(slots=True)
class Job:
    id: str
    parent: "Conversation"
    has_begun: bool = False
    reply: str | None = None
    #: How it has ended by its own account, and as its parent has been told.
    ended: str | None = None
    outcome: str | None = None
    event: Entry | None = None
    #: Somebody has asked for something that cancels it, or for a Stop, which does so quietly.
    may_be_cancelled: bool = False
    may_be_quiet: bool = False
    is_joined: bool = False

    @property
    def is_orphan(self) -> bool:
        """Whether a conversation above it has been deleted."""
        above = self.parent.job
        return self.id not in self.parent.jobs or (above is not None and above.is_orphan)


@dataclass(slots=True)
class Lane:
    turn: Turn | None = None
    paused: bool = False
    unread: dict[str, Entry] = field(default_factory=dict)
    #: The text of each open question of its own turn, by id.
    questions: dict[str, str] = field(default_factory=dict)
    #: An attempt from before a Delete, which has yet to exit.
    haunted: bool = False
    failed: Turn | None = None

    @property
    def live(self) -> bool:
        return self.turn is not None and self.turn.state == "running"

    def messages(self, *states: str) -> list[Entry]:
        return [e for e in self.unread.values() if e.kind == "message" and e.state in states]


@dataclass(slots=True)
class Conversation:
    id: str
    seq: int = 0
    exists: bool = False
    deletions: int = 0
    #: Its rows may be unreadable, so a read may leave things out and Stop may hold them later.
    damaged: bool = False
    #: While it has bulk work left: what was being asked for when that began.
    carried: set[tuple[str, ...]] | None = None
    lanes: dict[str, Lane] = field(default_factory=dict)
    turns: dict[str, Turn] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    #: The text at each position of the transcript, where it is known.
    transcript: dict[int, str] = field(default_factory=dict)
    #: The outbox rows that have yet to go out, in order, each with its reply's text if it is one.
    outbox: dict[str, str | None] = field(default_factory=dict)
    #: The type of each update, by its `seq`.
    log: dict[int, str] = field(default_factory=dict)
    #: The positions of its summaries since the last reset.
    summaries: list[int] = field(default_factory=list)
    #: For each rewind, the first position that it reached, and its own.
    rewinds: list[tuple[int, int]] = field(default_factory=list)
    #: The texts that the rewind which is being asked for will send.
    again: list[str] = field(default_factory=list)
    is_taken: bool = False
    taken_until: datetime | None = None
    #: The post that is being asked for: its text, and the message that it answers.
    posting: tuple[str, Entry | None] | None = None
    #: A stored post that is being repeated, and the age from which its id may be forgotten.
    repeating: tuple[tuple[str, Entry | None], float] | None = None
    #: The outbox rows that need a person.
    undelivered: set[str] = field(default_factory=set)
    timers: dict[str, Timer] = field(default_factory=dict)
    #: The jobs that it has started, and the one that it is.
    jobs: dict[str, Job] = field(default_factory=dict)
    job: Job | None = None

    @property
    def lineage(self) -> list["Conversation"]:
        """Itself, and each conversation above it."""
        return [self, *self.job.parent.lineage] if self.job else [self]

    @property
    def root(self) -> "Conversation":
        return self.lineage[-1]

    def lane(self, name: str) -> Lane:
        return self.lanes.get(name) or self.lanes.setdefault(name, Lane())


class Ledger:
    """`broken` is the first promise found broken, with what showed it."""

    def __init__(
        self, *, holds: bool, has_head_starts: bool, trace: Callable[[str], None] | None
    ) -> None:
        self.holds, self.has_head_starts = holds, has_head_starts
        self.trace = trace
        self.conversations: dict[str, Conversation] = {}
        self.entries: dict[str, Entry] = {}
        #: The text of each edit that is on its way, by name: it may outlast the entry it was for.
        self.edits: dict[str, str] = {}
        #: The events that were pushed with each key.
        self.subjects: dict[str, list[Entry]] = {}
        #: What people are asking for right now, such as ("release", conversation, lane).
        self.asked: Counter[tuple[str, ...]] = Counter()
        #: The text that each outbox id was delivered with, and the ids that were accepted.
        self.outgoing: dict[str, str] = {}
        self.accepted: set[str] = set()
        #: The inboxes that have had a reason to lose their attempts.
        self.troubled: set[object] = set()
        #: The most that any clock can have advanced: retention is measured against it.
        self.age: Callable[[], float] = lambda: 0.0
        self.now: Callable[[], float] = lambda: 0.0
        self.calls = 0
        self.broken: tuple[Promise, str] | None = None
        self._names = 0

    def conversation(self, id: str) -> Conversation:
        return self.conversations.get(id) or self.conversations.setdefault(id, Conversation(id))

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def new_entry(self, kind: str, conversation: str, lane: str) -> Entry:
        name = self.name(kind[0])
        entry = self.entries[name] = Entry(name, conversation, lane, kind, name, self.age())
        return entry

    def check(self, holds: object, promise: Promise, what: str, *details: object) -> None:
        """`what` is formatted with `details` only if the check fails."""
        if not holds and self.broken is None:
            self.broken = promise, what.format(*details)
            if self.trace:
                self.trace(f"BROKEN: {self.broken[1]}")
