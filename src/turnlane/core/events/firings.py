"""Keeps a timer and its unread firing together: removing the one removes the other."""

from turnlane.core.events import subjects
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ENTRIES, TIMERS, TIMERS_OF
from turnlane.core.records import Entry, TimerRow
from turnlane.core.types import Update


def count(state: State, timer: TimerRow, change: int) -> None:
    conversation = state.conversation
    conversation.timers += change
    conversation.timer_bytes += change * timer.size
    conversation.nudges += change * timer.unless_message
    state.save_conversation()


def remove(state: State, timer: TimerRow) -> None:
    """Remove a timer, with its firing if that is unread."""
    if timer.firing:
        subjects.displace(state, state.one(ENTRIES, state.id, timer.firing), "event.retracted")
    state.remove(TIMERS, state.id, timer.name)
    count(state, timer, -1)


def cancel(state: State, timer: TimerRow) -> None:
    remove(state, timer)
    state.log(Update("timer.cancelled", lane=timer.lane, name=timer.name))


def cancel_nudges(state: State) -> None:
    """A message is being admitted, which cancels each timer that is set `unless_message`."""
    timers = state.scan_all(TIMERS_OF, state.conversation.timers)
    nudges = [timer for timer in timers if timer.unless_message]
    state.require([(ENTRIES, (state.id, timer.firing)) for timer in nudges if timer.firing])
    for timer in nudges:
        cancel(state, timer)


def mark_read(state: State, firing: Entry) -> None:
    """A turn has read it. A timer that will not fire again has now had its effect."""
    timer = state.one(TIMERS, state.id, subjects.event_of(firing).id)
    timer.firing = None
    if timer.due is None:
        remove(state, timer)
    else:
        state.save(timer)
