"""A push or an incoming message, checked and put into one shape."""

from dataclasses import dataclass
from typing import Any

from turnlane.core.errors import TurnlaneError
from turnlane.core.limits import ID_BYTES, NOTICE_DATA_BYTES, check_json
from turnlane.doors.mcpl.content import Parts, read_content
from turnlane.doors.mcpl.fields import Fields, Malformed
from turnlane.doors.mcpl.rpc import Json

ADDRESSED, AMBIENT, PRIVATE = "chat:addressed", "chat:ambient", "chat:private"
_IMPLIED = {
    "chat:mention": {ADDRESSED},
    "chat:reply": {ADDRESSED},
    "chat:dm": {ADDRESSED, PRIVATE},
}


@dataclass(frozen=True)
class Coalesce:
    """The `coalesce` member. With no `key`, the item had none."""

    key: str | None = None
    channel: str | None = None
    deferred: bool = False
    retract: bool = False
    initial: bool = False
    data: Any = None


@dataclass(frozen=True)
class Occurrence:
    """One item from a server. An incoming message has no `feature_set`.

    `channel` is its scope. A push's `origin` may give a `named_channel`, or a `platform_channel`,
    which is the platform's own id for one. Neither is a scope.
    Its `identity` passes to later versions of its subject, and its `labels` do not.
    """

    id: str
    content: Parts
    coalesce: Coalesce
    tags: frozenset[str]
    sender: str | None
    identity: Json
    labels: Json
    feature_set: str | None = None
    channel: str | None = None
    named_channel: str | None = None
    platform_channel: str | None = None


def read_push(params: Json) -> Occurrence:
    """The params of `push/event`. Raises `Malformed`."""
    push = Fields(params)
    feature_set, event_id = push.name("featureSet"), push.name("eventId")
    coalesce = _read_coalesce(push)
    origin = push.json.get("origin")
    said = origin if isinstance(origin, dict) else {}
    author = _claimed(said, id="authorId", name="authorName")
    tags = _read_tags(push)
    labels = _present(
        feature_set=feature_set,
        timestamp=push.optional_name("timestamp"),
        tags=sorted(tags),
        origin=origin,
    )
    return Occurrence(
        id=event_id,
        content=read_content(push.inner("payload")),
        coalesce=coalesce,
        tags=tags,
        sender=author.get("name") or author.get("id"),
        identity=_claimed(said, message_id="messageId", thread_id="threadId")
        | _present(author=author),
        labels=labels,
        feature_set=feature_set,
        channel=coalesce.channel,
        named_channel=_claimed(said, id="mcplChannelId").get("id"),
        platform_channel=_claimed(said, id="channelId").get("id"),
    )


def read_message(value: object) -> Occurrence:
    """One message of `channels/incoming`. Raises `Malformed`."""
    message = Fields(value, "message")
    coalesce = _read_coalesce(message)
    if coalesce.key:
        for name in ("channelId", "deferred"):
            if message.json["coalesce"].get(name) is not None:
                raise message.wrong(f"coalesce.{name}", "is only for a push")
        if not (isinstance(message.json.get("eventId"), str) and message.json["eventId"]):
            raise message.wrong("coalesce", "needs an `eventId` beside it")
    channel, message_id = message.name("channelId"), message.name("messageId")
    author = _claimed(message.optional("author", dict) or {}, id="id", name="name")
    tags = _read_tags(message)
    thread_id = message.optional_name("threadId")
    labels = _present(
        timestamp=message.optional_name("timestamp"),
        tags=sorted(tags),
        metadata=message.json.get("metadata"),
    )
    return Occurrence(
        # Some platforms number the messages of each chat from 1.
        id=message.optional_name("eventId") or f"{channel}#{message_id}",
        content=read_content(message),
        coalesce=coalesce,
        tags=tags,
        sender=author.get("name") or author.get("id"),
        identity=_present(message_id=message_id, thread_id=thread_id, author=author),
        labels=labels,
        channel=channel,
    )


def refusal_reason(error: Malformed) -> str:
    """The `reason` for an incoming message that is malformed."""
    return "coalesce_invalid" if error.field.startswith("message.coalesce") else str(error)


def _read_coalesce(item: Fields) -> Coalesce:
    if item.json.get("coalesce") is None:
        return Coalesce()
    fields = item.inner("coalesce")
    scoped = fields.json.get("channelId") is not None
    coalesce = Coalesce(
        key=fields.name("key", ID_BYTES),
        channel=fields.name("channelId") if scoped else None,
        deferred=fields.flag("deferred"),
        retract=fields.flag("retract"),
        initial=fields.flag("initial"),
        data=fields.json.get("data"),
    )
    if coalesce.retract and (coalesce.deferred or coalesce.initial):
        raise fields.wrong("retract", "cannot go with `deferred` or `initial`")
    if "data" in fields.json and not coalesce.deferred:
        raise fields.wrong("data", "needs `deferred`")
    if coalesce.data is not None:
        try:
            check_json("data", coalesce.data, NOTICE_DATA_BYTES)
        except TurnlaneError:
            raise fields.wrong(
                "data", f"must be JSON of at most {NOTICE_DATA_BYTES} bytes"
            ) from None
    return coalesce


def _read_tags(item: Fields) -> frozenset[str]:
    tags = set(item.strings("tags"))
    tags.update(*(_IMPLIED[tag] for tag in tags & _IMPLIED.keys()))
    return frozenset(tags - {AMBIENT} if ADDRESSED in tags else tags)


def _claimed(said: Json, **names: str) -> dict[str, str]:
    """What a free-form object says under each name, where that can serve as a name."""
    values = {ours: said.get(theirs) for ours, theirs in names.items()}
    texts = {name: str(value) for name, value in values.items() if type(value) in (str, int)}
    return {
        name: text.encode(errors="replace").decode()
        for name, text in texts.items()
        if 0 < len(text) <= ID_BYTES
    }


def _present(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value}
