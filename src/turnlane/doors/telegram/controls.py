"""The /commands. Each acts on the sender's own lane, and is answered with where that stands."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from turnlane.core import errors
from turnlane.core.types import LaneStatus, Question, Status, Timer
from turnlane.doors.telegram.chat import Chat

LISTED = 10
EXCERPT_CHARACTERS = 60

HELP = """\
Write whenever you like, also while I am working.
/stop ends my turn and holds what is queued
/resume goes on with a turn that was cut
/retry takes my last answer back and tries again
/release sends what is held
/queue shows what is waiting
/clear withdraws what is held
/new stops, clears and starts afresh"""
_JOBS = {
    "asking": "waits for an answer.",
    "interrupted": "was cut; /resume goes on with it.",
    "paused": "is paused; /resume goes on with it.",
    "blocked": "waits for the bot's operator.",
}


async def run(chat: Chat) -> None:
    """Carry out the arrival's command, and answer it."""
    name = chat.arrival.command or ""
    try:
        outcome = await _COMMANDS[name](chat)
    except errors.Repeated:
        outcome = "Done."  # A crash came between the command and its answer.
    except errors.Overtaken:
        outcome = "A reminder has run since that turn, so I cannot go on with it. Write again."
    except errors.NotResumable:
        outcome = "There is nothing to resume."
    except errors.RecoveryRequired:
        outcome = f"/{name} was refused."
    except errors.NotFound:
        outcome = ""
    status = await chat.status()
    lane = status.lanes[chat.arrival.lane] if status else None
    if name == "new" and lane and lane.state == "interrupted":
        lane = None  # Nothing is left in it but the turn that the person has just walked away from.
    lines = [outcome, describe(lane), *_background(status, chat.arrival.lane)]
    await chat.say("\n".join(lines).lstrip())


async def _stop(chat: Chat) -> str:
    lane = await chat.lane()
    await chat.once("stop").stop(chat.arrival.conversation, lane=chat.arrival.lane)
    stopped = lane and lane.state in ("running", "asking", "joining", "waiting")
    return "Stopped." if stopped else "There was nothing to stop."


async def _resume(chat: Chat) -> str:
    await chat.once("resume").resume(chat.arrival.conversation, lane=chat.arrival.lane)
    return "Resumed."


async def _retry(chat: Chat) -> str:
    lane = await chat.lane()
    try:
        if lane and lane.turn:
            await chat.once("retry").rewind(chat.arrival.conversation, lane.turn.id, again=True)
            return "Trying again."
    except errors.Repeated:
        raise
    except errors.Busy:
        return "I cannot go back while a turn is under way."
    except errors.Forbidden:
        return "I cannot go back, since I have talked with someone else here after that."
    except (errors.Invalid, errors.Stale):
        pass
    return "My last turn has no message to try again."


async def _release(chat: Chat) -> str:
    lane = await chat.lane()
    await chat.once("release").release(chat.arrival.conversation, lane=chat.arrival.lane)
    return f"Released {_messages(lane.held if lane else 0)}."


async def _clear(chat: Chat) -> str:
    withdrawn = 0
    # A status lists only the head of a queue.
    while (lane := await chat.lane()) and (held := [m for m in lane.queue if m.state == "held"]):
        for message in held:
            with suppress(errors.AlreadyRead):
                await chat.port.inbox.withdraw(message.conversation, message.id)
                withdrawn += 1
    return f"Withdrew {_messages(withdrawn)}."


async def _new(chat: Chat) -> str:
    conversation, lane = chat.arrival.conversation, chat.arrival.lane
    with suppress(errors.Repeated, errors.NotFound):
        await chat.once("stop").stop(conversation, lane=lane, queue="discard")
    with suppress(errors.Repeated, errors.NotFound):
        await chat.once("reset").reset(conversation)
    return "Started afresh."


async def _queue(chat: Chat) -> str:
    return ""


async def _help(chat: Chat) -> str:
    return f"{HELP}\n"


_COMMANDS: dict[str, Callable[[Chat], Awaitable[str]]] = {
    "stop": _stop,
    "resume": _resume,
    "retry": _retry,
    "release": _release,
    "clear": _clear,
    "new": _new,
    "queue": _queue,
    "help": _help,
    "start": _help,
}
NAMES = frozenset(_COMMANDS)


def describe(lane: LaneStatus | None) -> str:
    """What a lane is doing, what waits in it, and which command moves that."""
    if lane is None:
        return "Nothing is queued or held."
    lines = [_activity(lane)]
    for state, total, advice in (
        ("queued", lane.queued, ""),
        ("held", lane.held, " (/release sends, /clear withdraws)"),
    ):
        if total:
            listed = [m for m in lane.queue if m.kind == "message" and m.state == state][:LISTED]
            lines.append(f"{_messages(total)} {state}{advice}:")
            lines += [f"• {excerpt(m.text) if m.text else 'a file'}" for m in listed]
            if total > len(listed):
                lines.append(f"• and {total - len(listed)} more")
    if not lane.held:
        lines.append("Nothing is held." if lane.queued else "Nothing is queued or held.")
    return "\n".join(filter(None, lines))


def _background(status: Status | None, lane: str) -> list[str]:
    """The chat's jobs, and the lane's timers."""
    if status is None:
        return []
    jobs = [
        f"The job {excerpt(job.name)} {_JOBS.get(job.state, 'goes on.')}" for job in status.jobs
    ]
    timers = [
        f"The reminder {excerpt(timer.name)} is due {_in_its_zone(timer):%Y-%m-%d %H:%M %Z}."
        for timer in status.timers
        if timer.lane == lane
    ]
    return jobs[:LISTED] + timers[:LISTED]


def _in_its_zone(timer: Timer) -> datetime:
    return timer.due.astimezone(ZoneInfo(timer.timezone or "UTC"))


def _activity(lane: LaneStatus) -> str:
    match lane.state:
        case _ if lane.waiting_for == "store":
            return "I cannot store my work in this chat just now. I will try again by myself."
        case "asking" if own := own_questions(lane):
            return waiting_for_answer(own[0])
        case "asking":
            return "I am waiting for an operator's answer; /stop ends that."
        case "joining":
            return "I am waiting for a job that I started; /stop ends that."
        case "running":
            return "I am working; /stop ends that."
        case "waiting" if lane.waiting_for == "retry":
            return "My turn was cut and will run again by itself; /stop ends that."
        case "waiting":
            return "A turn will start by itself."
        case "interrupted":
            return "My last turn was cut; /resume goes on with it."
        case "blocked":
            return (
                "A step of my last turn may or may not have had its effect. Nothing runs until "
                "the bot's operator settles that with `turnlane resolve`."
            )
    return ""


def own_questions(lane: LaneStatus | None) -> list[Question]:
    """Those that the lane's own turn has put to the person."""
    questions = lane.questions if lane else []
    return [each for each in questions if each.audience == "person" and not each.job]


def waiting_for_answer(question: Question) -> str:
    """The sentence that names an open question."""
    how = "Press one of its buttons" if question.options else "Answer it in text"
    return f"I am waiting for your answer to {excerpt(question.text)}. {how}, or /stop."


def excerpt(text: str) -> str:
    """The start of a text, in quotes and on one line."""
    line = " ".join(text.split())
    return f"“{line[:EXCERPT_CHARACTERS]}{'…' if len(line) > EXCERPT_CHARACTERS else ''}”"


def _messages(count: int) -> str:
    return f"{count} message{'' if count == 1 else 's'}"
