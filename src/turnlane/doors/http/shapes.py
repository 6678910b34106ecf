"""The bodies and queries of the routes, and the answers that only HTTP has.

These say what type a field has. Whether its value is allowed is for the inbox to say, so a
limit here is only described, for the OpenAPI document, and never enforced.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, defstruct

from turnlane.core import limits
from turnlane.core.policy import FIELDS, Preset
from turnlane.core.types import Attention, LaneState, Mode, Resolution, Scope, StopQueue, TurnState

#: JSON may spell one byte of text with six, as in `\u0000`.
ESCAPED = 6
#: The most that a body holds beside its attachments: a text, `meta` and some ids.
TEXT_BODY_BYTES = ESCAPED * limits.TEXT_BYTES + limits.MIB
MARKDOWN_TEXTS = 200
MARKDOWN_CHARACTERS = 3 * limits.TEXT_BYTES // 2


def _described(**schema: Any) -> Meta:
    return Meta(extra_json_schema=schema)


Id = Annotated[
    str,
    _described(
        minLength=1,
        maxLength=limits.ID_BYTES,
        pattern=r"^[^/\u0000-\u001f\u007f-\u009f]+$",
        description="1 to 256 bytes, with no control character and no '/', and not only dots.",
    ),
]
Text = Annotated[str, _described(description="At most 1 MiB of UTF-8.")]
#: Raw, so that its size is known before millions of small values are built from it.
RawObject = Annotated[Raw, _described(type=["object", "null"])]
Position = Annotated[int, _described(minimum=0)]
PageSize = Annotated[int, _described(minimum=1, maximum=limits.PAGE_ITEMS)]


class Body(Struct, forbid_unknown_fields=True):
    """A request's JSON, of at most `most_bytes`."""

    most_bytes: ClassVar[int] = 64 * limits.KIB
    #: Its `conversation` is the one that the request is about.
    names_conversation: ClassVar[bool] = False


class Upload(Body):
    """A file as `data` in base64, or a link as `url`, which turnlane never fetches."""

    media_type: str
    name: str | None = None
    data: Annotated[str, _described(contentEncoding="base64")] | None = None
    url: str | None = None


class Send(Body):
    """A message. It has text or an attachment. With an `id` it is safe to send again."""

    # Base64 takes 4 bytes for 3, and some encoders also escape its slashes and break its lines.
    most_bytes = TEXT_BODY_BYTES + limits.ATTACHMENT_BYTES * 3 // 2

    text: Text | None = None
    id: Id | None = None
    sender: str | None = None
    lane: Id = "main"
    mode: Mode | None = None
    attachments: list[Upload] = []
    meta: RawObject | UnsetType = UNSET
    address: str | None = None


class Post(Body):
    """A reply that no turn wrote. It answers the message `through`, and the queued ones before."""

    most_bytes = Send.most_bytes

    text: Text | None = None
    id: Id | None = None
    sender: str | None = None
    lane: Id | None = None
    through: Id | None = None
    attachments: list[Upload] = []
    address: str | None = None


class TakeOver(Body):
    """Who takes it, and for how many seconds at most."""

    by: str | None = None
    timeout: Annotated[float, _described(minimum=0)] | None = None


class Edit(Body):
    """A new text, a new place (`before` a message's id, or null for last), or both."""

    most_bytes = TEXT_BODY_BYTES

    text: Text | None = None
    before: Id | UnsetType | None = UNSET


class Nothing(Body):
    """An action that takes no field."""


class InLane(Body):
    """The lane to act on."""

    lane: Id = "main"


class Stop(InLane):
    """With `turn`, nothing happens once a later turn has read a message."""

    turn: Id | None = None
    queue: StopQueue = "hold"


class Resolve(Body):
    """What became of an uncertain step. `result` goes with `done`."""

    most_bytes = 3 * limits.RESULT_BYTES

    step: Id
    outcome: Resolution
    result: Any = None


class Answer(Body):
    """One of the question's options, or any text where it has none."""

    most_bytes = TEXT_BODY_BYTES

    question: Id
    answer: Text
    by: str | None = None


class Schedule(Body):
    """A timer: `at` a time with its zone, `after` seconds, or by a `cron` rule in a `timezone`."""

    most_bytes = TEXT_BODY_BYTES

    text: Text
    at: Annotated[str, _described(format="date-time")] | None = None
    after: Annotated[float, _described(minimum=0)] | None = None
    cron: str | None = None
    timezone: str | None = None
    lane: Id = "main"
    unless_message: bool = False
    meta: RawObject | UnsetType = UNSET
    id: Id | None = None


class Compact(Body):
    """A summary of the history up to the position `through`."""

    most_bytes = TEXT_BODY_BYTES

    summary: Text
    through: Annotated[int, _described(minimum=1)]


class Rewind(Body):
    """The first turn to undo. `again` sends its messages anew, and `text` that in their place."""

    most_bytes = TEXT_BODY_BYTES

    turn: Id
    again: bool = False
    text: Text | None = None
    id: Id | None = None


_PolicyFields: Any = defstruct(
    "_PolicyFields",
    [(name, kind | UnsetType, UNSET) for name, kind in {"preset": Preset, **FIELDS}.items()],
    bases=(Body,),
)


class PolicyChange(_PolicyFields):  # type: ignore[misc]
    """The fields to override. A `preset` first clears the conversation's overrides."""


class Event(Body):
    """An event, or with `retract` the end of the subject `key`, whose `text` is its notice."""

    names_conversation = True
    most_bytes = TEXT_BODY_BYTES

    id: Id
    conversation: Id
    text: Text | None = None
    key: str | None = None
    initial: bool = False
    retract: bool = False
    deferred: bool = False
    data: Raw | UnsetType = UNSET
    wake: bool = True
    lane: Id = "main"
    sender: str | None = None
    meta: RawObject | UnsetType = UNSET
    attachments: list[Upload] = []
    address: str | None = None
    scope: Scope = "source"


class Markdown(Body):
    """Texts to render."""

    most_bytes = TEXT_BODY_BYTES

    texts: Annotated[list[str], Meta(max_length=MARKDOWN_TEXTS)]


class Html(Struct):
    """The HTML of each text, in order. It is safe to put in a page."""

    html: list[str]


class Problem(Struct):
    """`code` is for programs. `message` says what to do next."""

    code: str
    message: str


class Refusal(Struct):
    """The body of every error."""

    error: Problem


# A query ignores names that it does not know: `authorize` may read a key of its own there.


class StatusQuery(Struct):
    lane: Id | None = None


class MessageQuery(Struct):
    wait: Annotated[float, _described(minimum=0)] | None = None


class TranscriptQuery(Struct):
    after: Position | None = None
    before: Annotated[str, Meta(pattern="^(end|[0-9]{1,18})$")] | None = None
    limit: PageSize = 200


class TurnsQuery(Struct):
    state: TurnState | None = None
    after: Id | None = None
    limit: PageSize = 200


class ConversationsQuery(Struct):
    state: LaneState | None = None
    prefix: str | None = None
    after: str | None = None
    limit: PageSize = 200
    attention: Literal[Attention, "any"] | None = None
    held: bool = False


class OutboxQuery(Struct):
    after: str | None = None
    limit: PageSize = 200


class UpdatesQuery(Struct):
    after: Position | None = None
