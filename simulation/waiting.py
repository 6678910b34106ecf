"""Audits questions, timers and jobs: each stays the same through restarts, and acts once."""

from typing import Any

from simulation.ledger import UNREAD, Conversation, Entry, Job, Lane, Ledger, Promise, Timer, Turn
from turnlane.core.machine.tables import BODIES, ENTRIES, QUESTIONS, Writes
from turnlane.core.types import Question, Update

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise
SOURCES = ("timer", "job")


class WaitingAudit:
    """One method for each type of update that matters, named after it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.check = ledger, ledger.check
        self._questions: dict[tuple[str, str], Question] = {}
        self._texts: dict[tuple[str, str], str] = {}
        self._log: list[Update] = []
        #: What the updates that are being followed must still bring about.
        self._owed: set[str] = set()
        self._nudges: list[Timer] = []

    def written(self, writes: Writes) -> None:
        """Updates carry no text, so the texts of questions and events are taken from the rows."""

        def rows(table: Any) -> list[Any]:
            return [*writes.inserts.get(table, ()), *writes.upserts.get(table, ())]

        for row in rows(QUESTIONS):
            chat, question = self.ledger.conversation(row.conversation), row.question
            first = self._questions.get((chat.id, question.id))
            is_open = any(question.id in lane.questions for lane in chat.lanes.values())
            self.check(first == question or not is_open, WAITS, "{} became {}", first, question)
            self._questions[chat.id, question.id] = question
        bodies = {body.id: body.text for body in rows(BODIES)}
        self._texts = {(e.conversation, e.id): bodies.get(e.body, "") for e in rows(ENTRIES)}

    def begin(self, updates: list[Update]) -> None:
        self._log, self._owed, self._nudges = updates, set(), []

    def end(self, chat: Conversation) -> None:
        self.check(not self._owed, WAITS, "no event came of {} in {}", self._owed, chat.id)
        left = [timer for timer in chat.timers.values() if timer.due or timer.is_unread]
        outlived = any(nudge is timer for nudge in self._nudges for timer in left)
        self.check(not outlived, WAITS, "a nudge in {} outlived a message", chat.id)

    def _logged(self, type: str, name: str | None = None) -> bool:
        return any(each.type == type and name in (None, each.name) for each in self._log)

    # Parking

    def may_go_on(self, turn: Turn) -> bool:
        """Whether a running turn may have been parked, and then woken."""
        inbox = turn.launched.get(turn.attempt)
        is_gone = inbox in self.ledger.troubled
        return is_gone and bool("answer" in turn.woken if self.ledger.holds else turn.woken)

    def turn_interrupted(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = chat.turns[str(update.turn)]
        should_park = update.cause == "restart" and turn.waits and not turn.woken
        self.check(not should_park, WAITS, "{} only waited, and a restart cut it", turn.id)
        turn.waits = set()

    turn_retrying = turn_failed = turn_interrupted

    def turn_started(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = chat.turns[str(update.turn)]
        turn.waits, turn.woken = set(), set()
        self.check(not (chat.job and chat.job.ended), WAITS, "the ended {} ran on", chat.id)
        left = lane.questions if turn.attempt == 1 else None
        self.check(not left, WAITS, "{} outlived their turn", left)

    def turn_completed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn = chat.turns[str(update.turn)]
        self.check(not lane.questions, WAITS, "{} outlived their turn", lane.questions)
        if chat.job:
            chat.job.reply = turn.replies.get(turn.attempt) or chat.job.reply

    def _begin_wait(self, chat: Conversation, update: Update, id: str) -> Turn:
        turn = chat.turns[str(update.turn)]
        turn.waits.add(id)
        turn.woken = set()
        return turn

    # Questions

    def question_asked(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if update.job:
            return
        turn = self._begin_wait(chat, update, id := str(update.question))
        text = known.text if (known := self._questions.get((chat.id, id))) else id
        again = text in turn.done or text in lane.questions.values()
        self.check(not again, WAITS, "{!r} was asked a second time, as {}", text, id)
        lane.questions[id] = text

    def question_closed(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if not update.job:
            self._end_question(chat, lane, update, "other")

    def question_answered(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if not update.job:
            asked = self.ledger.asked["answer", chat.root.id, str(update.question)]
            self.check(asked > 0, HELD, "nobody answered {}", update.question)
            chat.turns[str(update.turn)].done.add(self._end_question(chat, lane, update, "answer"))

    def _end_question(self, chat: Conversation, lane: Lane, update: Update, how: str) -> str:
        id, turn = str(update.question), chat.turns[str(update.turn)]
        self.check(id in lane.questions, ONCE, "{} had {} when closed", id, update.type)
        turn.waits.discard(id)
        turn.woken.add(how)
        return lane.questions.pop(id, id)

    # Timers

    def timer_set(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._drop_timer(chat, name := str(update.name))
        if turn := chat.turns.get(name.partition(" ")[2]):
            self.check(name not in turn.done, WAITS, "{} set {!r} again", turn.id, name)
            turn.done.add(name)
        chat.timers[name] = Timer(update.due)

    def timer_cancelled(self, chat: Conversation, lane: Lane, update: Update) -> None:
        name = str(update.name)
        asked = self.ledger.asked["unschedule", chat.id, name] > 0
        asked = asked or (name.startswith("nudge") and self._logged("message.queued"))
        self.check(asked, KEPT, "nobody cancelled {!r}", name)
        self._drop_timer(chat, name)

    def _drop_timer(self, chat: Conversation, name: str) -> None:
        old = chat.timers.pop(name, None)
        self.check(not (old and old.is_unread), WAITS, "a firing outlived the timer {!r}", name)

    def timer_fired(self, chat: Conversation, lane: Lane, update: Update) -> None:
        name, due = str(update.name), update.due
        timer, is_rule = chat.timers.get(name, Timer(None)), name.startswith("rule")
        is_next = timer.due and due and (due >= timer.due if is_rule else due == timer.due)
        self.check(is_next, WAITS, "{!r} fired for {}, and was due {}", name, due, timer.due)
        timer.due = due.replace(second=1) if due and is_rule else None
        if not timer.is_unread:
            self._owed.add(name)

    def message_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._nudges += [timer for name, timer in chat.timers.items() if name.startswith("nudge")]

    # Jobs

    def job_started(self, chat: Conversation, lane: Lane, update: Update) -> None:
        turn, name = chat.turns[str(update.turn)], str(update.name)
        self.check(name not in turn.done, WAITS, "{} started {!r} again", turn.id, name)
        turn.done.add(name)
        job = chat.jobs[str(update.job)] = Job(str(update.job), chat)
        job.may_be_quiet = job.may_be_cancelled = self.ledger.asked["stop", chat.id] > 0
        self.ledger.conversation(job.id).job = job

    def turn_joining(self, chat: Conversation, lane: Lane, update: Update) -> None:
        self._begin_wait(chat, update, str(update.job))

    def job_ended(self, chat: Conversation, lane: Lane, update: Update) -> None:
        job, own = chat.jobs[str(update.job)], self.ledger.conversation(str(update.job))
        self.check(job.outcome is None, WAITS, "{} reported twice", job.id)
        job.outcome = update.outcome
        self.check(job.outcome == (job.ended or "cancelled"), TRUE, "{} was misreported", job.id)
        asked = job.may_be_cancelled or chat.job or own.deletions
        self.check(job.outcome != "cancelled" or asked, KEPT, "nobody cancelled {}", job.id)
        self._owed.add(job.id)
        for turn in (each.turn for each in chat.lanes.values()):
            if turn and job.id in turn.waits:
                turn.waits.remove(job.id)
                turn.woken.add("other")

    # The events of both

    def new_event(self, chat: Conversation, update: Update) -> Entry:
        name, text = str(update.event), self._texts[chat.id, str(update.message)]
        entry = Entry(name, chat.id, str(update.lane), "event", text, self.ledger.age())
        entry.push = {"source": update.source, "wake": True}
        if chat.job and name == "task":
            self.check(not chat.job.has_begun, WAITS, "{} began twice", chat.id)
            chat.job.has_begun = True
            return entry
        self.check(name in self._owed, WAITS, "nothing gave rise to the event {}", name)
        self._owed.discard(name)
        if timer := chat.timers.get(name):
            timer.firing, expected = entry, f"timer {name}"
        else:
            (job := chat.jobs[name]).event = entry
            entry.push["wake"] = not (job.may_be_quiet or chat.job)
            is_erased = self.ledger.conversation(name).deletions
            expected = job.reply if job.reply and not is_erased else text
        self.check(text == expected, KEPT, "{!r} came as {!r}", expected, text)
        return entry

    def may_retract(self, chat: Conversation, entry: Entry) -> bool:
        if job := chat.jobs.get(entry.name):
            return job.is_joined
        return self._logged("timer.set", entry.name) or self._logged("timer.cancelled", entry.name)


def is_firing(entry: Entry) -> bool:
    return entry.push.get("source") == "timer" and entry.state in UNREAD
