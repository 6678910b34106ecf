"""Marks what a rewind undoes, a piece at a time, and names the steps that it cannot undo."""

import json
from itertools import accumulate

from turnlane.core.history import bodies
from turnlane.core.machine.state import PIECE_ROWS, State, for_each, turn_id
from turnlane.core.machine.tables import BODIES, FIRST_STEPS, ITEMS, ITEMS_OF, LANES, TURNS
from turnlane.core.records import Cover, ItemRow, MarkRewound, Step, TurnRow
from turnlane.core.turns import waits
from turnlane.core.types import Update

NAMED_STEPS = 1000
NAME_CHARACTERS = 200


def is_words_since(row: ItemRow, turn: int) -> bool:
    """Whether it was said in that turn, a later one or none. An event was not said: it happened."""
    is_later = row.turn is None or row.turn >= turn
    return is_later and row.kind not in ("event", "summary", "rewind") and not row.hidden_from


def mark_some(state: State, work: MarkRewound) -> bool:
    """Do a piece of the work. True if that has finished it."""
    most = min(PIECE_ROWS, work.item - 1 - work.after)
    rows = state.scan(ITEMS_OF, (state.id,), work.after, most)
    state.require([(TURNS, (state.id, row.turn)) for row in rows if row.turn])
    begun = {row.position: turn for row in rows if (turn := _begun_by(state, row))}
    # The piece ends with the turn whose steps make it too heavy.
    weights = accumulate(_steps_to_read(work, begun.get(row.position)) for row in rows)
    rows = rows[: 1 + sum(weight <= PIECE_ROWS for weight in weights)]
    turns = [begun[row.position] for row in rows if row.position in begun]
    state.require([(LANES, (state.id, turn.lane)) for turn in turns])
    for turn, steps in zip(turns, for_each(lambda t: _steps(state, work, t), turns), strict=True):
        _mark_turn(state, work, turn, steps)
    for row in rows:
        _mark_item(state, work, row)
    if rows and work.after < work.item - 1:
        return False
    _finish(state, work)
    return True


def _begun_by(state: State, row: ItemRow) -> TurnRow | None:
    turn = state.turn(row.turn) if row.turn and row.is_entry else None
    return turn if turn and turn.entries[0] == row.id else None


def _steps_to_read(work: MarkRewound, turn: TurnRow | None) -> int:
    return min(turn.steps, 2 * NAMED_STEPS) if turn and len(work.steps) < NAMED_STEPS else 0


def _steps(state: State, work: MarkRewound, turn: TurnRow) -> list[Step]:
    most = _steps_to_read(work, turn)
    steps = state.scan(FIRST_STEPS, (state.id, turn.number), -1, most) if most else []
    return [step for step in steps if step.may_have_had_effect]


def _mark_turn(state: State, work: MarkRewound, turn: TurnRow, steps: list[Step]) -> None:
    named = [step.name[:NAME_CHARACTERS] for step in steps[: NAMED_STEPS - len(work.steps)]]
    work.steps += named
    work.unnamed += max(turn.effects, len(steps)) - len(named)  # an old step's row is pruned
    turn.rewound = True
    state.save(turn)
    lane = state.lane(turn.lane)
    lane.rewound_at_turn = state.conversation.turns
    state.touch(lane)
    if lane.failed == turn.number:
        lane.failed = 0
    if lane.turn == turn.number and lane.resumable:
        lane.resumable = False
        waits.close(state, lane)


def _mark_item(state: State, work: MarkRewound, row: ItemRow) -> None:
    is_hidden = bool(row.hidden_from) or row.kind == "rewind" or is_words_since(row, work.turn)
    if row.cover and not is_hidden and _covers_any(row.cover, work.since):
        is_hidden = True
        # Each summary covers all that the one before did, so the first of these goes back furthest.
        state.conversation.summary = min(state.conversation.summary, row.cover.previous)
    work.hidden_from = (work.hidden_from or row.position) if is_hidden else 0
    row.passed, row.hidden_from, work.after = True, work.hidden_from, row.position
    state.save(row)


def _covers_any(cover: Cover, since: int) -> bool:
    return cover.through - since + 1 > sum(position >= since for position in cover.uncovered)


def _finish(state: State, work: MarkRewound) -> None:
    item = state.one(ITEMS, state.id, work.item)
    if work.steps or work.unnamed:
        body = state.one(BODIES, item.body)
        names = [json.dumps(name, ensure_ascii=False) for name in work.steps]
        names += [f"{work.unnamed:,} whose names are not kept"] if work.unnamed else []
        body.text = (
            f"Later turns were taken back, but not the steps they began: {', '.join(names)}."
        )
        item.sizes = bodies.sizes_of(body, len(body.text.encode()))
        state.save(body)
    else:
        item.hidden_from = work.hidden_from or item.position
    state.save(item)
    id = turn_id(work.turn)
    state.log(Update("conversation.rewound", lane=item.lane, turn=id, position=item.position))
