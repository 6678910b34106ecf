"""Follows each committed update, and refuses any that no caller asked for or no rule allows."""

from typing import Any

from simulation.head_start import HeadStartAudit
from simulation.history import HistoryAudit
from simulation.ledger import UNREAD, Conversation, Entry, Lane, Ledger, Promise, Turn
from simulation.people import PeopleAudit
from simulation.waiting import SOURCES, WaitingAudit, is_firing
from simulation.weather import RETENTION_S
from turnlane import RetryLater
from turnlane.core.types import Update

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise
AFTER_DELETE = ("lane.freed", "turn.ending")


class Audit:
    """One method for each type of update that matters, named after it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.check = ledger.check
        self.waiting = WaitingAudit(ledger)
        self.head_start = HeadStartAudit(ledger)
        others = (self.waiting, self.head_start, HistoryAudit(ledger), PeopleAudit(ledger))
        self._followers = (self, *others)

    def committed(self, log: Any) -> None:
        chat = self.ledger.conversation(log.conversation)
        first = log.seq - len(log.updates) + 1
        forgotten = (first == 1 and not chat.exists) or (
            chat.damaged and log.updates[-1].type == "conversation.deleted"
        )
        self.check(first == chat.seq + 1 or forgotten, KEPT, "{} jumps to seq {}", chat.id, first)
        chat.seq, chat.exists = log.seq, chat.exists or log.updates[0].type not in AFTER_DELETE
        self.waiting.begin(log.updates)
        for seq, update in enumerate(log.updates, first):
            chat.log[seq] = update.type
            if self.ledger.trace:
                fields = {n: v for n in update.__struct_fields__[4:] if (v := getattr(update, n))}
                self.ledger.trace(f"    {chat.id} #{seq} {update.type} {fields}")
            self.head_start.follow(chat, update)
            for follower in self._followers:
                if follow := getattr(follower, update.type.replace(".", "_"), None):
                    follow(chat, chat.lane(update.lane or "main"), update)
        self.waiting.end(chat)

    def saved(self, conversation: Any) -> None:
        """Bulk work goes on after its caller has gone, and is still what they asked for."""
        chat = self.ledger.conversation(conversation.id)
        chat.carried = {*(chat.carried or ()), *(+self.ledger.asked)} if conversation.bulk else None
        if chat.job and conversation.job:
            chat.job.ended = conversation.job.outcome

    def _asked(self, *request: str) -> bool:
        return self.ledger.asked[request] > 0

    def _resumed_from_above(self, chat: Conversation) -> bool:
        return any(self._asked("resume jobs", above.id) for above in chat.lineage[1:])

    def _admit(self, chat: Conversation, lane: Lane, entry: Entry, update: Update) -> None:
        expired = self.ledger.age() - entry.born >= RETENTION_S
        self.check(entry.state == "unknown" or expired, ONCE, "{} was admitted twice", entry.name)
        if entry.state != "unknown":
            # Its id has been forgotten, so this is a new entry with the old one's text.
            old, name = entry, entry.name
            entry = Entry(name, chat.id, old.lane, old.kind, name, self.ledger.age(), push=old.push)
            self.ledger.entries[name] = entry
        entry.id, entry.lane, entry.state = str(update.message), str(update.lane), "queued"
        chat.entries[entry.id] = lane.unread[entry.id] = entry

    def _change(self, chat: Conversation, update: Update, state: str) -> Entry:
        entry = chat.entries[str(update.message)]
        promise = FIXED if state != "read" or entry.state != "read" else ONCE
        what = "{} was {} and then had {}"
        self.check(entry.state in UNREAD, promise, what, entry.name, entry.state, update.type)
        entry.state, entry.version = state, entry.version + 1
        if state not in UNREAD:
            chat.lane(entry.lane).unread.pop(entry.id, None)
        return entry

    def message_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if (id := str(update.message)) not in self.ledger.entries:
            self.check(chat.again, ONCE, "nobody sent {}", id)
            text, born = chat.again.pop(0) if chat.again else "", self.ledger.age()
            self.ledger.entries[id] = Entry(id, chat.id, "", "message", text, born, is_again=True)
        self._admit(chat, lane, self.ledger.entries[id], update)

    def message_edited(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = chat.entries[str(update.message)]
        self.check(entry.state in UNREAD, FIXED, "{} was edited when {}", entry.name, entry.state)
        text = self.ledger.edits.get(entry.name)
        self.check(text, FIXED, "nobody asked to edit {}", entry.name)
        entry.text = text or entry.text

    def message_held(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._change(chat, update, "held").owed_hold = False

    def message_released(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self._change(chat, update, "queued")
        release = ("release", chat.id, entry.lane)
        asked = self._asked(*release) or release in (chat.carried or ())
        asked = asked or self._asked("send_now", entry.name)
        self.check(asked, HELD, "nobody released {}", entry.name)

    def message_withdrawn(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self._change(chat, update, "withdrawn")
        asked = self._asked("withdraw", entry.name) or self._asked("discard", chat.id)
        asked = asked or ("discard", chat.id) in (chat.carried or ())
        self.check(asked, KEPT, "nobody withdrew {}", entry.name)

    def message_read(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = chat.entries[str(update.message)]
        if update.turn is None:
            self.check(chat.posting and chat.posting[1], KEPT, "no post has read {}", entry.name)
            self._change(chat, update, "read")
            self._append(chat, update, entry.text)
            return
        held = entry.state == "held" or entry.owed_hold
        self.check(not held, HELD, "{} should have stayed held, and was read", entry.name)
        passes = not lane.paused or is_firing(entry)
        self.check(passes, HELD, "{} was read in a paused lane", entry.name)
        self._change(chat, update, "read")
        turn = entry.turn = chat.turns[str(update.turn)]
        fresh = turn.state == "running" and turn.attempt == turn.first_attempt
        self.check(fresh, FIXED, "{} joined {} after its first attempt", entry.name, turn.id)
        turn.entries.append(entry)
        entry.position = update.position or 0
        self._append(chat, update, entry.text)

    event_read = feedback_read = message_read

    def _append(self, chat: Conversation, update: Update, text: str) -> None:
        position = update.position or 0
        self.check(position not in chat.transcript, FIXED, "position {} was reused", position)
        chat.transcript[position] = text

    def event_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if update.source in SOURCES:
            self._admit(chat, lane, self.waiting.new_event(chat, update), update)
        else:
            self._admit(chat, lane, self.ledger.entries[str(update.event)], update)

    def event_replaced(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self._change(chat, update, "replaced")
        asked = self._asked("push", entry.push.get("key") or "no key")
        asked = self.waiting.may_retract(chat, entry) if update.source in SOURCES else asked
        self.check(asked, KEPT, "nobody replaced or retracted {}", entry.name)

    event_retracted = event_replaced

    def event_rendered(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self._change(chat, update, "queued")
        self.check(entry.version == 1, ONCE, "{} was rendered twice", entry.name)
        entry.text = f"{entry.name} rendered" if update.outcome == "result" else entry.text

    def event_dropped(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self._change(chat, update, "replaced")
        self.check(entry.renders, KEPT, "{} was dropped without a render", entry.name)

    def feedback_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        entry = self.ledger.new_entry("feedback", chat.id, str(update.lane))
        assert lane.turn
        entry.text = f"feedback from {lane.turn.id}.{lane.turn.attempt}"
        self._admit(chat, lane, entry, update)

    def turn_started(self, chat: Conversation, lane: Lane, update: Update) -> None:
        id, last = str(update.turn), lane.turn
        if last and lane.live and last.id == id and self.waiting.may_go_on(last):
            last.state = "again"
        elif last and lane.live and last.id == id and last.is_overtaken:
            self.head_start.run_again(last)
        self.check(not lane.live, ONCE, "{} started beside another attempt in its lane", id)
        entries = lane.unread.values() if update.attempt == 1 or not last else last.entries
        for_timer = not self.ledger.holds and any(e.push.get("source") == "timer" for e in entries)
        self.check(for_timer or not lane.paused, HELD, "{} started in a paused lane", id)
        if update.attempt == 1:
            self.check(id not in chat.turns, ONCE, "{} started twice", id)
            self.check(not last or last.state != "again", KEPT, "{} passed a pending attempt", id)
            lane.turn = chat.turns[id] = Turn(id, chat.id, str(update.lane))
        else:
            due = last and last.id == id and last.state == "again"
            self.check(due, HELD if self.ledger.holds else ONCE, "{} ran again unasked", id)
        turn, lane.haunted = chat.turns[id], False
        turn.state, turn.attempt, turn.is_overtaken = "running", turn.attempt + 1, False
        self.check(turn.attempt == update.attempt, TRUE, "{} miscounts its attempts", id)

    def _cut(self, chat: Conversation, update: Update) -> Turn:
        """A healthy attempt is never taken for a broken one."""
        turn = chat.turns[str(update.turn)]
        if turn.state == "running" and (inbox := turn.launched.get(turn.attempt)):
            causes = {
                "error": turn.attempt in turn.errors,
                "restart": inbox in self.ledger.troubled,
            }
            true = causes.get(str(update.cause), True)
            self.check(true, TRUE, "{} was healthy, and was cut by {}", turn.id, update.cause)
        return turn

    def turn_retrying(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = self._cut(chat, update)
        allowed = not self.ledger.holds or turn.errors.get(turn.attempt) is RetryLater
        self.check(allowed, HELD, "{} is retried under hold", turn.id)
        turn.state = "again"

    def turn_resumed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = chat.turns[str(update.turn)]
        asked = self._asked("resume", chat.id, turn.lane) or self._resumed_from_above(chat)
        self.check(asked, HELD, "nobody resumed {}", turn.id)
        self.check(turn.state == "interrupted", ONCE, "{} was resumed when {}", turn.id, turn.state)
        self.check(not turn.is_rewound, FIXED, "{} was resumed after its rewind", turn.id)
        turn.state = "again"

    def turn_interrupted(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._cut(chat, update).state = "interrupted"
        if self.ledger.holds and update.cause in ("error", "timeout", "restart"):
            for entry in lane.messages("queued"):
                entry.owed_hold = True

    def turn_failed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._cut(chat, update).state = "failed"

    def turn_completed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = chat.turns[str(update.turn)]
        self.check(turn.state == "running", ONCE, "{} completed when {}", turn.id, turn.state)
        returned = turn.attempt in turn.replies
        self.check(returned, TRUE, "{} completed, but its live attempt has not returned", turn.id)
        turn.state = "completed"
        if reply := turn.replies.get(turn.attempt):
            self._append(chat, update, reply)
            turn.replied_at = update.position or 0
        if reply and not chat.job:
            row = next(reversed(chat.outbox), None)
            self.check(row and not chat.outbox[row], KEPT, "{} has no outbox row", turn.id)
            chat.outbox[row or ""] = reply

    def outbox_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self.check(not chat.job, WAITS, "the job {} wrote to the outside", chat.id)
        chat.outbox[str(update.outgoing)] = None

    def outbox_delivered(self, chat: Conversation, lane: Lane, update: Update) -> None:
        id = str(update.outgoing)
        self.check(id == next(iter(chat.outbox), None), ONCE, "{} went out of its order", id)
        reply, sent = chat.outbox.pop(id, None), self.ledger.outgoing.get(id)
        self.check(id in self.ledger.accepted, KEPT, "no receiver accepted or refused {}", id)
        self.check(reply in (None, sent), KEPT, "{!r} went out as {!r}", reply, sent)

    outbox_failed = outbox_delivered

    def outbox_dropped(self, chat: Conversation, lane: Lane, update: Update) -> None:
        reply = chat.outbox.pop(str(update.outgoing), None)
        self.check(
            reply is None or self._asked("drop", str(update.outgoing)),
            KEPT,
            "the reply {!r} was dropped",
            reply,
        )

    def step_resolved(self, chat: Conversation, lane: Lane, update: Update) -> None:
        asked = self._asked("resolve", chat.id, str(update.step), str(update.outcome))
        self.check(asked, ONCE, "nobody resolved {} as {}", update.step, update.outcome)
        step = chat.turns[str(update.turn)].steps.get(str(update.name))
        if step:
            step.may_run = update.outcome == "not_done"
            step.results.append("by hand")

    def lane_paused(self, chat: Conversation, lane: Lane, update: Update) -> None:
        lane.paused = True

    def lane_unpaused(self, chat: Conversation, lane: Lane, update: Update) -> None:
        asked = self._asked("unpause", chat.id, str(update.lane)) or self._resumed_from_above(chat)
        self.check(asked, HELD, "no person ended the pause of {} {}", chat.id, update.lane)
        lane.paused = False

    def lane_freed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        lane.haunted = False

    def conversation_deleted(self, chat: Conversation, lane: Lane, update: Update) -> None:
        asked = self._asked("delete", chat.id) or (chat.job and chat.job.is_orphan)
        self.check(asked, KEPT, "nobody deleted {}", chat.id)
        for entry in chat.entries.values():
            entry.state, entry.version = "deleted", entry.version + 1
        for turn in chat.turns.values():
            turn.deleted = True
        chat.exists, chat.deletions = False, chat.deletions + 1
        chat.lanes = {
            name: Lane(haunted=old.live or old.haunted) for name, old in chat.lanes.items()
        }
        chat.entries, chat.turns, chat.transcript, chat.outbox = {}, {}, {}, {}
        chat.timers, chat.jobs, chat.summaries, chat.rewinds = {}, {}, [], []
