"""The reads: each answers one question about a conversation, and changes nothing."""

from turnlane.core.errors import Invalid, NotFound
from turnlane.core.machine.state import State, for_each, is_number, turn_number
from turnlane.core.machine.tables import (
    ALL,
    BLOBS,
    BODIES,
    COMPLETED_TURNS,
    ENTRIES,
    ITEMS_BACK,
    ITEMS_OF,
    OTHER_TURNS,
    TURNS,
    TURNS_BACK,
)
from turnlane.core.reads import views
from turnlane.core.records import Entry, ItemRow
from turnlane.core.types import (
    Attachment,
    Item,
    Message,
    Page,
    TurnInfo,
    TurnState,
)


def entry(state: State, id: str) -> Entry:
    """An entry by its id, or `NotFound`."""
    state.must_exist()
    found = state.get(ENTRIES, state.id, id)
    if found is None:
        raise NotFound(f"There is no message {id!r} in {state.id!r}. Check both ids.")
    return found


def message(state: State, id: str) -> Message:
    return views.messages(state, [entry(state, id)])[0]


def transcript(state: State, after: int | None, before: int | None, limit: int) -> Page[Item]:
    """Items after a position, or else before one; oldest first either way."""
    state.must_exist()
    scan, bound = (ITEMS_OF, after or 0) if before is None else (ITEMS_BACK, before)
    headers = state.scan(scan, (state.id,), bound, limit + 1)
    page = headers[:limit]
    items = views.items(state, page if before is None else page[::-1])
    return Page(items, page[-1].position if len(headers) > limit else None)


def history(state: State, own_turn: int, limit: int) -> list[Item]:
    """The newest items that a turn may see, oldest first."""
    conversation = state.conversation
    shown: list[ItemRow] = []
    bound, reach = ALL, limit + 8
    while len(shown) < limit and bound > conversation.reset_at_item + 1:
        headers = state.scan(ITEMS_BACK, (state.id,), bound, reach)
        if not headers:
            break
        state.require([(TURNS, (state.id, item.turn)) for item in headers if item.turn])
        shown += [item for item in headers if _is_shown(state, item, own_turn)]
        bound, reach = headers[-1].position, 4 * reach
    return views.items(state, shown[:limit][::-1])


def _is_shown(state: State, item: ItemRow, own_turn: int) -> bool:
    if item.position <= state.conversation.reset_at_item or item.turn == own_turn:
        return False
    if item.kind == "partial":
        # It is written when the next turn starts, which may be after a reset.
        return (item.turn or 0) > state.conversation.reset_at_turn
    return item.kind == "notice" or not (item.turn and state.turn(item.turn).hidden)


def turns(state: State, only: TurnState | None, after: str | None, limit: int) -> Page[TurnInfo]:
    state.must_exist()
    bound = ALL if after is None else turn_number(after)
    if not bound:
        raise Invalid(f"`after` must be a turn's id, such as 't7', not {after!r:.60}.")
    if only and only != "completed":
        found = state.scan(OTHER_TURNS, (state.id, only), bound, limit + 1)
    else:
        found = state.scan(COMPLETED_TURNS if only else TURNS_BACK, (state.id,), bound, limit + 1)
    page = for_each(lambda turn: views.turn_info(state, turn), found[:limit])
    return Page(page, page[-1].id if len(found) > limit else None)


def attachment(state: State, id: str) -> tuple[Attachment, bytes]:
    state.must_exist()
    body, _, number = id.removeprefix("a").partition("-")
    if is_number(body) and is_number(number):
        key = (int(body), min(int(number), 2**30))
        state.require([(BLOBS, key), (BODIES, key[:1])])
        blob = state.get(BLOBS, *key)
        if blob and blob.conversation == state.id:
            return views.attachments(state, state.one(BODIES, blob.body))[blob.number], blob.data
    raise NotFound(
        f"No attachment {id!r} is stored in {state.id!r}. One sent as a link has only its url."
    )
