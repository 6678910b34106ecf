"""Which lane a thing belongs to, for a caller who may use only some."""

from typing import Literal

from turnlane.core.machine.state import State, is_number, turn_number
from turnlane.core.machine.tables import ENTRIES, ITEMS, JOBS, TIMERS, TURNS

#: A question's or a step's id begins with its turn's number, and so counts as a `turn`.
Thing = Literal["message", "turn", "timer", "job", "attachment"]


def lane_of(state: State, kind: Thing, id: str) -> str | None:
    """`None` if there is no such thing."""
    if kind == "attachment":
        return _lane_of_body(state, id.removeprefix("a").partition("-")[0])
    if kind == "turn":
        turn = state.get(TURNS, state.id, turn_number("t" + id[1:].partition(".")[0]))
        return turn.lane if turn else None
    if kind == "message":
        entry = state.get(ENTRIES, state.id, id)
        return entry.lane if entry else None
    row = state.get(TIMERS, state.id, id) if kind == "timer" else state.get(JOBS, state.id, id)
    return row.lane if row else None


def _lane_of_body(state: State, body: str) -> str | None:
    if not is_number(body):
        return None
    for (position,) in state.query("position_of_body", state.id, int(body)):
        return state.one(ITEMS, state.id, position).lane
    return next((lane for (lane,) in state.query("lane_of_body", state.id, int(body))), None)


def parent_of(state: State) -> str | None:
    job = state.conversation.job
    return job.parent if job else None
