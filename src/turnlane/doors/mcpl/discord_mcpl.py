"""For legacy mode: says of discord-mcpl's pushes what the server leaves unsaid."""

import hashlib
from dataclasses import replace

from turnlane.doors.mcpl.frames import ADDRESSED, AMBIENT, Occurrence
from turnlane.doors.mcpl.places import Place

FEATURE_SET = "discord.messaging"
EDIT = "discord_edit_"
#: The members of `origin` that show a catch-up or a reaction to be meant for the agent.
FOR_THE_AGENT = ("isDM", "isMention", "onOwnMessage")


def mended(push: Occurrence, place: Place) -> Occurrence:
    """Any other server's push is returned as it is, and so is one that uses `coalesce`."""
    if push.feature_set != FEATURE_SET or push.coalesce.key:
        return push
    if push.id.startswith(EDIT):
        push = _with_its_own_id(push)
    return _as_ambient(push) if _is_ambient(push, place) else push


def _with_its_own_id(edit: Occurrence) -> Occurrence:
    """Every edit of a message has the same id. The time tells apart an edit that undoes another."""
    version = f"{edit.labels.get('timestamp')} {edit.content.text}".encode(errors="replace")
    return replace(edit, id=f"{edit.id}#{hashlib.blake2b(version, digest_size=8).hexdigest()}")


def _is_ambient(push: Occurrence, place: Place) -> bool:
    """Only a new message is tagged as addressed or ambient. An unknown channel may be private."""
    if ADDRESSED in push.tags or place.is_private or place.channel is None:
        return False
    origin = push.labels.get("origin")
    return not (isinstance(origin, dict) and any(origin.get(name) for name in FOR_THE_AGENT))


def _as_ambient(push: Occurrence) -> Occurrence:
    tags = push.tags | {AMBIENT}
    return replace(push, tags=tags, labels=push.labels | {"tags": sorted(tags)})
