"""Counts what is unread by what it waits for, from each lane's summary and not from its entries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from turnlane.core.errors import Unreadable
from turnlane.core.lanes import forecast, lines
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import CONVERSATIONS, ENTRIES, LANES
from turnlane.core.records import Entry, Lane, LineName
from turnlane.core.types import Reason


def by_reason(state: State, lanes: Sequence[tuple[Any, ...]]) -> Counter[Reason]:
    """The unread entries of these lanes, each given as its conversation and its name."""
    state.require(need for key in lanes for need in ((CONVERSATIONS, key[:1]), (LANES, tuple(key))))
    docs = (state.snapshot.docs[LANES, tuple(key)] for key in lanes)
    found = list(LANES.readable(filter(None, docs)))
    state.require((ENTRIES, key) for lane in found if (key := _promoted(lane)))
    counts: Counter[Reason] = Counter()
    for lane in found:
        own = State(lane.conversation, state.snapshot)
        try:
            samples = list(_samples(own, lane))
        except Unreadable:
            counts["store"] += lines.count(lane, *lane.lines)
            continue
        for entry, alike in samples:
            if reason := forecast.entry_wait(own, entry)[0]:
                counts[reason] += alike
    return counts


def _promoted(lane: Lane) -> tuple[str, str] | None:
    entry = lane.urgent[0].entry if lane.urgent else None
    return (lane.conversation, entry) if entry else None


def _samples(state: State, lane: Lane) -> Iterator[tuple[Entry, int]]:
    """Stand-ins for a lane's entries, with their counts. Only a line's head waits differently."""
    promoted = state.get(ENTRIES, *key) if (key := _promoted(lane)) else None
    for name, line in lane.lines.items():
        yield promoted if promoted and promoted.line == name else _like(lane, name, line.head), 1
        yield _like(lane, name, line.tail), line.count - 1


def _like(lane: Lane, line: LineName, rank: int) -> Entry:
    entry = Entry(lane.conversation, "", lane.name, 0, 0, 0, rank, 0.0, 0.0, line=line)
    entry.kind = "message" if line in lines.MESSAGES else "event"
    return entry
