"""A turn that is only waiting when its worker goes is parked, until what it waits for comes."""

from turnlane.core.lanes import forecast, holding
from turnlane.core.machine.command import owner_of
from turnlane.core.machine.effects import Wake
from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import STEPS
from turnlane.core.records import Lane, TurnRow, Wait


def is_only_waiting(state: State, lane: Lane, turn: TurnRow) -> bool:
    """Whether the live attempt is in `ask` or `join`, with no step in flight but `rerun` ones."""
    waits = forecast.present_waits(lane)
    if not waits or any(wait.fleeting for wait in waits):
        return False
    flying = for_each(lambda key: state.one(STEPS, state.id, turn.number, key), turn.flying)
    return all(step.if_uncertain == "rerun" for step in flying)


def end_wait(state: State, lane: Lane, wait: Wait, *, by_person: bool) -> None:
    """A wait has its outcome, so the turn goes on. Under `hold` only a person unparks it."""
    is_present = wait in forecast.present_waits(lane)
    lane.waits.remove(wait)
    state.touch(lane)
    if not is_present:
        return
    if lane.live:
        state.do(Wake(owner_of(lane), wait.key))
    elif lane.parked and (by_person or state.rules.recovery != "hold"):
        lane.parked.woken = state.now
    else:
        holding.interrupt_parked(state, lane, "restart")
        holding.hold(state, lane, "restart")
