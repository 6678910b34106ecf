"""The outbox: one ordered stream per conversation and destination, delivered at least once."""

from typing import Literal

import msgspec
from msgspec import Raw

from turnlane.core import views
from turnlane.core.command import Command
from turnlane.core.effects import Claim, Deliver
from turnlane.core.limits import escape_id
from turnlane.core.model import OutgoingKind, Question, Update
from turnlane.core.policy import YEAR_S, backoff
from turnlane.core.records import Address, Body, Destination, Parcel
from turnlane.core.state import State
from turnlane.core.tables import DESTINATIONS, ENTRIES, OUTBOX, Need

#: How long one try may take, and how much longer its claim keeps other workers away.
DELIVERY_S = 120.0
CLAIM_S = DELIVERY_S + 10.0


def destination_of(state: State, address: Address | None) -> Destination | None:
    """With no address that is `deliver`, or nowhere if no worker has one."""
    if address is None and not (state.snapshot.definitions.deliver or "" in state.host.doors):
        return None
    address = address or Address()
    key = escape_id(f"{address.door}/{address.destination}")
    stored = state.get(DESTINATIONS, state.id, key)
    return stored or Destination(state.id, key, address.door, address.destination)


def post(
    state: State,
    address: Address | None,
    lane: str,
    kind: OutgoingKind,
    *,
    text: str = "",
    body: int | None = None,
    question: Question | None = None,
    reply_to: str | None = None,
) -> None:
    """Add a row at the end of its destination, if it has one."""
    if (destination := destination_of(state, address)) is None:
        return
    destination.tail += 1
    if destination.due is None:
        _schedule(state, destination, 0.0)
    state.save(destination)
    # No key guards this id, and two workers may draw the same number if the clock is set back.
    id = f"o{state.host.new_id():x}{state.host.worker[-8:]}"
    key, number, now = destination.key, destination.tail, state.now
    state.add(Parcel(state.id, key, number, id, lane, kind, now, text, body, question, reply_to))
    state.conversation.outbox_pending += 1
    state.log(Update("outbox.queued", lane=lane, outgoing=id))


def _schedule(state: State, destination: Destination, seconds: float | None) -> None:
    destination.worker, destination.decided = None, state.now
    destination.due = None if seconds is None else state.now + seconds
    state.save(destination)


def _close(state: State, destination: Destination, parcel: Parcel, update: Update) -> None:
    parcel.closed = state.now
    state.save(parcel)
    state.conversation.outbox_pending -= 1
    destination.head += 1
    _schedule(state, destination, 0.0 if destination.head <= destination.tail else None)
    state.log(update)


class Dispatch(Command[None]):
    """Claim the head of a destination for this worker, if it is still due."""

    key: str

    def needs(self) -> list[Need]:
        return [(DESTINATIONS, (self.conversation, self.key))]

    def apply(self, state: State) -> None:
        destination = state.get(DESTINATIONS, state.id, self.key)
        if not state.exists or not destination:
            return
        while destination.due is not None and destination.due <= state.now:
            parcel = state.one(OUTBOX, state.id, self.key, destination.head)
            if _is_moot(state, parcel):
                update = Update("outbox.dropped", lane=parcel.lane, outgoing=parcel.id)
                _close(state, destination, parcel, update)
            else:
                _claim(state, destination, parcel)


def _is_moot(state: State, parcel: Parcel) -> bool:
    """Whether it is a question that has closed while it waited to go out."""
    if parcel.question is None:
        return False
    live = state.lane(parcel.lane).live
    return not live or all(asking.question.id != parcel.question.id for asking in live.asking)


def _claim(state: State, destination: Destination, parcel: Parcel) -> None:
    body = views.body_of(state, parcel.body) if parcel.body else Body(0, parcel.text)
    entry = state.get(ENTRIES, state.id, parcel.reply_to) if parcel.reply_to else None
    reply_to = views.messages(state, [entry])[0] if entry else None
    parcel.attempt += 1
    state.save(parcel)
    _schedule(state, destination, CLAIM_S)
    destination.worker, destination.claim = state.host.worker, state.host.new_id()
    state.do(
        Deliver(
            Claim(state.id, destination.key, destination.claim),
            destination.door,
            destination.destination,
            parcel.id,
            parcel.lane,
            parcel.kind,
            body.text,
            views.attachments(state, body),
            parcel.question,
            reply_to,
            parcel.attempt,
            msgspec.json.decode(parcel.progress),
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

    def change(self, state: State, destination: Destination, parcel: Parcel) -> None:
        raise NotImplementedError


class SaveProgress(ClaimCommand):
    """Keep how far a delivery has got, for its next try."""

    progress: Raw

    def change(self, state: State, destination: Destination, parcel: Parcel) -> None:
        parcel.progress = self.progress
        state.save(parcel)


class Unclaim(ClaimCommand):
    """The worker that claimed it is not delivering it, so it is due at once."""

    def change(self, state: State, destination: Destination, parcel: Parcel) -> None:
        _schedule(state, destination, 0.0)


class Delivered(ClaimCommand):
    """How a try ended. A `retrying` one waits `seconds`, or with none backs off."""

    outcome: Literal["delivered", "retrying", "failed"]
    error: str | None = None
    seconds: float | None = None

    def change(self, state: State, destination: Destination, parcel: Parcel) -> None:
        parcel.error = self.error
        update = Update(f"outbox.{self.outcome}", lane=parcel.lane, outgoing=parcel.id)
        update.attempt, update.data = parcel.attempt, self.error and {"error": self.error}
        if self.outcome == "retrying":
            seconds = backoff(parcel.attempt) if self.seconds is None else self.seconds
            _schedule(state, destination, min(max(seconds, 0.01), YEAR_S))
            state.save(parcel)
            update.due = views.moment_if(destination.due)
            state.log(update)
        else:
            state.conversation.outbox_failed += self.outcome == "failed"
            _close(state, destination, parcel, update)
