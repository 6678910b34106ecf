"""Deferred events: frozen when their lane is due, then given a result or their fallback."""

import msgspec
from msgspec import Raw

from turnlane.core.content import Content
from turnlane.core.events import sources, subjects
from turnlane.core.events.subjects import event_of
from turnlane.core.history.bodies import add_blobs
from turnlane.core.lanes import lines
from turnlane.core.limits import RENDER_S
from turnlane.core.machine.command import Command
from turnlane.core.machine.effects import Render
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BLOBS, BODIES, ENTRIES, OFFERS, SUBJECTS, Need
from turnlane.core.reads import views
from turnlane.core.records import Body, Entry, Frozen, Lane, Offer, Rendering


def is_deferred(entry: Entry) -> bool:
    """Whether it is a batch of notices, which no turn may read as it is."""
    return entry.event is not None and entry.event.deferred


def wakes(state: State, entry: Entry) -> bool:
    return entry.line in lines.WAKING or (entry.line == "feedback" and state.rules.follow)


def prepare(state: State, lane: Lane, waiting: list[Entry], *, has_other_cause: bool) -> bool:
    """Freeze a due lane's deferred events, or give overdue ones their fallbacks.

    Returns True if it changed any, and False if the turn may start without them.
    """
    frozen_here = lane.rendering.entries if lane.rendering else []
    state.require([(ENTRIES, (state.id, id)) for id in frozen_here])
    batches = {entry.id: entry for entry in waiting if is_deferred(entry)}
    batches |= {id: state.one(ENTRIES, state.id, id) for id in frozen_here}
    state.require([need for entry in batches.values() for need in _needs(entry)])
    overdue, fresh = [], []
    for entry in batches.values():
        frozen = event_of(entry).frozen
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
    event = event_of(entry)
    authority = sources.needs(entry.source or "", event.origin)
    return [(BODIES, (entry.body,)), (SUBJECTS, event.subject or ()), *authority]


def _is_authorised(state: State, entry: Entry) -> bool:
    return sources.denial(state, entry.source or "", event_of(entry).origin) is None


def _freeze(state: State, lane: Lane, rendering: Rendering, entry: Entry) -> None:
    event, subject = event_of(entry), subjects.subject_of(state, entry)
    assert subject
    if not (event.origin or entry.source in state.host.renderers) or not _is_authorised(
        state, entry
    ):
        _materialise(state, entry, None)
        return
    offered = event.origin is not None and event.origin.door not in state.host.doors
    event.frozen = Frozen(lane.name, rendering.deadline, offered)
    rendering.entries.append(entry.id)
    subject.occupant = None
    subject.batches.append(entry.id)
    state.save(entry)
    subjects.save(state, subject)
    subjects.log(state, "event.rendering", entry)
    if offered and event.origin:
        state.save(Offer(event.origin.door, state.id, entry.id))
    else:
        _request(state, entry, event.frozen)


def _request(state: State, entry: Entry, frozen: Frozen) -> None:
    event, body = event_of(entry), state.one(BODIES, entry.body)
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
    event, body = event_of(entry), state.one(BODIES, entry.body)
    if not _is_authorised(state, entry):
        subjects.displace(state, entry, "event.dropped", "unauthorised")
    elif not (body.text or body.files if result is None else result):
        subjects.displace(state, entry, "event.dropped", "empty")
    else:
        subjects.thaw(state, entry)
        if result is not None:
            _put_result(state, entry, body, result)
        event.deferred, body.notices, body.dropped = False, [], 0
        state.save(body)
        state.save(entry)
        subjects.log(state, "event.rendered", entry, "fallback" if result is None else "result")


def _put_result(state: State, entry: Entry, body: Body, result: Content) -> None:
    for number in range(len(body.files)):
        state.remove(BLOBS, body.id, number)
    body.text, body.files, entry.size = result.text, result.files, result.size
    add_blobs(state, body, result)
    if event_of(entry).origin:
        meta = msgspec.json.decode(body.meta) | {"timestamp": views.moment(state.now)}
        body.meta = Raw(msgspec.json.encode(meta | msgspec.json.decode(result.meta)))


class Rendered(Command[None]):
    """A render has ended, with its content or, after a failure or at its deadline, with `None`.

    Whichever comes first while the batch is frozen decides. A result after that is discarded.
    """

    entry: str
    result: Content | None

    def size(self) -> int:
        return self.result.stored_bytes if self.result else 0

    def needs(self) -> list[Need]:
        return [(ENTRIES, (self.conversation, self.entry))]

    def apply(self, state: State) -> None:
        entry = state.get(ENTRIES, state.id, self.entry)
        if entry and event_of(entry).frozen:
            state.require(_needs(entry))
            _materialise(state, entry, self.result)
        elif entry and self.result is not None:
            subjects.log(state, "event.discarded", entry)


class TakeOffer(Command[None]):
    """The worker that holds a door takes a render that another worker froze."""

    door: str
    entry: str

    def apply(self, state: State) -> None:
        entry = state.get(ENTRIES, state.id, self.entry)
        frozen = event_of(entry).frozen if entry else None
        if not (entry and frozen and frozen.offered):
            return
        state.require(_needs(entry))
        if _is_authorised(state, entry) and frozen.deadline > state.now:
            state.remove(OFFERS, self.door, state.id, entry.id)
            frozen.offered = False
            state.save(entry)
            _request(state, entry, frozen)
        else:
            _materialise(state, entry, None)
