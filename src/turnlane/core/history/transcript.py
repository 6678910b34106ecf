"""Appends to the transcript: entries as a turn reads them, replies, partials and notices."""

from turnlane.core.content import Content
from turnlane.core.delivery import addresses, outbox
from turnlane.core.events import firings, subjects
from turnlane.core.history import partials
from turnlane.core.history.bodies import add_body, sizes_of
from turnlane.core.lanes import lines
from turnlane.core.machine.state import State, turn_id
from turnlane.core.machine.tables import BODIES, SUBJECTS, TIMERS, Need
from turnlane.core.records import Entry, ItemRow, Lane, TurnRow
from turnlane.core.turns import waits
from turnlane.core.types import ItemKind, Update


def append(
    state: State, kind: ItemKind, lane: str, turn: TurnRow | None, content: Content
) -> ItemRow:
    """Add an item that has content of its own."""
    body = add_body(state, content)
    state.conversation.items += 1
    number = turn.number if turn else None
    id = f"{kind[0]}{body.id:x}"
    item = ItemRow(state.id, state.conversation.items, kind, id, lane, state.now, body.id, number)
    item.sizes = sizes_of(body, content.size or len(content.text.encode()))
    if turn and turn.rewound:
        item.passed, item.hidden_from = True, item.position
    state.add(item)
    return item


def load_to_read(state: State, entries: list[Entry]) -> None:
    """Load what `read` needs, with the bodies that the agent is then given."""
    needs: list[Need] = []
    size = 0
    for entry in entries:
        needs.append((BODIES, (entry.body,)))
        size += entry.size
        if entry.event and entry.event.subject:
            needs.append((SUBJECTS, entry.event.subject))
        elif entry.event and entry.line == "firing":
            needs.append((TIMERS, (state.id, entry.event.id)))
    state.require(needs, size)


def read(state: State, lane: Lane, turn: TurnRow, entries: list[Entry]) -> None:
    """Move entries from the queue to the transcript. Nothing else shows one to the agent."""
    for entry in entries:
        addresses.claim_reply(lane, turn, entry)
        if entry.line == "firing":
            firings.mark_read(state, entry)
        entry.turn = turn.number
        turn.entries.append(entry.id)
        take_in(state, lane, entry)
        if entry.kind == "message":
            lane.message_turn, lane.rounds = turn.number, 0
        elif entry.event:
            subjects.mark_read(state, entry)
    state.save(turn)
    state.touch(lane)


def take_in(state: State, lane: Lane, entry: Entry) -> None:
    """Give an entry its place in the transcript, for the turn or the post that has read it."""
    lines.leave(state, state.lane(entry.lane), entry)
    position = state.conversation.items = state.conversation.items + 1
    state.add(
        ItemRow(
            state.id,
            position,
            entry.kind,
            entry.id,
            lane.name,
            entry.created,
            entry.body,
            entry.turn,
            entry.sender,
            entry.source,
            sizes_of(state.one(BODIES, entry.body), entry.size),
        )
    )
    update = Update(f"{entry.kind}.read", lane=lane.name, message=entry.id, position=position)
    update.turn, update.waited = turn_id(entry.turn) if entry.turn else None, entry.waited or None
    state.log(update)


def close_cut_turn(state: State, lane: Lane) -> None:
    """The lane's latest turn did not complete, and will never run again. It leaves its partial."""
    turn = state.turn(lane.turn)
    partial = partials.of(state, turn)
    waits.close(state, lane)
    if partial is not None:
        append(state, "partial", turn.lane, turn, partial)
    partials.close_steps(state, turn)
    lane.cut = lane.resumable = False
    state.touch(lane)


def notify(state: State, lane: Lane, turn: TurnRow, text: str) -> None:
    """Tell the person something, in the transcript and through the outbox."""
    item = append(state, "notice", lane.name, turn, Content(text))
    id = turn_id(turn.number)
    state.log(Update("notice.added", lane=lane.name, turn=id, position=item.position))
    outbox.enqueue(
        state,
        lane.address,
        lane.name,
        "notice",
        text=text,
        reply_to=turn.reply_to,
        trace=turn.trace,
    )
