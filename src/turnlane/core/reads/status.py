"""A conversation's status, read a few lanes at a time so that no read follows their number."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from turnlane.core.errors import Unreadable
from turnlane.core.history import payloads
from turnlane.core.lanes import forecast, lines
from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import ACTIVE_LANES, LANES_OF, STEPS
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Lane
from turnlane.core.types import LaneStatus, OutboxCounts, Status, UncertainStep

STATUS_ENTRIES = 100
#: A part of a status has about this many lanes and listed entries.
PART_ROWS = 120
#: In a conversation with more lanes than this, the `relevant` ones leave out those that are idle.
FEW_LANES = 100

#: Every lane; those that matter to a control of one lane; or that lane alone.
Lanes = Literal["all", "relevant", "one"]


def part(state: State, after: str | None, *, which: Lanes, lane: str) -> tuple[Status, str | None]:
    """The status with the next lanes after a name, and the name to go on from if there are more."""
    state.must_exist()
    conversation, more = state.conversation, None
    only_active = which == "relevant" and conversation.lanes > FEW_LANES
    names = [lane] if which == "one" else [MAIN, lane] if only_active else [MAIN]
    outbox = OutboxCounts(conversation.outbox_pending, conversation.outbox_failed)
    status = Status(state.id, conversation.seq, state.rules, outbox, {})
    status.takeover, status.attention = (
        views.takeover(conversation.takeover),
        conversation.attention,
    )
    if state.fault and "trouble" not in status.attention:
        status.attention.append("trouble")
    if after is None and (conversation.timers or conversation.open_jobs):
        with suppress(Unreadable):
            status.timers, jobs = views.timers(state), views.open_jobs(state)
            status.jobs = list(map(views.job, jobs))
            names += [job.lane for job in jobs if only_active]
    lanes = for_each(state.lane, names) if after is None else []
    if which != "one" and conversation.lanes > 1:
        scan = ACTIVE_LANES if only_active else LANES_OF
        room = PART_ROWS
        for stored in state.scan(scan, (state.id,), after or "", PART_ROWS):
            lanes.append(stored)
            room -= 1 + sum(min(line.count, STATUS_ENTRIES) for line in stored.lines.values())
            if room <= 0:
                more = stored.name
                break
    unique = {each.name: each for each in lanes}
    shown = for_each(lambda each: _lane(state, each), unique.values())
    status.lanes = dict(zip(unique, shown, strict=True))
    return status, more


def _lane(state: State, lane: Lane) -> LaneStatus:
    upcoming = forecast.next_turn(state, lane)
    lane_state = forecast.lane_state(lane, upcoming)
    waiting_for, due = forecast.lane_wait(state, lane, upcoming)
    shown = LaneStatus(
        lane_state,
        lane.paused,
        lines.count(lane, *lines.QUEUED),
        lines.count(lane, "held"),
        lines.count(lane, *lines.WAKING, "quiet"),
        lines.count(lane, "feedback"),
        [],
        None,
        [],
        [],
        waiting_for,
        views.moment_if(due),
    )

    def add(detail: Callable[[State, Lane, LaneStatus], None]) -> None:
        with suppress(Unreadable):  # the rest is shown, so that a person can still press Stop
            detail(state, lane, shown)

    for_each(add, (_add_queue, _add_turn, _add_uncertain, _add_questions))
    return shown


def _add_queue(state: State, lane: Lane, shown: LaneStatus) -> None:
    wanted = [(lane, name, STATUS_ENTRIES) for name in lane.lines]
    unread = lines.front(state, wanted)[:STATUS_ENTRIES]
    views.load_messages(state, unread)
    for entry in unread:
        with suppress(Unreadable):
            shown.queue.append(views.message(state, entry))


def _add_turn(state: State, lane: Lane, shown: LaneStatus) -> None:
    if lane.turn and not (lane.live and lane.live.erased):
        shown.turn = views.turn_info(state, state.turn(lane.turn))
    if lane.failed:
        shown.failed = views.turn_info(state, state.turn(lane.failed))


def _add_questions(state: State, lane: Lane, shown: LaneStatus) -> None:
    shown.questions = views.open_questions(state, lane)
    for job in views.open_jobs(state):
        shown.questions += job.questions if job.lane == lane.name else ()


def _add_uncertain(state: State, lane: Lane, shown: LaneStatus) -> None:
    def describe(key: str) -> UncertainStep:
        step = state.one(STEPS, state.id, lane.turn, key)
        input = msgspec.json.decode(payloads.get(state, step, "input"))
        return UncertainStep(step.id, step.name, input)

    shown.uncertain = for_each(describe, lane.uncertain)
