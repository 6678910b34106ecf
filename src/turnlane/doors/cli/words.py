"""Says in words what a status means, and which of a person's actions moves it on."""

from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from turnlane.core.types import (
    WORK_STATES,
    Cause,
    Job,
    LaneStatus,
    Message,
    Reason,
    Summary,
    Takeover,
    Timer,
    TurnInfo,
)
from turnlane.doors.cli.terminal import one_line

#: A later release's server may give other reasons and causes, which are shown as they come.
_REASONS: dict[Reason, str] = {
    "window": "the window to close, in case more follows",
    "turn": "the turn or the entries ahead of it",
    "slot": "a free slot on a worker",
    "retry": "the next attempt of its lane's turn",
    "render": "a source to render its events",
    "person": "a person",
    "resolution": "the resolution of an uncertain step",
    "wake": "something else to wake the lane",
    "store": "a fault in the store to clear",
    "operator": "the operator who has the conversation",
}
_CAUSES: dict[Cause, str] = {
    "error": "an error",
    "timeout": "its timeout",
    "restart": "a restart",
    "stop": "Stop",
    "superseded": "Send now",
}


@dataclass(frozen=True)
class Move:
    """An action that a person can take: a command's name, what it acts on, and what it does."""

    command: str
    effect: str
    target: str | None = None
    argument: str | None = None
    is_of_lane: bool = True


def counts(of: LaneStatus | Summary) -> str:
    """What is unread, as `2 queued, 1 held`."""
    named = {"queued": of.queued, "held": of.held, "events": of.events, "feedback": of.feedback}
    return ", ".join(f"{count} {name}" for name, count in named.items() if count)


def waiting(reason: Reason, due: datetime | None) -> str:
    """As `waiting for a free slot`, with the time left where that is known."""
    left = f" (due in {max(0, (due - datetime.now(UTC)).total_seconds()):.1f} s)" if due else ""
    return f"waiting for {_REASONS.get(reason, reason)}{left}"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def takeover_line(takeover: Takeover) -> str:
    who = f"taken over by {takeover.by or 'an operator'}"
    if takeover.reason and not takeover.by:
        who = "waiting for an operator to take over"
    until = f", until {local_time(takeover.until)}" if takeover.until else ""
    return one_line(who + until + (f": {takeover.reason}" if takeover.reason else ""), 600)


def timer_line(timer: Timer) -> str:
    rule = f", by the rule {timer.cron} in {timer.timezone}" if timer.cron else ""
    when = f"due {local_time(timer.due)}{rule}"
    return one_line(f'timer {timer.name} "{one_line(timer.text, 60)}": {when}')


def job_line(job: Job) -> str:
    return one_line(f"job {job.name}: {job.state}")


def job_moves(job: Job) -> list[Move]:
    """What only a person can do for a job, as commands on the job's own conversation."""
    if job.state in ("interrupted", "paused"):
        return [Move("resume", "lets the job go on")]
    return [Move("status", "shows the job's uncertain step")] if job.state == "blocked" else []


def goes_on(lane: LaneStatus, jobs: list[Job]) -> bool:
    """Whether something will happen soon with no person's help."""
    if lane.state in WORK_STATES:
        return True
    return not lane.questions and any(not job_moves(job) for job in jobs)


def lane_line(lane: LaneStatus) -> str:
    """A lane's state and counts."""
    state: str = lane.state
    if lane.waiting_for:
        reason = waiting(lane.waiting_for, lane.due)
        state = reason if state == "waiting" else f"{state}, {reason}"
    return ", ".join(filter(None, [state, "paused" * lane.paused, counts(lane)]))


def turn_line(turn: TurnInfo) -> str:
    """As `interrupted by a restart`, with its attempt and error where they matter."""
    line: str = turn.state
    if turn.cause and turn.state in ("interrupted", "failed"):
        cause = _CAUSES.get(turn.cause, turn.cause)
        line += " to wait for a service" if turn.put_off else f" by {cause}"
    if turn.attempt > 1:
        line += f", attempt {turn.attempt}"
    if turn.error and turn.state != "completed":
        line += f": {one_line(turn.error, 500)}"
    return line


def preview(entry: Message, width: int = 60) -> str:
    """The start of an entry's text, with its source and its files."""
    source = f"{entry.kind} from {entry.source}: " if entry.source else ""
    files = "".join(f" [{file.name or file.media_type}]" for file in entry.attachments[:3])
    return one_line(source + one_line(entry.text, width) + files).strip()


def open_matters(lane: LaneStatus) -> list[str]:
    """The lane's open questions and uncertain steps, one a line."""
    lines = []
    for question in lane.questions:
        options = f" [{' / '.join(question.options)}]" if question.options else ""
        whose = " for an operator" * (question.audience == "operator")
        until = f", open until {local_time(question.due)}" if question.due else ""
        heading = f"question {one_line(question.id)}{whose}{until}"
        lines.append(f"{heading}: {one_line(question.text, 2000)}{one_line(options)}")
    for step in lane.uncertain:
        given = one_line(msgspec.json.encode(step.input).decode(), 2000)
        lines.append(f"uncertain step {step.id}: {one_line(step.name)}, with input {given}")
    return lines


def message_line(message: Message) -> str:
    """A message's state, and what it waits for."""
    if message.waiting_for:
        return f"{message.state}, {waiting(message.waiting_for, message.due)}"
    line = f"{message.state}, in turn {message.turn}" if message.turn else message.state
    waits = [f"{s:.1f} s for {why}" for why, s in (message.waited or {}).items() if s >= 0.05]
    return f"{line}, after waiting {' and '.join(waits)}" if waits else line


def lane_moves(lane: LaneStatus) -> list[Move]:
    """What only a person can do for this lane."""
    moves = [
        Move("answer", "answers the question", question.id, option)
        for question in lane.questions
        for option in (question.options or ["ANSWER"])[:5]
    ]
    for step in lane.uncertain:
        moves += [
            Move("resolve", "it had its effect", step.id, "done"),
            Move("resolve", "it had none, and may run again", step.id, "not_done"),
            Move("resolve", "nobody can tell, and the turn fails", step.id, "unknown"),
        ]
    if lane.state == "interrupted":
        moves.append(Move("resume", "runs the interrupted turn again"))
    if lane.state == "interrupted" or (lane.failed and lane.state != "blocked"):
        moves.append(Move("dismiss", "closes the turn that did not complete"))
    if lane.held and lane.state != "blocked":
        moves.append(Move("release", "queues the held messages again"))
    elif lane.paused and lane.state != "blocked" and (lane.events or lane.feedback):
        moves.append(Move("release", "ends the pause, so that what waits is read"))
    return moves


def message_moves(message: Message, lane: LaneStatus) -> list[Move]:
    """What would move this entry on, if anything can."""
    its_turn = lane.turn is not None and lane.turn.id == message.turn
    unread = message.state in ("queued", "held")
    if not unread and not (its_turn and message.state in ("read", "unanswered")):
        return []
    if message.waiting_for == "operator":
        return [Move("hand-back", "lets the agent answer", is_of_lane=False)]
    wanted = {"answer", "resolve", "release" if unread else "resume"}
    moves = [move for move in lane_moves(lane) if move.command in wanted]
    if message.state != "held" and not (unread and lane.paused and not lane.held):
        moves = [move for move in moves if move.command != "release"]
    if unread and lane.state != "blocked":
        if message.kind == "message":
            moves.append(Move("send-now", "runs it next, alone", message.id))
        elif message.waiting_for in ("wake", "person"):
            moves.append(Move("send", "starts a turn, which reads it too", None, "TEXT"))
    return moves
