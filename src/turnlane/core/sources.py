"""A source's binding, grant and channels, and whether an event still has their authority."""

from typing import ClassVar

from turnlane.core.command import Command
from turnlane.core.limits import escape_id
from turnlane.core.records import Origin, Source
from turnlane.core.state import State
from turnlane.core.tables import CHANNELS, SOURCES


def scope_of(source: str, origin: Origin | None) -> str:
    """What a source's receipts, subjects and channels belong to: its binding, if it has one."""
    return f"{source}/{origin.binding}" if origin else source


class Bind(Command[None]):
    """Point a source's name at an endpoint. Another endpoint starts with no grant."""

    source: str
    binding: str

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        stored = state.get(SOURCES, self.source)
        if stored is None or stored.binding != self.binding:
            state.save(Source(self.source, self.binding))


class Grant(Command[None]):
    """Replace what a binding may do."""

    source: str
    binding: str
    paths: list[str]
    feature_sets: list[str]

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        stored = state.get(SOURCES, self.source)
        if stored and stored.binding == self.binding:
            stored.paths, stored.feature_sets = self.paths, self.feature_sets
            state.save(stored)


def is_authorised(state: State, source: str, origin: Origin | None) -> bool:
    """Whether an event of this origin would be admitted now."""
    if origin is None:
        return True
    stored = state.get(SOURCES, source)
    if stored is None or stored.binding != origin.binding:
        return False
    if origin.feature_set is not None and not (
        "pushEvents" in stored.paths and origin.feature_set in stored.feature_sets
    ):
        return False
    if origin.channel is None:
        return True
    channel = state.get(CHANNELS, scope_of(source, origin), escape_id(origin.channel))
    return channel is not None and "channels.incoming" in stored.paths
