"""Sets aside a conversation whose command cannot be decided or written, and takes it back."""

from turnlane.core.delivery.outbox import Dispatch
from turnlane.core.errors import Unreadable
from turnlane.core.events.timers import Fire
from turnlane.core.lanes import forecast
from turnlane.core.lanes.takeover import MeetDeadlines
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import TROUBLES, Need
from turnlane.core.policy import backoff
from turnlane.core.records import TroubleRow
from turnlane.core.turns.starting import Start
from turnlane.core.types import Update
from turnlane.core.workers.recovery import ColdStart, Resettle

#: Trouble that returns within this long of healing goes on from the backoff that it had reached.
RELAPSE_S = 120.0
#: How many of a conversation's due lanes, destinations and timers a trial covers.
TRIED = 8


def _trouble(state: State) -> TroubleRow | None:
    try:
        return state.get(TROUBLES, state.id)
    except Unreadable:
        owes = bool(state.query("owed_cold_start", state.id))
        return TroubleRow(state.id, "", state.now, state.now, owes_cold_start=owes)


class SetAside(Command[float]):
    """Nothing of it starts or goes out until it has healed. Returns the seconds to the next try."""

    cause: str
    owes_cold_start: bool = False

    traits = Traits(unconditional=True)

    def needs(self) -> list[Need]:
        return [(TROUBLES, (self.conversation,))]

    def apply(self, state: State) -> float:
        trouble, earlier = TroubleRow(state.id, self.cause, state.now, state.now), _trouble(state)
        if earlier and (earlier.closed is None or state.now - earlier.closed < RELAPSE_S):
            trouble.since, trouble.failures = earlier.since, earlier.failures + 1
        trouble.owes_cold_start = self.owes_cold_start or bool(earlier and earlier.owes_cold_start)
        trouble.due += backoff(trouble.failures)
        state.save(trouble)
        if state.exists and not state.conversation.set_aside:
            state.conversation.set_aside, state.conversation.aside = True, (state.now, None)
            state.log(Update("conversation.set_aside"))
        return backoff(trouble.failures)


class Heal(Command[None]):
    """Take a conversation back if a trial of what it has due works. Otherwise raise the fault."""

    def needs(self) -> list[Need]:
        return [(TROUBLES, (self.conversation,))]

    def apply(self, state: State) -> None:
        trouble = _trouble(state)
        if trouble is None or trouble.closed is not None:
            return
        if state.fault:
            raise state.fault
        _try_what_is_due(state)
        Resettle(state.id).apply(state)  # it may have missed a change of policy
        if trouble.owes_cold_start:
            ColdStart(state.id, is_late=True).apply(state)
        trouble.closed, trouble.owes_cold_start = state.now, False
        state.save(trouble)
        if state.conversation.set_aside:
            state.conversation.set_aside = False
            if aside := state.conversation.aside:
                state.conversation.aside = (aside[0], state.now)
            state.log(Update("conversation.healed"))


def _try_what_is_due(state: State) -> None:
    """Decide it on scratch states, which are thrown away."""
    trials: list[Command[None]] = [
        Start(state.id, name) for _, name in forecast.due_lanes(state, TRIED)
    ]
    trials += [
        Dispatch(state.id, key)
        for (key,) in state.query("due_destinations_of", state.id, state.now, TRIED)
    ]
    trials += [
        Fire(state.id, name) if is_timer else MeetDeadlines(state.id, name)
        for name, is_timer in state.query("due_alarms_of", state.id, state.now, TRIED)
    ]
    for trial in trials:
        scratch = State(state.id, state.snapshot)
        scratch.conversation.set_aside = False
        scratch.remove(TROUBLES, state.id)
        trial.apply(scratch)
        forecast.settle(scratch)
