"""A person's controls of a lane: Stop, Resume, Release and Dismiss."""

from contextlib import suppress

from turnlane.core.errors import Invalid, NotResumable, Overtaken, Unreadable
from turnlane.core.history import transcript
from turnlane.core.jobs import parents
from turnlane.core.lanes import forecast, holding, lines
from turnlane.core.machine.command import LaneCommand, Traits, owner_of
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State, turn_id
from turnlane.core.reads import lookups, views
from turnlane.core.records import ChangeMessages, Lane, Urgent
from turnlane.core.turns import waits
from turnlane.core.types import StopQueue, Update


class Stop(LaneCommand[Owner | None]):
    """End what runs or is about to, with its jobs. Returns any attempt that has yet to exit."""

    turn: str | None = None
    queue: StopQueue = "hold"

    traits = Traits(essential=True)

    def apply(self, state: State) -> Owner | None:
        state.must_exist()
        lane = self._target(state)
        if lane is None:
            return None
        is_kept_waiting = state.conversation.takeover and lines.count(lane, *lines.TIMED)
        active = lane.has_turn_to_end or is_kept_waiting or forecast.next_turn(state, lane)
        if lane.live or lane.parked or lane.resumable:
            with suppress(Unreadable):  # the turn must still end
                started = [job for job in views.open_jobs(state) if job.turn == lane.turn]
                parents.cancel(state, started, quiet=True)
        if (own := state.conversation.job) and not own.ending:
            own.ending = "cancelled"
            state.save_conversation()
        if self.queue == "discard":
            holding.change_all(state, ChangeMessages("discard", lane.name))
        holding.tell_to_end(state, lane, "stop")
        waits.close(state, lane)
        if not active:
            return None
        holding.call_off_retry(state, lane, "stop")
        holding.call_off_resume(state, lane, "stop")
        if self.queue != "keep":
            holding.hold(state, lane, "stop")
        return owner_of(lane) if lane.live else None

    def _target(self, state: State) -> Lane | None:
        if self.turn is None:
            return state.lane(self.lane)
        turn = lookups.turn(state, self.turn)
        lane = state.lane(turn.lane)
        return lane if lane.message_turn <= turn.number else None


class Resume(LaneCommand[list[str]]):
    """Run the latest turn again, with what it had read and nothing else.

    Returns the lane's jobs that need a Resume of their own.
    """

    def apply(self, state: State) -> list[str]:
        state.must_exist()
        lane = state.lane(self.lane)
        if state.conversation.takeover:
            raise NotResumable("An operator has this conversation. Hand it back, and then resume.")
        holding.must_not_be_blocked(lane)
        jobs = [job for job in views.open_jobs(state) if job.lane == lane.name]
        stalled = [job.id for job in jobs if job.state in parents.RESUMABLE]
        now_in = forecast.lane_state(lane, forecast.next_turn(state, lane))
        own = state.conversation.job
        if now_in == "interrupted":
            _resume(state, lane)
        elif own and not own.outcome and (lane.paused or "held" in lane.lines):
            Release(state.id, lane.name).apply(state)  # its parent has no other control
        elif lane.overtaken and not stalled:
            raise Overtaken(
                "A timer's turn has run since the stopped one, which can no longer be resumed. "
                "Send a message instead."
            )
        elif not (lane.parked or stalled):
            raise NotResumable(
                f"The lane {lane.name!r} is {now_in}, and only an interrupted lane can be resumed. "
                "Check its status, or send a message."
            )
        return stalled


def _resume(state: State, lane: Lane) -> None:
    turn = state.turn(lane.turn)
    turn.again, turn.tries, turn.crashes = True, 0, 0
    turn.put_off, turn.put_off_noticed = None, False
    state.save(turn)
    lane.urgent.append(Urgent(state.now))
    state.log(Update("turn.resumed", lane=lane.name, turn=turn_id(turn.number)))
    holding.set_paused(state, lane, False)


class Release(LaneCommand[None]):
    """Queue the held messages again, in their order, and end the pause."""

    def apply(self, state: State) -> None:
        state.must_exist()
        lane = state.lane(self.lane)
        holding.must_not_be_blocked(lane)
        holding.change_all(state, ChangeMessages("release", lane.name))
        if lane.paused:
            holding.set_paused(state, lane, False)


class Dismiss(LaneCommand[None]):
    """Close the lane's interrupted turn, and stop calling for a person about its failed one."""

    def apply(self, state: State) -> None:
        state.must_exist()
        lane = state.lane(self.lane)
        holding.must_not_be_blocked(lane)
        is_open = lane.resumable and not lane.has_turn_to_end
        if is_open and state.conversation.job:
            raise Invalid("A job's turn cannot be dismissed. Resume the job, or cancel it.")
        dismissed = [lane.failed] if lane.failed else []
        if is_open:
            transcript.close_cut_turn(state, lane)
            dismissed.append(lane.turn)
        lane.failed = 0
        for number in dismissed:
            state.touch(lane)
            state.log(Update("turn.dismissed", lane=lane.name, turn=turn_id(number)))
