"""Turns records into what callers see."""

from datetime import UTC, datetime
from typing import Any, get_args

import msgspec
from msgspec.structs import asdict

from turnlane.core.history import bodies
from turnlane.core.history.payloads import INLINE_BYTES
from turnlane.core.lanes import forecast
from turnlane.core.machine.state import State, for_each, turn_id
from turnlane.core.machine.tables import (
    ALL,
    BLOBS,
    BODIES,
    CHUNKS,
    CHUNKS_OF,
    LANES,
    LAST_QUESTIONS,
    OPEN_JOBS,
    QUESTIONS,
    TIMERS_OF,
    TURNS,
    Need,
)
from turnlane.core.records import (
    EMPTY,
    Blob,
    Body,
    Conversation,
    Entry,
    ItemRow,
    JobRow,
    Lane,
    TakenOver,
    TimerRow,
    TurnRow,
    UpdateRow,
)
from turnlane.core.types import (
    AskedQuestion,
    Attachment,
    EntryState,
    Item,
    Job,
    LaneState,
    Message,
    Question,
    Summary,
    Takeover,
    Timer,
    TurnInfo,
    Update,
)

_LANE_STATES: tuple[LaneState, ...] = get_args(LaneState)
#: A turn lists this many of its questions, the newest.
LISTED_QUESTIONS = 100


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def moment_if(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)


def _meta(body: Body) -> dict[str, Any]:
    return {} if body.meta is EMPTY else msgspec.json.decode(body.meta)


def body_of(state: State, id: int) -> Body:
    """A body, which is an empty one once it has been pruned."""
    return state.get(BODIES, id) or Body(id)


def attachments(state: State, body: Body) -> list[Attachment]:
    found = []
    for number, file in enumerate(body.files):
        id = "a{}-{}".format(*file.shared or (body.id, number))
        found.append(Attachment(id, file.media_type, file.name, file.size, file.url or ""))
        state.host.link(state.id, found[-1])
    return found


def entry_state(entry: Entry, turn: TurnRow | None) -> EntryState:
    if turn is None and not entry.post:
        return entry.left or ("held" if entry.line == "held" else "queued")
    if turn is None or turn.state == "completed" or turn.post:
        return "answered"
    return "read" if turn.state == "running" or turn.again else "unanswered"


def message_needs(entry: Entry) -> list[Need]:
    needs: list[Need] = [(BODIES, (entry.body,))]
    if entry.turn:
        needs.append((TURNS, (entry.conversation, entry.turn)))
    elif entry.line:
        needs.append((LANES, (entry.conversation, entry.lane)))
    return needs


def message(state: State, entry: Entry) -> Message:
    body = body_of(state, entry.body)
    turn = state.turn(entry.turn) if entry.turn else None
    reply = (turn.reply or turn.post) if turn else entry.post
    waiting_for, due = forecast.entry_wait(state, entry)
    if turn and turn.again and (retry := state.lane(turn.lane).retry):
        waiting_for, due = "retry", retry.at
    if turn and state.is_set_aside and entry_state(entry, turn) == "read":
        waiting_for, due = "store", None
    return Message(
        entry.id,
        entry.conversation,
        entry.lane,
        entry.kind,
        body.text,
        entry.sender,
        entry.source,
        attachments(state, body) if body.files else [],
        _meta(body),
        entry.mode,
        moment(entry.created),
        False,
        entry_state(entry, turn),
        waiting_for,
        moment_if(due),
        turn_id(turn.number) if turn else None,
        body_of(state, reply).text if reply else None,
        entry.waited if turn or entry.post else None,
    )


def load_messages(state: State, entries: list[Entry]) -> None:
    needs = [need for entry in entries for need in message_needs(entry)]
    state.require(needs, sum([entry.size for entry in entries]))


def messages(state: State, entries: list[Entry]) -> list[Message]:
    load_messages(state, entries)
    return [message(state, entry) for entry in entries]


def partial(state: State, turn: TurnRow, attempt: int | None = None) -> str:
    """What an attempt has streamed: by default the turn's latest."""
    attempt = turn.attempt if attempt is None else attempt
    if not attempt or turn.streamed[0] != attempt:
        return ""
    chunks = state.scan(CHUNKS_OF, (state.id, turn.number, attempt), -1, ALL)
    if state.revision:
        chunks = [c for c in state.known(CHUNKS) if (c.turn, c.attempt) == (turn.number, attempt)]
    return "".join(chunk.text for chunk in sorted(chunks, key=lambda chunk: chunk.start))


def turn_info(state: State, turn: TurnRow) -> TurnInfo:
    retry = state.lane(turn.lane).retry if turn.again else None
    return TurnInfo(
        turn_id(turn.number),
        turn.lane,
        turn.state,
        turn.cause,
        turn.attempt,
        moment(turn.started),
        moment_if(turn.ended),
        partial(state, turn),
        turn.error,
        moment(retry.at) if retry else None,
        _asked(state, turn) if turn.questions else [],
        turn.usage,
        turn.is_cut_by_retry_later,
    )


def _asked(state: State, turn: TurnRow) -> list[AskedQuestion]:
    most = min(turn.questions, LISTED_QUESTIONS)
    return [
        AskedQuestion(
            **asdict(row.question), answer=row.answer, by=row.by, answered=moment_if(row.answered)
        )
        for row in reversed(state.scan(LAST_QUESTIONS, (state.id, turn.number), ALL, most))
    ]


def open_questions(state: State, lane: Lane) -> list[Question]:
    """Those of the lane's own turn."""
    keys = [wait.key for wait in lane.waits if wait.question]
    return for_each(lambda key: state.one(QUESTIONS, state.id, lane.turn, key).question, keys)


def open_jobs(state: State) -> list[JobRow]:
    """In the order of the turns that started them."""
    if not state.conversation.open_jobs:
        return []
    jobs = [job for job in state.scan_all(OPEN_JOBS, state.conversation.open_jobs) if job.open]
    return sorted(jobs, key=lambda job: (job.turn, job.name))


def job(row: JobRow) -> Job:
    return Job(row.id, row.name, "cancelling" if row.cancelling else row.state, row.lane)


def timer(row: TimerRow, due: float) -> Timer:
    return Timer(row.name, row.text, row.lane, moment(due), row.cron, row.timezone)


def timers(state: State) -> list[Timer]:
    """Those that will fire, the soonest first."""
    rows = state.scan_all(TIMERS_OF, state.conversation.timers)
    shown = [timer(row, row.due) for row in rows if row.due is not None]
    return sorted(shown, key=lambda each: each.due)


def items(state: State, headers: list[ItemRow], data_from: int = 0) -> list[Item]:
    """Those before the position `data_from` come without their `data`."""
    needs: list[Need] = [(TURNS, (state.id, item.turn)) for item in headers if item.turn]
    needs += [(BODIES, (item.body,)) for item in headers]
    for item in headers:
        if item.position >= data_from and item.sizes and item.sizes[1] > INLINE_BYTES:
            needs.append((BLOBS, (item.body, Blob.DATA)))
    state.require(needs)
    return [_item(state, item, item.position >= data_from) for item in headers]


def _item(state: State, item: ItemRow, with_data: bool) -> Item:
    body = body_of(state, item.body)
    return Item(
        item.position,
        item.kind,
        item.id,
        item.lane,
        turn_id(item.turn) if item.turn else None,
        state.turn(item.turn).state if item.turn else None,
        body.text,
        item.sender,
        item.source,
        attachments(state, body),
        _meta(body),
        msgspec.json.decode(bodies.data_of(state, body)) if with_data else None,
        moment(item.created),
        item.rewound,
    )


def summary(conversation: Conversation) -> Summary:
    states = [name for name in _LANE_STATES if name in conversation.states]
    unread = conversation.unread
    return Summary(
        conversation.id,
        moment(conversation.updated),
        states[0] if conversation.closed is None else "deleted",
        states if conversation.closed is None else [],
        unread.get("queued", 0),
        unread.get("held", 0),
        unread.get("events", 0),
        unread.get("feedback", 0),
        conversation.seq,
        conversation.job.parent if conversation.job else None,
        conversation.attention,
    )


def takeover(taken: TakenOver | None) -> Takeover | None:
    if taken is None:
        return None
    return Takeover(taken.by, taken.reason, moment(taken.since), moment_if(taken.until))


def numbered(log: UpdateRow) -> list[Update]:
    """A log row's updates, with the fields that the row stores only once."""
    at = moment(log.closed)
    for seq, update in enumerate(log.updates, log.seq - len(log.updates) + 1):
        update.seq, update.conversation, update.at = seq, log.conversation, at
    return log.updates
