"""Holds, releases and withdraws messages, pauses a lane, and calls off what it would run."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from turnlane.core.errors import RecoveryRequired
from turnlane.core.lanes import lines
from turnlane.core.machine.command import owner_of
from turnlane.core.machine.effects import End
from turnlane.core.machine.state import State, turn_id
from turnlane.core.records import ChangeMessages, Entry, Lane, LineName, TurnRow
from turnlane.core.turns import waits
from turnlane.core.types import Cause, Update

#: A stronger cause replaces a weaker one while the attempt is still exiting.
_STRENGTH: dict[Cause | None, int] = {None: 0, "superseded": 2, "stop": 3}


def hold(state: State, lane: Lane, cause: Cause | Literal["uncertain"] | None) -> None:
    """Hold the queued messages, call off each Send now and Resume, and pause."""
    change_all(state, ChangeMessages("hold", lane.name, cause))
    call_off_resume(state, lane)
    lane.urgent = []
    set_paused(state, lane, True, cause)


def change_all(state: State, work: ChangeMessages) -> None:
    """Change as many of the messages as this commit may, and leave the rest pending."""
    if state.conversation.bulk or not change_some(state, work):
        state.leave_pending(work)


def change_some(state: State, work: ChangeMessages) -> bool:
    """Do a piece of the work. True if that has finished it."""
    lane = state.lane(work.lane)
    changes: dict[str, tuple[tuple[LineName, ...], Callable[[State, Lane, Entry], None]]] = {
        "hold": (lines.QUEUED, partial(_hold_one, cause=work.cause)),
        "release": (("held",), release),
        "discard": (lines.MESSAGES, withdraw),
    }
    names, change = changes[work.action]
    for message in lines.piece(state, lane, *names):
        change(state, lane, message)
    return not lines.count(lane, *names)


def _hold_one(state: State, lane: Lane, message: Entry, cause: str | None) -> None:
    lines.leave(state, lane, message)
    lines.enter(state, lane, message, "held")
    state.log(Update("message.held", lane=lane.name, message=message.id, cause=cause))


def release(state: State, lane: Lane, message: Entry) -> None:
    lines.leave(state, lane, message)
    lines.enter(state, lane, message, lines.queued_line(message))
    state.log(Update("message.released", lane=lane.name, message=message.id))


def withdraw(state: State, lane: Lane, message: Entry) -> None:
    lines.leave(state, lane, message)
    message.left, message.closed = "withdrawn", state.now
    lane.urgent = [urgent for urgent in lane.urgent if urgent.entry != message.id]
    state.log(Update("message.withdrawn", lane=lane.name, message=message.id))


def set_paused(state: State, lane: Lane, paused: bool, cause: str | None = None) -> None:
    if lane.paused != paused:
        lane.paused, lane.rounds = paused, 0
        state.log(Update("lane.paused" if paused else "lane.unpaused", lane=lane.name, cause=cause))
    state.touch(lane)


def must_not_be_blocked(lane: Lane) -> None:
    if lane.uncertain:
        raise RecoveryRequired(
            f"The lane {lane.name!r} is blocked: a step may or may not have had its effect. "
            "Resolve the step that the status lists under `uncertain`, then try again."
        )


def tell_to_end(state: State, lane: Lane, cause: Cause) -> None:
    """Tell the live attempt to end, and the lane runs until it has. A parked turn ends at once."""
    live = lane.live
    if lane.early and live:  # whatever it had been ended for, this is now why it ends
        lane.early = live.ending = None
    if lane.parked:
        interrupt_parked(state, lane, cause)
    if live and _STRENGTH.get(cause, 1) > _STRENGTH.get(live.ending, 1):
        live.ending = cause
        state.touch(lane)
        state.do(End(owner_of(lane), cause))
        id = turn_id(lane.turn)
        state.log(Update("turn.ending", lane=lane.name, turn=id, attempt=live.attempt, cause=cause))


def interrupt_parked(state: State, lane: Lane, cause: Cause) -> None:
    turn = state.turn(lane.turn)
    waits.close_with_attempt(state, lane)
    turn.state, turn.cause, turn.ended = "interrupted", cause, state.now
    lane.parked, lane.early, lane.ended = None, None, state.now
    lane.cut = lane.resumable = True
    state.save(turn)
    state.touch(lane)
    log_cut(state, turn)


def call_off_retry(state: State, lane: Lane, cause: Cause) -> None:
    """Cancel the lane's pending retry, if it has one. Its turn stays interrupted."""
    if lane.retry:
        _call_off(state, lane, cause)
        lane.retry = None


def call_off_resume(state: State, lane: Lane, cause: Cause | None = None) -> None:
    if lane.is_resuming:
        _call_off(state, lane, cause)
        del lane.urgent[0]


def _call_off(state: State, lane: Lane, cause: Cause | None) -> None:
    turn = state.turn(lane.turn)
    turn.again, turn.cause = False, cause or turn.cause
    state.save(turn)
    state.touch(lane)
    log_cut(state, turn)


def log_cut(state: State, turn: TurnRow, type: str = "turn.interrupted") -> Update:
    """Log what has become of a turn that did not complete."""
    id = turn_id(turn.number)
    update = Update(type, lane=turn.lane, turn=id, attempt=turn.attempt, cause=turn.cause)
    if turn.is_cut_by_retry_later:
        update.outcome = "put_off"
    state.log(update)
    return update
