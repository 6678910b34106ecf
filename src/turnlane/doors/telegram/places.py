"""A Telegram chat or topic, as a destination and as the Bot API's fields."""

from dataclasses import dataclass
from typing import Any, Self

from turnlane.doors.telegram.wire import Post

#: Marks one person's direct messages to a channel, which are a topic of another kind.
DIRECT = "u"


@dataclass(frozen=True)
class Place:
    chat: int
    topic: int | None = None
    is_direct: bool = False

    @classmethod
    def of(cls, destination: str) -> Self:
        """The place that a destination names. Raises `ValueError` if it names none."""
        chat, _, topic = destination.partition(":")
        number = int(topic.removeprefix(DIRECT)) if topic else None
        return cls(int(chat), number, topic.startswith(DIRECT))

    @classmethod
    def of_post(cls, post: Post) -> Self:
        direct = post.direct_messages_topic
        return cls(post.chat.id, direct.topic_id if direct else post.topic, bool(direct))

    @property
    def destination(self) -> str:
        return (
            f"{self.chat}:{DIRECT * self.is_direct}{self.topic}" if self.topic else str(self.chat)
        )

    @property
    def is_group(self) -> bool:
        return self.chat < 0 and not self.is_direct

    @property
    def fields(self) -> dict[str, Any]:
        topic = "direct_messages_topic_id" if self.is_direct else "message_thread_id"
        return {"chat_id": self.chat, topic: self.topic}
