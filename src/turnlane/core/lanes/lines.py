"""A lane's queue: entries enter and leave its lines, and each line keeps a summary.

The summary lets the scheduler decide without loading the line, so no command's cost grows with
the backlog.
"""

from collections.abc import Iterable
from itertools import chain

from turnlane.core.lanes import waited
from turnlane.core.machine.state import State, by_rank, for_each
from turnlane.core.machine.tables import ALL, LINE, LINE_BACK
from turnlane.core.records import Entry, Lane, Line, LineName

QUEUED: tuple[LineName, ...] = ("queue", "fold")
MESSAGES: tuple[LineName, ...] = (*QUEUED, "held")
#: The events that start a turn. Timers' firings have a line of their own, as a pause may pass it.
WAKING: tuple[LineName, ...] = ("waking", "firing")
#: The lines whose arrival times decide when a lane is due.
TIMED: tuple[LineName, ...] = (*QUEUED, *WAKING)
COUNTED_AS: dict[LineName, str] = {
    "queue": "queued",
    "fold": "queued",
    "held": "held",
    "waking": "events",
    "firing": "events",
    "quiet": "events",
    "feedback": "feedback",
}
#: Ranks are this far apart when they are given out, which leaves room to move a message between.
RANK_STEP = 2**24
#: A reordered line of up to this many is loaded whole, to find its oldest and newest arrival. A
#: longer one keeps the times that it had, which only bound them.
EXACT_ARRIVALS = 32
_UNKNOWN = -1


def count(lane: Lane, *names: LineName) -> int:
    total = 0
    for name, line in lane.lines.items():
        if name in names:
            total += line.count
    return total


def ready_arrivals(lane: Lane) -> tuple[float, float] | None:
    """When the oldest and the newest entry that may start a turn arrived."""
    found = None
    for name, line in lane.lines.items():
        if name in TIMED:
            oldest, newest = line.oldest, line.newest
            found = (min(found[0], oldest), max(found[1], newest)) if found else (oldest, newest)
    return found


def queued_line(message: Entry) -> LineName:
    return "fold" if message.mode == "fold" else "queue"


def next_rank(state: State) -> int:
    """Number a new place at the end of the conversation's queues, and return its rank."""
    state.conversation.entries += 1
    return state.conversation.entries * RANK_STEP


def enter(state: State, lane: Lane, entry: Entry, name: LineName) -> None:
    """Put an entry in a line, at its rank."""
    entry.line = name
    line = lane.lines.get(name)
    rank, arrived = entry.rank, min(entry.arrived, state.now)
    if line is None:
        lane.lines[name] = Line(1, rank, rank, arrived, arrived, entry.shuffled)
    else:
        line.count += 1
        line.shuffled |= entry.shuffled
        line.head, line.oldest = min(line.head, rank), min(line.oldest, arrived)
        line.tail = _UNKNOWN if line.tail == _UNKNOWN else max(line.tail, rank)
        line.newest = max(line.newest, arrived)
    _recount(state, name, 1)
    waited.enter(state, lane, entry)
    state.save(entry)
    state.touch(lane)


def leave(state: State, lane: Lane, entry: Entry) -> None:
    """Take an entry out of its line."""
    name = entry.line
    assert name
    line = lane.lines[name]
    line.count -= 1
    if not line.count:
        del lane.lines[name]
    elif name in TIMED:
        if line.shuffled or entry.rank == line.head:
            line.head = _UNKNOWN
        if entry.rank == line.tail:
            line.tail = _UNKNOWN
    _recount(state, name, -1)
    waited.leave(state, lane, entry)
    _depart(state, lane, entry)


def swap(state: State, lane: Lane, old: Entry, new: Entry) -> None:
    """Give `new` the rank and arrival time of `old`, so the line's summary does not change."""
    new.line, new.rank, new.arrived, new.shuffled = old.line, old.rank, old.arrived, old.shuffled
    waited.enter(state, lane, new)
    state.save(new)
    _depart(state, lane, old)


def _depart(state: State, lane: Lane, entry: Entry) -> None:
    key = (lane.name, entry.line or "")
    state.departures[key] = state.departures.get(key, 0) + 1
    entry.line = None
    state.save(entry)
    state.touch(lane)


def _recount(state: State, name: LineName, change: int) -> None:
    unread = state.conversation.unread
    unread[COUNTED_AS[name]] = unread.get(COUNTED_AS[name], 0) + change


def end_of(
    state: State,
    lane: Lane,
    name: LineName,
    most: int,
    *,
    back: bool = False,
    beyond: int | None = None,
) -> list[Entry]:
    """Up to `most` entries of a line, from its head or `back` from its tail, or `beyond` a rank."""
    line = lane.lines.get(name)
    if line is None:
        return []
    scan, bound = (LINE_BACK, beyond or ALL) if back else (LINE, beyond or 0)
    if lane.name not in state.settled and lane.name not in state.unsettled:
        return state.scan(scan, (state.id, lane.name, name), bound, min(most, line.count))
    found = _known(state, lane, name)
    if len(found) < line.count:
        # The stored line may still hold the entries that this batch has taken out of it.
        limit = min(most, line.count) + state.departures.get((lane.name, name), 0)
        state.scan(scan, (state.id, lane.name, name), bound, limit)
        found = _known(state, lane, name)
    if beyond:
        found = [e for e in found if (e.rank < beyond if back else e.rank > beyond)]
    found.sort(key=by_rank, reverse=back)
    return found[:most]


def _known(state: State, lane: Lane, name: LineName) -> list[Entry]:
    rows = state.rows.values()
    return [e for e in rows if type(e) is Entry and e.line == name and e.lane == lane.name]


def front(state: State, wanted: Iterable[tuple[Lane, LineName, int]]) -> list[Entry]:
    """The first entries of several lines, in queue order, loaded together."""
    present = [each for each in wanted if each[1] in each[0].lines]
    found = for_each(lambda each: end_of(state, *each), present)
    return found[0] if len(found) == 1 else sorted(chain.from_iterable(found), key=by_rank)


def messages_beyond(
    state: State, lane: Lane, rank: int | None, most: int, *, back: bool = False
) -> list[Entry]:
    """Up to `most` of the lane's unread messages after a rank, or `back` from it."""
    found = for_each(lambda name: end_of(state, lane, name, most, back=back, beyond=rank), MESSAGES)
    return sorted(chain.from_iterable(found), key=by_rank, reverse=back)[:most]


def piece(state: State, lane: Lane, *names: LineName) -> list[Entry]:
    """The first entries of these lines, as many as bulk work may still change in this commit."""
    if not state.allowance:
        return []
    # One more, so that each line's new head is loaded with them.
    entries = front(state, [(lane, name, state.allowance + 1) for name in names])[: state.allowance]
    state.allowance -= len(entries)
    return entries


def find_ends(state: State, lane: Lane) -> None:
    """Reload the head or tail of each line whose first or last entry has left."""
    for name, line in lane.lines.items():
        if line.head == _UNKNOWN and line.shuffled and line.count <= EXACT_ARRIVALS:
            entries = end_of(state, lane, name, line.count)
            line.head, line.tail = entries[0].rank, entries[-1].rank
            line.newest = min(line.newest, max(entry.arrived for entry in entries))
            line.oldest = min(line.newest, *(entry.arrived for entry in entries))
        if line.tail == _UNKNOWN:
            (last,) = end_of(state, lane, name, 1, back=True)
            line.tail = last.rank
            if not line.shuffled:
                line.newest = min(line.newest, last.arrived)
        if line.head == _UNKNOWN:
            (first,) = end_of(state, lane, name, 1)
            line.head = first.rank
            if not line.shuffled:
                # An arrival after `newest` is from before the clock was set back.
                line.oldest = min(first.arrived, line.newest)
