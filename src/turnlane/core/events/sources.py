"""A source's binding, grant and channels, and whether an event still has their authority."""

from typing import Literal, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from turnlane.core.errors import Forbidden
from turnlane.core.limits import escape_id
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, CHANNELS, CHANNELS_OF, DOORS, SOURCES, WORKERS, Need
from turnlane.core.records import Channel, Origin, Source

T = TypeVar("T")

SOURCE_CHANNELS = 10_000

Denial = Literal[
    "capability", "set_undeclared", "set_disabled", "channel_forbidden", "channel_unknown"
]


class Denied(Forbidden):
    """A source lacks the authority for this. `about` names the capability, set or channel."""

    def __init__(self, kind: Denial, message: str, **about: str) -> None:
        super().__init__(message)
        self.kind, self.about = kind, about


def scope_of(source: str, binding: str | None) -> str:
    """What a source's receipts, subjects and channels belong to: its binding, if it has one."""
    return f"{source}/{binding}" if binding else source


def channel_key(source: str, binding: str, id: str) -> tuple[str, str]:
    return scope_of(source, binding), escape_id(id)


def bound(state: State, source: str, binding: str) -> Source:
    """The stored source, or a blank one if another binding has since taken its name."""
    stored = state.get(SOURCES, source)
    return stored if stored and stored.binding == binding else Source(source, binding)


def registered(state: State, source: str, binding: str, id: str) -> Channel | None:
    channel = state.get(CHANNELS, *channel_key(source, binding, id))
    return channel if channel and channel.registered else None


def all_registered(state: State, source: str, binding: str) -> list[Channel]:
    channels = state.scan(CHANNELS_OF, (scope_of(source, binding),), "", ALL)
    return [channel for channel in channels if channel.registered]


def open_channel(state: State, channel: Channel) -> None:
    """Mark a channel open, from a command that has locked only a conversation.

    The row is written only if it is still as it was loaded, so that no other worker's change is
    overwritten. If it is not, the channel's next message opens it.
    """
    key = (channel.scope, channel.key)
    opened = state.rows[CHANNELS, key] = replace(channel, open=True)
    state.sweep("swap_channel", *key, state.snapshot.docs[CHANNELS, key], CHANNELS.encode(opened))


def enables(paths: list[str], uses: list[str]) -> bool:
    """Whether a grant enables a feature set."""
    return bool(uses) and all(path in paths for path in uses)


def needs(source: str, origin: Origin | None) -> list[Need]:
    """What `denial` reads."""
    if origin is None:
        return []
    if origin.channel is None:
        return [(SOURCES, (source,))]
    return [(SOURCES, (source,)), (CHANNELS, channel_key(source, origin.binding, origin.channel))]


def denial(state: State, source: str, origin: Origin | None) -> Denied | None:
    """Why an event of this origin would be refused now, if it would."""
    if origin is None:
        return None
    stored, name, id = bound(state, source, origin.binding), origin.feature_set, origin.channel
    if name is not None and "pushEvents" not in stored.paths:
        return _not_granted("pushEvents")
    # A revoked channel may also disable the set that uses it. The channel is the cause.
    if id is not None and "channels.incoming" not in stored.paths:
        return Denied("channel_forbidden", "channels.incoming is not granted.", channel=id)
    if name is not None and (denied := _denial_of_set(stored, name)):
        return denied
    if id is not None and not registered(state, source, origin.binding, id):
        return Denied("channel_unknown", "The channel is not registered.", channel=id)
    return None


def _denial_of_set(stored: Source, name: str) -> Denied | None:
    uses = stored.feature_sets.get(name)
    if stored.legacy and (uses is not None or not stored.feature_sets):
        return None
    if uses is None:
        return Denied("set_undeclared", "The feature set is not declared.", feature_set=name)
    if not enables(stored.paths, uses):
        return Denied("set_disabled", "The feature set is not enabled.", feature_set=name)
    if "pushEvents" not in uses:
        message = "The feature set does not list pushEvents in its uses."
        return Denied("capability", message, capability="pushEvents", feature_set=name)
    return None


def _not_granted(path: str) -> Denied:
    return Denied("capability", f"{path} is not granted.", capability=path)


def _allow(stored: Source, allowed: list[str]) -> None:
    stored.allowed = allowed
    stored.paths = [path for path in stored.paths if path in allowed]


class SourceCommand(Command[T]):
    """A command from the door of one binding."""

    source: str
    binding: str

    traits = Traits(alone=True)


class Bind(SourceCommand[Source]):
    """Store a source's settings. Another endpoint starts with no grant.

    While another live worker holds `door`, as in a rolling deploy, that worker's settings stand.
    """

    door: str
    configured: list[str]
    legacy: bool

    def apply(self, state: State) -> Source:
        stored, lease = bound(state, self.source, self.binding), state.get(DOORS, self.door)
        holder = state.get(WORKERS, lease.worker) if lease and lease.worker else None
        if holder and holder.id != state.host.worker and holder.expires > state.now:
            return stored
        if stored.configured != self.configured:
            stored.configured = self.configured
            _allow(stored, self.configured)
        stored.legacy = self.legacy
        state.save(stored)
        return stored


class Allow(SourceCommand[Source]):
    """Replace what the operator allows the source of this name. A reduction holds at once."""

    paths: list[str]

    def apply(self, state: State) -> Source:
        stored = state.one(SOURCES, self.source)
        _allow(stored, self.paths)
        state.save(stored)
        return stored


class Grant(SourceCommand[Source]):
    """Store what a connection has negotiated, within what is allowed now.

    Until its server has accepted that, `widen` is off and the grant can only shrink.
    """

    paths: list[str]
    feature_sets: dict[str, list[str]]
    widen: bool

    def apply(self, state: State) -> Source:
        stored = bound(state, self.source, self.binding)
        within = stored.allowed if self.widen else stored.paths
        paths = [path for path in self.paths if path in within]
        changes = (paths, self.feature_sets) != (stored.paths, stored.feature_sets)
        if changes and stored is state.get(SOURCES, self.source):
            stored.paths, stored.feature_sets = paths, self.feature_sets
            state.save(stored)
        return stored


class Register(SourceCommand[dict[str, bool]]):
    """Remove channels, then add or update others. Returns whether each of those had room."""

    added: dict[str, Raw]
    removed: list[str]

    def apply(self, state: State) -> dict[str, bool]:
        stored = bound(state, self.source, self.binding)
        if "channels.register" not in stored.paths:
            raise _not_granted("channels.register")
        keys = {
            id: channel_key(self.source, self.binding, id) for id in (*self.removed, *self.added)
        }
        state.require([(CHANNELS, key) for key in keys.values()])
        for id in self.removed:
            if (old := state.get(CHANNELS, *keys[id])) and old.registered:
                stored.channels = max(stored.channels - 1, 0)
                state.remove(CHANNELS, *keys[id])
                if not old.wake:
                    # Tuning is the operator's, so a server cannot undo it by registering anew.
                    state.save(Channel(*keys[id], id, wake=False))
        taken = {}
        for id, descriptor in self.added.items():
            channel = state.get(CHANNELS, *keys[id]) or Channel(*keys[id], id)
            taken[id] = channel.registered or stored.channels < SOURCE_CHANNELS
            if taken[id]:
                stored.channels += not channel.registered
                channel.registered, channel.descriptor = True, descriptor
                state.save(channel)
        state.save(stored)
        return taken


class SetChannel(SourceCommand[None]):
    """Open or close a registered channel, or tune any channel."""

    id: str
    open: bool | None = None
    wake: bool | None = None

    def apply(self, state: State) -> None:
        key = channel_key(self.source, self.binding, self.id)
        channel = state.get(CHANNELS, *key) or Channel(*key, self.id)
        if self.open is not None and channel.registered:
            channel.open = self.open
            state.save(channel)
        if self.wake is not None:
            channel.wake = self.wake
            state.save(channel)
