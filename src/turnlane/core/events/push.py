"""A source's events: appended, replaced while unread, joined into a batch, or retracted."""

from typing import Any

import msgspec
from msgspec import Raw

from turnlane.core.content import Content
from turnlane.core.delivery import addresses
from turnlane.core.errors import QueueFull
from turnlane.core.events import sources, subjects
from turnlane.core.jobs.admission import must_admit
from turnlane.core.lanes import lines
from turnlane.core.lanes.sending import new_entry
from turnlane.core.limits import META_BYTES, escape_id, to_json
from turnlane.core.machine.command import GLOBAL, LaneCommand
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BODIES, CHANNELS, LANES, RECEIPTS, SUBJECTS, Conflict, Need
from turnlane.core.reads import views
from turnlane.core.records import (
    EMPTY,
    NULL,
    Address,
    Body,
    Channel,
    Entry,
    Event,
    Lane,
    LineName,
    Notice,
    Origin,
    ReceiptRow,
    Subject,
)
from turnlane.core.types import Outcome, Receipt

LANE_EVENTS = 10_000
BATCH_NOTICES = 64


class Push(LaneCommand[Receipt], dict=True):
    """Admit one occurrence, or return the receipt that it got the first time.

    A subject that is already known keeps its own route, whatever `conversation` and `lane` say.
    Raises `Denied` or `QueueFull`.
    """

    source: str
    id: str
    #: Its `meta` is the subject's identity, which later versions inherit.
    content: Content
    key: str | None = None
    initial: bool = False
    retract: bool = False
    deferred: bool = False
    data: Raw = NULL
    wake: bool = True
    sender: str | None = None
    address: Address | None = None
    origin: Origin | None = None
    #: The channel that it is for. Only `origin.channel` gives it that channel's scope.
    channel: str | None = None
    #: More `meta`, which no later version inherits.
    labels: dict[str, Any] = msgspec.field(default_factory=dict)
    #: Routing gave it no audience, so it can only remove. Its `conversation` is `GLOBAL`.
    dropped: bool = False
    #: Its `id` and `key` are the source's only among the pushes that have this too.
    within: str | None = None

    def __post_init__(self) -> None:
        scope = sources.scope_of(self.source, self.origin.binding if self.origin else None)
        scope += f"//{self.within}" if self.within else ""
        self._receipt = (scope, escape_id(self.id))
        self._subject = None if self.key is None else (scope, _subject_key(self.origin, self.key))

    def size(self) -> int:
        return self.content.stored_bytes

    def finder(self) -> Need | None:
        return (SUBJECTS, self._subject) if self._subject else None

    def found(self, record: Any) -> None:
        if record:
            self.conversation = record.conversation
            if not self._starts_afresh(record):
                self.lane = record.lane

    def needs(self) -> list[Need]:
        needs: list[Need] = [(LANES, (self.conversation, self.lane)), (RECEIPTS, self._receipt)]
        if self.origin:
            needs += sources.needs(self.source, self.origin)
        return [*needs, (SUBJECTS, self._subject)] if self._subject else needs

    def apply(self, state: State) -> Receipt:
        if denied := sources.denial(state, self.source, self.origin):
            raise denied
        if (seen := state.get(RECEIPTS, *self._receipt)) and seen.outcome:
            return Receipt(seen.outcome, seen.prior, seen.conversation or state.id or None)
        must_admit(state, self.lane)
        channel = self._channel(state)
        receipt = self._keyed(state, self._subject) if self._subject else Receipt("appended")
        if not (self._subject or self.dropped):
            self._add(state, self.lane, None, None)
        if channel and self._is_message and not channel.open:
            sources.open_channel(state, channel)
        receipt.conversation = state.id or None
        row = ReceiptRow(*self._receipt, state.now, receipt.outcome, receipt.prior)
        row.conversation = receipt.conversation
        state.add(row)
        return receipt

    @property
    def _is_message(self) -> bool:
        return self.origin is not None and self.origin.feature_set is None

    def _channel(self, state: State) -> Channel | None:
        if self.origin is None or self.channel is None:
            return None
        key = sources.channel_key(self.source, self.origin.binding, self.channel)
        return state.get(CHANNELS, *key)

    def _starts_afresh(self, subject: Subject) -> bool:
        """After its conversation was deleted, only a new birth brings a key back."""
        return subject.erased and self.initial and not self.dropped

    def _keyed(self, state: State, key: tuple[str, str]) -> Receipt:
        subject = stored = state.get(SUBJECTS, *key)
        if stored and stored.conversation != state.id:
            raise Conflict("another writer routed this subject first")
        if subject is None or self._starts_afresh(subject):
            subject = Subject(*key, state.id, self.lane, "none" if self.initial else "unknown")
        elif subject.erased or state.id == GLOBAL:
            # It is not saved again, so the retention period frees its key.
            return Receipt("consumed" if self.retract else "appended")
        unread = subjects.unread(state, subject, batches=not self.deferred)
        joined = _pending_batch(state, unread) if self.deferred else None
        lane = state.lane(subject.lane)
        if not (unread or self.retract or self.dropped):
            self._check_room(state, lane)
        if subject is not stored:
            (state.save if stored else state.add)(subject)
        prior = subjects.event_of(unread[-1]).id if unread else subject.last_read
        if self.retract:
            receipt = Receipt(self._retract(state, subject, unread), prior)
        else:
            self._occupy(state, subject, unread, joined)
            is_first = not unread and (self.deferred or subject.history == "none")
            outcome: Outcome = "replaced" if unread else "appended"
            receipt = Receipt("first") if is_first else Receipt(outcome, prior)
        subjects.save(state, subject)
        return receipt

    def _retract(self, state: State, subject: Subject, unread: list[Entry]) -> Outcome:
        for entry in unread:
            subjects.displace(state, entry, "event.retracted")
        if subject.history == "none":
            return "retracted"
        if not self.content or self.dropped:
            return "consumed"
        self._add(state, subject.lane, subject, None)
        return "noted"

    def _occupy(
        self, state: State, subject: Subject, unread: list[Entry], joined: Body | None
    ) -> None:
        if not self.dropped:
            entry = self._add(state, subject.lane, subject, unread[0] if unread else None)
            subject.occupant = entry.id
            if self.deferred:
                self._join(state, state.one(BODIES, entry.body), joined)
        for displaced in unread:
            subjects.displace(state, displaced, "event.replaced")

    def _join(self, state: State, body: Body, earlier: Body | None) -> None:
        timestamp = self.labels.get("timestamp") or views.moment(state.now).isoformat()
        notices = [*(earlier.notices if earlier else []), Notice(self.id, timestamp, self.data)]
        body.notices = notices[-BATCH_NOTICES:]
        body.dropped = (earlier.dropped if earlier else 0) + len(notices) - len(body.notices)
        if earlier:
            # The replaced body stays for the retention period, and need not keep 64 copies.
            earlier.notices = earlier.notices[-1:]
            state.save(earlier)

    def _line(self, state: State) -> LineName:
        channel = self._channel(state)
        return "waking" if self.wake and (channel is None or channel.wake) else "quiet"

    def _check_room(self, state: State, lane: Lane) -> None:
        if lines.count(lane, line := self._line(state)) >= LANE_EVENTS:
            raise QueueFull(
                f"The lane {lane.name!r} already has {LANE_EVENTS:,} unread {line} events. "
                "Push again once a turn has read some."
            )

    def _add(self, state: State, name: str, subject: Subject | None, old: Entry | None) -> Entry:
        lane, line = state.lane(name), self._line(state)
        if subject is None:
            self._check_room(state, lane)
        state.open(self.origin.door if self.origin else self.address.door if self.address else "")
        entry = new_entry(state, name, f"e{state.host.new_id():x}", self._content(state, subject))
        entry.kind, entry.source = "event", self.source
        entry.sender = subject.sender if subject else self.sender
        entry.address = subject.address if subject else self.address
        if line == "waking":
            addresses.note(lane, entry.address)
        entry.mode = "fold" if state.rules.when_busy == "fold" else "queue"
        # A retraction's notice is ordinary content, which no later occurrence displaces.
        key = None if self.retract else self._subject
        entry.event = Event(self.id, self.key, key, self.origin, self.deferred)
        _place(state, lane, entry, line, old)
        subjects.log(state, "event.queued", entry)
        return entry

    def _content(self, state: State, subject: Subject | None) -> Content:
        meta = self._inherit(subject) if subject else msgspec.json.decode(self.content.meta)
        meta |= self.labels
        if channel := self._channel(state):
            meta["channel"] = channel.id
            if not (channel.open or self._is_message):
                meta["closed"] = True
        meta["event"] = self.id
        if subject:
            meta["key"] = self.key
        return msgspec.structs.replace(self.content, meta=Raw(to_json(meta)))

    def _inherit(self, subject: Subject) -> dict[str, Any]:
        """The event's meta, over its subject's. A different `message_id` inherits nothing."""
        own: dict[str, Any] = msgspec.json.decode(self.content.meta)
        if subject.identity == EMPTY:
            meta, subject.identity = own, self.content.meta
        else:
            known = msgspec.json.decode(subject.identity)
            if own.get("message_id", known.get("message_id")) != known.get("message_id"):
                known, subject.sender = {}, None
            meta = known | own
            subject.identity = Raw(to_json(meta))
            if len(subject.identity) > META_BYTES:
                meta, subject.identity = own, self.content.meta
        subject.sender = self.sender or subject.sender
        is_chosen = self.address and not self.address.door  # by a caller, and not by a door
        subject.address = self.address if is_chosen else subject.address or self.address
        return meta


def _subject_key(origin: Origin | None, key: str) -> str:
    if origin is None:
        return escape_id(key)
    if origin.channel is None:
        return f"set/{escape_id(origin.feature_set or '')}/{escape_id(key)}"
    return f"channel/{escape_id(origin.channel)}/{escape_id(key)}"


def _pending_batch(state: State, unread: list[Entry]) -> Body | None:
    is_batch = unread and subjects.event_of(unread[0]).deferred
    return state.one(BODIES, unread[0].body) if is_batch else None


def _place(state: State, lane: Lane, entry: Entry, name: LineName, old: Entry | None) -> None:
    """Queue an event. A replacement keeps the old rank, and in the same line the old arrival."""
    if old and old.line == name:
        lines.swap(state, lane, old, entry)
        return
    if old:
        line = lane.lines.get(name)
        entry.rank, entry.shuffled = old.rank, bool(line and old.rank < line.tail)
    lines.enter(state, lane, entry, name)
