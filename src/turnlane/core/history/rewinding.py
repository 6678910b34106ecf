"""Rewind: takes a turn and all that came later out of the history, and may send it again."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from turnlane.core import limits
from turnlane.core.content import Content
from turnlane.core.errors import Busy, Forbidden, Invalid, Stale
from turnlane.core.history import rewound, transcript
from turnlane.core.lanes import lines, moving
from turnlane.core.lanes.sending import Send
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State, turn_id
from turnlane.core.machine.tables import ACTIVE_LANES, ALL, ENTRIES, ITEMS, ITEMS_OF, RECEIPTS
from turnlane.core.reads import lookups, views
from turnlane.core.records import MAIN, Entry, File, MarkRewound, ReceiptRow, TurnRow
from turnlane.core.turns import starting
from turnlane.core.types import TURN_STATES

#: A caller who may use only some lanes goes back over at most this many items.
CONFINED_ITEMS = 2000


class Rewind(Command[str]):
    """Returns the turn's lane. With `again` its messages are sent anew, or `text` in their place.

    `lanes` are those that the caller may use, if that is not all of them.
    """

    turn: str
    again: bool
    text: Content | None
    id: str | None
    lanes: Collection[str] | None = None
    #: The one message that `text` replaces. Only those before it are sent again too.
    edited: str | None = None
    trace: str | None = None

    traits = Traits(exclusive=True)

    def size(self) -> int:
        return self.text.size if self.text else 0

    def apply(self, state: State) -> str:
        state.must_exist()
        turn, scope = lookups.turn(state, self.turn), f"/rewinds/{state.id}"
        if self.id and state.get(RECEIPTS, scope, self.id):
            return turn.lane
        _must_be_in_history(state, turn)
        since = _first_position(state, turn)
        if self.lanes is not None:
            _must_stay_within(state, since, self.lanes)
        _must_be_at_rest(state)
        sends = self._sends(state, turn) if self.again else []
        lane = state.lane(turn.lane)
        newer = lines.messages_beyond(state, lane, None, 1) if sends else []
        _rewind(state, turn, since)
        for send in sends:
            send.apply(state)
            if newer:
                moving.move(state, lane, state.one(ENTRIES, state.id, send.id), newer[0])
        if self.id:
            state.add(ReceiptRow(scope, self.id, state.now))
        return turn.lane

    def _sends(self, state: State, turn: TurnRow) -> list[Send]:
        messages = [e for e in starting.entries_of(state, turn) if e.kind == "message"]
        if not messages:
            raise Invalid(
                f"The turn {self.turn!r} read no message, so there is none to send again. "
                "Rewind it without `again` and `text`."
            )
        contents = [_content(state, message) for message in messages]
        if self.text is not None:
            at = next((n for n, message in enumerate(messages) if message.id == self.edited), None)
            replaced = contents if at is None else contents[at : at + 1]
            files = [file for each in replaced for file in each.files][: limits.ATTACHMENTS]
            contents[at or 0 :] = [replace(self.text, meta=replaced[0].meta, files=files)]
            if not contents[-1]:
                raise Invalid("A message needs text or an attachment. Leave `text` out.")
        return [
            Send(
                state.id,
                turn.lane,
                f"m{state.host.new_id():x}",
                replace(content, trace=self.trace),
                content.digest(),
                message.sender,
                address=message.address,
                is_new=True,
                is_again=True,
            )
            for message, content in zip(messages, contents, strict=False)
        ]


def _content(state: State, message: Entry) -> Content:
    """A message's content, which shares its attachments' bytes and names its first version."""
    body = views.body_of(state, message.body)
    meta = msgspec.json.decode(body.meta)
    if not isinstance(meta.get("again"), str):
        meta["again"] = message.id
    files: list[File] = [
        replace(file, shared=file.shared or (body.id, number))
        for number, file in enumerate(body.files)
    ]
    return Content(body.text, message.size, msgspec.Raw(limits.to_json(meta)), files=files)


def _must_be_in_history(state: State, turn: TurnRow) -> None:
    id = turn_id(turn.number)
    if state.conversation.job:
        raise Invalid("A job cannot be rewound. Cancel it, and have another started.")
    if turn.number <= state.conversation.reset_at_turn:
        raise Stale(f"The turn {id!r} began before a reset, which a rewind does not undo.")
    if turn.rewound:
        raise Stale(f"The turn {id!r} has already been rewound. Read the transcript again.")


def _first_position(state: State, turn: TurnRow) -> int:
    first = state.one(ENTRIES, state.id, turn.entries[0])
    ((position,),) = state.query("position_of_body", state.id, first.body)
    return int(position)


def _must_stay_within(state: State, since: int, lanes: Collection[str]) -> None:
    rows = state.scan(ITEMS_OF, (state.id,), since - 1, CONFINED_ITEMS + 1)
    if len(rows) > CONFINED_ITEMS:
        raise Forbidden(f"Only an operator may rewind more than {CONFINED_ITEMS:,} items.")
    turn = rows[0].turn or 0
    if any(row.lane not in lanes and rewound.is_words_since(row, turn) for row in rows):
        raise Forbidden("That would also undo what was said in a lane that is not yours.")


def _must_be_at_rest(state: State) -> None:
    states = state.conversation.states
    if "blocked" in states:
        raise Busy("A step may or may not have had its effect. Resolve it, and then rewind.")
    is_busy = not TURN_STATES.isdisjoint(states)
    if not is_busy and "waiting" in states:
        lanes = [state.lane(MAIN), *state.scan(ACTIVE_LANES, (state.id,), "", ALL)]
        is_busy = any(lane.has_turn_to_end for lane in lanes)
    if is_busy:
        raise Busy("A turn is running, or waits to go on. Stop it or let it end, and then rewind.")


def _rewind(state: State, turn: TurnRow, since: int) -> None:
    conversation = state.conversation
    hidden_from = state.one(ITEMS, state.id, since - 1).hidden_from if since > 1 else 0
    meta = msgspec.Raw(limits.to_json({"turn": turn_id(turn.number), "from": since}))
    item = transcript.append(state, "rewind", turn.lane, None, Content(meta=meta))
    conversation.rewound_at_turn = conversation.turns
    window = conversation.window
    if window and max(window.words, window.results, window.images) > since:
        conversation.window = None
    state.save_conversation()
    work = MarkRewound(turn.number, since, item.position, since - 1, hidden_from)
    if not rewound.mark_some(state, work):
        state.leave_pending(work)
