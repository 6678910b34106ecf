"""Gives a message another place in its lane's queue, by a rank between its new neighbours'."""

from turnlane.core.lanes import lines
from turnlane.core.machine.state import State
from turnlane.core.records import Entry, Lane

#: When ranks are spread out, a run of `n` messages is given gaps of at least this over `n`.
SPREAD = 4096


def move(state: State, lane: Lane, message: Entry, target: Entry | None) -> bool:
    """Put `message` just before `target`, or last. False if it is there already."""
    ahead = lines.messages_beyond(state, lane, target.rank if target else None, 1, back=True)
    if target is message or (ahead and ahead[0] is message):
        return False
    if target is None:
        places = [(message, lines.next_rank(state))]
    else:
        places = _make_room(state, lane, message, ahead[0].rank if ahead else 0)
    for entry, rank in places:
        line = entry.line
        assert line
        lines.leave(state, lane, entry)
        entry.rank, entry.shuffled = rank, entry.shuffled or entry is message
        lines.enter(state, lane, entry, line)
    return True


def _make_room(state: State, lane: Lane, message: Entry, low: int) -> list[tuple[Entry, int]]:
    """New ranks above `low`: for the message, and for as few that follow as must make way."""
    count = 0
    while True:
        found = lines.messages_beyond(state, lane, low, count + 2)
        following = [entry for entry in found if entry is not message]
        run = [message, *following[:count]]
        high = following[count].rank if count < len(following) else lines.next_rank(state)
        gap = (high - low) // (len(run) + 1)
        if gap >= (max(SPREAD // count, 2) if count else 1):
            return [(entry, low + gap * place) for place, entry in enumerate(run, 1)]
        count = 2 * count or 1
