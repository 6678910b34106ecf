"""Questions: a turn asks, and the answer or the deadline comes as a command of its own."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from turnlane.core import limits
from turnlane.core.delivery import outbox
from turnlane.core.errors import Forbidden, Invalid, NotFound, Stale
from turnlane.core.jobs import ids
from turnlane.core.machine.command import AttemptCommand, Command
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import QUESTIONS, TURNS, Need
from turnlane.core.reads import views
from turnlane.core.records import Lane, QuestionRow, TurnRow, Wait
from turnlane.core.turns import parking, waits
from turnlane.core.types import Audience, Question

_ID = re.compile(r"q([0-9]{1,17})\.[0-9]+\.[0-9]+")


def question_id(owner: Owner, call: int) -> str:
    return f"q{owner.turn}.{owner.attempt}.{call}{ids.suffix_of(owner.conversation)}"


def checked(text: str, options: Sequence[str] | None, data: Any, audience: Audience) -> Question:
    """A question with no id yet. Raises `Invalid` or `TooLarge`."""
    if not limits.check_text("question", text):
        raise Invalid("A question needs text.")
    if options is not None and not isinstance(options, list | tuple):
        raise Invalid("A question's options must be a list of strings.")
    if options and len(options) > limits.OPTIONS:
        raise Invalid(f"A question takes at most {limits.OPTIONS} options.")
    for option in options or ():
        limits.check_text("option", option, limits.LABEL_BYTES)
    limits.check_choice("audience", audience, Audience)
    encoded = limits.check_json(
        "question's data", data, limits.QUESTION_DATA_BYTES, limits.META_DEPTH
    )
    return Question(
        "", text, list(options) if options else None, msgspec.json.decode(encoded), audience
    )


def identity(name: str, question: Question) -> str:
    """What makes two questions the same one, apart from their occurrence."""
    parts: list[object] = [name, question.text, question.options]
    # Format 1 stored its answers under the first three alone.
    if question.data is not None or question.audience != "person":
        parts += [msgspec.json.encode(question.data, order="sorted"), question.audience]
    return limits.key_of(*parts)


class Ask(AttemptCommand[QuestionRow | None]):
    """Returns the turn's question `key` if it is settled. Otherwise the attempt waits for it."""

    key: str
    question: Question
    seconds: float | None
    fleeting: bool = False

    def size(self) -> int:
        return 3 * len(self.question.text)

    def needs(self) -> list[Need]:
        key = (self.conversation, self.owner.turn, self.key)
        return [*AttemptCommand.needs(self), (QUESTIONS, key)]

    def apply(self, state: State) -> QuestionRow | None:
        lane, live = self.running_lane(state)
        turn, row = state.turn(lane.turn), state.get(QUESTIONS, state.id, lane.turn, self.key)
        if row is None or (row.state == "closed" and row.question.id != self.question.id):
            self._open(state, lane, turn, row)
        elif row.state == "open":
            waits.begin(state, lane, Wait(self.key, live.attempt, row.question.id))
        else:
            return row
        return None

    def _open(self, state: State, lane: Lane, turn: TurnRow, closed: QuestionRow | None) -> None:
        due = None if self.seconds is None else state.now + self.seconds
        job = state.id if state.conversation.job else None
        question = replace(self.question, due=views.moment_if(due), job=job)
        turn.questions += closed is None
        position = closed.position if closed else turn.questions
        state.save(QuestionRow(state.id, turn.number, self.key, position, question))
        state.save(turn)
        waits.begin(state, lane, Wait(self.key, turn.attempt, question.id, due, self.fleeting))
        outbox.send_question(state, lane.address, lane.name, question, turn.reply_to, turn.trace)


class Answer(Command[None]):
    """An answer to the question with this id, and to no other."""

    question: str
    answer: str
    by: str | None = None
    is_operator: bool = True

    def size(self) -> int:
        return len(self.answer)

    def apply(self, state: State) -> None:
        state.must_exist()
        named = _ID.fullmatch(self.question.removesuffix(ids.suffix_of(state.id)))
        turn = state.get(TURNS, state.id, int(named[1])) if named else None
        if turn is None:
            raise NotFound(f"There is no question {self.question!r} here. Check the status.")
        lane = state.lane(turn.lane)
        wait = next((wait for wait in lane.waits if wait.question == self.question), None)
        if wait is None or (wait.due is not None and wait.due <= state.now):
            raise Stale(f"The question {self.question!r} is closed. Send a message instead.")
        self._check(state.one(QUESTIONS, state.id, turn.number, wait.key).question)
        row = waits.settle_question(state, lane, wait, "answered")
        row.answer, row.by, row.answered = self.answer, self.by, state.now
        parking.end_wait(state, lane, wait, by_person=True)

    def _check(self, question: Question) -> None:
        if question.audience == "operator" and not self.is_operator:
            raise Forbidden("Only an operator may answer this question. Wait for one to.")
        if question.options and self.answer not in question.options:
            options = ", ".join(map(repr, question.options))
            raise Invalid(f"The answer must be one of the options: {options}.")


def expire(state: State, lane: Lane) -> None:
    """Close the lane's questions whose time has run out."""
    overdue = [wait for wait in lane.waits if wait.due is not None and wait.due <= state.now]
    state.require([(QUESTIONS, (state.id, lane.turn, wait.key)) for wait in overdue])
    for wait in overdue:
        waits.settle_question(state, lane, wait, "expired")
        parking.end_wait(state, lane, wait, by_person=False)


def ask_anew(state: State, turn: TurnRow, keys: Sequence[str]) -> None:
    """These questions' `NoAnswer` has ended the attempt, so the next one must not get it again."""
    state.require([(QUESTIONS, (state.id, turn.number, key)) for key in keys])
    for key in keys:
        row = state.get(QUESTIONS, state.id, turn.number, key)
        if row and row.state == "expired":
            row.state = "closed"
            state.save(row)
