"""Starts a lane's next attempt: of a parked turn, a retry, a Resume, a Send now or a new turn."""

from turnlane.core.errors import Unreadable
from turnlane.core.events import renders
from turnlane.core.history import partials, transcript
from turnlane.core.lanes import forecast, lines
from turnlane.core.limits import MIB
from turnlane.core.machine.command import Command, LaneCommand, owner_of
from turnlane.core.machine.effects import Launch
from turnlane.core.machine.state import State, by_rank, turn_id
from turnlane.core.machine.tables import ENTRIES, TROUBLES
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Entry, Lane, LineName, Live, TurnRow
from turnlane.core.turns import ending, head_start, waits
from turnlane.core.types import Update

TURN_ENTRIES = 1000
TURN_BYTES = 8 * MIB


class Start(LaneCommand[None]):
    """Start the lane's next attempt on this worker, if it is still due."""

    def apply(self, state: State) -> None:
        if state.conversation.set_aside:
            return
        if state.fault:
            raise state.fault
        _must_not_owe_hold(state)
        lane = state.lane(self.lane)
        upcoming = forecast.next_turn(state, lane)
        if (state.rules.agent or "") not in state.host.agents:
            forecast.find_next_lane(state)  # its stored agent may be from another policy
            return
        if lane.retry and ending.tend_retry(state, lane, lane.retry):
            return
        if upcoming is None or upcoming.due > state.now:
            if lane.due is not None and lane.due <= state.now:
                state.touch(lane)  # its stored due time is from another policy
            else:
                forecast.find_next_lane(state)
        elif lane.early:
            _run_with_more(state, lane)
        elif lane.parked or lane.retry or lane.is_resuming:
            _run_again(state, lane)
        elif lane.cut and ending.escalate(state, state.turn(lane.turn)):
            return  # Its retry or its wait was called off, and its request stands.
        elif lane.urgent:
            _run_send_now(state, lane)
        elif lane.paused:
            _run_firings(state, lane)
        else:
            _run_next(state, lane)


def _must_not_owe_hold(state: State) -> None:
    """If its own row was unreadable at a cold start, only its trouble says that it is set aside."""
    trouble = state.get(TROUBLES, state.id) if state.rules.recovery == "hold" else None
    if trouble and trouble.owes_cold_start:
        raise Unreadable(trouble.cause)


class FindDueLanes(Command[list[str]]):
    """Returns up to `most` lanes that are due, the longest due first."""

    most: int

    def apply(self, state: State) -> list[str]:
        found = forecast.due_lanes(state, self.most)
        forecast.find_next_lane(state)
        return [name for due, name in found if due <= state.now]


def riders(state: State, lane: Lane, *names: LineName) -> list[tuple[Lane, LineName, int]]:
    """These lines of the lane, and the quiet events that ride with any lane's turn."""
    # One more than a turn takes, so that each line's new head is loaded with it.
    wanted = [(lane, name, TURN_ENTRIES + 1) for name in (*names, "quiet") if name in lane.lines]
    if lane.name != MAIN and state.conversation.unread.get("events"):
        wanted.append((state.lane(MAIN), "quiet", TURN_ENTRIES + 1))
    return wanted


def fitting(cause: Entry, candidates: list[Entry]) -> list[Entry]:
    """`cause`, and the leading `candidates` that fit within a turn's limits, in queue order."""
    taken, size = [cause], cause.size
    for entry in candidates:
        if entry is not cause:
            size += entry.size
            if len(taken) == TURN_ENTRIES or size > TURN_BYTES:
                break
            taken.append(entry)
    return sorted(taken, key=by_rank)


def _run_next(state: State, lane: Lane) -> None:
    most = 1 if state.rules.drain == "one" else TURN_ENTRIES
    wanted = [(lane, name, most + 1) for name in lines.QUEUED]
    if not (state.conversation.unread.get("events") or "feedback" in lane.lines):
        messages = lines.front(state, wanted)[:most]
        _begin(state, lane, fitting(messages[0], messages), 0)
        return
    waiting = lines.front(state, wanted + riders(state, lane, *lines.WAKING, "feedback"))
    messages = [entry for entry in waiting if entry.kind == "message"][:most]
    others = [entry for entry in waiting if entry.kind != "message"]
    if lane.rendering or any(map(renders.is_deferred, others)):
        if renders.prepare(state, lane, others, has_other_cause=bool(messages)):
            # Entries may have been dropped or given their fallbacks, so look again.
            forecast.settle(state)
            Start(state.id, lane.name).apply(state)
            return
        others = [entry for entry in others if not renders.is_deferred(entry)]
    causes = messages or [entry for entry in others if renders.wakes(state, entry)]
    _begin(state, lane, fitting(causes[0], sorted(messages + others, key=by_rank)), 0)


def _run_send_now(state: State, lane: Lane) -> None:
    message = state.one(ENTRIES, state.id, lane.urgent[0].entry)
    others = lines.front(state, riders(state, lane, *lines.WAKING, "feedback"))
    others = [entry for entry in others if not renders.is_deferred(entry)]
    _begin(state, lane, fitting(message, others), state.conversation.entries)
    del lane.urgent[0]


def _run_firings(state: State, lane: Lane) -> None:
    """In a paused lane they run alone, and the pause stays."""
    firings = lines.front(state, [(lane, "firing", TURN_ENTRIES + 1)])
    overtakes = lane.resumable or lane.overtaken
    _begin(state, lane, fitting(firings[0], firings), state.conversation.entries)
    lane.overtaken = overtakes


def _begin(state: State, lane: Lane, entries: list[Entry], folds_after: int) -> None:
    transcript.load_to_read(state, entries)
    cut = state.turn(lane.turn) if lane.cut else None
    if cut:
        transcript.close_cut_turn(state, lane)
    if not (lane.urgent or lane.paused or "feedback" in lane.lines):
        lane.early = head_start.of_next_attempt(state, lane)
    conversation = state.conversation
    conversation.turns += 1
    turn = TurnRow(state.id, conversation.turns, lane.name, state.now, reply_to=lane.reply_to)
    turn.after_error = cut.number if cut and cut.cause == "error" and not cut.rewound else None
    state.add(turn)
    lane.turn = turn.number
    lane.overtaken = False
    lane.rounds += "feedback" in lane.lines
    if lane.rendering and not lane.rendering.entries:
        lane.rendering = None
    _go_live(state, lane, turn, folds_after)
    transcript.read(state, lane, turn, entries)
    launch(state, lane, turn, entries, "")


def _run_with_more(state: State, lane: Lane) -> None:
    """The turn's provisional attempt was ended by a message. It reads all that has joined it."""
    turn = state.turn(lane.turn)
    entries = entries_of(state, turn)
    wanted = [(lane, name, TURN_ENTRIES + 1) for name in lines.QUEUED]
    wanted += riders(state, lane, *lines.WAKING)
    more = [entry for entry in lines.front(state, wanted) if not renders.is_deferred(entry)]
    more = fitting(more[0], more) if more else []
    transcript.load_to_read(state, more)
    lane.early, lane.parked = head_start.of_next_attempt(state, lane), None
    turn.attempt += 1
    _go_live(state, lane, turn, 0)
    transcript.read(state, lane, turn, more)
    launch(state, lane, turn, entries + more, "")


def _run_again(state: State, lane: Lane) -> None:
    turn = state.turn(lane.turn)
    entries = entries_of(state, turn)
    partial = views.partial(state, turn)
    turn.tries += not lane.parked
    if lane.parked or lane.retry:
        lane.parked = lane.retry = None
    else:
        del lane.urgent[0]
    waits.close_with_attempt(state, lane)
    partials.erase_chunks(state, turn, turn.attempt)
    turn.attempt += 1
    turn.state, turn.again, turn.is_put_off = "running", False, False
    turn.ended = turn.cause = turn.error = None
    state.save(turn)
    lane.cut = lane.resumable = False
    _go_live(state, lane, turn, None)
    launch(state, lane, turn, entries, partial)


def _go_live(state: State, lane: Lane, turn: TurnRow, folds_after: int | None) -> None:
    holds = state.rules.recovery == "hold"
    lane.live = Live(turn.attempt, state.host.worker, holds, folds_after=folds_after)
    state.touch(lane)
    forecast.note_served(state)
    id = turn_id(turn.number)
    state.log(Update("turn.started", lane=lane.name, turn=id, attempt=turn.attempt))


def entries_of(state: State, turn: TurnRow, skip: int = 0) -> list[Entry]:
    """What a turn has read, loaded with the bodies."""
    state.require([(ENTRIES, (state.id, id)) for id in turn.entries[skip:]])
    entries = [state.one(ENTRIES, state.id, id) for id in turn.entries[skip:]]
    views.load_messages(state, entries)
    return entries


def launch(state: State, lane: Lane, turn: TurnRow, entries: list[Entry], partial: str) -> None:
    """Ask the runtime to call the agent for the lane's live attempt."""
    messages = [views.message(state, entry) for entry in entries]
    timeout, agent = state.rules.turn_timeout, state.rules.agent or ""
    nonce, suspect = (turn.started, entries[0].body), ending.is_suspect(turn)
    traces = [entry.trace for entry in entries if entry.trace], turn.trace
    effect = Launch(owner_of(lane), messages, partial, timeout, agent, nonce, suspect, *traces)
    if lane.early:
        effect.provisional_s = lane.early.until - state.now
    state.do(effect)
