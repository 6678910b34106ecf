"""How long each entry waits for each reason.

A lane keeps running totals, and an entry notes them as it enters and leaves a line. So a change of
reason costs the same however many entries wait, and time passes with no worker too.
"""

from turnlane.core.machine.state import State
from turnlane.core.records import Entry, Lane, Stopwatch
from turnlane.core.types import Reason

SHORTEST_S = 0.001
#: What keeps a held message waiting as well. For all other time it waits for a person.
_ALSO_IF_HELD = ("resolution", "operator")


def restart(state: State, lane: Lane, reason: Reason, until: float | None) -> None:
    """From now on the lane's queue waits for `reason`, and from `until` on for a slot."""
    watch = lane.stopwatch
    if watch is None or (watch.reason, watch.until) != (reason, until) or watch.since > state.now:
        lane.stopwatch = Stopwatch(state.now, reason, until, _totals(state, watch) if watch else {})


def enter(state: State, lane: Lane, entry: Entry) -> None:
    if lane.stopwatch:
        entry.entered_at = _totals(state, lane.stopwatch)


def leave(state: State, lane: Lane, entry: Entry) -> None:
    if lane.stopwatch is None:
        return
    for reason, total in _totals(state, lane.stopwatch).items():
        if (seconds := total - entry.entered_at.get(reason, 0.0)) >= SHORTEST_S:
            if entry.line == "quiet":
                reason = "wake"
            elif entry.line == "held" and reason not in _ALSO_IF_HELD:
                reason = "person"
            entry.waited[reason] = round(entry.waited.get(reason, 0.0) + seconds, 3)
    entry.entered_at = {}


def _totals(state: State, watch: Stopwatch) -> dict[Reason, float]:
    if state.now <= watch.since:
        return watch.totals
    totals = dict(watch.totals)
    turning = state.now if watch.until is None else min(max(watch.until, watch.since), state.now)
    _add(state, totals, watch.reason, watch.since, turning)
    _add(state, totals, "slot", turning, state.now)
    return totals


def _add(state: State, totals: dict[Reason, float], why: Reason, start: float, end: float) -> None:
    seconds = end - start
    if (aside := state.conversation.aside) and why in ("window", "slot", "turn", "retry", "render"):
        overlap = min(end, aside[1] or end) - max(start, aside[0])
        if overlap > 0:
            totals["store"] = round(totals.get("store", 0.0) + overlap, 3)
            seconds -= overlap
    if seconds >= SHORTEST_S:
        totals[why] = round(totals.get(why, 0.0) + seconds, 3)
