"""A head start: the turn runs while its window is still open.

Until the window closes the attempt is provisional, and stores nothing. So a message that would have
joined the window can end it unseen. The turn is then parked, and runs again with that message.
"""

from turnlane.core.lanes import forecast, lines
from turnlane.core.machine.command import AttemptCommand, owner_of
from turnlane.core.machine.effects import End
from turnlane.core.machine.state import State
from turnlane.core.records import Early, Lane, Parked


def of_next_attempt(state: State, lane: Lane) -> Early | None:
    """`None` unless the window of what the attempt is about to read is still open."""
    until = forecast.window_end(lane, state.rules) if state.rules.head_start else None
    if until is None or until <= state.now:
        return None
    until = min(until, state.now + state.rules.window)  # the clock may have been set back
    if lane.early:
        return Early(lane.early.oldest, until, lane.early.restarts)
    arrivals = lines.ready_arrivals(lane)
    assert arrivals
    return Early(arrivals[0], until)


def join(state: State, lane: Lane) -> None:
    """A message has been queued. It ends a provisional attempt whose window it falls in."""
    live, early = lane.live, lane.early
    if (
        live
        and early
        and not live.ending
        and state.now < early.until
        and state.rules.drain == "all"
        and lane.turn > state.conversation.reset_at_turn
    ):
        live.ending = "superseded"
        early.restarts += 1
        state.do(End(owner_of(lane), "superseded"))


def park(state: State, lane: Lane) -> bool:
    """The live attempt has exited. Returns whether that was only to read a further message."""
    live = lane.live
    if not (live and lane.early and live.ending == "superseded"):
        lane.early = None
        state.touch(lane)
        return False
    lane.live, lane.parked = None, Parked(live.attempt, state.now)
    state.touch(lane)
    return True


class CloseWindow(AttemptCommand[None]):
    """The attempt is provisional no longer. Raises `Stale` if it has been told to end."""

    def apply(self, state: State) -> None:
        lane, _ = self.running_lane(state)
        lane.early = None
        state.touch(lane)
