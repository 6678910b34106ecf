"""Pages of conversations, the latest to change first.

The index is on `flags` and then the time. A store has few distinct values of `flags`, so a list
takes a page from each value that it wants, and merges them.
"""

from collections.abc import Sequence

from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import CONVERSATIONS
from turnlane.core.records import Conversation
from turnlane.core.records.conversations import HAS_LANE

#: A conversation's `updated` and id.
Place = tuple[float, str]

EXISTING = sum(HAS_LANE.values())
#: A prefix that fewer conversations have is found by id. A commoner one is found along the index.
RARE_PREFIX = 2000
IDS = 128
#: Sorts after every id that begins with what it is appended to.
_LAST = "\U0010ffff" * 65


def page(
    state: State, flags: Sequence[int], prefix: str, before: Place, limit: int
) -> tuple[list[Conversation], Place | None]:
    """Conversations that have a bit of each of `flags`, and where to go on."""
    places = sorted(_places(state, flags, prefix, before, limit + 1), reverse=True)
    needs = [(CONVERSATIONS, (id,)) for _, id in places[:limit]]
    state.require(needs)
    docs = filter(None, (state.snapshot.docs[need] for need in needs))
    return list(CONVERSATIONS.readable(docs)), places[limit - 1] if len(places) > limit else None


def ids_after(prefix: str, after: str, state: State) -> list[str]:
    """The next ids with a prefix, of conversations that exist."""
    return [id for (id,) in state.query("existing_between", after, prefix + _LAST, IDS)]


def _places(
    state: State, flags: Sequence[int], prefix: str, before: Place, most: int
) -> list[Place]:
    def is_wanted(value: int) -> bool:
        return all(value & bits for bits in flags)

    ids = (prefix, prefix + _LAST)
    if prefix and len(rows := state.query("with_prefix", *ids, RARE_PREFIX)) < RARE_PREFIX:
        return [(at, id) for at, id, value in rows if is_wanted(value) and (at, id) < before]

    def newest(value: int) -> list[Place]:
        if prefix:
            return state.query("newest_with_prefix", value, *before, *ids, most)
        return state.query("newest", value, *before, most)

    values = [value for (value,) in state.query("flag_values") if is_wanted(value)]
    return [place for some in for_each(newest, values) for place in some]
