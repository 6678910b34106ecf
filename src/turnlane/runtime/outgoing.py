"""What a door, or the inbox's `deliver`, is given to send."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from turnlane.core import limits
from turnlane.core.errors import Stale
from turnlane.core.types import Attachment, Message, OutgoingKind, Question


@dataclass
class Outgoing:
    """A reply, notice or question to send. `id` is the same on every try.

    With `attempt` above 1 it may be a repeat, and `progress` is what an earlier try saved.
    """

    id: str
    conversation: str
    lane: str
    kind: OutgoingKind
    text: str
    attachments: list[Attachment]
    question: Question | None
    reply_to: Message | None
    attempt: int
    progress: Any
    _save: Callable[[Raw], Awaitable[bool]] = field(repr=False, compare=False)
    #: What the entry that it answers gave as its `address`, or a door's own destination.
    address: str | None = None

    async def save(self, progress: Any) -> None:
        """Store how far this has got, as JSON. Raises `Stale` if this try has been given up."""
        if not await self._save(Raw(limits.check_json("progress", progress, limits.META_BYTES))):
            raise Stale("This delivery has been taken over or deleted. Send no more of it.")
        self.progress = progress


Deliverer = Callable[[Outgoing], Awaitable[Any]]
