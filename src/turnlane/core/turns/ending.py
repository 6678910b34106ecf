"""How an attempt ends, and what then becomes of its turn and its lane."""

from msgspec import Struct

from turnlane.core.content import Content
from turnlane.core.delivery import outbox
from turnlane.core.history import partials, transcript
from turnlane.core.history.erasure import forget_lane
from turnlane.core.lanes import forecast, holding, lines, takeover
from turnlane.core.lanes.sending import new_entry
from turnlane.core.machine.command import AttemptCommand, Traits
from turnlane.core.machine.state import State, turn_id
from turnlane.core.machine.tables import ALL, STEPS
from turnlane.core.policy import YEAR_S, backoff
from turnlane.core.reads.views import moment
from turnlane.core.records import Lane, Live, Parked, Retry, TurnRow
from turnlane.core.turns import head_start, parking, questions, waits
from turnlane.core.types import Cause, Update, Usage

JITTER = 0.25
SOONEST_RETRY_S = 0.01
PUT_OFF_NOTICE_S = 60.0
PUT_OFF_LIMIT_S = 3600.0
FEEDBACK_ROUNDS = 100

_LEFT_OUT = "stay in the transcript, but the agent will no longer see them."


class Completed(Struct):
    """The agent returned."""

    reply: Content | None = None
    feedback: Content | None = None


class Interrupted(Struct):
    """The agent did not return."""

    cause: Cause
    error: str | None = None
    #: It raised `RetryLater` with these seconds.
    later: float | None = None
    #: It let `Uncertain` through, so another attempt would do no better.
    fatal: bool = False
    #: Its worker died. A `restart` that is no crash is a clean shutdown.
    crashed: bool = False
    #: The keys of the questions whose `NoAnswer` it let through.
    unanswered: list[str] = []


class Finish(AttemptCommand[None]):
    """The attempt has exited, or its grace period is over."""

    outcome: Completed | Interrupted
    usage: Usage | None = None

    traits = Traits(essential=True)

    def size(self) -> int:
        if isinstance(self.outcome, Interrupted):
            return 0
        reply, feedback = self.outcome.reply, self.outcome.feedback
        return (0 if reply is None else reply.stored_bytes) + (feedback.size if feedback else 0)

    def apply(self, state: State) -> None:
        if held := self.held_lane(state):
            if self.usage and not held[1].erased:
                add_usage(state, state.turn(self.owner.turn), self.usage)
            end_attempt(state, *held, self.outcome)


def add_usage(state: State, turn: TurnRow, usage: Usage) -> None:
    turn.usage = usage + turn.usage
    state.save(turn)


def end_attempt(state: State, lane: Lane, live: Live, outcome: Completed | Interrupted) -> None:
    if live.erased:
        _let_go(state, lane)
        return
    turn = state.turn(lane.turn)
    if lane.early and head_start.park(state, lane):
        return
    if live.ending:
        # It was told to end, so a reply that it returned in the grace period is discarded.
        outcome = Interrupted(live.ending, crashed=getattr(outcome, "crashed", False))
    elif _is_restart(outcome) and parking.is_only_waiting(state, lane, turn):
        _doubt_steps(state, lane, turn)
        lane.live, lane.parked = None, Parked(live.attempt)
        state.touch(lane)
        state.save(turn)
        return
    if isinstance(outcome, Completed) and outcome.reply:
        outbox.destination_of(state, lane.address)  # read before anything changes
    lane.live, lane.ended, turn.ended = None, state.now, state.now
    state.touch(lane)
    state.save(turn)
    forecast.note_served(state)
    if isinstance(outcome, Completed):
        waits.close(state, lane)
        _complete(state, lane, turn, outcome)
    else:
        waits.close_with_attempt(state, lane)
        questions.ask_anew(state, turn, outcome.unanswered)
        _interrupt(state, lane, turn, outcome, outcome.crashed and live.holds)
    escalate(state, turn)


def escalate(state: State, turn: TurnRow) -> bool:
    """A turn that has asked for a takeover gets it once it will not run again by itself."""
    if turn.escalation is None or turn.again:
        return False
    reason, turn.escalation = turn.escalation, None
    state.save(turn)
    takeover.begin(state, None, reason, None)
    return True


def _is_restart(outcome: Completed | Interrupted) -> bool:
    return isinstance(outcome, Interrupted) and outcome.cause == "restart"


def _let_go(state: State, lane: Lane) -> None:
    lane.live, lane.early, lane.turn = None, None, 0
    if state.exists:
        state.touch(lane)
        state.log(Update("lane.freed", lane=lane.name))
    else:
        forget_lane(state, lane)


def _complete(state: State, lane: Lane, turn: TurnRow, outcome: Completed) -> None:
    turn.state, turn.hidden, turn.flying = "completed", False, []
    update = Update("turn.completed", lane=lane.name, turn=turn_id(turn.number))
    update.attempt = turn.attempt
    if outcome.reply is None:
        turn.ended_at_item = state.conversation.items
    else:
        item = transcript.append(state, "reply", lane.name, turn, outcome.reply)
        turn.reply, update.position = item.body, item.position
        size = outcome.reply.size
        if outcome.reply and (job := state.conversation.job):
            job.reply = (item.body, size)
        elif outcome.reply:
            outbox.enqueue(
                state,
                lane.address,
                lane.name,
                "reply",
                body=item.body,
                reply_to=turn.reply_to,
                size=size,
                trace=turn.trace,
            )
    partials.erase_chunks(state, turn, ALL)
    turn.streamed = (0, 0)
    partials.close_steps(state, turn)
    state.log(update)
    if outcome.feedback is not None:
        _hand_over(state, lane, turn, outcome.feedback)


def _hand_over(state: State, lane: Lane, turn: TurnRow, feedback: Content) -> None:
    entry = new_entry(state, lane.name, f"f{state.host.new_id():x}", feedback)
    entry.kind = "feedback"
    lines.enter(state, lane, entry, "feedback")
    state.log(Update("feedback.queued", lane=lane.name, message=entry.id))
    if (
        state.rules.follow
        and lane.rounds >= FEEDBACK_ROUNDS
        and not lines.count(lane, *lines.QUEUED)
    ):
        holding.set_paused(state, lane, True, "rounds")
        text = f"The agent paused after {FEEDBACK_ROUNDS} rounds of work. Send a message to go on."
        transcript.notify(state, lane, turn, text)


def _interrupt(
    state: State, lane: Lane, turn: TurnRow, how: Interrupted, held_before: bool
) -> None:
    turn.state, turn.cause, turn.error = "interrupted", how.cause, how.error
    lane.cut = lane.resumable = True
    turn.is_put_off = how.later is not None
    _doubt_steps(state, lane, turn)
    by_person = how.cause in ("stop", "superseded")
    clean = how.cause == "restart" and not how.crashed
    turn.crashes += how.crashed and how.cause == "restart"
    turn.tries -= clean or how.later is not None
    if how.fatal:
        fail(state, lane, turn, "The agent gave up: it cannot tell whether an earlier action ran.")
    elif by_person or lane.uncertain:
        holding.log_cut(state, turn)
    elif how.later is not None:
        _put_off(state, lane, turn, how.later)
    elif held_before or state.rules.recovery == "hold":
        _stay_interrupted(state, lane, turn)
    elif turn.tries >= state.rules.max_attempts:
        turn.hidden = True
        text = f"The agent could not answer after {turn.tries} attempts. The messages {_LEFT_OUT}"
        fail(state, lane, turn, text)
    else:
        delay = backoff(max(turn.tries, 1)) * (1 + JITTER * state.host.jitter())
        _retry(state, lane, turn, Retry(state.now + delay, state.now, is_suspect(turn)))
    if lane.uncertain:
        holding.hold(state, lane, "uncertain")


def is_suspect(turn: TurnRow) -> bool:
    """Whether the turn may be what kills its worker."""
    return turn.crashes >= 2


def _doubt_steps(state: State, lane: Lane, turn: TurnRow) -> None:
    state.require([(STEPS, (state.id, turn.number, key)) for key in turn.flying])
    for key in turn.flying:
        step = state.one(STEPS, state.id, turn.number, key)
        step.state = "uncertain"
        state.save(step)
        if step.if_uncertain == "block":
            lane.uncertain.append(key)
        if step.if_uncertain != "rerun":
            state.log(step.update("step.uncertain", lane.name))
    turn.flying = []


def _stay_interrupted(state: State, lane: Lane, turn: TurnRow) -> None:
    holding.log_cut(state, turn)
    holding.hold(state, lane, turn.cause)
    if _hide_run_of_errors(state, turn):
        text = f"Two turns in a row ended in an error. Their messages {_LEFT_OUT}"
        transcript.notify(state, lane, turn, text)


def _hide_run_of_errors(state: State, turn: TurnRow) -> bool:
    """Hide two turns in a row that ended in errors from the history. True the first time."""
    if turn.cause != "error" or not turn.after_error:
        return False
    earlier, news = state.turn(turn.after_error), not turn.hidden
    earlier.hidden = turn.hidden = True
    state.save(earlier)
    return news


def fail(state: State, lane: Lane, turn: TurnRow, notice: str) -> None:
    """The turn is over for good: one notice goes out, and the lane goes on."""
    turn.state, turn.again, lane.resumable, lane.retry = "failed", False, False, None
    lane.failed = turn.number
    state.save(turn)
    state.touch(lane)
    waits.close(state, lane)
    if job := state.conversation.job:
        job.ending = job.ending or "failed"
    if _hide_run_of_errors(state, turn):
        notice += f" The messages of the last two turns {_LEFT_OUT}"
    holding.log_cut(state, turn, "turn.failed")
    turn.ended_at_item = state.conversation.items
    transcript.notify(state, lane, turn, notice)


def _retry(state: State, lane: Lane, turn: TurnRow, retry: Retry) -> None:
    lane.retry, turn.again = retry, True
    holding.log_cut(state, turn, "turn.retrying").due = moment(retry.at)


def _put_off(state: State, lane: Lane, turn: TurnRow, seconds: float) -> None:
    turn.put_off = state.now if turn.put_off is None else min(turn.put_off, state.now)
    retry = Retry(state.now + min(max(seconds, SOONEST_RETRY_S), YEAR_S), state.now)
    retry.suspect, retry.give_up_at = is_suspect(turn), turn.put_off + PUT_OFF_LIMIT_S
    if not turn.put_off_noticed:
        retry.notice_at = turn.put_off + PUT_OFF_NOTICE_S
    _retry(state, lane, turn, retry)
    tend_retry(state, lane, retry)


def tend_retry(state: State, lane: Lane, retry: Retry) -> bool:
    """Send a put-off turn's notice, or give it up, if either is due. True if it was given up."""
    if retry.give_up_at is not None and retry.give_up_at <= state.now:
        turn = state.turn(lane.turn)
        if state.rules.recovery == "hold":
            turn.again, lane.retry = False, None
            state.save(turn)
            _stay_interrupted(state, lane, turn)
        else:
            fail(
                state, lane, turn, "The agent gave up: a service has been unavailable for an hour."
            )
        escalate(state, turn)
        return True
    if retry.notice_at is not None and retry.notice_at <= state.now:
        turn = state.turn(lane.turn)
        retry.notice_at, turn.put_off_noticed = None, True
        state.save(turn)
        state.touch(lane)
        text = "The agent is waiting for a service that is busy. It will answer as soon as it can."
        transcript.notify(state, lane, turn, text)
    return False
