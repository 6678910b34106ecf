"""Deferred events: frozen when their lane is due, then given a result or their fallback."""

from turnlane.core import sources, subjects
from turnlane.core.command import Command
from turnlane.core.content import Content, add_blobs
from turnlane.core.effects import Render
from turnlane.core.limits import RENDER_S
from turnlane.core.model import Update
from turnlane.core.records import Entry, Event, Frozen, Lane, Offer, Rendering
from turnlane.core.state import State
from turnlane.core.tables import BLOBS, BODIES, ENTRIES, OFFERS, SUBJECTS, Need


def is_deferred(entry: Entry) -> bool:
    """Whether it is a batch of notices, which no turn may read as it is."""
    return entry.event is not None and entry.event.deferred


def wakes(state: State, entry: Entry) -> bool:
    return entry.line == "waking" or (entry.line == "feedback" and state.rules.follow)


def prepare(state: State, lane: Lane, waiting: list[Entry], *, has_other_cause: bool) -> bool:
    """Deal with a due lane's batches. False once its turn may start without those that remain."""
    frozen_here = lane.rendering.entries if lane.rendering else []
    state.require([(ENTRIES, (state.id, id)) for id in frozen_here])
    batches = {entry.id: entry for entry in waiting if is_deferred(entry)}
    batches |= {id: state.one(ENTRIES, state.id, id) for id in frozen_here}
    state.require([need for entry in batches.values() for need in _needs(entry)])
    overdue, fresh = [], []
    for entry in batches.values():
        frozen = _event(entry).frozen
        if frozen is None:
            fresh.append(entry)
        elif frozen.lane == lane.name or frozen.deadline <= state.now:
            overdue.append(entry)
    for entry in overdue:
        _materialise(state, entry, None)
    if overdue:
        return True
    has_cause = has_other_cause or any(wakes(state, e) and not is_deferred(e) for e in waiting)
    if has_cause and (lane.rendering or not fresh):
        # Batches that came in during this turn's renders are left to the next turn.
        if lane.rendering:
            lane.rendering = None
            state.touch(lane)
        return False
    lane.rendering = Rendering(state.now + RENDER_S, [])
    state.touch(lane)
    for entry in fresh:
        _freeze(state, lane, lane.rendering, entry)
    return True


def _needs(entry: Entry) -> list[Need]:
    return [(BODIES, (entry.body,)), (SUBJECTS, _event(entry).subject or ())]


def _event(entry: Entry) -> Event:
    assert entry.event
    return entry.event


def _freeze(state: State, lane: Lane, rendering: Rendering, entry: Entry) -> None:
    event, subject = _event(entry), subjects.subject_of(state, entry)
    assert subject
    if subject.frozen:
        return  # another lane is rendering the batch before it
    can_render = event.origin or entry.source in state.host.renderers
    if not can_render or not sources.is_authorised(state, entry.source or "", event.origin):
        _materialise(state, entry, None)
        return
    offered = event.origin is not None and event.origin.door not in state.host.doors
    event.frozen = Frozen(lane.name, rendering.deadline, offered)
    rendering.entries.append(entry.id)
    subject.occupant, subject.frozen = None, entry.id
    state.save(entry)
    subjects.save(state, subject)
    _log(state, "event.rendering", entry)
    if offered and event.origin:
        state.save(Offer(event.origin.door, state.id, entry.id))
    else:
        _request(state, entry, event.frozen)


def _request(state: State, entry: Entry, frozen: Frozen) -> None:
    event, body = _event(entry), state.one(BODIES, entry.body)
    state.do(
        Render(
            state.id,
            entry.id,
            entry.source or "",
            event.key or "",
            event.id,
            event.origin,
            body.notices,
            body.dropped,
            min(frozen.deadline - state.now, RENDER_S),
        )
    )


def _materialise(state: State, entry: Entry, result: Content | None) -> None:
    """Make a batch an ordinary unread event: its `result`, or with none its fallback."""
    event, body = _event(entry), state.one(BODIES, entry.body)
    subject = subjects.subject_of(state, entry)
    allowed = sources.is_authorised(state, entry.source or "", event.origin)
    if not allowed or not (body.text or body.files if result is None else result):
        subjects.displace(state, entry, replaced=False)
        _log(state, "event.dropped", entry, "empty" if allowed else "unauthorised")
        return
    subjects.thaw(state, entry)
    if result is not None:
        for number in range(len(body.files)):
            state.remove(BLOBS, body.id, number)
        body.text, body.files, entry.size = result.text, result.files, result.size
        add_blobs(state, body, result)
    event.deferred, body.notices, body.dropped = False, [], 0
    state.save(body)
    state.save(entry)
    if subject and subject.frozen == entry.id and not subject.occupant:
        subject.occupant, subject.frozen = entry.id, None
        subjects.save(state, subject)
    _log(state, "event.rendered", entry, "fallback" if result is None else "result")


def _log(state: State, type: str, entry: Entry, outcome: str | None = None) -> None:
    update = Update(type, lane=entry.lane, message=entry.id, source=entry.source, outcome=outcome)
    update.event = _event(entry).id
    state.log(update)


class Rendered(Command[None]):
    """A render has ended, with its content or, after a failure, with `None`."""

    entry: str
    result: Content | None

    def needs(self) -> list[Need]:
        return [(ENTRIES, (self.conversation, self.entry))]

    def apply(self, state: State) -> None:
        entry = state.get(ENTRIES, state.id, self.entry)
        if entry is None:
            return
        frozen = _event(entry).frozen
        if frozen:
            state.require(_needs(entry))
            _materialise(state, entry, self.result if state.now <= frozen.deadline else None)
        if self.result is not None and not (frozen and state.now <= frozen.deadline):
            _log(state, "event.discarded", entry)


class TakeOffer(Command[None]):
    """The worker that holds a door takes a render that another worker froze."""

    door: str
    entry: str

    def apply(self, state: State) -> None:
        entry = state.get(ENTRIES, state.id, self.entry)
        frozen = _event(entry).frozen if entry else None
        if entry and frozen and frozen.offered:
            state.require(_needs(entry))
            allowed = sources.is_authorised(state, entry.source or "", _event(entry).origin)
            if allowed and frozen.deadline > state.now:
                state.remove(OFFERS, self.door, state.id, entry.id)
                frozen.offered = False
                state.save(entry)
                _request(state, entry, frozen)
            else:
                _materialise(state, entry, None)
