"""The reads: each answers one question about a conversation, and changes nothing."""

from turnlane.core.errors import Invalid, NotFound
from turnlane.core.machine.command import owner_of
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State, for_each, is_number, turn_number
from turnlane.core.machine.tables import (
    ALL,
    BLOBS,
    BODIES,
    COMPLETED_TURNS,
    ENTRIES,
    ITEMS_BACK,
    ITEMS_OF,
    LIVE_LANES,
    OTHER_TURNS,
    TURNS,
    TURNS_BACK,
)
from turnlane.core.reads import views
from turnlane.core.records import Entry, TurnRow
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


def turn(state: State, id: str) -> TurnRow:
    """A turn by its id, or `NotFound`."""
    found = state.get(TURNS, state.id, turn_number(id))
    if found is None:
        raise NotFound(f"There is no turn {id!r} in {state.id!r}. Check its status.")
    return found


def turns(state: State, only: TurnState | None, after: str | None, limit: int) -> Page[TurnInfo]:
    state.must_exist()
    bound = ALL if after is None else turn_number(after)
    if not bound:
        raise Invalid(f"`after` must be a turn's id, such as 't7', not {after!r:.60}.")
    if only and only != "completed":
        found = state.scan(OTHER_TURNS, (state.id, only), bound, limit + 1)
    else:
        found = state.scan(COMPLETED_TURNS if only else TURNS_BACK, (state.id,), bound, limit + 1)
    page = for_each(lambda row: views.turn_info(state, row), found[:limit])
    return Page(page, page[-1].id if len(found) > limit else None)


def ending_attempts(state: State) -> list[Owner]:
    """The attempts that have been told to end, and have not yet exited."""
    lanes = state.scan(LIVE_LANES, (state.id,), "", ALL)
    return [owner_of(lane) for lane in lanes if lane.live and lane.live.ending]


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
