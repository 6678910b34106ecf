"""Puts a lane right after a crash, a cold start, a lost answer, or a clock that was set back."""

from turnlane.core.lanes import forecast, holding
from turnlane.core.machine.command import Command, LaneCommand, owner_of
from turnlane.core.machine.effects import Answered, End
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DESTINATIONS, WORKERS
from turnlane.core.reads import views
from turnlane.core.records import Asking
from turnlane.core.turns import ending, questions, starting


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


class ColdStart(LaneCommand[None]):
    """Under `hold`, hold a lane that was waiting when the last worker stopped."""

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        if state.rules.recovery == "hold" and forecast.next_turn(lane, state.rules):
            holding.call_off_retry(state, lane, "restart")
            holding.hold(state, lane)


class Resettle(LaneCommand[None]):
    """Work out a lane's due time again, for a changed policy or a clock that was set back."""

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        was = (lane.state, lane.due)
        if forecast.clamp_to_now(lane, state.now):
            state.touch(lane)
        elif lane.state and not lane.retry:
            upcoming = forecast.next_turn(lane, state.rules)
            if was != (forecast.lane_state(lane, upcoming), upcoming and upcoming.due):
                state.touch(lane)


class ResettleDestination(Command[None]):
    """After the clock is set back, move a destination's due time back by as much."""

    key: str

    def apply(self, state: State) -> None:
        destination = state.get(DESTINATIONS, state.id, self.key)
        if destination and destination.due is not None and destination.decided > state.now:
            destination.due -= destination.decided - state.now
            destination.decided = state.now
            state.save(destination)


class Review(LaneCommand[None]):
    """Repeat the effects that this worker may have missed for its attempt in a lane.

    `waiting` has the questions that it still waits on, or is `None` if it is not running one.
    """

    waiting: list[Asking] | None

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        if lane.live is None or lane.live.worker != state.host.worker:
            return
        owner = owner_of(lane)
        if lane.live.ending:
            state.do(End(owner, lane.live.ending))
        elif self.waiting is None:
            turn = state.turn(lane.turn)
            entries = starting.entries_of(state, turn)
            starting.launch(
                state, lane, turn, entries, views.partial(state, turn, turn.attempt - 1)
            )
        for asking in self.waiting or ():
            if (answer := questions.stored_answer(state, lane.turn, asking.key)) is not None:
                state.do(Answered(owner, asking.question.id, answer))
