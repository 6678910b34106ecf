"""Follows takeovers, posts and dismissals, and says what needs a person."""

from simulation.ledger import Conversation, Lane, Ledger, Promise
from turnlane.core.types import Status, Update

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise


class PeopleAudit:
    """One method for each type of update that matters, named after it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.check = ledger, ledger.check

    def conversation_taken_over(self, chat: Conversation, lane: Lane, update: Update) -> None:
        asked = self.ledger.asked["take_over", chat.id] > 0
        escalated = any(turn.has_escalated for turn in chat.turns.values())
        self.check(escalated if update.cause else asked, HELD, "nobody took {} over", chat.id)
        chat.is_taken, chat.taken_until = True, update.due
        for job in chat.jobs.values():
            job.may_be_quiet = job.may_be_cancelled = True

    def conversation_handed_back(self, chat: Conversation, lane: Lane, update: Update) -> None:
        has_run_out = chat.taken_until is not None and update.cause == "timeout"
        asked = self.ledger.asked["hand_back", chat.id] > 0
        self.check(chat.is_taken and (asked or has_run_out), HELD, "nobody handed {} back", chat.id)
        chat.is_taken = False

    def turn_started(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self.check(not chat.is_taken, HELD, "{} started during a takeover", update.turn)
        chat.turns[str(update.turn)].may_be_closed = False

    def turn_completed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self.check(not chat.is_taken, HELD, "{} replied during a takeover", update.turn)

    def turn_failed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        lane.failed = chat.turns[str(update.turn)]

    def turn_dismissed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self.check(self.ledger.asked["dismiss", chat.id], KEPT, "nobody dismissed {}", update.turn)
        chat.turns[str(update.turn)].is_closed, lane.failed = True, None

    def post_added(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if chat.repeating and self.ledger.age() >= chat.repeating[1]:
            chat.posting, chat.repeating = chat.repeating[0], None
        text, through = chat.posting or ("", None)
        self.check(chat.posting, ONCE, "{} has a post that nobody wrote, or has it twice", chat.id)
        chat.transcript[update.position or 0], chat.posting = text, None
        for entry in lane.unread.values() if through else ():
            self.check(entry is not through, KEPT, "{} was left unread by its post", entry.name)
        if through and (turn := lane.turn) and turn.state in ("interrupted", "failed"):
            turn.may_be_closed = True

    def outbox_failed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        chat.undelivered.add(str(update.outgoing))

    outbox_stuck = outbox_failed

    def outbox_delivered(self, chat: Conversation, lane: Lane, update: Update) -> None:
        chat.undelivered.discard(str(update.outgoing))

    outbox_queued = outbox_dropped = outbox_delivered

    def conversation_deleted(self, chat: Conversation, lane: Lane, update: Update) -> None:
        chat.is_taken, chat.undelivered = False, set()


def check_attention(ledger: Ledger, chat: Conversation, status: Status) -> None:
    """For a status that nothing has overtaken."""
    lanes, jobs = status.lanes.values(), {job.state for job in status.jobs}
    states = {lane.state for lane in lanes} | jobs
    expected = {
        "blocked": "blocked" in states,
        "interrupted": "interrupted" in states,
        "failed": any(each.failed and not each.failed.is_rewound for each in chat.lanes.values()),
        "operator": chat.is_taken,
        "undelivered": bool(chat.undelivered),
    }
    shown = {reason: reason in status.attention for reason in expected}
    ledger.check(shown == expected, TRUE, "{} needs {}, not {}", chat.id, expected, shown)
