"""Compares what the inbox shows with the ledger."""

from simulation.ledger import Conversation, Entry, Lane, Ledger, Promise
from simulation.people import check_attention
from simulation.waiting import is_firing
from turnlane.core.types import Item, LaneStatus, Message, Status, Summary

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise

_ENTRY_STATE = {"running": "read", "again": "read", "completed": "answered"}


def check_status(ledger: Ledger, status: Status) -> None:
    """A status that has been overtaken on its way back says nothing about the present."""
    chat = ledger.conversation(status.id)
    if status.seq == chat.seq and not (chat.damaged or chat.carried is not None):
        pending = status.outbox.pending
        ledger.check(pending == len(chat.outbox), TRUE, "{} miscounts its outbox", chat.id)
        timers = {name for name, timer in chat.timers.items() if timer.due}
        jobs = {id for id, job in chat.jobs.items() if not job.outcome}
        listed = {timer.name for timer in status.timers}, {job.id for job in status.jobs}
        ledger.check(listed == (timers, jobs), WAITS, "{} lists {}", chat.id, listed)
        check_attention(ledger, chat, status)
        for name, lane in chat.lanes.items():
            if shown := status.lanes.get(name):
                _check_lane(ledger, chat, f"{chat.id} {name}", lane, shown)
            else:
                ledger.check(not lane.unread, KEPT, "{} does not show {}", chat.id, name)


def _check_lane(
    ledger: Ledger, chat: Conversation, name: str, lane: Lane, shown: LaneStatus
) -> None:
    check, what = ledger.check, "{} shows {} {}, and has {}"
    entries = {id: entry.state for id, entry in lane.unread.items()}
    listed = {entry.id: entry.state for entry in shown.queue}
    check(listed == entries or len(entries) > 100, KEPT, what, name, "the queue", listed, entries)
    counts = (shown.queued, shown.held, shown.queued + shown.held + shown.events + shown.feedback)
    counted = (len(lane.messages("queued")), len(lane.messages("held")), len(entries))
    check(counts == counted, TRUE, what, name, "the counts", counts, counted)
    check(shown.paused == lane.paused, TRUE, what, name, "paused", shown.paused, lane.paused)
    for entry in shown.queue:
        check(entry.waiting_for, MOVING, "{} does not say what it waits for", entry.id)
    turn = lane.turn.state if lane.turn else None
    has_ended = (chat.job and chat.job.ended) or (
        lane.turn and (lane.turn.is_rewound or lane.turn.is_closed)
    )
    asked = {
        question.id: question.text
        for question in shown.questions
        if question.job in (None, chat.id)
    }
    check(asked == lane.questions, WAITS, what, name, "the questions", asked, lane.questions)
    fires = not ledger.holds and any(map(is_firing, lane.unread.values()))
    if lane.turn and lane.live:
        fitting = ["running", "asking"] if lane.questions else ["running"]
        fitting += ["joining"] if lane.turn.waits - lane.questions.keys() else []
        fitting += ["waiting"] if lane.turn.may_be_parked else []
    elif shown.uncertain:
        fitting = ["blocked"]
        check(
            not shown.queued or chat.is_taken,
            HELD,
            "{} is blocked with messages that are not held",
            name,
        )
    elif not chat.is_taken and (turn == "again" or (shown.queued and not lane.paused) or fires):
        fitting = ["waiting"]
    else:
        fitting = ["interrupted" if turn == "interrupted" and not has_ended else "idle"]
        fitting += ["idle"] if lane.turn and lane.turn.may_be_closed else []
        fitting += ["waiting"] if (shown.events or shown.feedback) and not lane.paused else []
    fitting += ["running"] if lane.haunted else []
    check(shown.state in fitting, TRUE, what, name, "the state", shown.state, fitting)


def check_summary(ledger: Ledger, summary: Summary) -> None:
    chat = ledger.conversation(summary.id)
    if summary.seq != chat.seq or (chat.damaged and chat.deletions):
        return
    lanes = chat.lanes.values()
    counted = tuple(
        sum(len(lane.messages(state)) for lane in lanes) for state in ("queued", "held")
    )
    ledger.check((summary.queued, summary.held) == counted, TRUE, "{} is miscounted", summary)
    busy = summary.state in ("running", "asking", "joining")
    unsure = any(
        lane.haunted or (lane.turn and lane.live and lane.turn.may_be_parked) for lane in lanes
    )
    ledger.check(busy == any(lane.live for lane in lanes) or unsure, TRUE, "{} is untrue", summary)


def check_message(ledger: Ledger, entry: Entry, shown: Message) -> None:
    """For a message read while nothing happened in its conversation."""
    turn = entry.turn
    state = _ENTRY_STATE.get(turn.state, "unanswered") if turn else entry.state
    if (state == "read" and not turn) or (
        turn and turn.may_be_closed and shown.state == "answered"
    ):
        is_posted = shown.state == "answered" and (shown.reply or "").startswith("post")
        return ledger.check(is_posted, TRUE, "{} was answered by a post: {}", entry.name, shown)
    ledger.check(shown.state == state, TRUE, "{} is {}, not {}", entry.name, state, shown.state)
    if state != "withdrawn":
        promise = FIXED if turn else KEPT
        ledger.check(shown.text == entry.text, promise, "{!r} became {!r}", entry.text, shown.text)
    reply = turn.replies.get(turn.attempt) if turn and state == "answered" else None
    return ledger.check(
        shown.reply == reply, KEPT, "the reply {!r} became {!r}", reply, shown.reply
    )


def check_items(ledger: Ledger, chat: Conversation, items: list[Item]) -> None:
    """For part of a transcript, or of a history, with no Delete since it was asked for."""
    for item in items:
        if item.kind in ("partial", "notice", "reset", "summary", "rewind"):
            chat.transcript.setdefault(item.position, item.text)
        known = chat.transcript.get(item.position)
        what = "position {} of {} holds {!r}, and should hold {!r}"
        ledger.check(item.text == known, FIXED, what, item.position, chat.id, item.text, known)
