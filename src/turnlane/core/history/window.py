"""The part of the history that an adapter sends its model.

Where that part begins is stored, and moves only when the adapter says so. So one request begins
like the last on any worker, and a turn reads little more than it sends.
"""

from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from turnlane.core.content import Content
from turnlane.core.history import reading, transcript
from turnlane.core.machine.command import AttemptCommand
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ENTRIES, ITEMS_OF
from turnlane.core.reads import views
from turnlane.core.records import ItemRow, Window
from turnlane.core.types import Item, Update

#: A read takes at most this many items, and these multiples of the model's room as text and data.
#: What is stored is larger than what is sent, so the model's room is usually the first to run out.
WINDOW_ITEMS = 4000
TEXT_ROOMS, DATA_ROOMS = 2, 16

FORGETTING = (
    "This conversation has outgrown the model's context. Its earliest messages stay in the "
    "transcript, but the agent no longer sees them."
)
REFUSED = (
    "The model's provider refuses something that was said earlier. The earlier messages stay in "
    "the transcript, but the agent no longer sees them."
)


class Recent(Struct):
    """The summary and the items in a window. It `is_cut` if older ones were too many to read."""

    items: list[Item]
    window: Window
    stored: Window
    is_cut: bool


def recent(state: State, own_turn: int, room: int) -> Recent:
    window = stored = _window(state, room)
    # Inside a window that is in use, all that there is will be wanted.
    page = reading.LARGEST_PAGE if stored.words else 8 * reading.FIRST_PAGE
    rows = islice(reading.newest_first(state, own_turn, window.words, page), WINDOW_ITEMS)
    kept, _, is_cut = reading.fitting(state, rows, TEXT_ROOMS * room, with_data=False)
    if _data_from(state, kept, DATA_ROOMS * room) > window.results:
        window = replace(window, results=_data_from(state, kept, DATA_ROOMS * room // 2))
    found = reading.summary_of(state)
    summary = [found] if found and found.position >= window.summary else []
    items = views.items(state, summary + _requests(state, kept) + kept[::-1], window.results)
    return Recent(items, window, stored, is_cut or len(kept) == WINDOW_ITEMS)


def _requests(state: State, kept: list[ItemRow]) -> list[ItemRow]:
    """A turn is in the window if it ends there. These stand for its entries that lie before."""
    present = {row.id for row in kept if row.is_entry}
    ends = (row for row in kept if row.turn and row.kind in ("reply", "partial"))
    turns = [(end, turn) for end in ends if not (turn := state.turn(end.turn or 0)).hidden]
    lacking = [(end, id) for end, turn in turns for id in turn.entries if id not in present]
    state.require([(ENTRIES, (state.id, id)) for _, id in lacking])
    entries = [(end, state.one(ENTRIES, state.id, id)) for end, id in lacking]
    return [
        replace(
            end, kind=e.kind, id=e.id, body=e.body, sender=e.sender, source=e.source, sizes=None
        )
        for end, e in entries
    ]


def _window(state: State, room: int) -> Window:
    window = state.conversation.window
    return window if window and window.room == room else Window(room)


def _data_from(state: State, newest_first: list[ItemRow], room: int) -> int:
    for row in newest_first:
        if (room := room - reading.sizes(state, row)[1]) < 0:
            return row.position + 1
    return 0


def oldest(state: State, own_turn: int, through: int, room: int) -> tuple[list[Item], int]:
    """What the next summary must stand for: the last one, and then the words that follow it.

    It goes as far toward `through` as `room` bytes allow, and also returns how far that is.
    """
    after, uncovered = reading.start_of(state)
    summary = [found] if (found := reading.summary_of(state)) else []
    earlier = reading.shown(state, reading.rows_at(state, uncovered[-WINDOW_ITEMS:]), own_turn)
    earlier, _, _ = reading.fitting(state, reversed(earlier), room // 2, with_data=False)
    room -= sum(reading.sizes(state, row)[0] for row in summary + earlier)
    through = min(through, after + WINDOW_ITEMS)
    rows = state.scan(ITEMS_OF, (state.id,), after, through - after) if through > after else []
    kept: list[ItemRow] = []
    for row in reading.shown(state, rows, own_turn):
        if (room := room - reading.sizes(state, row)[0]) < 0 and kept:
            through = row.position - 1
            break
        kept.append(row)
    rows = summary + earlier[::-1] + kept
    return views.items(state, rows, state.conversation.items + 1), through


class Narrow(AttemptCommand[None]):
    """Move the window on. The first time that this drops words, the transcript says so."""

    window: Window
    #: The words were dropped because the provider would not take them, and not for their length.
    was_refused: bool = False

    def apply(self, state: State) -> None:
        lane, _ = self.running_lane(state)
        conversation, new = state.conversation, self.window
        if lane.turn <= conversation.reset_at_turn:
            return
        old, (start, _) = _window(state, new.room), reading.start_of(state)
        conversation.window = Window(
            new.room,
            max(old.words, new.words),
            max(old.results, new.results),
            max(old.images, new.images),
            max(old.summary, new.summary),
        )
        state.save_conversation()
        if self.was_refused and conversation.window != old:
            _tell(state, lane.name, REFUSED)
        elif new.words > max(old.words, start + 1) and not conversation.told_of_forgetting:
            conversation.told_of_forgetting = True
            _tell(state, lane.name, FORGETTING)


def _tell(state: State, lane: str, text: str) -> None:
    item = transcript.append(state, "notice", lane, None, Content(text))
    state.log(Update("notice.added", lane=lane, position=item.position))
