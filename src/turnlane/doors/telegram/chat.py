"""One arrival's view of the inbox: its conversation, its lane, and its receipts."""

from contextlib import suppress
from dataclasses import dataclass

from turnlane.core.errors import NotFound, Repeated
from turnlane.core.types import LaneStatus, Status
from turnlane.doors.telegram.arrival import Arrival
from turnlane.inbox.commands import Commands
from turnlane.inbox.port import Port

#: Overheard talk leaves its message's own key unused, since an edit may yet mention the bot.
OVERHEARD = "overheard"


@dataclass(frozen=True)
class Chat:
    """An update's last effect commits with its key, and each earlier one with a key of its own.

    So an update that is delivered again is either skipped whole, or goes on where it was cut.
    """

    port: Port
    arrival: Arrival

    async def done(self) -> bool:
        """Whether the update's last effect has committed."""
        key = self.arrival.key
        return await self.seen(key) or (
            self.arrival.in_group and await self.seen(f"{key}:{OVERHEARD}")
        )

    async def seen(self, key: str) -> bool:
        """Whether an effect with this key has committed in the conversation."""
        return await self.port.seen(self.arrival.conversation, key)

    def once(self, part: str | None = None) -> Commands:
        """Commands for the update's last effect, or for the one named `part`."""
        key = f"{self.arrival.key}:{part}" if part else self.arrival.key
        return self.port.via(self.arrival.place.destination, once=key, lane=self.arrival.lane)

    async def say(self, text: str, *, once: str | None = None, is_refusal: bool = False) -> None:
        """Tell the speaker something, unseen by the agent. With no `once`, it ends the update."""
        arrival = self.arrival
        with suppress(Repeated):
            await self.port.notify(
                arrival.conversation,
                arrival.place.destination,
                f"{arrival.speaker.name}: {text}" if arrival.in_group else text,
                lane=arrival.lane,
                once=once or arrival.key,
                is_refusal=is_refusal,
            )

    async def relevant_lanes(self) -> dict[str, LaneStatus]:
        """The lanes where anything runs or waits. There are none before the chat's first use."""
        try:
            return await self.port.relevant_lanes(self.arrival.conversation)
        except NotFound:
            return {}

    async def status(self, lane: str | None = None) -> Status | None:
        """The conversation, with one lane alone: that one, or else the speaker's own."""
        try:
            return await self.port.inbox.status(
                self.arrival.conversation, lane=lane or self.arrival.lane
            )
        except NotFound:
            return None

    async def lane(self, name: str | None = None) -> LaneStatus | None:
        """A lane by its name, or else the speaker's own."""
        status = await self.status(name)
        return status.lanes[name or self.arrival.lane] if status else None
