"""A post: a reply that no turn wrote, which may answer queued messages in the agent's place."""

from msgspec import Raw
from msgspec.structs import replace

from turnlane.core import limits
from turnlane.core.content import Content
from turnlane.core.delivery import addresses, outbox
from turnlane.core.errors import IdConflict, Invalid, Stale, TooLarge
from turnlane.core.history import transcript
from turnlane.core.jobs.ids import is_job
from turnlane.core.lanes import lines
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State, by_rank
from turnlane.core.machine.tables import ITEMS, RECEIPTS
from turnlane.core.reads import lookups, views
from turnlane.core.records import MAIN, Address, Entry, Lane, ReceiptRow
from turnlane.core.types import Item, Update

READ_MESSAGES = 1000


class Post(Command[Item]):
    """Returns its item, or that of the first post with its id. `through` is a message's id."""

    content: Content
    id: str | None
    sender: str | None
    lane: str | None
    through: str | None
    address: Address | None

    def size(self) -> int:
        return self.content.stored_bytes

    def apply(self, state: State) -> Item:
        if is_job(state.id):
            raise Invalid("Nobody would see a post in a job. Post in its root conversation.")
        scope = f"/posts/{state.id}"
        if self.id and (first := state.get(RECEIPTS, scope, self.id)):
            return self._repeat(state, first)
        named = self._named(state)
        lane = state.lane(self.lane or (named.lane if named else MAIN))
        answered = _queued_through(state, lane, named) if named else []
        reply_to = self.through or lane.reply_to or _newest_unread(state, lane)
        address = self._address(state, lane, named, reply_to)
        transcript.load_to_read(state, answered)
        cut = state.turn(lane.turn) if named and _is_left_cut(lane) else None
        if cut and named and named.number < cut.claim[1]:
            cut = None  # It has read a later message, which this does not answer.
        state.open()
        if cut:
            transcript.close_cut_turn(state, lane)
        for message in answered:
            transcript.take_in(state, lane, message)
        lane.urgent = [each for each in lane.urgent if each.entry not in {m.id for m in answered}]
        item = transcript.append(state, "reply", lane.name, None, self._content(address))
        item.id, item.sender = self.id or item.id, self.sender
        for message in answered:
            message.post = item.body
        if cut:
            cut.post = item.body
            state.save(cut)
        addresses.note(lane, self.address)
        if not (lane.has_turn_to_end or lane.resumable):  # such a turn's reply needs the address
            if named:
                lane.address, lane.reply_to = named.address, named.id
            lane.address = self.address or lane.address
        state.touch(lane)
        state.log(Update("post.added", lane=lane.name, position=item.position, by=self.sender))
        size = self.content.size
        outbox.enqueue(
            state,
            address,
            lane.name,
            "reply",
            body=item.body,
            reply_to=reply_to,
            size=size,
            trace=self.content.trace,
        )
        if self.id:
            posted = (state.conversation.generation, item.position)
            state.add(
                ReceiptRow(scope, self.id, state.now, prior=self.content.digest(), posted=posted)
            )
        return views.items(state, [item])[0]

    def _repeat(self, state: State, first: ReceiptRow) -> Item:
        if first.posted is None or first.posted[0] != state.conversation.generation:
            raise Stale(f"The post {self.id!r} was deleted with its conversation. Use a new id.")
        if first.prior != self.content.digest():
            raise IdConflict(
                f"The id {self.id!r} was first posted with other content. Use another."
            )
        return views.items(state, [state.one(ITEMS, state.id, first.posted[1])])[0]

    def _named(self, state: State) -> Entry | None:
        if self.through is None:
            return None
        named = lookups.entry(state, self.through)
        if named.kind != "message":
            raise Invalid(f"`through` names a person's message, and {named.id!r} is {named.kind}.")
        if self.lane not in (None, named.lane):
            raise Invalid(f"{named.id!r} is in the lane {named.lane!r}. Leave `lane` out.")
        return named

    def _address(
        self, state: State, lane: Lane, named: Entry | None, reply_to: str | None
    ) -> Address | None:
        """With none, a `deliver` may still tell where it goes from the message that it answers."""
        address = self.address or (named and named.address) or addresses.of_lane(lane)
        if address and addresses.is_nowhere(address):
            return address
        can_go = (address or reply_to) and outbox.destination_of(state, address)
        return address if can_go else addresses.NO_ADDRESS

    def _content(self, address: Address | None) -> Content:
        if address and addresses.is_nowhere(address):
            return replace(self.content, meta=Raw(limits.to_json({"unsent": address.destination})))
        return self.content


def _is_left_cut(lane: Lane) -> bool:
    return lane.cut and not (lane.has_turn_to_end or lane.uncertain)


def _newest_unread(state: State, lane: Lane) -> str | None:
    return next((m.id for m in lines.messages_beyond(state, lane, None, 1, back=True)), None)


def _queued_through(state: State, lane: Lane, named: Entry) -> list[Entry]:
    """A held message is taken only if it is the one named."""
    found = [
        message
        for name in lines.QUEUED
        for message in lines.end_of(
            state, lane, name, READ_MESSAGES + 1, back=True, beyond=named.rank + 1
        )
    ]
    if len(found) > READ_MESSAGES:
        raise TooLarge(f"A post answers at most {READ_MESSAGES:,} messages. Name an earlier one.")
    return sorted(found + [named] * (named.line == "held"), key=by_rank)
