"""What callers see. Each type is the same in Python and as JSON."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from turnlane.core.policy import Rules

Kind = Literal["message", "event", "feedback"]
Mode = Literal["queue", "fold", "now"]
EntryState = Literal["queued", "held", "read", "answered", "unanswered", "withdrawn", "replaced"]
LaneState = Literal["asking", "running", "joining", "blocked", "waiting", "interrupted", "idle"]
#: The lane's turn waits for an answer or a job; it has begun; it has begun or will by itself.
WAIT_STATES: frozenset[LaneState] = frozenset({"asking", "joining"})
TURN_STATES: frozenset[LaneState] = WAIT_STATES | {"running"}
BUSY_STATES: frozenset[LaneState] = TURN_STATES | {"waiting"}
#: The lane will get on with no help from anyone.
WORK_STATES = BUSY_STATES - WAIT_STATES
TurnState = Literal["running", "interrupted", "completed", "failed"]
Cause = Literal["error", "timeout", "restart", "stop", "superseded"]
Reason = Literal[
    "window", "turn", "slot", "retry", "render", "person", "resolution", "wake", "store", "operator"
]
ItemKind = Literal[
    "message", "event", "feedback", "reply", "partial", "notice", "reset", "summary", "rewind"
]
OutgoingKind = Literal["reply", "notice", "question"]
Outcome = Literal["first", "appended", "replaced", "retracted", "noted", "consumed"]
IfUncertain = Literal["rerun", "raise", "block"]
Resolution = Literal["done", "not_done", "unknown"]
StopQueue = Literal["hold", "keep", "discard"]
Audience = Literal["person", "operator"]
JobState = LaneState | Literal["paused", "cancelling"]
Attention = Literal[
    "question", "blocked", "interrupted", "failed", "paused", "operator", "undelivered", "trouble"
]
Scope = Literal["source", "conversation"]
JobOutcome = Literal["completed", "failed", "cancelled"]

#: An attachment as it is sent: `media_type`, `name?`, and `data` (bytes or base64) or `url`.
Upload = Mapping[str, Any]

T = TypeVar("T")


class Attachment(Struct, dict=True):
    """A reference to a file. For one sent as a link, `url` is that link and `size` is `None`."""

    id: str
    media_type: str
    name: str | None
    size: int | None
    url: str

    def read(self) -> Awaitable[bytes]:
        """Its bytes. Raises `NotFound` for a link, which turnlane never fetches."""
        fetch: Callable[[], Awaitable[bytes]] = self.__dict__["fetch"]
        return fetch()


class Message(Struct):
    """An entry of a lane's queue: a message, an event or feedback."""

    id: str
    conversation: str
    lane: str
    kind: Kind
    text: str
    sender: str | None
    source: str | None
    attachments: list[Attachment]
    meta: dict[str, Any]
    mode: Mode
    created: datetime
    duplicate: bool
    state: EntryState
    waiting_for: Reason | None
    due: datetime | None
    turn: str | None
    reply: str | None
    #: Once it is read: the seconds that it waited for each reason.
    waited: dict[Reason, float] | None = None


class Question(Struct):
    """An open question. With no `options`, any text answers it. `job` is the job that asks it."""

    id: str
    text: str
    options: list[str] | None
    data: Any = None
    audience: Audience = "person"
    due: datetime | None = None
    job: str | None = None


class AskedQuestion(Question):
    """A turn's question, with its answer if it has one, who gave that and when."""

    answer: str | None = None
    by: str | None = None
    answered: datetime | None = None


class Usage(Struct, frozen=True):
    """The tokens that a model was sent, those from its cache included, and those that it wrote."""

    input_tokens: int
    output_tokens: int

    def __add__(self, other: "Usage | None") -> "Usage":
        if other is None:
            return self
        return Usage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )


class TurnInfo(Struct):
    """A turn as it stands. `due` is when it will run again by itself, if it will."""

    id: str
    lane: str
    state: TurnState
    cause: Cause | None
    attempt: int
    started: datetime
    ended: datetime | None
    partial: str
    error: str | None
    due: datetime | None = None
    questions: list[AskedQuestion] = []
    usage: Usage | None = None
    #: What cut it was `RetryLater`, which is a wait and no fault.
    put_off: bool = False


class UncertainStep(Struct):
    """A step that may or may not have had its effect."""

    id: str
    name: str
    input: Any


class Timer(Struct):
    """A timer, which next fires at `due`. One with a `cron` rule goes on firing."""

    name: str
    text: str
    lane: str
    due: datetime
    cron: str | None
    timezone: str | None


class Job(Struct):
    """A job that has not ended. `id` is its own conversation's."""

    id: str
    name: str
    state: JobState
    lane: str = "main"


class JobResult(Struct):
    """How a job ended, and its last reply."""

    outcome: JobOutcome
    text: str
    attachments: list[Attachment]


class LaneStatus(Struct):
    """One lane. A `waiting` lane's next turn waits for `waiting_for`, until `due` if known."""

    state: LaneState
    paused: bool
    queued: int
    held: int
    events: int
    feedback: int
    queue: list[Message]
    turn: TurnInfo | None
    uncertain: list[UncertainStep]
    questions: list[Question]
    waiting_for: Reason | None = None
    due: datetime | None = None
    #: Its latest turn to fail for good, until that is dismissed.
    failed: TurnInfo | None = None


class Takeover(Struct):
    """An operator has the conversation. `by` is `None` until one takes up an agent's request."""

    by: str | None
    reason: str | None
    since: datetime
    until: datetime | None


class Delivery(Struct):
    """An outbox row that has not gone out. One that is `stuck` has been failing for minutes."""

    id: str
    lane: str
    kind: OutgoingKind
    text: str
    door: str | None
    address: str | None
    state: Literal["pending", "stuck", "failed"]
    attempt: int
    error: str | None
    created: datetime


class OutboxCounts(Struct):
    """What has not gone out yet, and what was refused for good."""

    pending: int
    failed: int


class Status(Struct):
    """A conversation as of its update `seq`."""

    id: str
    seq: int
    policy: Rules
    outbox: OutboxCounts
    lanes: dict[str, LaneStatus]
    timers: list[Timer] = []
    jobs: list[Job] = []
    takeover: Takeover | None = None
    attention: list[Attention] = []


class Summary(Struct):
    """A conversation in a list. `state` is the first of its lanes' `states`, in the table's order.

    On the stream of all conversations, one that has been deleted has the state `deleted`.
    """

    id: str
    updated: datetime
    state: LaneState | Literal["deleted"]
    states: list[LaneState]
    queued: int
    held: int
    events: int
    feedback: int
    seq: int
    #: The conversation that started it, if it is a job.
    parent: str | None = None
    attention: list[Attention] = []


class Item(Struct):
    """An item of the transcript. One that is `rewound` is no longer in the agent's history."""

    position: int
    kind: ItemKind
    id: str
    lane: str
    turn: str | None
    turn_state: TurnState | None
    text: str
    sender: str | None
    source: str | None
    attachments: list[Attachment]
    meta: dict[str, Any]
    data: Any
    created: datetime
    rewound: bool = False


class Page(Struct, Generic[T]):
    """Part of a list. Pass `next` back, the way that you were paging, for the part after it."""

    items: list[T]
    next: int | str | None


class Receipt(Struct, omit_defaults=True):
    """What became of an event. `prior` is the id of the one that it displaced or found read."""

    outcome: Outcome
    prior: str | None = None
    #: Where the event is. A subject or a repeated id can make that another than was named.
    conversation: str | None = None


class Update(Struct, omit_defaults=True):
    """One change in a conversation. Which fields are set depends on `type`."""

    type: str
    seq: int | None = None
    conversation: str | None = None
    at: datetime | None = None
    lane: str | None = None
    message: str | None = None
    turn: str | None = None
    attempt: int | None = None
    position: int | None = None
    waiting_for: Reason | None = None
    due: datetime | None = None
    cause: str | None = None
    step: str | None = None
    question: str | None = None
    outgoing: str | None = None
    source: str | None = None
    event: str | None = None
    outcome: str | None = None
    name: str | None = None
    data: Any = None
    offset: int | None = None
    text: str | None = None
    job: str | None = None
    by: str | None = None
    waited: dict[Reason, float] | None = None
    #: Its `data` is for everyone, and not for operators alone.
    public: bool | None = None


class Reply(Struct):
    """What an agent returns when text alone is not enough.

    `data` is JSON that comes back in `history()`. `feedback` is handed to the lane's next turn.
    """

    text: str | None = None
    data: Any = None
    attachments: Sequence[Upload] = ()
    feedback: str | None = None


class Tool(Struct):
    """A tool for a model. `await tool.call(arguments)` returns its result as text."""

    name: str
    description: str
    input_schema: dict[str, Any]
    source: str
    call: Callable[[dict[str, Any]], Awaitable[str]]
    #: It is safe to run again after a crash.
    rerun: bool = False


class WorkerInfo(Struct):
    """A process that runs attempts. Its lease lasts until `expires` unless it is renewed."""

    id: str
    name: str
    started: datetime
    expires: datetime | None
    #: The names of the agents that it has, with `None` for the inbox's own.
    agents: list[str | None] = []


class DoorInfo(Struct):
    """A door, such as a bot or an MCPL source, as its worker last reported it."""

    name: str
    worker: str | None
    state: str
    detail: str | None


class Trouble(Struct):
    """A conversation that is set aside because of `cause`. It is tried again at `due`."""

    conversation: str
    cause: str
    since: datetime
    due: datetime


class Overview(Struct):
    """A store's workers and doors, and the first 1,000 conversations that are set aside."""

    workers: list[WorkerInfo]
    doors: list[DoorInfo]
    troubles: list[Trouble] = []


class Access(Struct, frozen=True):
    """What `authorize` grants a request: who is writing, and whether they are an operator.

    The caller is confined to the actions in `allow`, to `lanes`, and to the conversations whose ids
    begin with `prefix`, for each of those that is given.
    """

    sender: str | None = None
    operator: bool = False
    allow: Collection[str] | None = None
    lanes: Collection[str] | None = None
    prefix: str | None = None

    def __post_init__(self) -> None:
        for name, names in (("allow", self.allow), ("lanes", self.lanes)):
            if not isinstance(names, list | tuple | set | frozenset | None):
                raise TypeError(f"An Access's `{name}` is a list of names, or None.")
