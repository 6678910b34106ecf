"""A person's messages: sending one, and changing it while it is unread."""

from turnlane.core.content import Content
from turnlane.core.delivery import addresses
from turnlane.core.errors import AlreadyRead, IdConflict, Invalid, QueueFull, Stale
from turnlane.core.events import firings
from turnlane.core.history.bodies import add_body
from turnlane.core.history.erasure import erased_scope
from turnlane.core.jobs.admission import must_admit
from turnlane.core.lanes import forecast, holding, lines, moving
from turnlane.core.machine.command import Command, LaneCommand
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BODIES, ENTRIES, LANES, RECEIPTS, Need
from turnlane.core.reads import lookups, views
from turnlane.core.records import Address, Entry, Lane, Urgent
from turnlane.core.turns import head_start, waits
from turnlane.core.types import Message, Mode, Update


def new_entry(state: State, lane: str, id: str, content: Content) -> Entry:
    """An entry at the end of the queue, with its body. It is in no line yet."""
    body = add_body(state, content)
    rank = lines.next_rank(state)
    number, now = state.conversation.entries, state.now
    entry = Entry(state.id, id, lane, body.id, content.size, number, rank, now, now)
    entry.trace = content.trace
    state.add(entry)
    return entry


class Send(LaneCommand[Message]):
    """Admit a message, or return the one that has its id."""

    id: str
    content: Content
    digest: str
    sender: str | None = None
    mode: Mode | None = None
    address: Address | None = None
    #: The id was made for this call, so it cannot be a repeat.
    is_new: bool = False
    #: A rewind sends it, so the lane has had room for it before.
    is_again: bool = False

    def size(self) -> int:
        return self.content.stored_bytes

    def needs(self) -> list[Need]:
        lane: Need = (LANES, (self.conversation, self.lane))
        return [lane] if self.is_new else [lane, (ENTRIES, (self.conversation, self.id))]

    def apply(self, state: State) -> Message:
        if not self.is_new and (first := self._first(state)):
            return self._repeat(state, first)
        lane = state.lane(self.lane)
        must_admit(state, lane.name)
        if not state.conversation.takeover:
            holding.must_not_be_blocked(lane)
        state.open(self.address.door if self.address else "")
        if lines.count(lane, *lines.MESSAGES) >= state.rules.capacity and not self.is_again:
            raise QueueFull(
                f"The lane {lane.name!r} is at its capacity of {state.rules.capacity} messages. "
                "Wait for a turn to read some, or withdraw one, then send again."
            )
        if state.conversation.nudges:
            firings.cancel_nudges(state)
        entry = new_entry(state, lane.name, self.id, self.content)
        entry.digest, entry.sender, entry.address = self.digest, self.sender, self.address
        addresses.note(lane, self.address)
        entry.mode = self.mode or state.rules.when_busy
        lines.enter(state, lane, entry, lines.queued_line(entry))
        state.log(update := Update("message.queued", lane=lane.name, message=entry.id))
        if lane.paused:
            holding.set_paused(state, lane, False)
        if entry.mode == "now":
            _promote(state, lane, entry)
        elif lane.early:
            head_start.join(state, lane)
        forecast.settle(state)
        message = views.message(state, entry)
        update.waiting_for, update.due = message.waiting_for, message.due
        return message

    def _first(self, state: State) -> Entry | None:
        if state.conversation.generation and state.get(RECEIPTS, erased_scope(state.id), self.id):
            raise Stale(f"The message {self.id!r} was deleted with its conversation. Use a new id.")
        return state.get(ENTRIES, state.id, self.id)

    def _repeat(self, state: State, first: Entry) -> Message:
        if first.digest != self.digest:
            raise IdConflict(
                f"The id {self.id!r} was first sent with other text or attachments. "
                "Use a new id, or edit that message."
            )
        (message,) = views.messages(state, [first])
        message.duplicate = True
        return message


def _promote(state: State, lane: Lane, message: Entry) -> None:
    holding.tell_to_end(state, lane, "superseded")
    holding.call_off_retry(state, lane, "superseded")
    waits.close(state, lane)
    # A lane that was already due keeps its place among those that wait for a slot.
    lane.urgent.append(Urgent(min(state.now, lane.due or state.now), message.id))
    state.touch(lane)


class MessageCommand(Command[Message]):
    """A change to an unread message."""

    id: str

    def needs(self) -> list[Need]:
        return [(ENTRIES, (self.conversation, self.id))]

    def apply(self, state: State) -> Message:
        message = _unread(state, self.id)
        state.require(views.message_needs(message))
        self.change(state, state.lane(message.lane), message)
        forecast.settle(state)
        return views.message(state, message)

    def change(self, state: State, lane: Lane, message: Entry) -> None:
        raise NotImplementedError


def _unread(state: State, id: str) -> Entry:
    entry = lookups.entry(state, id)
    if entry.turn or entry.post:
        reader = "A turn" if entry.turn else "An operator"
        raise AlreadyRead(f"{reader} has already read {id!r}. Send a new message instead.")
    if entry.left:
        raise Stale(f"{id!r} was {entry.left}. Send a new message instead.")
    if entry.kind != "message":
        raise Invalid(f"{id!r} is not a person's message but {entry.kind}, which has no controls.")
    return entry


class Edit(MessageCommand):
    """Change the text, the place, or both. With `move`, `before` is an id, or `None` for last."""

    content: Content | None = None
    move: bool = False
    before: str | None = None

    def size(self) -> int:
        return self.content.stored_bytes if self.content else 0

    def change(self, state: State, lane: Lane, message: Entry) -> None:
        body = state.one(BODIES, message.body)
        if self.content is not None and not (self.content.text or body.files):
            raise Invalid("A message needs text or an attachment. Withdraw it instead.")
        if self.move:
            self._move(state, lane, message)
        if self.content is not None and self.content.text != body.text:
            body.text = self.content.text
            message.size, message.revision = self.content.size, message.revision + 1
            state.save(body)
            state.save(message)
            state.log(Update("message.edited", lane=lane.name, message=message.id))

    def _move(self, state: State, lane: Lane, message: Entry) -> None:
        target = None if self.before is None else _unread(state, self.before)
        if target and target.lane != lane.name:
            raise Invalid(f"{self.before!r} is in another lane. A message moves within its own.")
        if moving.move(state, lane, message, target):
            state.log(Update("message.moved", lane=lane.name, message=message.id))


class Withdraw(MessageCommand):
    """Take a message back. Doing so twice is harmless."""

    def apply(self, state: State) -> Message:
        message = lookups.entry(state, self.id)
        if message.left and message.kind == "message":
            return views.message(state, message)
        return MessageCommand.apply(self, state)

    def change(self, state: State, lane: Lane, message: Entry) -> None:
        holding.withdraw(state, lane, message)


class SendNow(MessageCommand):
    """Release one message and run it next, alone."""

    def change(self, state: State, lane: Lane, message: Entry) -> None:
        holding.must_not_be_blocked(lane)
        if any(urgent.entry == message.id for urgent in lane.urgent):
            return
        state.log(Update("message.promoted", lane=lane.name, message=message.id))
        if message.line == "held":
            holding.release(state, lane, message)
        holding.set_paused(state, lane, False)
        _promote(state, lane, message)
