"""What a platform has received, in the words that every chat door shares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class File:
    """A file that has not been downloaded. `source` is whatever `download` needs to fetch it."""

    source: str
    name: str | None = None
    media_type: str | None = None
    size: int = 0


@dataclass(frozen=True, kw_only=True)
class Arrival:
    """A message, or an edit, a deletion or a button's press on the message with that `id`."""

    #: The same each time that the message is delivered, and different for every other.
    id: str
    #: The chat, channel or thread. It names the conversation, and replies are sent to it.
    destination: str
    #: The person's id, and the name that the agent sees.
    speaker: str = ""
    sender: str | None = None
    text: str = ""
    files: Sequence[File] = ()
    kind: Literal["message", "edit", "deletion", "press"] = "message"
    #: Rises with time, and tells a message's edits and presses apart by its last number.
    order: tuple[int, ...] = (0,)
    #: In a group each speaker has a lane, and what is not `addressed` to the bot is only overheard.
    in_group: bool = False
    addressed: bool = True
    #: The ids beside the speaker's that admit it if they are in `allow`, such as its channel's.
    within: Collection[str] = ()
    #: What counts as a command or an answer, if not `text`: the text without the bot's mention.
    typed: str | None = None
    #: The text of the bot's own message that it replies to.
    replies_to_bot: str | None = None
    #: For a press: the key of the button in its `Part`.
    button: str = ""
    #: Arrivals in a row that share this are admitted together.
    album: str | None = None
    #: It has something that the agent cannot be given, and its sender is told so.
    unreadable: bool = False
    meta: Mapping[str, Any] = field(default_factory=dict)
    #: Whatever else the platform wants back with it. It is not stored.
    raw: Any = field(default=None, repr=False)

    @property
    def lane(self) -> str:
        return self.speaker if self.in_group else "main"
