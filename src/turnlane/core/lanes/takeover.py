"""Takeover: while an operator has a conversation, no turn starts in it."""

from turnlane.core.delivery import outbox
from turnlane.core.errors import Invalid
from turnlane.core.lanes import visiting
from turnlane.core.machine.command import Command, LaneCommand
from turnlane.core.machine.state import State
from turnlane.core.reads import views
from turnlane.core.records import MAIN, Lane, TakenOver, TurnRow, VisitLanes
from turnlane.core.turns import questions
from turnlane.core.turns.marks import OnceInTurn
from turnlane.core.types import Update


def begin(state: State, by: str | None, reason: str | None, seconds: float | None) -> None:
    """One that has begun stays with its operator, who alone can change its time."""
    conversation, main = state.conversation, state.lane(MAIN)
    until = None if seconds is None else state.now + seconds
    if taken := conversation.takeover:
        if (
            reason is not None
            or taken.by not in (None, by)
            or (by, until) == (taken.by, taken.until)
        ):
            return
        taken.by, taken.until = by, until
    else:
        conversation.takeover = TakenOver(state.now, by, reason, until)
    main.takeover_ends = until
    state.touch(main)
    cause = None if reason is None else "escalated"
    state.log(Update("conversation.taken_over", by=by, cause=cause, due=views.moment_if(until)))
    if not taken:
        visiting.visit_all(state, VisitLanes("take_over"))


def end(state: State, cause: str | None = None) -> None:
    if (taken := state.conversation.takeover) is None:
        return
    jobs, main = views.open_jobs(state), state.lane(MAIN)
    state.conversation.takeover = main.takeover_ends = None
    state.touch(main)
    state.log(Update("conversation.handed_back", cause=cause))
    for job in jobs:
        for question in job.questions:
            if question.id in taken.unasked:
                outbox.send_question(state, job.address, job.lane, question, job.reply_to)
    visiting.visit_all(state, VisitLanes("hand_back"))


def _must_be_no_job(state: State) -> None:
    if state.conversation.job:
        raise Invalid(
            "Nobody can take over a job. Ask for that in the conversation that started it."
        )


class TakeOver(Command[None]):
    """End the conversation's turns as Stop with `keep` does, and start no more."""

    by: str | None
    seconds: float | None

    def apply(self, state: State) -> None:
        state.must_exist()
        _must_be_no_job(state)
        begin(state, self.by, None, self.seconds)


class HandBack(Command[None]):
    """Let turns start again. It resumes nothing."""

    def apply(self, state: State) -> None:
        state.must_exist()
        end(state)


class Escalate(OnceInTurn):
    """Ask for a takeover, which begins when the turn ends."""

    reason: str

    def happen(self, state: State, lane: Lane, turn: TurnRow) -> None:
        _must_be_no_job(state)
        turn.escalation = self.reason


class MeetDeadlines(LaneCommand[None]):
    """Close the lane's questions, and end the takeover, whose time has run out."""

    def apply(self, state: State) -> None:
        lane = state.lane(self.lane)
        questions.expire(state, lane)
        if lane.takeover_ends is not None and lane.takeover_ends <= state.now:
            end(state, "timeout")
