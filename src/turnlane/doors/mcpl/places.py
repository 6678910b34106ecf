"""Where an event happened: which channel it names, and whether that is private."""

from dataclasses import dataclass

from turnlane.core.records import Channel
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.channels import descriptor
from turnlane.doors.mcpl.frames import PRIVATE, Occurrence


@dataclass(frozen=True)
class Place:
    """`channel` is where the event may be answered."""

    channel: str | None = None
    is_private: bool = False
    #: Its source has channels, and it is from somewhere that is none of them.
    is_unknown: bool = False


def of_message(message: Occurrence) -> Place:
    return Place(message.channel, PRIVATE in message.tags)


async def of_push(binding: Binding, push: Occurrence, *, legacy: bool) -> Place:
    """Raises the store's errors."""
    is_private = PRIVATE in push.tags
    named = push.channel or push.named_channel or push.platform_channel
    channel = await binding.channel(named) if named else None
    if legacy and named and not (channel or push.channel or push.named_channel):
        channel = _at_address(await binding.channels(), named)
    is_private |= channel is not None and _says(channel, "metadata", "channelType") == "dm"
    if push.channel:
        return Place(push.channel, is_private)
    if channel and await binding.admits(binding.origin(channel=channel.id)):
        return Place(channel.id, is_private)
    if (named or is_private) and (await binding.stored()).channels:
        return Place(None, is_private, is_unknown=True)
    return Place()


def _at_address(channels: list[Channel], id: str) -> Channel | None:
    """The one channel that its platform knows by this id. To pick among two would be a guess."""
    found = [channel for channel in channels if _says(channel, "address", "channelId") == id]
    return found[0] if len(found) == 1 else None


def _says(channel: Channel, member: str, name: str) -> object:
    said = descriptor(channel).get(member)
    return said.get(name) if isinstance(said, dict) else None
