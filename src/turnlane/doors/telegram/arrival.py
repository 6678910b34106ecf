"""Where an update belongs: its conversation, its lane, and the key that makes it happen once."""

import re
from dataclasses import dataclass
from typing import Any, Self

from turnlane.doors.telegram.wire import Party, Post, Press, Update

PREFIX = "telegram:"
QUOTED_CHARACTERS = 4096


@dataclass(frozen=True)
class Place:
    """A chat, or a topic in one."""

    chat: int
    topic: int | None = None

    @classmethod
    def of(cls, destination: str) -> Self:
        """The place that a destination names. Raises `ValueError` if it names none."""
        chat, _, topic = destination.partition(":")
        return cls(int(chat), int(topic) if topic else None)

    @property
    def destination(self) -> str:
        return f"{self.chat}:{self.topic}" if self.topic else str(self.chat)

    @property
    def conversation(self) -> str:
        return PREFIX + self.destination

    @property
    def fields(self) -> dict[str, Any]:
        """The place, as the Bot API's methods take it."""
        return {"chat_id": self.chat, "message_thread_id": self.topic}


@dataclass(frozen=True)
class Arrival:
    """A message, an edit or a press. For a press, `post` is the message with the buttons."""

    bot: Party
    update_id: int
    post: Post
    speaker: Party
    edited: bool = False
    press: Press | None = None

    @classmethod
    def of(cls, update: Update, bot: Party) -> Self | None:
        """What an update holds, or `None` if it is nothing that a person did."""
        if (press := update.callback_query) and press.message:
            return cls(bot, update.update_id, press.message, press.user, press=press)
        post = update.message or update.edited_message
        if post and post.author and (post.words or post.file or post.unreadable):
            return cls(bot, update.update_id, post, post.author, edited=not update.message)
        return None

    @property
    def place(self) -> Place:
        return Place(self.post.chat.id, self.post.topic)

    @property
    def conversation(self) -> str:
        return self.place.conversation

    @property
    def in_group(self) -> bool:
        return self.post.chat.type in ("group", "supergroup")

    @property
    def lane(self) -> str:
        return str(self.speaker.id) if self.in_group else "main"

    @property
    def message_id(self) -> str:
        # Telegram numbers messages per bot, and a store can outlive its bot.
        return f"{self.bot.id}:{self.post.chat.id}:{self.post.message_id}"

    @property
    def key(self) -> str:
        """The receipt that commits with this update's last effect."""
        if self.edited or self.press:
            return f"{self.message_id}:{self.update_id}"
        return self.message_id

    @property
    def album(self) -> str | None:
        return None if self.edited or self.press else self.post.media_group_id

    @property
    def addressed(self) -> bool:
        """Whether it is meant for the bot: all is in private; in a group, a mention or a reply."""
        post = self.post
        named = [entity.user for entity in post.entities + post.caption_entities]
        named.append(post.replied.user if post.replied else None)
        mention = rf"(?:^/\w+|(?<!\w))@{re.escape(self.bot.username)}(?!\w)"
        return (
            not self.in_group
            or any(user and user.id == self.bot.id for user in named)
            or re.search(mention, post.words, re.IGNORECASE) is not None
        )

    @property
    def command(self) -> str | None:
        """The name of the /command that it starts with, unless that is for another bot."""
        match = re.match(r"/(\w+)(?:@(\w+))?(?:\s|$)", self.post.text)
        if not match or self.post.forward_origin:
            return None
        mine = match[2] is None or match[2].lower() == self.bot.username.lower()
        return match[1].lower() if mine else None

    @property
    def meta(self) -> dict[str, Any]:
        """What the agent may want to know beside the text."""
        post = self.post
        meta: dict[str, Any] = {
            "chat_id": post.chat.id,
            "topic_id": post.topic,
            "message_id": post.message_id,
            "user_id": self.speaker.id,
            "username": self.speaker.username or None,
            "album": post.media_group_id,
            "file": post.file.file_unique_id if post.file else None,
        }
        if parent := post.replied:
            meta["reply_to"] = {
                "message_id": parent.message_id,
                "sender": parent.author.name if parent.author else None,
                "text": (post.quote.text if post.quote else parent.words)[:QUOTED_CHARACTERS],
            }
        return {name: value for name, value in meta.items() if value is not None}
