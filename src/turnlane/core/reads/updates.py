"""What a watcher that is behind reads from the store: numbered updates, then streamed text."""

from collections.abc import Mapping
from contextlib import suppress

from turnlane.core.errors import Unreadable
from turnlane.core.machine.state import State, for_each, turn_id
from turnlane.core.machine.tables import ALL, CHUNKS_OF, LIVE_LANES, UPDATES_OF
from turnlane.core.reads import views
from turnlane.core.records import Chunk, Erase, Lane
from turnlane.core.types import TURN_STATES, Update

#: A row has one commit's updates, which can be a thousand.
UPDATE_ROWS = 32

#: For each lane: the turn and attempt that a watcher is following, and how much text it has.
Passed = Mapping[str | None, tuple[str | None, int | None, int]]


def since(state: State, after: int, passed: Passed) -> tuple[list[Update], list[Update] | None]:
    """The next updates after a number. If they are the last, also the text beyond `passed`."""
    found = [] if after == state.conversation.seq else _numbered(state, after)
    if found and found[-1].seq != state.conversation.seq:
        return found, None
    streamed = []
    if state.conversation.states.keys() & TURN_STATES:
        with suppress(Unreadable):  # streamed text is not promised
            live = state.scan(LIVE_LANES, (state.id,), "", ALL)
            running = [lane for lane in live if lane.live and not lane.live.erased]
            streamed = for_each(lambda lane: _streamed(state, lane, passed), running)
    return found, streamed


def _numbered(state: State, after: int) -> list[Update]:
    conversation, found = state.conversation, []
    seq = conversation.seq
    # What a Delete has yet to erase is hidden already.
    erased = max((work.seq for work in conversation.bulk if isinstance(work, Erase)), default=0)
    with suppress(Unreadable):  # it is a gap, like one that pruning leaves
        rows = state.scan(UPDATES_OF, (state.id,), max(min(after, seq), erased), UPDATE_ROWS)
        found = [u for row in rows for u in views.numbered(row) if (u.seq or 0) > after]
    if found and [u.seq for u in found] == list(range(after + 1, after + 1 + len(found))):
        return found
    # A watcher of a deleted conversation is told so, though the updates before are gone.
    last = [u for u in found[-1:] if u.type == "conversation.deleted" and u.seq == seq]
    return [Update("reload", seq - len(last), state.id, views.moment(state.now)), *last]


def _streamed(state: State, lane: Lane, passed: Passed) -> Update:
    turn = state.turn(lane.turn)
    id, attempt, offset = passed.get(lane.name, (None, None, 0))
    if (id, attempt) != (turn_id(turn.number), turn.attempt) or turn.streamed[0] != turn.attempt:
        offset = 0
    if not offset:
        text = views.partial(state, turn)
    elif offset >= turn.streamed[1]:
        text = ""
    else:
        chunks = state.scan(
            CHUNKS_OF, (state.id, turn.number, turn.attempt), offset - Chunk.FULL, ALL
        )
        if chunks and chunks[0].start <= offset:
            text = "".join(chunk.text for chunk in chunks)[offset - chunks[0].start :]
        else:
            # The watcher had text straight from this worker, which ended within a chunk.
            text = views.partial(state, turn)[offset:]
    update = Update("turn.delta", conversation=state.id, lane=lane.name, offset=offset, text=text)
    update.turn, update.attempt = turn_id(turn.number), turn.attempt
    return update
