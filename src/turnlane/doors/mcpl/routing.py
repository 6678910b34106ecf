"""Where an event goes, and whether it wakes the agent."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from turnlane.core.errors import Invalid
from turnlane.core.limits import ID_BYTES, check_flag, check_id, escape_id
from turnlane.core.records import MAIN
from turnlane.doors.mcpl.frames import AMBIENT, Occurrence
from turnlane.doors.mcpl.places import Place

CHANNEL = "{channel}"
NO_CHANNEL_LANE = "no-channel"


@dataclass(frozen=True)
class Route:
    """What a `route` function picks. A field left as `None` keeps the source's default.

    So does the lane `main`: what must not be answered in public still gets a lane of its own.
    """

    conversation: str | None = None
    lane: str = "main"
    wake: bool | None = None


@dataclass(frozen=True)
class Event:
    """What a `route` function is shown. All but `source` is the server's own claim.

    `text` is a deferred event's fallback, or a retraction's notice.
    """

    source: str
    id: str
    text: str
    channel: str | None
    feature_set: str | None
    key: str | None
    sender: str | None
    tags: frozenset[str]
    meta: dict[str, Any]


RouteFunction = Callable[[Event], Route | str | None]


class Router:
    """A source's `conversation` and `route`. Raises `Invalid` if either is not in good form."""

    def __init__(self, source: str, conversation: str | None, route: RouteFunction | None) -> None:
        self._source, self._function = source, route
        self._template = source if conversation is None else conversation
        check_id("source's conversation", self._template)
        if conversation is not None and {"{", "}"} & set(conversation.replace(CHANNEL, "")):
            raise Invalid(f"A source's conversation may hold only {CHANNEL}: {conversation!r}.")
        if route is not None and (not callable(route) or inspect.iscoroutinefunction(route)):
            raise Invalid(
                "`route` must be a plain function (not async), so events keep their order."
            )

    def pick(self, occurrence: Occurrence, place: Place) -> Route | None:
        """A route with every field settled, or `None` to drop. Raises whatever `route` raises."""
        route = self._picked(occurrence, place.channel)
        if route is None or route.lane != MAIN:
            return route
        return replace(route, lane=self._lane(place, route.conversation))

    def _lane(self, place: Place, conversation: str | None) -> str:
        """A turn has one reply, so what is private must share no turn with another channel."""
        if place.is_unknown:
            return NO_CHANNEL_LANE
        is_alone = CHANNEL in self._template and conversation == self._conversation(place.channel)
        return escape_id(f"private:{place.channel}") if place.is_private and not is_alone else MAIN

    def _picked(self, occurrence: Occurrence, channel: str | None) -> Route | None:
        default = Route(self._conversation(channel), wake=AMBIENT not in occurrence.tags)
        if self._function is None:
            return default
        picked = self._function(
            Event(
                source=self._source,
                id=occurrence.id,
                text=occurrence.content.text,
                channel=channel,
                feature_set=occurrence.feature_set,
                key=occurrence.coalesce.key,
                sender=occurrence.sender,
                tags=occurrence.tags,
                meta=occurrence.identity | occurrence.labels,
            )
        )
        return None if picked is None else _settled(picked, default)

    def _conversation(self, channel: str | None) -> str:
        name = self._template.replace(CHANNEL, escape_id(channel) if channel else self._source)
        return name if len(name.encode()) <= ID_BYTES else escape_id(name)


def _settled(picked: object, default: Route) -> Route:
    route = Route(picked) if isinstance(picked, str) else picked
    if not isinstance(route, Route):
        kind = type(picked).__name__
        raise Invalid(f"`route` must return a Route, a conversation or None, not {kind}.")
    if route.conversation is None:
        route = replace(route, conversation=default.conversation)
    if route.wake is None:
        route = replace(route, wake=default.wake)
    check_id("routed conversation", route.conversation)
    check_id("routed lane", route.lane)
    check_flag("wake", route.wake)
    return route
