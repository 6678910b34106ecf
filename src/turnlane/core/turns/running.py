"""What an attempt stores while it runs: folds, streamed text, activity and notices."""

from typing import Any

from turnlane.core.events import renders
from turnlane.core.history import transcript
from turnlane.core.lanes import holding, lines
from turnlane.core.machine.command import AttemptCommand, Traits
from turnlane.core.machine.state import State, by_rank, turn_id
from turnlane.core.machine.tables import ENTRIES, TURNS
from turnlane.core.reads import views
from turnlane.core.records import Chunk, Entry, Lane, Live, TurnRow
from turnlane.core.turns import starting
from turnlane.core.turns.marks import OnceInTurn
from turnlane.core.types import Cause, Message, Update

#: A turn that has read this many folds no more, since its row lists them all.
FOLDED_ENTRIES = 5000


class Fold(AttemptCommand[list[Message]]):
    """A checkpoint. Returns the turn's entries after the first `known`, which the agent has.

    With `accepted`, it stops at the first entry whose id or revision differs from that list.
    """

    known: int
    accepted: list[tuple[str, int]] | None = None

    def apply(self, state: State) -> list[Message]:
        lane, live = self.running_lane(state)
        turn = state.turn(lane.turn)
        if len(turn.entries) > self.known:
            # The answer to an earlier try of this checkpoint was lost.
            return views.messages(state, starting.entries_of(state, turn, self.known))
        entries = _foldable(state, lane, live)
        if self.accepted is not None:
            pairs = zip(entries, self.accepted, strict=False)
            same = [(entry.id, entry.revision) == seen for entry, seen in pairs]
            entries = entries[: [*same, False].index(False)]
        if all(entry.line == "quiet" for entry in entries):
            return []
        transcript.load_to_read(state, entries)
        transcript.read(state, lane, turn, entries)
        return views.messages(state, entries)

    def candidates(self, state: State) -> list[tuple[Message, int]]:
        """What it would take, each with its revision, for the agent's `accept` test."""
        entries = _foldable(state, *self.running_lane(state))
        return list(zip(views.messages(state, entries), [e.revision for e in entries], strict=True))


def _foldable(state: State, lane: Lane, live: Live) -> list[Entry]:
    if live.folds_after is None or len(state.turn(lane.turn).entries) >= FOLDED_ENTRIES:
        return []
    most, line = starting.TURN_ENTRIES + 1, lane.lines.get("fold")
    # A message that has been moved may rank before older ones.
    beyond = None if line and line.shuffled else live.folds_after * lines.RANK_STEP
    takes_events = state.rules.when_busy == "fold" and not lane.paused
    wanted = starting.riders(state, lane, *lines.WAKING) if takes_events else []
    promoted = {urgent.entry for urgent in lane.urgent}
    waiting = lines.end_of(state, lane, "fold", most, beyond=beyond) + lines.front(state, wanted)
    entries = [
        entry
        for entry in sorted(waiting, key=by_rank)
        if entry.number > live.folds_after
        and entry.id not in promoted
        and not renders.is_deferred(entry)
    ]
    # Quiet events ride with a fold, as they do with a turn, but never cause one.
    cause = next((entry for entry in entries if entry.line != "quiet"), None)
    return starting.fitting(cause, entries) if cause else []


class Stream(AttemptCommand[None]):
    """Append to the turn's partial. `text` is all of the chunk that begins at `start`."""

    start: int
    text: str

    def size(self) -> int:
        return len(self.text)

    def apply(self, state: State) -> None:
        held = self.held_lane(state)
        if held is None or held[1].erased:
            return
        turn = state.turn(self.owner.turn)
        stored = turn.streamed[1] if turn.streamed[0] == turn.attempt else 0
        if self.start <= stored < self.start + len(self.text):
            state.save(Chunk(state.id, turn.number, turn.attempt, self.start, self.text))
            turn.streamed = (turn.attempt, self.start + len(self.text))
            state.save(turn)


class Emit(AttemptCommand[None]):
    """Show activity to watchers. `call` numbers the attempt's calls, so a repeat is known."""

    call: int
    name: str
    data: Any
    is_public: bool = False

    def apply(self, state: State) -> None:
        lane, live = self.running_lane(state)
        if self.call > live.calls:
            live.calls = self.call
            state.touch(lane)
            update = Update("turn.activity", lane=lane.name, name=self.name, data=self.data)
            update.turn, update.attempt = turn_id(lane.turn), live.attempt
            update.public = self.is_public or None
            state.log(update)


class Notify(OnceInTurn):
    """Give the person a notice."""

    text: str

    def size(self) -> int:
        return 2 * len(self.text)

    def happen(self, state: State, lane: Lane, turn: TurnRow) -> None:
        transcript.notify(state, lane, turn, self.text)


class Cut(AttemptCommand[None]):
    """The attempt's own worker has told it to end."""

    cause: Cause

    traits = Traits(essential=True)

    def apply(self, state: State) -> None:
        if held := self.held_lane(state):
            holding.tell_to_end(state, held[0], self.cause)


class NoteTrace(AttemptCommand[None]):
    """Keep the attempt's span, for the next attempt and the deliveries to refer to."""

    trace: str | None

    def apply(self, state: State) -> None:
        if self.held_lane(state) and (turn := state.get(TURNS, state.id, self.owner.turn)):
            turn.trace = self.trace
            state.save(turn)


def traces_of(messages: list[Message], state: State) -> list[str]:
    state.require([(ENTRIES, (state.id, message.id)) for message in messages])
    entries = (state.get(ENTRIES, state.id, message.id) for message in messages)
    return [entry.trace for entry in entries if entry and entry.trace]
