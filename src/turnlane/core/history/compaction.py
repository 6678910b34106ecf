"""Compaction: a summary takes the place of the history up to a position, and nothing is erased.

Which turns were open at that position never changes, so it is found by a read, in parts, and the
commit costs the same however much it covers.
"""

from msgspec import Raw, Struct

from turnlane.core import content, limits
from turnlane.core.content import Content
from turnlane.core.errors import Invalid, Stale
from turnlane.core.history import reading, transcript
from turnlane.core.machine.command import AttemptCommand, Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ITEMS, ITEMS_OF, TURNS
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Cover, ItemRow, TurnRow
from turnlane.core.types import Item, Update

PART_ITEMS = 1000


class Compaction(Struct):
    """A summary on its way to the store. `survey` fills in the rest."""

    summary: Content
    through: int
    generation: int = 0
    #: The turns that are open so far, each with the positions of its items.
    open: dict[int, list[int]] = {}

    @classmethod
    def checked(cls, summary: str, through: int) -> "Compaction":
        """Raises `Invalid` or `TooLarge`."""
        limits.check_text("summary", summary)
        if not summary.strip():
            raise Invalid("A summary needs text. To forget the history, reset it instead.")
        text = content.checked(summary)
        text.meta = Raw(limits.to_json({"through": limits.check_count("through", through, 1)}))
        return cls(text, through)

    def survey(self, state: State, after: int | None) -> tuple[None, int | None]:
        """Look at the items that follow `after`. Returns where to go on, until it is done."""
        if after is None:
            self._must_be_in_transcript(state)
            after, uncovered = reading.start_of(state)
            if self.through < after:  # `store` is too late: a rewind may remove that summary
                raise _overtaken("A further summary" if state.conversation.summary else "A reset")
            rows = reading.rows_at(state, uncovered)
            self.generation, self.open = state.conversation.generation, {}
        else:
            rows = state.scan(ITEMS_OF, (state.id,), after, min(PART_ITEMS, self.through - after))
            after += PART_ITEMS
        rows = [row for row in rows if (row.turn or 0) > state.conversation.reset_at_turn]
        state.require([(TURNS, (state.id, row.turn)) for row in rows])
        for row in rows:
            self._note(row, state.turn(row.turn or 0))
        return None, after if after < self.through else None

    def _note(self, row: ItemRow, turn: TurnRow) -> None:
        is_over = turn.state in ("completed", "failed") and turn.ended_at_item <= self.through
        is_last = is_over and not turn.reply and row.is_entry and row.id == turn.entries[-1]
        if turn.rewound or is_last or row.kind in ("reply", "partial"):
            self.open.pop(turn.number, None)
        elif row.is_entry or turn.number in self.open:
            self.open.setdefault(turn.number, []).append(row.position)

    def _must_be_in_transcript(self, state: State) -> None:
        state.must_exist()
        if self.through > state.conversation.items:
            raise Invalid(
                f"`through` is {self.through}, and the transcript ends at the position "
                f"{state.conversation.items}. A summary covers only what has been read."
            )

    def store(self, state: State, turn: TurnRow | None) -> Item:
        conversation = state.conversation
        if self.generation != conversation.generation:
            raise _overtaken("Delete")
        if self.through < conversation.reset_at_item or (
            turn and turn.number <= conversation.reset_at_turn
        ):
            raise _overtaken("A reset")
        # A turn that began after the last rewind cannot have read what that undid.
        may_predate = turn is None or turn.number <= conversation.rewound_at_turn
        if may_predate and state.one(ITEMS, state.id, self.through).passed:
            raise _overtaken("A rewind")
        if (last := reading.summary_of(state)) and last.cover:
            is_level = self.through == last.cover.through
            if is_level and views.body_of(state, last.body).text == self.summary.text:
                return views.items(state, [last])[0]
            # Only an operator corrects one, so a later attempt cannot bring an old summary back.
            if self.through < last.cover.through or (is_level and turn):
                raise _overtaken("A further summary")
        item = transcript.append(state, "summary", turn.lane if turn else MAIN, None, self.summary)
        uncovered = sorted(position for positions in self.open.values() for position in positions)
        item.cover = Cover(self.through, uncovered, conversation.summary)
        conversation.summary = item.position
        state.log(Update("conversation.compacted", position=item.position))
        return views.items(state, [item])[0]


def _overtaken(by: str) -> Stale:
    return Stale(f"{by} has overtaken this summary. Read the history again, and summarise that.")


class Compact(Command[Item]):
    """Store an operator's summary. A repeat returns the first."""

    compaction: Compaction

    def size(self) -> int:
        return self.compaction.summary.size

    def apply(self, state: State) -> Item:
        return self.compaction.store(state, None)


class CompactInTurn(AttemptCommand[Item]):
    """Store an agent's summary. A repeat returns the first."""

    compaction: Compaction

    def size(self) -> int:
        return self.compaction.summary.size

    def apply(self, state: State) -> Item:
        lane, _ = self.running_lane(state)
        return self.compaction.store(state, state.turn(lane.turn))
