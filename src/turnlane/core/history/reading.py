"""Which of the transcript's items a turn is shown. A read costs about what it returns."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from turnlane.core.history import bodies
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, BODIES, ITEMS, ITEMS_BACK, TURNS, Need
from turnlane.core.reads import views
from turnlane.core.records import ItemRow
from turnlane.core.types import Item

#: A read that cannot tell how far it will go loads this many headers, and then more each time.
FIRST_PAGE = 32
LARGEST_PAGE = 4096
ENDINGS = 10


def history(state: State, own_turn: int, limit: int, max_bytes: int | None) -> list[Item]:
    """The summary, and then the newest items that a turn may see, oldest first."""
    summary = [found] if (found := summary_of(state)) else []
    page = limit + 8 if max_bytes is None else min(limit + 8, FIRST_PAGE)
    rows = islice(newest_first(state, own_turn, 0, page), limit)
    if max_bytes is None:
        return views.items(state, summary + list(rows)[::-1])
    room = max_bytes - sum(sizes(state, row)[0] for row in summary)
    kept, data_from, _ = fitting(state, rows, room, with_data=True)
    return views.items(state, summary + kept[::-1], data_from)


def summary_of(state: State) -> ItemRow | None:
    """The summary that the history begins with."""
    position = state.conversation.summary
    return state.one(ITEMS, state.id, position) if position else None


def start_of(state: State) -> tuple[int, list[int]]:
    """The position that the history follows, and those before it that are in it all the same."""
    summary = summary_of(state)
    if summary and summary.cover:
        return summary.cover.through, summary.cover.uncovered
    return state.conversation.reset_at_item, []


def newest_first(state: State, own_turn: int, earliest: int, page: int) -> Iterator[ItemRow]:
    """The history's items from the position `earliest` on, apart from its summary."""
    after, uncovered = start_of(state)
    after, bound = max(after, earliest - 1), state.conversation.items + 1
    while bound > after + 1:
        rows = state.scan(ITEMS_BACK, (state.id,), bound, min(page, bound - after - 1))
        if not rows:
            return
        yield from shown(state, rows, own_turn)
        bound, page = rows[-1].hidden_from or rows[-1].position, min(4 * page, LARGEST_PAGE)
    positions = [position for position in reversed(uncovered) if position >= earliest]
    for start in range(0, len(positions), page):
        yield from shown(state, rows_at(state, positions[start : start + page]), own_turn)


def rows_at(state: State, positions: list[int]) -> list[ItemRow]:
    state.require([(ITEMS, (state.id, position)) for position in positions])
    return [state.one(ITEMS, state.id, position) for position in positions]


def shown(state: State, rows: list[ItemRow], own_turn: int) -> list[ItemRow]:
    """Those of the rows that belong in the history of `own_turn`, loaded with their turns."""
    reset_at_turn = state.conversation.reset_at_turn
    rows = [
        row
        for row in rows
        if not row.hidden_from
        and row.kind != "summary"
        and (row.turn is None or own_turn != row.turn > reset_at_turn)
    ]
    needs: list[Need] = [(TURNS, (state.id, row.turn)) for row in rows if row.turn]
    state.require(needs + [(BODIES, (row.body,)) for row in rows if row.sizes is None])
    return [row for row in rows if not (row.is_entry and row.turn and state.turn(row.turn).hidden)]


def sizes(state: State, row: ItemRow) -> tuple[int, int]:
    """The bytes of an item's text with its `meta`, and of its `data`."""
    if row.sizes is None:
        body = views.body_of(state, row.body)
        return bodies.sizes_of(body, len(body.text.encode()))
    return row.sizes


def fitting(
    state: State, rows: Iterable[ItemRow], room: float, *, with_data: bool
) -> tuple[list[ItemRow], int, bool]:
    """The first rows that fit in `room` bytes, and in any case those of the newest turn.

    Also returns the position from which their `data` fits too, and whether any row was left out.
    """
    kept: list[ItemRow] = []
    data_from, is_cut = ALL, False
    newest, owed = None, math.inf  # the newest turn, and how many of its entries are yet to come
    for row in rows:
        if newest is None and row.turn and row.kind != "notice":
            turn = state.turn(row.turn)
            if not (turn.hidden or turn.rewound):
                newest, owed = turn.number, len(turn.entries)
        text, data = sizes(state, row)
        is_owed = newest is not None and row.turn == newest
        with_data = with_data and text + data <= room
        is_cut = is_cut or (text > room and not is_owed)
        if is_cut and not owed:
            break
        if is_owed or not is_cut:
            kept.append(row)
            room -= text + data if with_data else text
            data_from = row.position if with_data else data_from
            owed -= is_owed and row.is_entry
    return kept, data_from, is_cut


def endings(state: State, owner: Owner, limit: int) -> list[Item]:
    """A lane's replies and partials among the last `limit` items, newest first.

    This is for an agent with a memory of its own, which a summary leaves as it is, and which a
    reset ends, or a rewind that reaches its lane.
    """
    since = max(state.conversation.reset_at_turn, state.lane(owner.lane).rewound_at_turn)
    rows = state.scan(ITEMS_BACK, (state.id,), ALL, limit)
    ends = (row for row in rows if row.kind in ("reply", "partial") and (row.turn or 0) > since)
    return views.items(state, [row for row in ends if row.lane == owner.lane][:ENDINGS])
