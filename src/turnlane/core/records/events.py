"""What is remembered of sources and their events."""

from typing import Literal

from msgspec import Raw, field

from turnlane.core.records.base import EMPTY, Address, Record
from turnlane.core.types import (
    Outcome,
)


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


class ReceiptRow(Record):
    """A receipt: this key has had its effect."""

    scope: str
    key: str
    closed: float
    outcome: Outcome | None = None
    prior: str | None = None
    #: When the timer that it set was first due.
    due: float | None = None
    #: Where its event went.
    conversation: str | None = None
    #: Its post's position, in that generation of the conversation. `prior` is then its digest.
    posted: tuple[int, int] | None = None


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
