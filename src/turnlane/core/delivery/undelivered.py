"""An operator's view of the outbox, and its two controls: retry and drop."""

from msgspec.structs import replace

from turnlane.core.delivery import outbox
from turnlane.core.errors import Stale
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BODIES, DESTINATIONS, OUTBOX
from turnlane.core.reads import views
from turnlane.core.records import Destination, OutboxRow
from turnlane.core.records.outbox import FAILED
from turnlane.core.types import Delivery, Update

#: A row's destination and number.
Place = tuple[str, int]

START: Place = ("", 0)
EXCERPT_CHARACTERS = 1000
PART_ROWS = 200


def _rows(state: State, after: Place, most: int) -> list[OutboxRow]:
    state.must_exist()
    found = state.query("undelivered", state.id, *after, FAILED, most)
    return [OUTBOX.decode(doc) for (doc,) in found]


def page(state: State, after: Place, limit: int) -> tuple[list[Delivery], Place | None]:
    """The rows that are pending or have failed, in each destination's order."""
    found = _rows(state, after, limit + 1)
    rows = [row for row in found[:limit] if not row.relay]
    state.require([(DESTINATIONS, (state.id, row.destination)) for row in rows])
    state.require([(BODIES, (row.body,)) for row in rows if row.body], sum(r.size for r in rows))
    last = found[limit - 1] if len(found) > limit else None
    return [_shown(state, row) for row in rows], (last.destination, last.number) if last else None


def _shown(state: State, row: OutboxRow) -> Delivery:
    destination = state.one(DESTINATIONS, state.id, row.destination)
    return Delivery(
        row.id,
        row.lane,
        row.kind,
        (views.body_of(state, row.body).text if row.body else row.text)[:EXCERPT_CHARACTERS],
        destination.door or None,
        destination.destination or None,
        "failed" if row.closed == FAILED else "stuck" if row.is_stuck else "pending",
        row.attempt,
        row.error,
        views.moment(row.created),
    )


def find(state: State, after: Place | None, id: str) -> tuple[Place | None, Place | None]:
    """A part of the search for a row. Returns its place, or else where to go on."""
    places = {
        row.id: (row.destination, row.number) for row in _rows(state, after or START, PART_ROWS)
    }
    return places.get(id), None if id in places or not places else max(places.values())


class _RowCommand(Command[None]):
    id: str
    place: Place

    def apply(self, state: State) -> None:
        row = state.get(OUTBOX, state.id, *self.place)
        if row is None or row.id != self.id or row.closed not in (None, FAILED):
            raise Stale(f"{self.id!r} has just gone out, or been dropped. List the outbox again.")
        self.change(state, state.one(DESTINATIONS, state.id, row.destination), row)

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        raise NotImplementedError


def _clear_failure(state: State, row: OutboxRow) -> None:
    row.closed = state.now
    state.conversation.outbox_failed -= 1
    state.conversation.undelivered -= 1
    state.save(row)


class RetryRow(_RowCommand):
    """Try a pending row's destination now, or queue a failed row again, under its old id."""

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        if row.closed == FAILED:
            _clear_failure(state, row)
            outbox.lengthen(state, destination)
            state.add(replace(row, number=destination.tail, created=state.now, closed=None))
            state.conversation.outbox_pending += 1
            state.log(Update("outbox.queued", lane=row.lane, outgoing=row.id))
        elif not destination.worker:
            destination.rest = 0.0
            outbox.schedule(state, destination, 0.0)


class DropRow(_RowCommand):
    """Give a row up, so that those behind it go out. A try that is under way may still arrive."""

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        update = Update("outbox.dropped", lane=row.lane, outgoing=row.id, cause="operator")
        if row.closed == FAILED:
            _clear_failure(state, row)
            state.log(update)
        else:
            outbox.close(state, destination, row, update)
