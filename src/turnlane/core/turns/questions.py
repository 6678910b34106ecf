"""Questions: an attempt asks the person, and the answer comes as a command of its own."""

import re

import msgspec

from turnlane.core.delivery import outbox
from turnlane.core.errors import Invalid, NotFound, Stale
from turnlane.core.history import payloads
from turnlane.core.limits import to_json
from turnlane.core.machine.command import AttemptCommand, Command, owner_of
from turnlane.core.machine.effects import Answered
from turnlane.core.machine.state import State, turn_id
from turnlane.core.machine.tables import STEPS, TURNS
from turnlane.core.records import Asking, Lane, Live, Step
from turnlane.core.types import Question, Update

_ID = re.compile(r"q([0-9]{1,17})\.[0-9]+\.[0-9]+")


def question_id(turn: int, attempt: int, call: int) -> str:
    return f"q{turn}.{attempt}.{call}"


def stored_answer(state: State, turn: int, key: str) -> str | None:
    row = state.get(STEPS, state.id, turn, key)
    return msgspec.json.decode(payloads.get(state, row, "result"), type=str) if row else None


class Ask(AttemptCommand[str | None]):
    """Open a question. Returns the answer if the turn already has one for it."""

    asking: Asking

    def size(self) -> int:
        return 2 * len(self.asking.question.text)

    def apply(self, state: State) -> str | None:
        lane, live = self.running_lane(state)
        turn, question = state.turn(lane.turn), self.asking.question
        answer = stored_answer(state, turn.number, self.asking.key)
        if answer is None and self.asking not in live.asking:
            live.asking.append(self.asking)
            _log(state, lane, "question.asked", question)
            outbox.enqueue(
                state,
                lane.address,
                lane.name,
                "question",
                text=question.text,
                question=question,
                reply_to=turn.reply_to,
            )
        return answer


class CloseQuestion(AttemptCommand[str | None]):
    """The attempt stops waiting. Returns the answer if one was stored first."""

    asking: Asking

    def apply(self, state: State) -> str | None:
        answer = stored_answer(state, self.owner.turn, self.asking.key)
        held = self.held_lane(state)
        if held and self.asking in held[1].asking:
            held[1].asking.remove(self.asking)
            _log(state, held[0], "question.closed", self.asking.question)
        return answer


class Answer(Command[None]):
    """A person's answer to the question with this id, and to no other."""

    question: str
    answer: str

    def size(self) -> int:
        return len(self.answer)

    def apply(self, state: State) -> None:
        state.must_exist()
        named = _ID.fullmatch(self.question)
        turn = state.get(TURNS, state.id, int(named[1])) if named else None
        if turn is None:
            raise NotFound(f"There is no question {self.question!r} here. Check the status.")
        lane = state.lane(turn.lane)
        open_now = lane.live.asking if lane.live and not lane.live.ending else []
        asking = next((a for a in open_now if a.question.id == self.question), None)
        if asking is None:
            raise Stale(f"The question {self.question!r} is closed. Send a message instead.")
        options = asking.question.options
        if options and self.answer not in options:
            raise Invalid(
                f"The answer must be one of the options: {', '.join(map(repr, options))}."
            )
        open_now.remove(asking)
        turn.steps += 1
        row = Step(state.id, turn.number, asking.key, "", "done", turn.steps, turn.attempt)
        payloads.put(state, row, "result", msgspec.Raw(to_json(self.answer)))
        state.save(row)
        state.save(turn)
        _log(state, lane, "question.answered", asking.question)
        state.do(Answered(owner_of(lane), self.question, self.answer))


def close_all(state: State, lane: Lane, live: Live) -> None:
    for asking in live.asking:
        _log(state, lane, "question.closed", asking.question)


def _log(state: State, lane: Lane, type: str, question: Question) -> None:
    state.touch(lane)
    state.log(Update(type, lane=lane.name, turn=turn_id(lane.turn), question=question.id))
