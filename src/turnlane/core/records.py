"""What is stored. Each record is one row; a new field needs a default, so old rows still open.

Times are seconds since the epoch, on the store's clock. `closed` is when a record's retention
period began, and is `None` while it must be kept.
"""

from typing import Any, Literal

from msgspec import Raw, Struct, field

from turnlane.core.model import (
    Cause,
    IfUncertain,
    ItemKind,
    Kind,
    LaneState,
    Mode,
    Outcome,
    OutgoingKind,
    Question,
    TurnState,
    Update,
)
from turnlane.core.policy import Preset, Rules

NULL = Raw(b"null")
EMPTY = Raw(b"{}")
MAIN = "main"

#: A lane's one queue is kept in lines, so that a command loads only the kind that it needs.
LineName = Literal["queue", "fold", "held", "waking", "quiet", "feedback"]


class Record(Struct, omit_defaults=True, gc=False):
    """A row, or a part of one."""


class Address(Record):
    """Where a reply goes. The door `""` is the inbox's own `deliver`."""

    door: str = ""
    destination: str = ""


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


class Origin(Record):
    """The authority that a door's event came in under."""

    door: str
    binding: str
    feature_set: str | None = None
    channel: str | None = None


class Frozen(Record):
    """A batch whose render `lane` waits for. `offered` until its door's worker claims it."""

    lane: str
    deadline: float
    offered: bool = False


class Event(Record):
    """What an event has beyond any entry: the source's id for it, and its subject."""

    id: str
    key: str | None = None
    subject: tuple[str, str] | None = None
    origin: Origin | None = None
    #: A batch of notices that has not been rendered; its body's text is the fallback.
    deferred: bool = False
    frozen: Frozen | None = None


class Entry(Record):
    """An entry's header. It is unread while it has a `line`, and read once it has a `turn`."""

    conversation: str
    id: str
    lane: str
    body: int
    size: int
    #: `number` is its order of admission. `rank` is its place in the queue, which Move changes.
    number: int
    rank: int
    created: float
    arrived: float
    kind: Kind = "message"
    mode: Mode = "queue"
    line: LineName | None = None
    turn: int | None = None
    left: Literal["withdrawn", "replaced"] | None = None
    closed: float | None = None
    #: Of the text and attachments as first sent.
    digest: str = ""
    revision: int = 0
    shuffled: bool = False
    sender: str | None = None
    source: str | None = None
    address: Address | None = None
    event: Event | None = None


class File(Record):
    """An attachment's header: it has a `size` and a blob, or else a `url`."""

    media_type: str
    name: str | None = None
    size: int | None = None
    url: str | None = None


class Notice(Record):
    """One deferred push, as its render will be told of it."""

    id: str
    timestamp: str
    data: Raw = NULL


class Body(Record):
    """The content of an entry or an item."""

    id: int
    text: str = ""
    meta: Raw = EMPTY
    data: Raw = NULL
    files: list[File] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    dropped: int = 0


class Blob(Record):
    """The bytes of a body's attachment."""

    body: int
    number: int
    conversation: str
    data: bytes


class Said(Record):
    """A transcript item's header."""

    conversation: str
    position: int
    kind: ItemKind
    id: str
    lane: str
    created: float
    body: int
    turn: int | None = None
    sender: str | None = None
    source: str | None = None


class Turn(Record):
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
    flying: list[str] = field(default_factory=list)
    #: When it first raised `RetryLater`, and whether the person has been told.
    put_off: float | None = None
    put_off_noticed: bool = False
    #: The turn before it, if that ended in an error.
    after_error: int | None = None
    #: `history()` leaves its entries out.
    hidden: bool = False


class Chunk(Record):
    """A piece of what an attempt streamed, from the code point `start`."""

    conversation: str
    turn: int
    attempt: int
    start: int
    text: str


class Step(Record):
    """A step, or with no `if_uncertain` the stored answer to a question."""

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

    @property
    def id(self) -> str:
        """It names the attempt too, so an old resolution never settles a later run."""
        return f"s{self.turn}.{self.attempt}.{self.key}"

    def update(self, type: str, lane: str) -> Update:
        turn = f"t{self.turn}"
        return Update(
            type, lane=lane, turn=turn, attempt=self.attempt, step=self.id, name=self.name
        )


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


class Parcel(Record):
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
    closed: float | None = None


class Log(Record):
    """The updates of one commit to one conversation. `seq` is that of the last."""

    conversation: str
    seq: int
    closed: float
    updates: list[Update]


class Subject(Record):
    """What a source's key names: its route, identity and history, and what is unread of it."""

    scope: str
    key: str
    conversation: str
    lane: str
    history: Literal["none", "some", "unknown"]
    #: Its one unread occupant, and the unread batches that were frozen before it. A notice leaves
    #: those alone, since the source's next render describes only what has changed since theirs.
    occupant: str | None = None
    batches: list[str] = field(default_factory=list)
    last_read: str | None = None
    sender: str | None = None
    identity: Raw = EMPTY
    address: Address | None = None
    #: Its conversation was deleted.
    erased: bool = False
    closed: float | None = None


class Seen(Record):
    """A receipt: this key has had its effect."""

    scope: str
    key: str
    closed: float
    outcome: Outcome | None = None
    prior: str | None = None


class Offer(Record):
    """A render that waits for the worker that holds its door."""

    door: str
    conversation: str
    entry: str


class Source(Record):
    """A source's present binding, and what that is granted."""

    name: str
    binding: str
    #: Capability paths: in its settings, as `set_grant` has left those, and in effect.
    configured: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    #: The `uses` of each feature set that it declares, which a `legacy` source is not held to.
    feature_sets: dict[str, list[str]] = field(default_factory=dict)
    legacy: bool = False
    channels: int = 0


class Channel(Record):
    """A channel that a binding has registered, or that its operator has tuned."""

    scope: str
    key: str
    id: str
    registered: bool = False
    descriptor: Raw = EMPTY
    #: `None` until it is first opened or closed.
    open: bool | None = None
    wake: bool = True


class Note(Record):
    """What a door remembers."""

    door: str
    key: str
    value: Raw


class Definitions(Record):
    """The policies that the last worker to start was given, and whether it had `deliver`."""

    name: str
    inbox: Rules
    doors: dict[str, Rules] = field(default_factory=dict)
    deliver: bool = False


class Worker(Record):
    """A process with a lease. It is `ready` once it has recovered what it found."""

    id: str
    name: str
    started: float
    expires: float
    has_agent: bool = True
    ready: bool = False
    #: When it last renewed, and since when its renewals have come without a break.
    renewed: float = 0.0
    connected: float = 0.0


class DoorLease(Record):
    """Which worker runs a door. It lasts as long as that worker's own lease."""

    name: str
    worker: str | None = None
    state: str = "starting"
    detail: str | None = None
