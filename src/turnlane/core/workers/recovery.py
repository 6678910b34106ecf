"""Puts a lane right after a crash, a cold start, a lost answer, or a clock that was set back."""

from turnlane.core.lanes import forecast, visiting
from turnlane.core.machine.command import Command, LaneCommand, owner_of
from turnlane.core.machine.effects import End
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DESTINATIONS, LANES, WORKERS, Need
from turnlane.core.reads import views
from turnlane.core.records import MAIN, VisitLanes
from turnlane.core.turns import ending, starting


class Reap(LaneCommand[None]):
    """End the lane's attempt if it is `worker`'s, and that worker has no current lease."""

    worker: str

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        if lane.live is None or lane.live.worker != self.worker:
            return
        worker = state.get(WORKERS, self.worker)
        if worker is None or worker.expires <= state.now:
            ending.end_attempt(state, lane, lane.live, ending.Interrupted("restart", crashed=True))


class ColdStart(Command[None]):
    """Under `hold`, hold the lanes that were waiting when the last worker stopped."""

    #: The conversation was set aside then, and has only now healed.
    is_late: bool = False

    def needs(self) -> list[Need]:
        return [(LANES, (self.conversation, MAIN))]

    def apply(self, state: State) -> None:
        if state.fault:
            raise state.fault  # its `recovery` is not known
        if state.rules.recovery == "hold":
            visiting.visit_all(state, VisitLanes("late_start" if self.is_late else "cold_start"))


class Resettle(Command[None]):
    """Work out the lanes' due times again, for a changed policy or a clock that was set back."""

    def needs(self) -> list[Need]:
        return [(LANES, (self.conversation, MAIN))]

    def apply(self, state: State) -> None:
        if state.exists:
            visiting.visit_all(state, VisitLanes("resettle"))
            forecast.settle(state)
            forecast.find_next_lane(state)


class ResettleDestination(Command[None]):
    """After the clock is set back, move a destination's due time back by as much."""

    key: str

    def apply(self, state: State) -> None:
        destination = state.get(DESTINATIONS, state.id, self.key)
        if destination and destination.due is not None and destination.decided > state.now:
            destination.due -= destination.decided - state.now
            destination.decided = state.now
            state.rescheduled[destination.key] = destination
            state.save(destination)


class Review(LaneCommand[None]):
    """Repeat the effect that this worker may have missed: its attempt's end, or its launch."""

    is_launched: bool

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        if lane.live is None or lane.live.worker != state.host.worker:
            return
        if lane.live.ending:
            state.do(End(owner_of(lane), lane.live.ending))
        elif not self.is_launched:
            turn = state.turn(lane.turn)
            entries = starting.entries_of(state, turn)
            starting.launch(
                state, lane, turn, entries, views.partial(state, turn, turn.attempt - 1)
            )
