"""What a lane's turn waits for: its open questions, and the jobs that it has joined."""

from contextlib import suppress
from typing import Literal

from turnlane.core.errors import Unreadable
from turnlane.core.machine.command import AttemptCommand
from turnlane.core.machine.state import State, for_each, turn_id
from turnlane.core.machine.tables import QUESTIONS
from turnlane.core.records import Lane, QuestionRow, Wait
from turnlane.core.types import Update


def find(lane: Lane, key: str) -> Wait | None:
    return next((wait for wait in lane.waits if wait.key == key), None)


def begin(state: State, lane: Lane, wait: Wait) -> None:
    """Add a wait. One that an earlier attempt began keeps its id and its deadline."""
    known = find(lane, wait.key)
    if known and known.attempt == wait.attempt:
        return
    if known:
        known.attempt = wait.attempt
    else:
        lane.waits.append(wait)
    if not wait.question:
        state.log(Update("turn.joining", lane=lane.name, turn=turn_id(lane.turn), job=wait.key))
    elif not known:
        log_question(state, lane, "question.asked", wait.question)
    state.touch(lane)


def log_question(state: State, lane: Lane, type: str, id: str | None) -> None:
    state.log(Update(type, lane=lane.name, turn=turn_id(lane.turn), question=id))


def settle_question(
    state: State, lane: Lane, wait: Wait, how: Literal["answered", "expired", "closed"]
) -> QuestionRow:
    row = state.one(QUESTIONS, state.id, lane.turn, wait.key)
    row.state = how
    state.save(row)
    type = "question.answered" if how == "answered" else "question.closed"
    log_question(state, lane, type, wait.question)
    return row


def close(state: State, lane: Lane, closing: list[Wait] | None = None) -> None:
    """End these waits, or all, with no outcome. A later attempt would ask each question anew."""
    if not lane.waits:
        return
    closing = lane.waits if closing is None else closing

    def load(wait: Wait) -> QuestionRow | None:
        with suppress(Unreadable):  # Stop must work all the same
            return state.get(QUESTIONS, state.id, lane.turn, wait.key)
        return None

    asked = [wait for wait in closing if wait.question]
    for wait, row in zip(asked, for_each(load, asked), strict=True):
        if row:
            settle_question(state, lane, wait, "closed")
        else:
            state.remove(QUESTIONS, state.id, lane.turn, wait.key)
            log_question(state, lane, "question.closed", wait.question)
    lane.waits = [wait for wait in lane.waits if wait not in closing]
    state.touch(lane)


def close_with_attempt(state: State, lane: Lane) -> None:
    """An attempt is over and its turn is not, so only the turn's own questions stay open."""
    close(state, lane, [wait for wait in lane.waits if wait.fleeting or not wait.question])


class Abandon(AttemptCommand[None]):
    """The agent itself has stopped waiting for a question or a job."""

    key: str

    def apply(self, state: State) -> None:
        held = self.held_lane(state)
        if held and (wait := find(held[0], self.key)):
            close(state, held[0], [wait])
