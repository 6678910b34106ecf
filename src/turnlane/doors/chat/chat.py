"""One arrival's view of the inbox: its conversation, its lane, and its receipts."""

import re
from contextlib import suppress
from dataclasses import dataclass

from turnlane.core.errors import NotFound, Repeated
from turnlane.core.types import LaneStatus, Status
from turnlane.doors.chat.arrival import Arrival
from turnlane.doors.chat.platform import Platform
from turnlane.inbox.commands import Commands
from turnlane.inbox.port import Port

#: Overheard talk leaves its message's own key unused, since an edit may yet mention the bot.
OVERHEARD = "overheard"


@dataclass(frozen=True)
class Chat:
    """An arrival's last effect commits with its key, and each earlier one with a key of its own.

    So an arrival that is delivered again is either skipped whole, or goes on where it was cut.
    """

    port: Port
    platform: Platform
    door: str
    arrival: Arrival

    @property
    def conversation(self) -> str:
        return f"{self.door}:{self.arrival.destination}"

    @property
    def key(self) -> str:
        arrival = self.arrival
        return arrival.id if arrival.kind == "message" else f"{arrival.id}:{arrival.order[-1]}"

    @property
    def typed(self) -> str:
        """What may be a command or an answer. A file's caption is neither."""
        arrival = self.arrival
        return "" if arrival.files else arrival.text if arrival.typed is None else arrival.typed

    @property
    def command(self) -> str | None:
        """The name after a slash at its start, or after another prefix that is all that it has."""
        prefix = re.escape(self.platform.command_prefix)
        found = re.match(rf"/(\w+)(?:\s|$)|{prefix}(\w+)\s*$", self.typed)
        return (found[1] or found[2]).lower() if found else None

    async def done(self) -> bool:
        """Whether the arrival's last effect has committed."""
        may_be_talk = self.arrival.in_group or not self.arrival.addressed
        return await self.seen(self.key) or (
            may_be_talk and await self.seen(f"{self.key}:{OVERHEARD}")
        )

    async def seen(self, key: str) -> bool:
        """Whether an effect with this key has committed in the conversation."""
        return await self.port.seen(self.conversation, key)

    def once(self, part: str | None = None) -> Commands:
        """Commands for the arrival's last effect, or for the one named `part`."""
        key = f"{self.key}:{part}" if part else self.key
        return self.port.via(self.arrival.destination, once=key, lane=self.arrival.lane)

    async def say(self, text: str, *, once: str | None = None, is_refusal: bool = False) -> None:
        """Tell the speaker something, unseen by the agent. With no `once`, it ends the arrival."""
        arrival = self.arrival
        with suppress(Repeated):
            await self.port.notify(
                self.conversation,
                arrival.destination,
                f"{arrival.sender or arrival.speaker}: {text}" if arrival.in_group else text,
                lane=arrival.lane,
                once=once or self.key,
                is_refusal=is_refusal,
            )

    async def lanes(self) -> dict[str, LaneStatus]:
        """The lanes where anything runs or waits. There are none before the chat's first use."""
        try:
            return await self.port.lanes(self.conversation)
        except NotFound:
            return {}

    async def status(self, lane: str | None = None) -> Status | None:
        """The conversation, with one lane alone: that one, or else the speaker's own."""
        try:
            return await self.port.inbox.status(self.conversation, lane=lane or self.arrival.lane)
        except NotFound:
            return None

    async def lane(self, name: str | None = None) -> LaneStatus | None:
        """A lane by its name, or else the speaker's own."""
        status = await self.status(name)
        return status.lanes[name or self.arrival.lane] if status else None
