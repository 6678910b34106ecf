"""Applies a rule to each of a conversation's active lanes, a piece at a time."""

from turnlane.core.lanes import controls, forecast, holding, lines
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ACTIVE_LANES, LANES
from turnlane.core.records import MAIN, ChangeMessages, Lane, VisitLanes

#: Holding a lane loads its queue too, so a piece has fewer lanes than it would have messages.
PIECE_LANES = 50


def visit_all(state: State, work: VisitLanes) -> None:
    """Visit as many of the lanes as this commit may, and leave the rest pending."""
    if state.conversation.bulk or not visit_some(state, work):
        state.leave_pending(work)


def visit_some(state: State, work: VisitLanes) -> bool:
    """Do a piece of the work. True if that has finished it."""
    stored = []
    if state.conversation.lanes > 1:
        stored = state.scan(ACTIVE_LANES, (state.id,), work.after or "", PIECE_LANES)
    # The scan has neither `main` nor a lane that this batch has made active.
    first = [state.lane(MAIN), *state.known(LANES)] if work.after is None else []
    for lane in {lane.name: lane for lane in first + stored}.values():
        _ACTIONS[work.action](state, lane)
    work.after = stored[-1].name if stored else ""
    return len(stored) < PIECE_LANES


def _apply_policy(state: State, lane: Lane) -> None:
    if lane.live:
        lane.live.holds = state.rules.recovery == "hold"
    if lane.live or lane.lines or lane.state == "waiting":
        state.touch(lane)


def _resettle(state: State, lane: Lane) -> None:
    was = (lane.state, lane.due)
    if forecast.clamp_to_now(lane, state.now) or lane.needs != forecast.needs_of(state, lane):
        state.touch(lane)
    elif lane.state and not lane.retry:
        upcoming = forecast.next_turn(state, lane)
        if was != (forecast.lane_state(lane, upcoming), upcoming and upcoming.due):
            state.touch(lane)


def _hold_if_waiting(state: State, lane: Lane) -> None:
    if lane.parked and lane.early:
        holding.interrupt_parked(state, lane, "restart")
        holding.hold(state, lane, "restart")
    elif lane.parked or (state.conversation.job and not lane.turn):
        # A parked turn stays as it is, and a job's task is never held.
        holding.change_all(state, ChangeMessages("hold", lane.name, "restart"))
        if lane.urgent:
            lane.urgent = []
            state.touch(lane)
    elif forecast.next_turn(state, lane):
        holding.call_off_retry(state, lane, "restart")
        holding.hold(state, lane, "restart")


def _hold_late(state: State, lane: Lane) -> None:
    """A takeover may have begun since the cold start. Holding too much is the safe mistake."""
    if state.conversation.takeover and lines.count(lane, *lines.QUEUED):
        holding.hold(state, lane, "restart")
    else:
        _hold_if_waiting(state, lane)


def _take_over(state: State, lane: Lane) -> None:
    if lane.has_turn_to_end:
        controls.Stop(state.id, lane.name, queue="keep").apply(state)
    if lane.lines:
        state.touch(lane)


def _hand_back(state: State, lane: Lane) -> None:
    if lane.uncertain:  # it admitted messages all the same
        holding.hold(state, lane, "uncertain")
    elif lane.lines:
        state.touch(lane)


_ACTIONS = {
    "policy": _apply_policy,
    "resettle": _resettle,
    "cold_start": _hold_if_waiting,
    "late_start": _hold_late,
    "take_over": _take_over,
    "hand_back": _hand_back,
}
