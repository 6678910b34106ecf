"""The outbox: one ordered stream per conversation and destination, delivered at least once.

It also carries the relays between a job and its parent. Those are not shown, and leave no row.
"""

from typing import Literal

import msgspec
from msgspec import Raw

from turnlane.core.delivery.addresses import is_nowhere
from turnlane.core.limits import escape_id
from turnlane.core.machine.command import Command
from turnlane.core.machine.effects import Claim, Deliver
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BODIES, DESTINATIONS, ENTRIES, JOBS, OUTBOX, Need
from turnlane.core.policy import YEAR_S, backoff
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Address, Body, Destination, OutboxRow
from turnlane.core.records.jobs import Erased, Relay
from turnlane.core.records.outbox import FAILED
from turnlane.core.types import OutgoingKind, Question, Update

#: How long one try may take, and how much longer its claim keeps other workers away.
DELIVERY_S = 120.0
CLAIM_S = DELIVERY_S + 10.0
#: How many closed questions one `Dispatch` drops. The destination stays due for the rest.
DROPS = 8
#: A row that has been failing for this long needs a person.
STUCK_S = 300.0
#: The door of relays, whose destination is a conversation. Every worker runs it.
RELAY_DOOR = "/relays"


def destination_of(state: State, address: Address | None) -> Destination | None:
    """The stream for an address. With no door it is `deliver`'s, or `None` if no worker has one."""
    address = address or Address()
    if not (address.door or state.snapshot.definitions.deliver or "" in state.host.doors):
        return None
    return _destination(state, address)


def relay_destination(state: State, conversation: str) -> Destination:
    return _destination(state, Address(RELAY_DOOR, conversation))


def _destination(state: State, address: Address) -> Destination:
    key = escape_id(f"{address.door}/{address.destination}")
    stored = state.get(DESTINATIONS, state.id, key)
    return stored or Destination(state.id, key, address.door, address.destination)


def enqueue(
    state: State,
    address: Address | None,
    lane: str,
    kind: OutgoingKind,
    *,
    text: str = "",
    body: int | None = None,
    question: Question | None = None,
    reply_to: str | None = None,
    size: int = 0,
    trace: str | None = None,
) -> None:
    """Add a row at the end of its destination, if it has one. What a job says has none."""
    if address and is_nowhere(address):
        state.log(Update("outbox.unsent", lane=lane, name=kind, cause=address.destination))
        return
    if state.conversation.job or (destination := destination_of(state, address)) is None:
        return
    lengthen(state, destination)
    # No key guards this id, and two workers may draw the same number if the clock is set back.
    id = f"o{state.host.new_id():x}{state.host.worker[-8:]}"
    key, number, now = destination.key, destination.tail, state.now
    row = OutboxRow(state.id, key, number, id, lane, kind, now, text, body, question, reply_to)
    row.size, row.trace = size, trace
    state.add(row)
    state.conversation.outbox_pending += 1
    state.log(Update("outbox.queued", lane=lane, outgoing=id))


def send_question(
    state: State,
    address: Address | None,
    lane: str,
    question: Question,
    reply_to: str | None,
    trace: str | None = None,
) -> None:
    if question.audience == "person":
        text = question.text
        enqueue(
            state,
            address,
            lane,
            "question",
            text=text,
            question=question,
            reply_to=reply_to,
            trace=trace,
        )


def relay(
    state: State,
    to: str,
    relay: Relay,
    *,
    text: str = "",
    body: int | None = None,
    size: int = 0,
    trace: str | None = None,
) -> None:
    """Send something to another conversation, after all that has been sent to it before."""
    lengthen(state, destination := relay_destination(state, to))
    row = OutboxRow(state.id, destination.key, destination.tail, "", MAIN, "notice", state.now)
    row.text, row.body, row.size, row.relay, row.trace = text, body, size, relay, trace
    state.add(row)


def lengthen(state: State, destination: Destination) -> None:
    destination.tail += 1
    if destination.due is None:
        schedule(state, destination, 0.0)
    state.save(destination)


def schedule(state: State, destination: Destination, seconds: float | None) -> None:
    destination.worker, destination.decided = None, state.now
    destination.due = None if seconds is None else state.now + seconds
    state.rescheduled[destination.key] = destination
    state.save(destination)


def _advance(state: State, destination: Destination) -> None:
    destination.head += 1
    destination.failing, destination.rest = None, 0.0
    schedule(state, destination, 0.0 if destination.head <= destination.tail else None)


def close(state: State, destination: Destination, row: OutboxRow, update: Update) -> None:
    """A pending row will not be tried again by itself."""
    conversation, has_failed = state.conversation, update.type == "outbox.failed"
    row.closed = FAILED if has_failed else state.now
    conversation.outbox_pending -= 1
    conversation.outbox_failed += has_failed
    conversation.undelivered += has_failed - row.is_stuck
    row.is_stuck = False
    state.save(row)
    if row.number == destination.head:
        _advance(state, destination)
    state.log(update)


def _close_relay(state: State, destination: Destination, row: OutboxRow) -> None:
    state.remove(OUTBOX, state.id, destination.key, row.number)
    _advance(state, destination)
    if destination.due is None:
        state.remove(DESTINATIONS, state.id, destination.key)
    if isinstance(row.relay, Erased):
        state.remove(JOBS, state.id, destination.destination)


class Announce(Command[None]):
    """A door's own notice, which goes through the outbox and into no transcript."""

    lane: str
    address: Address
    text: str
    #: It says that a message was not taken, which the sender must know even during a takeover.
    is_refusal: bool = False

    def size(self) -> int:
        return len(self.text)

    def apply(self, state: State) -> None:
        state.open()
        if self.is_refusal or not state.conversation.takeover:
            enqueue(state, self.address, self.lane, "notice", text=self.text)


class Dispatch(Command[None]):
    """Claim the head of a destination for this worker, if it is still due."""

    key: str

    def needs(self) -> list[Need]:
        return [(DESTINATIONS, (self.conversation, self.key))]

    def apply(self, state: State) -> None:
        destination = state.get(DESTINATIONS, state.id, self.key)
        if not destination or state.conversation.set_aside:
            return
        if not state.exists and destination.door != RELAY_DOOR:
            return
        for _ in range(DROPS):
            if destination.due is None or destination.due > state.now:
                return
            row = state.get(OUTBOX, state.id, self.key, destination.head)
            if row is None or row.closed is not None:  # an operator has dropped it
                _advance(state, destination)
            elif _is_moot(state, row):
                update = Update("outbox.dropped", lane=row.lane, outgoing=row.id)
                close(state, destination, row, update)
            elif rest := destination.rest:
                destination.rest = 0.0
                _mark_stuck(state, row)
                schedule(state, destination, rest)
            else:
                _claim(state, destination, row)


def _wait_to_retry(state: State, destination: Destination, row: OutboxRow, seconds: float) -> None:
    """A wait in which the row becomes stuck is cut in two, so that it shows on time."""
    destination.failing = min(destination.failing or state.now, state.now)
    until_stuck = destination.failing + STUCK_S - state.now
    if not (row.is_stuck or row.relay):
        if until_stuck <= 0:
            _mark_stuck(state, row)
        elif until_stuck < seconds:
            destination.rest, seconds = seconds - until_stuck, until_stuck
    schedule(state, destination, seconds)


def _mark_stuck(state: State, row: OutboxRow) -> None:
    row.is_stuck = True
    state.conversation.undelivered += 1
    state.save(row)
    state.log(Update("outbox.stuck", lane=row.lane, outgoing=row.id))


def _is_moot(state: State, row: OutboxRow) -> bool:
    """Whether it is a question that has closed while it waited to go out."""
    if row.question is None:
        return False
    if row.question.job:
        shown = [question for job in views.open_jobs(state) for question in job.questions]
        return all(question.id != row.question.id for question in shown)
    return all(wait.question != row.question.id for wait in state.lane(row.lane).waits)


def _claim(state: State, destination: Destination, row: OutboxRow) -> None:
    state.require([(BODIES, (row.body,))] if row.body else [], row.size)
    body = views.body_of(state, row.body) if row.body else Body(0, row.text)
    entry = state.get(ENTRIES, state.id, row.reply_to) if row.reply_to else None
    reply_to = views.messages(state, [entry])[0] if entry else None
    row.attempt += 1
    state.save(row)
    schedule(state, destination, CLAIM_S)
    destination.worker, destination.claim = state.host.worker, state.host.new_id()
    state.do(
        Deliver(
            Claim(state.id, destination.key, destination.claim),
            destination.door,
            destination.destination,
            row.id,
            row.lane,
            row.kind,
            body.text,
            views.attachments(state, body),
            row.question,
            reply_to,
            row.attempt,
            msgspec.json.decode(row.progress),
            row.relay,
            row.trace,
        )
    )


class ClaimCommand(Command[bool]):
    """A command from a delivery. Returns whether its claim still stood."""

    claim: Claim

    def needs(self) -> list[Need]:
        return [(DESTINATIONS, (self.conversation, self.claim.key))]

    def apply(self, state: State) -> bool:
        destination = state.get(DESTINATIONS, state.id, self.claim.key)
        if not destination or not destination.worker or destination.claim != self.claim.number:
            return False
        self.change(
            state, destination, state.one(OUTBOX, state.id, destination.key, destination.head)
        )
        return True

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        raise NotImplementedError


class SaveProgress(ClaimCommand):
    """Keep how far a delivery has got, for its next try."""

    progress: Raw

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        row.progress = self.progress
        state.save(row)


class Unclaim(ClaimCommand):
    """The worker that claimed it is not delivering it, so it is due at once."""

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        schedule(state, destination, 0.0)


class Delivered(ClaimCommand):
    """How a try ended. A `retrying` one waits `seconds`, or with none backs off."""

    outcome: Literal["delivered", "retrying", "failed"]
    error: str | None = None
    seconds: float | None = None

    def change(self, state: State, destination: Destination, row: OutboxRow) -> None:
        row.error = self.error
        update = Update(f"outbox.{self.outcome}", lane=row.lane, outgoing=row.id)
        update.attempt, update.data = row.attempt, self.error and {"error": self.error}
        if self.outcome == "retrying":
            seconds = backoff(row.attempt) if self.seconds is None else self.seconds
            seconds = min(max(seconds, 0.01), YEAR_S)
            state.save(row)
            update.due = views.moment(state.now + seconds)
            if not row.relay:
                state.log(update)
            _wait_to_retry(state, destination, row, seconds)
        elif row.relay:
            _close_relay(state, destination, row)
        else:
            close(state, destination, row, update)
