"""What a platform supplies. Only `send` has no default."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field

from turnlane.core.errors import Undeliverable
from turnlane.doors.chat.arrival import Arrival, File
from turnlane.doors.chat.formatting import Formatted
from turnlane.runtime.outgoing import Outgoing


class Disconnected(Exception):
    """Raise it from `listen`. `turnlane status` shows the state and the detail."""

    def __init__(self, state: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.state, self.retry_after = state, retry_after


@dataclass(frozen=True, kw_only=True)
class Part:
    """One message to send: a text or a file."""

    #: The same on every try, in 24 characters: the platform's idempotency key, if it takes one.
    id: str
    destination: str
    outgoing: Outgoing
    is_first: bool
    is_last: bool
    #: An earlier try may have sent it.
    may_be_sent: bool
    text: Formatted = field(default_factory=Formatted)
    #: Its name, bytes and media type.
    file: tuple[str, bytes, str] | None = None
    #: The labels of a question's options, each under a key of at most 36 characters.
    buttons: Mapping[str, str] = field(default_factory=dict)


class Platform(ABC):
    #: Its name in what people and logs are told.
    title = "The platform"
    #: The longest message, in UTF-16 units, and the largest file that can be downloaded.
    message_units = 4096
    download_bytes = 25 * 1024 * 1024
    #: Seconds between the calls of `show_working`.
    working_s = 4.0
    #: How many buttons a message can have, and how long their labels. Others are listed in text.
    buttons = 0
    label_characters = 0
    #: What people are told to begin a command with. A slash always works too.
    command_prefix = "/"

    @abstractmethod
    async def send(self, part: Part) -> None:
        """Raise `RetryLater` to wait, or `Undeliverable` to give up. Any other error is retried."""

    def opened(self) -> AbstractAsyncContextManager[object]:
        """Holds the platform's clients open for as long as this worker runs the door."""
        return nullcontext()

    @abstractmethod
    async def listen(self) -> None:
        """Connect, and `receive` what arrives. It is called again, with backoff, when it ends."""

    def format(self, text: str, is_markdown: bool, destination: str) -> list[Formatted]:
        """The messages that a text becomes. One whose spans are refused is sent again without."""
        return Formatted(text).split(self.message_units)

    async def download(self, file: File) -> bytes:
        """Raises as `send` does."""
        raise Undeliverable("this door downloads no files")

    async def show_working(self, destination: str, is_working: bool) -> None:
        """Called again and again while the agent works, and once when it has stopped."""
        return

    async def pressed(self, press: Arrival, outcome: str, is_open: bool) -> None:
        """Tell whoever pressed a button the `outcome`, and remove a closed question's buttons."""
        return

    async def speaks_for(self, press: Arrival, lane: str) -> bool:
        """Whether whoever pressed may answer for another lane than their own."""
        return False

    async def missed(self, destination: str, after: int) -> list[Arrival]:
        """The next messages whose `order` is past `after`, oldest first. Raises as `send` does."""
        return []

    async def active(self, after: int) -> list[str]:
        """Destinations that may have messages past `after`, though none has been received there."""
        return []
