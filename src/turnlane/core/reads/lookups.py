"""The reads: each answers one question about a conversation, and changes nothing."""

import msgspec

from turnlane.core.errors import Invalid, NotFound
from turnlane.core.lanes import forecast, lines
from turnlane.core.machine.state import State, for_each, is_number, turn_id, turn_number
from turnlane.core.machine.tables import (
    ALL,
    BLOBS,
    BODIES,
    ENTRIES,
    ITEMS_BACK,
    ITEMS_OF,
    LANES_OF,
    STEPS,
    TURNS,
    TURNS_BACK,
    TURNS_IN_STATE,
    UPDATES_OF,
)
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Entry, ItemRow, Lane
from turnlane.core.types import (
    Attachment,
    Item,
    LaneStatus,
    Message,
    OutboxCounts,
    Page,
    Status,
    TurnInfo,
    TurnState,
    UncertainStep,
    Update,
)

STATUS_ENTRIES = 100
LOG_ROWS = 200


def entry(state: State, id: str) -> Entry:
    """An entry by its id, or `NotFound`."""
    state.must_exist()
    found = state.get(ENTRIES, state.id, id)
    if found is None:
        raise NotFound(f"There is no message {id!r} in {state.id!r}. Check both ids.")
    return found


def message(state: State, id: str) -> Message:
    return views.messages(state, [entry(state, id)])[0]


def lanes(state: State) -> list[Lane]:
    """The conversation's lanes, `main` first."""
    stored = state.scan(LANES_OF, (state.id,), "", ALL)
    main = next((lane for lane in stored if lane.name == MAIN), Lane(state.id, MAIN, "idle"))
    return [main, *(lane for lane in stored if lane is not main)]


def status(state: State) -> Status:
    state.must_exist()
    by_name = dict(for_each(lambda lane: (lane.name, _lane_status(state, lane)), lanes(state)))
    conversation = state.conversation
    outbox = OutboxCounts(conversation.outbox_pending, conversation.outbox_failed)
    return Status(state.id, conversation.seq, state.rules, outbox, by_name)


def _lane_status(state: State, lane: Lane) -> LaneStatus:
    unread = lines.front(state, [(lane, name, STATUS_ENTRIES) for name in lane.lines])
    turn = state.get(TURNS, state.id, lane.turn) if lane.turn else None
    uncertain = [state.one(STEPS, state.id, lane.turn, key) for key in lane.uncertain]
    upcoming = forecast.next_turn(lane, state.rules)
    lane_state = forecast.lane_state(lane, upcoming)
    waiting_for, due = forecast.lane_wait(upcoming, state.now)
    return LaneStatus(
        lane_state,
        lane.paused,
        lines.count(lane, *lines.QUEUED),
        lines.count(lane, "held"),
        lines.count(lane, "waking", "quiet"),
        lines.count(lane, "feedback"),
        views.messages(state, unread[:STATUS_ENTRIES]),
        views.turn_info(state, turn) if turn else None,
        [UncertainStep(s.id, s.name, msgspec.json.decode(s.input)) for s in uncertain],
        [a.question for a in lane.live.asking] if lane.live and lane_state == "asking" else [],
        waiting_for,
        views.moment_if(due),
    )


def transcript(state: State, after: int | None, before: int | None, limit: int) -> Page[Item]:
    """Items after a position, or else before one; oldest first either way."""
    state.must_exist()
    scan, bound = (ITEMS_OF, after or 0) if before is None else (ITEMS_BACK, before)
    headers = state.scan(scan, (state.id,), bound, limit + 1)
    page = headers[:limit]
    items = views.items(state, page if before is None else page[::-1])
    return Page(items, page[-1].position if len(headers) > limit else None)


def history(state: State, own_turn: int, limit: int) -> list[Item]:
    """The newest items that a turn may see, oldest first."""
    conversation = state.conversation
    shown: list[ItemRow] = []
    bound, reach = ALL, limit + 8
    while len(shown) < limit and bound > conversation.reset_at_item + 1:
        headers = state.scan(ITEMS_BACK, (state.id,), bound, reach)
        if not headers:
            break
        state.require([(TURNS, (state.id, item.turn)) for item in headers if item.turn])
        shown += [item for item in headers if _is_shown(state, item, own_turn)]
        bound, reach = headers[-1].position, 4 * reach
    return views.items(state, shown[:limit][::-1])


def _is_shown(state: State, item: ItemRow, own_turn: int) -> bool:
    if item.position <= state.conversation.reset_at_item or item.turn == own_turn:
        return False
    if item.kind == "partial":
        # It is written when the next turn starts, which may be after a reset.
        return (item.turn or 0) > state.conversation.reset_at_turn
    return item.kind == "notice" or not (item.turn and state.turn(item.turn).hidden)


def turns(state: State, only: TurnState | None, after: str | None, limit: int) -> Page[TurnInfo]:
    state.must_exist()
    bound = ALL if after is None else turn_number(after)
    if not bound:
        raise Invalid(f"`after` must be a turn's id, such as 't7', not {after!r:.60}.")
    if only:
        found = state.scan(TURNS_IN_STATE, (state.id, only), bound, limit + 1)
    else:
        found = state.scan(TURNS_BACK, (state.id,), bound, limit + 1)
    page = for_each(lambda turn: views.turn_info(state, turn), found[:limit])
    return Page(page, page[-1].id if len(found) > limit else None)


def attachment(state: State, id: str) -> tuple[Attachment, bytes]:
    state.must_exist()
    body, _, number = id.removeprefix("a").partition("-")
    if is_number(body) and is_number(number):
        key = (int(body), min(int(number), 2**30))
        state.require([(BLOBS, key), (BODIES, key[:1])])
        blob = state.get(BLOBS, *key)
        if blob and blob.conversation == state.id:
            return views.attachments(state, state.one(BODIES, blob.body))[blob.number], blob.data
    raise NotFound(
        f"No attachment {id!r} is stored in {state.id!r}. One sent as a link has only its url."
    )


def updates(state: State, after: int) -> tuple[list[Update], list[Update] | None]:
    """The next updates after a number. If they are the last, also what is streamed so far."""
    seq = state.conversation.seq
    found: list[Update] = []
    if after != seq:
        logs = state.scan(UPDATES_OF, (state.id,), min(after, seq), LOG_ROWS)
        found = [u for log in logs for u in views.numbered(log) if (u.seq or 0) > after]
        if not found or [u.seq for u in found] != list(range(after + 1, after + 1 + len(found))):
            # A watcher of a deleted conversation is told so, though the updates before are gone.
            last = found[-1:] if found and found[-1].type == "conversation.deleted" else []
            last = [update for update in last if update.seq == seq]
            found = [Update("reload", seq - len(last), state.id, views.moment(state.now)), *last]
        if found[-1].seq != seq:
            return found, None
    live = state.conversation.states.keys() & {"running", "asking"}
    running = [lane for lane in lanes(state) if lane.live and not lane.live.erased] if live else []
    return found, for_each(lambda lane: _streamed(state, lane), running)


def _streamed(state: State, lane: Lane) -> Update:
    turn = state.turn(lane.turn)
    return Update(
        "turn.delta",
        conversation=state.id,
        lane=lane.name,
        turn=turn_id(turn.number),
        attempt=turn.attempt,
        offset=0,
        text=views.partial(state, turn),
    )
