"""What a subject remembers as its events are read or displaced."""

from turnlane.core.lanes import lines
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ENTRIES, OFFERS, SUBJECTS
from turnlane.core.records import Entry, Event, Subject
from turnlane.core.types import Update


def event_of(entry: Entry) -> Event:
    assert entry.event
    return entry.event


def subject_of(state: State, entry: Entry) -> Subject | None:
    key = entry.event and entry.event.subject
    return state.get(SUBJECTS, *key) if key else None


def unread(state: State, subject: Subject, *, batches: bool) -> list[Entry]:
    """Its unread entries, oldest first: its occupant, and with `batches` those before it."""
    ids = [*(subject.batches if batches else ()), *filter(None, [subject.occupant])]
    state.require([(ENTRIES, (state.id, id)) for id in ids])
    return [state.one(ENTRIES, state.id, id) for id in ids]


def save(state: State, subject: Subject) -> None:
    """Store a subject. With nothing read and nothing queued, its retention period begins."""
    kept = subject.occupant or subject.batches or subject.last_read
    subject.closed = None if kept else state.now
    state.save(subject)


def log(state: State, type: str, entry: Entry, outcome: str | None = None) -> None:
    """Log what happened to an event, under its source's own id for it."""
    event = event_of(entry).id
    lane, id, source = entry.lane, entry.id, entry.source
    state.log(Update(type, lane=lane, message=id, source=source, event=event, outcome=outcome))


def mark_read(state: State, entry: Entry) -> None:
    """Record that a turn has read a version of the entry's subject."""
    if subject := subject_of(state, entry):
        subject.history, subject.last_read = "some", event_of(entry).id
        _vacate(state, subject, entry)


def thaw(state: State, entry: Entry) -> None:
    """Stop waiting for a frozen batch's render."""
    event = event_of(entry)
    if event.frozen is None:
        return
    lane = state.lane(event.frozen.lane)
    if lane.rendering and entry.id in lane.rendering.entries:
        lane.rendering.entries.remove(entry.id)
        state.touch(lane)
    if event.frozen.offered and event.origin:
        state.remove(OFFERS, event.origin.door, state.id, entry.id)
    event.frozen = None
    state.save(entry)


def displace(state: State, entry: Entry, type: str, outcome: str | None = None) -> None:
    """An unread event leaves the queue, and no turn will ever see it. `type` is the update's."""
    subject = subject_of(state, entry)
    thaw(state, entry)
    if entry.line:
        lines.leave(state, state.lane(entry.lane), entry)
    entry.left, entry.closed = "replaced" if type == "event.replaced" else "withdrawn", state.now
    if subject:
        _vacate(state, subject, entry)
    log(state, type, entry, outcome)


def _vacate(state: State, subject: Subject, entry: Entry) -> None:
    if subject.occupant == entry.id:
        subject.occupant = None
    elif entry.id in subject.batches:
        subject.batches.remove(entry.id)
    save(state, subject)
