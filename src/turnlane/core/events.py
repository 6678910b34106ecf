"""A source's events: appended, replaced while unread, joined into a batch, or retracted."""

from typing import Any

import msgspec
from msgspec import Raw

from turnlane.core import lines, sources, subjects, views
from turnlane.core.command import LaneCommand
from turnlane.core.content import Content
from turnlane.core.errors import Forbidden, QueueFull
from turnlane.core.limits import escape_id
from turnlane.core.model import Outcome, Receipt, Update
from turnlane.core.records import (
    NULL,
    Address,
    Entry,
    Event,
    LineName,
    Notice,
    Origin,
    Seen,
    Subject,
)
from turnlane.core.sending import new_entry
from turnlane.core.state import State
from turnlane.core.tables import BODIES, ENTRIES, LANES, RECEIPTS, SUBJECTS, Conflict, Need

LANE_EVENTS = 10_000
BATCH_NOTICES = 64


class Push(LaneCommand[Receipt], dict=True):
    """Admit one occurrence, or return the receipt that it got the first time.

    A subject that is already known keeps its own route, whatever `conversation` and `lane` say.
    """

    source: str
    id: str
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
    #: When the source says that it happened, for a deferred event's notice.
    timestamp: str | None = None

    def __post_init__(self) -> None:
        scope, origin = sources.scope_of(self.source, self.origin), self.origin
        self._receipt = (scope, escape_id(self.id))
        self._subject = None
        if self.key is not None:
            within = ""
            if origin:
                name = origin.feature_set if origin.channel is None else origin.channel
                within = (
                    f"{'set' if origin.channel is None else 'channel'}/{escape_id(name or '')}/"
                )
            self._subject = (scope, within + escape_id(self.key))

    def finder(self) -> Need | None:
        return (SUBJECTS, self._subject) if self._subject else None

    def found(self, record: Any) -> None:
        if record and not (record.erased and self.initial):
            self.conversation, self.lane = record.conversation, record.lane
        elif record:
            self.conversation = record.conversation

    def needs(self) -> list[Need]:
        needs: list[Need] = [(LANES, (self.conversation, self.lane)), (RECEIPTS, self._receipt)]
        return [*needs, (SUBJECTS, self._subject)] if self._subject else needs

    def apply(self, state: State) -> Receipt:
        if not sources.is_authorised(state, self.source, self.origin):
            raise Forbidden(f"The source {self.source!r} is not granted this event.")
        if (seen := state.get(RECEIPTS, *self._receipt)) and seen.outcome:
            return Receipt(seen.outcome, seen.prior)
        if self._subject:
            receipt = self._keyed(state, self._subject)
        else:
            self._add(state, self.lane, None, None)
            receipt = Receipt("appended")
        state.add(Seen(*self._receipt, state.now, receipt.outcome, receipt.prior))
        return receipt

    def _keyed(self, state: State, key: tuple[str, str]) -> Receipt:
        subject = stored = state.get(SUBJECTS, *key)
        if stored and stored.conversation != state.id:
            raise Conflict("another worker routed this subject first")
        if stored and stored.erased and not self.initial:
            return Receipt("consumed")
        if subject is None or subject.erased:
            subject = Subject(*key, state.id, self.lane, "none" if self.initial else "unknown")
        ids = [id for id in (subject.occupant, subject.frozen) if id]
        state.require([(ENTRIES, (state.id, id)) for id in ids])
        unread = [state.one(ENTRIES, state.id, id) for id in ids]
        if self.deferred and self._joins(unread[0] if unread else None):
            state.require([(BODIES, (unread[0].body,))])
        if subject is not stored:
            (state.save if stored else state.add)(subject)
        if self.retract:
            receipt = self._retract(state, subject, unread)
        else:
            receipt = self._occupy(state, subject, unread)
        subjects.save(state, subject)
        return receipt

    def _joins(self, entry: Entry | None) -> bool:
        return bool(entry and entry.event and entry.event.deferred and not entry.event.frozen)

    def _retract(self, state: State, subject: Subject, unread: list[Entry]) -> Receipt:
        outcome: Outcome = "noted" if self.content else "consumed"
        outcome = "retracted" if subject.history == "none" else outcome
        for entry in unread:
            subjects.displace(state, entry, replaced=False)
            self._log_displaced(state, "event.retracted", entry)
        if outcome == "noted":
            # The notice is ordinary content, which no later occurrence displaces.
            self._add(state, subject.lane, subject, None)
        return Receipt(outcome, _event_id(unread[0]) if unread else subject.last_read)

    def _occupy(self, state: State, subject: Subject, unread: list[Entry]) -> Receipt:
        if self.deferred:
            # A notice that comes in mid-render opens a second batch, and leaves the first.
            unread = [entry for entry in unread if entry.id != subject.frozen]
        old = unread[0] if unread else None
        joined = state.one(BODIES, old.body) if old and self.deferred and self._joins(old) else None
        entry = self._add(state, subject.lane, subject, old)
        for displaced in unread:
            subjects.displace(state, displaced, replaced=True)
            self._log_displaced(state, "event.replaced", displaced)
        subject.occupant = entry.id
        if self.deferred:
            body = state.one(BODIES, entry.body)
            timestamp = self.timestamp or views.moment(state.now).isoformat()
            notices = [*(joined.notices if joined else []), Notice(self.id, timestamp, self.data)]
            body.notices = notices[-BATCH_NOTICES:]
            body.dropped = (joined.dropped if joined else 0) + len(notices) - len(body.notices)
        if old:
            return Receipt("replaced", _event_id(old))
        if self.deferred or subject.history == "none":
            return Receipt("first")
        return Receipt("appended", subject.last_read)

    def _add(self, state: State, name: str, subject: Subject | None, old: Entry | None) -> Entry:
        lane = state.lane(name)
        line: LineName = "waking" if self.wake else "quiet"
        if not (old or self.retract) and lines.count(lane, line) >= LANE_EVENTS:
            raise QueueFull(
                f"The lane {name!r} already has {LANE_EVENTS:,} unread {line} events. "
                "Push again once a turn has read some."
            )
        state.open(self.address.door if self.address else self.origin.door if self.origin else "")
        sender, address, content = self._identity(subject)
        entry = new_entry(state, name, f"e{state.host.new_id():x}", content)
        entry.kind, entry.source, entry.sender, entry.address = (
            "event",
            self.source,
            sender,
            address,
        )
        entry.mode = "fold" if state.rules.when_busy == "fold" else "queue"
        key = None if self.retract else self._subject
        entry.event = Event(self.id, self.key, key, self.origin, self.deferred)
        if old and old.line == line:
            lines.swap(state, lane, old, entry)
        else:
            if old:
                entry.rank, entry.shuffled = old.rank, True
            lines.enter(state, lane, entry, line)
        update = Update("event.queued", lane=name, message=entry.id, source=self.source)
        update.event = self.id
        state.log(update)
        return entry

    def _identity(self, subject: Subject | None) -> tuple[str | None, Address | None, Content]:
        """Its sender, address and content. What an occurrence leaves out is its subject's."""
        sender, address = self.sender, self.address
        meta = msgspec.json.decode(self.content.meta)
        if subject:
            meta = msgspec.json.decode(subject.identity) | meta
            sender = subject.sender = sender or subject.sender
            address = subject.address = subject.address or address
            if meta:
                subject.identity = Raw(msgspec.json.encode(meta))
            meta["key"] = self.key
        meta["event"] = self.id
        return (
            sender,
            address,
            msgspec.structs.replace(self.content, meta=Raw(msgspec.json.encode(meta))),
        )

    def _log_displaced(self, state: State, type: str, entry: Entry) -> None:
        event = _event_id(entry)
        state.log(Update(type, lane=entry.lane, message=entry.id, source=self.source, event=event))


def _event_id(entry: Entry) -> str | None:
    return entry.event.id if entry.event else None
