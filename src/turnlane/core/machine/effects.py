"""What the runtime must do once a decision is durable."""

from typing import Any

from msgspec import Struct

from turnlane.core.records import Notice, Origin
from turnlane.core.records.jobs import Relay
from turnlane.core.types import Attachment, Cause, Message, OutgoingKind, Question


class Owner(Struct, frozen=True):
    """One exact attempt. A command that it sends takes effect only while it is the live one."""

    conversation: str
    lane: str
    turn: int
    attempt: int
    worker: str


class Launch(Struct):
    """Run the agent."""

    owner: Owner
    messages: list[Message]
    partial: str
    timeout: float | None
    #: The agent's name, or `""` for the inbox's own.
    agent: str
    #: With the conversation and the turn, it tells this turn from those of every other store.
    nonce: tuple[float, int]
    suspect: bool = False
    #: The spans of its entries' senders, and of the attempt before it.
    traces: list[str] = []
    last_trace: str | None = None
    #: With a head start, how long the attempt is provisional.
    provisional_s: float | None = None


class End(Struct):
    """Cancel an attempt."""

    owner: Owner
    cause: Cause


class Wake(Struct):
    """The attempt's question or join with this key has ended, so it should look again."""

    owner: Owner
    key: str


class Claim(Struct, frozen=True):
    """One exact try at delivering the head of a destination."""

    conversation: str
    key: str
    number: int


class Deliver(Struct):
    """Send an outbox row through a door."""

    claim: Claim
    door: str
    destination: str
    id: str
    lane: str
    kind: OutgoingKind
    text: str
    attachments: list[Attachment]
    question: Question | None
    reply_to: Message | None
    attempt: int
    progress: Any
    relay: Relay | None
    trace: str | None


class Render(Struct):
    """Ask a source for the present content of a frozen batch, within `seconds`."""

    conversation: str
    entry: str
    source: str
    key: str
    event: str
    origin: Origin | None
    notices: list[Notice]
    dropped: int
    seconds: float


Effect = Launch | End | Wake | Deliver | Render
