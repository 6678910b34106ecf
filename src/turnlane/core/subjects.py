"""What a subject remembers as its events are read, displaced or deleted."""

from turnlane.core import lines
from turnlane.core.records import Entry, Subject
from turnlane.core.state import State
from turnlane.core.tables import ALL, OFFERS, SUBJECTS, SUBJECTS_OF


def subject_of(state: State, entry: Entry) -> Subject | None:
    key = entry.event and entry.event.subject
    return state.get(SUBJECTS, *key) if key else None


def save(state: State, subject: Subject) -> None:
    """Store a subject. One that is in no transcript and no queue is kept only for a while."""
    kept = subject.occupant or subject.frozen or subject.last_read
    subject.closed = None if kept else state.now
    state.save(subject)


def mark_read(state: State, entry: Entry) -> None:
    """A version has been read, by every lane and for good."""
    subject = subject_of(state, entry)
    if subject and entry.event:
        subject.history, subject.last_read = "some", entry.event.id
        _vacate(subject, entry)
        save(state, subject)


def thaw(state: State, entry: Entry) -> None:
    """Stop waiting for a frozen batch's render."""
    event = entry.event
    if event is None or event.frozen is None:
        return
    lane = state.lane(event.frozen.lane)
    if lane.rendering and entry.id in lane.rendering.entries:
        lane.rendering.entries.remove(entry.id)
        state.touch(lane)
    if event.frozen.offered and event.origin:
        state.remove(OFFERS, event.origin.door, state.id, entry.id)
    event.frozen = None
    state.save(entry)


def displace(state: State, entry: Entry, *, replaced: bool) -> None:
    """An unread event leaves the queue, and no turn will ever see it."""
    subject = subject_of(state, entry)
    thaw(state, entry)
    if entry.line:
        lines.leave(state, state.lane(entry.lane), entry)
    entry.left, entry.closed = "replaced" if replaced else "withdrawn", state.now
    if subject:
        _vacate(subject, entry)
        save(state, subject)


def _vacate(subject: Subject, entry: Entry) -> None:
    if subject.occupant == entry.id:
        subject.occupant = None
    if subject.frozen == entry.id:
        subject.frozen = None


def erase_all(state: State) -> None:
    """Keep only the routes of a deleted conversation's subjects."""
    for old in state.scan(SUBJECTS_OF, (state.id,), "", ALL):
        save(state, Subject(old.scope, old.key, state.id, old.lane, "none", erased=True))
