"""What starts next, when, and why not sooner. The scheduler and every status ask here."""

from collections import Counter
from operator import call

from msgspec import Struct

from turnlane.core.errors import Unreadable
from turnlane.core.lanes import lines, waited
from turnlane.core.limits import RENDER_S
from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import DUE_LANES
from turnlane.core.policy import Rules
from turnlane.core.records import MAIN, Entry, Lane, Wait
from turnlane.core.types import Attention, LaneState, Reason

#: After this many restarts, a turn that has had a head start waits for its window.
RESTARTS = 2


class Next(Struct, gc=False):
    """A turn starts by itself at `due`, if a slot is free. Until then it waits for `reason`."""

    due: float
    reason: Reason


def next_turn(state: State, lane: Lane) -> Next | None:
    """The lane's next turn, or `None` if there will be none until something else happens."""
    if lane.live or lane.uncertain or state.conversation.takeover:
        return None
    rules = state.rules
    if lane.parked:
        if lane.early and lane.early.restarts > RESTARTS and (until := window_end(lane, rules)):
            return Next(until, "window")
        return None if lane.parked.woken is None else Next(lane.parked.woken, "slot")
    if lane.retry:
        return Next(lane.retry.at, "retry")
    if lane.urgent:
        return Next(max(lane.urgent[0].at, lane.ended), "slot")
    if not lane.lines:
        return None
    if lane.paused:
        firings = lane.lines.get("firing") if _fires_when_paused(rules) else None
        if firings is None:
            return None
        return Next(_after_window(lane, rules, firings.oldest, firings.newest), "window")
    if rules.follow and "feedback" in lane.lines:
        due = lane.ended
    elif arrivals := lines.ready_arrivals(lane):
        if rules.head_start and has_head_start(lane, arrivals[0]):
            return Next(arrivals[0], "slot")
        due = _after_window(lane, rules, *arrivals)
    else:
        return None
    if lane.rendering and lane.rendering.entries:
        return Next(max(due, lane.rendering.deadline), "render")
    return Next(due, "window")


def has_head_start(lane: Lane, oldest: float) -> bool:
    """Whether only messages are ready, and the first of them found the lane idle."""
    others = lane.lines.keys() - {*lines.QUEUED, "held", "quiet"}
    return oldest >= lane.ended and not (others or lane.rendering)


def window_end(lane: Lane, rules: Rules) -> float | None:
    """When the window of what is queued closes. After a head start, it began with the turn's."""
    if (arrivals := lines.ready_arrivals(lane)) is None:
        return None
    return _after_window(lane, rules, lane.early.oldest if lane.early else arrivals[0], arrivals[1])


def _after_window(lane: Lane, rules: Rules, oldest: float, newest: float) -> float:
    return max(min(newest + rules.window, oldest + rules.max_wait), lane.ended)


def _fires_when_paused(rules: Rules) -> bool:
    """Under `retry` nobody watches the queue, so a timer that waited there would be silent."""
    return rules.recovery == "retry"


def present_waits(lane: Lane) -> list[Wait]:
    """What the live attempt, or the one that was parked and has not been woken, is waiting in."""
    if lane.live and not lane.live.ending:
        attempt = lane.live.attempt
    elif lane.parked and lane.parked.woken is None:
        attempt = lane.parked.attempt
    else:
        return []
    return [wait for wait in lane.waits if wait.attempt == attempt]


def lane_state(lane: Lane, upcoming: Next | None) -> LaneState:
    if lane.waits and (waits := present_waits(lane)):
        return "asking" if any(wait.question for wait in waits) else "joining"
    if lane.live:
        return "running"
    if lane.uncertain:
        return "blocked"
    if upcoming:
        return "waiting"
    return "interrupted" if lane.resumable else "idle"


def lane_wait(
    state: State, lane: Lane, upcoming: Next | None
) -> tuple[Reason | None, float | None]:
    """Why a lane's next turn has not started, and until when if that is known."""
    if state.is_set_aside and (upcoming or lane.live or lane.parked):
        return "store", None
    if (takeover := state.conversation.takeover) and lane.lines:
        return "operator", takeover.until
    if upcoming is None:
        return None, None
    return (upcoming.reason, upcoming.due) if upcoming.due > state.now else ("slot", None)


def entry_wait(state: State, entry: Entry) -> tuple[Reason | None, float | None]:
    """Why an entry is still unread, and until when if that is known."""
    if entry.line is None:
        return None, None
    lane, rules = state.lane(entry.lane), state.rules
    if entry.line == "quiet":
        return "wake", None
    if (takeover := state.conversation.takeover) and entry.line != "held":
        return "operator", takeover.until
    if lane.uncertain:
        return "resolution", None
    passes_pause = entry.line == "firing" and _fires_when_paused(rules)
    if entry.line == "held" or (lane.paused and not passes_pause):
        return "person", None
    if entry.line == "feedback" and not rules.follow:
        return "wake", None
    if state.is_set_aside:
        return "store", None
    if lane.early and lane.parked:
        return lane_wait(state, lane, next_turn(state, lane))
    if lane.live or lane.parked:
        return ("person" if lane_state(lane, None) == "asking" else "turn"), None
    if not lane.retry and _is_behind(lane, entry, rules):
        return "turn", None
    return lane_wait(state, lane, next_turn(state, lane))


def _is_behind(lane: Lane, entry: Entry, rules: Rules) -> bool:
    if lane.urgent:
        return lane.urgent[0].entry != entry.id
    if entry.kind == "message" and rules.drain == "one":
        for name, line in lane.lines.items():
            if line.head < entry.rank and name in lines.QUEUED:
                return True
    return False


def settle(state: State) -> None:
    """Work out the state and due time of each changed lane, and store it."""
    while state.unsettled:
        name, lane = state.unsettled.popitem()
        state.settled[name] = lane
        if state.departures and lane.lines:
            lines.find_ends(state, lane)
        upcoming = next_turn(state, lane)
        if upcoming and upcoming.due > state.now and clamp_to_now(lane, state.now):
            upcoming = next_turn(state, lane)
        now_in = lane_state(lane, upcoming)
        if now_in != lane.state:
            recount(state, lane.state, now_in)
            lane.state = now_in
        lane.due = upcoming.due if upcoming else None
        if retry := lane.retry:
            lane.due = min(
                t for t in (retry.at, retry.notice_at, retry.give_up_at) if t is not None
            )
        if (lane.waits or lane.takeover_ends) and (deadline := lane.deadline) is not None:
            state.set_alarm(deadline)
        if lane.lines:
            waited.restart(state, lane, *_queue_wait(state, lane, upcoming))
        else:
            lane.stopwatch = None
        if lane.paused or lane.failed or lane.needs:
            _recount_needs(state, lane)
        if lane.rendering and not upcoming and not lane.rendering.entries:
            lane.rendering = None
        state.save(lane)


def _queue_wait(state: State, lane: Lane, upcoming: Next | None) -> tuple[Reason, float | None]:
    """`entry_wait` for the head of the queue, as it will be until the lane next changes."""
    if state.conversation.takeover:
        return "operator", None
    if lane.uncertain:
        return "resolution", None
    if upcoming and not (lane.paused and len(lane.lines) > 1):
        return upcoming.reason, upcoming.due
    if lane.paused or lane.state == "asking":
        return "person", None
    return "turn" if lane.live or lane.parked else "wake", None


def needs_of(state: State, lane: Lane) -> list[Attention]:
    """Why the lane needs a person, beyond what its state says."""
    needs: list[Attention] = ["failed"] if lane.failed else []
    job = state.conversation.job
    if lane.paused and not lane.uncertain and not (job and job.ending):
        passing = ("held", "quiet", "firing" if _fires_when_paused(state.rules) else "")
        needs += ["paused"] if any(name not in passing for name in lane.lines) else []
    return needs


def _recount_needs(state: State, lane: Lane) -> None:
    if (needs := needs_of(state, lane)) != lane.needs:
        counts = Counter(state.conversation.lanes_need) + Counter(needs) - Counter(lane.needs)
        state.conversation.lanes_need, lane.needs = dict(counts), needs
        state.save_conversation()


def due_lanes(state: State, most: int) -> list[tuple[float, str]]:
    """The due time and name of the `most` lanes that are due first. Suspects queue apart."""
    lanes = state.settled
    waiting = state.conversation.states.get("waiting", 0)
    if waiting > sum([lane.state == "waiting" for lane in lanes.values()]):
        reads = [lambda: [state.lane(MAIN)]]
        if state.conversation.lanes > 1:
            reads.append(
                lambda: state.scan(DUE_LANES, (state.id,), -1.0, most + len(state.settled))
            )
        lanes = lanes | {lane.name: lane for some in for_each(call, reads) for lane in some}
    timed = [(n.due, n.name) for n in lanes.values() if n.due is not None and not n.suspect]
    return sorted(timed)[:most]


def find_next_lane(state: State) -> None:
    """Store which of the conversation's lanes is due first. The scheduler's index is on that."""
    conversation = state.conversation
    due, name, agent = None, None, conversation.agent
    waiting = conversation.states.get("waiting")
    holds = state.rules.recovery == "hold" and bool(waiting or conversation.has_queue_behind_wait)
    if waiting:
        agent = state.rules.agent or ""
        main = state.settled.get(MAIN)
        if waiting == 1 and main and main.due is not None and not main.retry:
            due, name = main.due, MAIN  # the usual case, which needs no search
        else:
            due, name = _first_due(state)
    stored = (conversation.due, conversation.next_lane, conversation.holds, conversation.agent)
    if conversation.served > state.now:
        conversation.served = state.now
    elif (due, name, holds, agent) == stored:
        return
    conversation.due, conversation.next_lane = due, name
    conversation.holds, conversation.agent = holds, agent
    state.save_conversation()


def _first_due(state: State) -> tuple[float | None, str | None]:
    try:
        return next(iter(due_lanes(state, 1)), (None, None))
    except Unreadable:
        return state.now, None  # so that the scheduler meets the fault, and sets it aside


def note_served(state: State) -> None:
    """An attempt has started or ended, so other conversations go before this one's next lane."""
    if state.conversation.lanes > 1:
        state.conversation.served = state.now
        state.save_conversation()


def clamp_to_now(lane: Lane, now: float) -> bool:
    """After the clock is set back, clamp stored past times to now. True if any changed."""
    past = [lane.ended, *(u.at for u in lane.urgent), *(n.newest for n in lane.lines.values())]
    if lane.rendering:
        past.append(lane.rendering.deadline - RENDER_S)
    if lane.retry:
        past.append(lane.retry.decided)
    if lane.parked and lane.parked.woken is not None:
        past.append(lane.parked.woken)
        lane.parked.woken = min(lane.parked.woken, now)
    if max(past) <= now:
        return False
    lane.ended = min(lane.ended, now)
    for urgent in lane.urgent:
        urgent.at = min(urgent.at, now)
    for line in lane.lines.values():
        line.oldest, line.newest = min(line.oldest, now), min(line.newest, now)
    if lane.rendering:
        lane.rendering.deadline = min(lane.rendering.deadline, now + RENDER_S)
    if (retry := lane.retry) and (shift := retry.decided - now) > 0:
        retry.at, retry.decided = retry.at - shift, now
        retry.notice_at = retry.notice_at and retry.notice_at - shift
        retry.give_up_at = retry.give_up_at and retry.give_up_at - shift
    return True


def recount(state: State, was: LaneState | None, now_in: LaneState | None) -> None:
    """Move a lane between the conversation's counts by state."""
    states = state.conversation.states
    if was:
        states[was] -= 1
        if not states[was]:
            del states[was]
    if now_in:
        states[now_in] = states.get(now_in, 0) + 1
    state.save_conversation()
