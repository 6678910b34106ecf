"""What waits in a queue, its content, and the transcript that it joins."""

from typing import ClassVar, Literal

from msgspec import Raw, field

from turnlane.core.records.base import EMPTY, NULL, Address, LineName, Record
from turnlane.core.types import (
    ItemKind,
    Kind,
    Mode,
    Reason,
)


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
    #: What it has waited for in the lines that it has left, and its lane's totals when it entered.
    waited: dict[Reason, float] = field(default_factory=dict)
    entered_at: dict[Reason, float] = field(default_factory=dict)
    #: The body of the post that read and answered it, in place of a turn.
    post: int | None = None
    #: The span of its sender, as a W3C `traceparent`.
    trace: str | None = None


class File(Record):
    """An attachment's header: it has a `size` and a blob, or else a `url`."""

    media_type: str
    name: str | None = None
    size: int | None = None
    url: str | None = None
    #: The body and number of its blob, where it shares an earlier message's.
    shared: tuple[int, int] | None = None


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
    #: The size of `data`, if that is too large for this row and is a blob.
    data_apart: int = 0


class Blob(Record):
    """The bytes of a body's attachment, or with the number `DATA` those of its `data`."""

    DATA: ClassVar[int] = -1

    body: int
    number: int
    conversation: str
    data: bytes


class Cover(Record):
    """What a summary stands for: all up to `through`, but for the items of turns still open."""

    through: int
    uncovered: list[int]
    #: The position of the summary that it took the place of, or 0.
    previous: int


class ItemRow(Record):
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
    #: The bytes of its text with its `meta`, and of its `data`. Format 1 did not keep them.
    sizes: tuple[int, int] | None = None
    cover: Cover | None = None
    #: A rewind has gone back past it.
    passed: bool = False
    #: The history leaves out every item from this position up to and including this item.
    hidden_from: int = 0

    @property
    def rewound(self) -> bool:
        return self.passed and bool(self.hidden_from)

    @property
    def is_entry(self) -> bool:
        return self.kind in ("message", "event", "feedback")
