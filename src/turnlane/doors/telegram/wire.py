"""The parts of Telegram's updates that the door reads. Unknown fields are ignored."""

import json
import re
from typing import Any

import msgspec
from msgspec import Struct, field

_SURROGATE = re.compile("[\ud800-\udfff]")


class Party(Struct):
    """A user or a chat."""

    id: int
    type: str = ""
    title: str = ""
    first_name: str = ""
    last_name: str = ""
    username: str = ""

    @property
    def name(self) -> str:
        name = self.title or f"{self.first_name} {self.last_name}"
        return " ".join(name.split())[:128] or str(self.id)


class File(Struct):
    file_id: str
    file_unique_id: str = ""
    file_name: str | None = None
    file_size: int = 0
    mime_type: str | None = None
    width: int = 0


class Entity(Struct):
    type: str = ""
    user: Party | None = None
    url: str | None = None


class Origin(Struct):
    """Who first wrote a forwarded message."""

    sender_user: Party | None = None
    sender_chat: Party | None = None
    chat: Party | None = None
    sender_user_name: str = "someone"

    @property
    def name(self) -> str:
        party = self.sender_user or self.sender_chat or self.chat
        return party.name if party else self.sender_user_name


class DirectTopic(Struct):
    topic_id: int


class Quote(Struct):
    text: str = ""


class Sticker(Struct):
    emoji: str = ""


class Post(Struct):
    """What Telegram calls a Message."""

    message_id: int
    chat: Party
    user: Party | None = field(default=None, name="from")
    sender_chat: Party | None = None
    message_thread_id: int | None = None
    is_topic_message: bool = False
    direct_messages_topic: DirectTopic | None = None
    edit_date: int = 0
    media_group_id: str | None = None
    reply_to_message: "Post | None" = None
    quote: Quote | None = None
    forward_origin: Origin | None = None
    forum_topic_created: Any = None
    text: str = ""
    caption: str = ""
    entities: list[Entity] = []
    caption_entities: list[Entity] = []
    sticker: Sticker | None = None
    photo: list[File] = []
    document: File | None = None
    voice: File | None = None
    audio: File | None = None
    video: File | None = None
    video_note: File | None = None
    location: Any = None
    contact: Any = None
    poll: Any = None
    dice: Any = None
    story: Any = None
    checklist: Any = None
    rich_message: Any = None
    game: Any = None
    paid_media: Any = None
    invoice: Any = None
    giveaway: Any = None

    @property
    def in_group(self) -> bool:
        return self.chat.type in ("group", "supergroup") and not self.direct_messages_topic

    @property
    def author(self) -> Party | None:
        # Anonymous administrators and channels all carry the same stand-in user.
        return self.sender_chat or self.user

    @property
    def topic(self) -> int | None:
        # Outside a forum, the same field marks a chain of replies.
        return self.message_thread_id if self.is_topic_message else None

    @property
    def words(self) -> str:
        return self.text or self.caption or (self.sticker.emoji if self.sticker else "")

    @property
    def replied(self) -> "Post | None":
        # Every message in a topic counts as a reply to the one that opened the topic.
        parent = self.reply_to_message
        return parent if parent and parent.forum_topic_created is None else None

    @property
    def file(self) -> File | None:
        """Its file, with its kind's usual media type if it has none."""
        for file, usual_type in (
            (max(self.photo, key=lambda size: size.width, default=None), "image/jpeg"),
            (self.document, "application/octet-stream"),
            (self.voice, "audio/ogg"),
            (self.audio, "audio/mpeg"),
            (self.video or self.video_note, "video/mp4"),
        ):
            if file:
                return msgspec.structs.replace(file, mime_type=file.mime_type or usual_type)
        return None

    @property
    def unreadable(self) -> bool:
        """Whether a person sent something that the agent cannot be given."""
        kinds = (self.location, self.contact, self.poll, self.dice, self.story, self.checklist)
        sold = (self.game, self.paid_media, self.invoice, self.giveaway)
        return not self.words and any((*kinds, *sold, self.rich_message, self.sticker))


class Press(Struct):
    """A press of an inline button."""

    id: str
    user: Party = field(name="from")
    message: Post | None = None
    data: str = ""


class Update(Struct):
    update_id: int
    message: Post | None = None
    edited_message: Post | None = None
    callback_query: Press | None = None


#: What `getUpdates` is asked for.
UPDATE_KINDS = Update.__struct_fields__[1:]


def parse(raw: object) -> Update:
    """One update of a batch. Raises `ValueError` if it is not of the documented shape."""
    text = _SURROGATE.sub("\ufffd", json.dumps(raw, ensure_ascii=False))
    return msgspec.json.decode(text, type=Update)
