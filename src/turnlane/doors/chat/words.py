"""What a chat door says of a lane, its jobs and its timers. `{p}` is the commands' prefix."""

from datetime import datetime
from zoneinfo import ZoneInfo

from turnlane.core.types import LaneStatus, Question, Status, Timer
from turnlane.doors.answers import for_person
from turnlane.doors.chat.platform import Platform

LISTED = 10
EXCERPT_CHARACTERS = 60

HELP = """\
Write whenever you like, also while I am working.
{p}stop ends my turn and holds what is queued
{p}resume goes on with a turn that was cut
{p}retry takes my last answer back and tries again
{p}release sends what is held
{p}queue shows what is waiting
{p}clear withdraws what is held
{p}new stops, clears and starts afresh"""
_JOBS = {
    "asking": "waits for an answer.",
    "interrupted": "was cut; {p}resume goes on with it.",
    "paused": "is paused; {p}resume goes on with it.",
    "blocked": "waits for the bot's operator.",
}


def describe(lane: LaneStatus | None, platform: Platform) -> str:
    """What a lane is doing, what waits in it, and which command moves that."""
    if lane is None:
        return "Nothing is queued or held."
    lines, p = [_activity(lane, platform)], platform.command_prefix
    for state, total, advice in (
        ("queued", lane.queued, ""),
        ("held", lane.held, f" ({p}release sends, {p}clear withdraws)"),
    ):
        if total:
            listed = [m for m in lane.queue if m.kind == "message" and m.state == state][:LISTED]
            lines.append(f"{messages(total)} {state}{advice}:")
            lines += [f"• {excerpt(m.text) if m.text else 'a file'}" for m in listed]
            if total > len(listed):
                lines.append(f"• and {total - len(listed)} more")
    if not lane.held:
        lines.append("Nothing is held." if lane.queued else "Nothing is queued or held.")
    return "\n".join(filter(None, lines))


def background(status: Status | None, lane: str, platform: Platform) -> list[str]:
    """The chat's jobs, and the lane's timers."""
    if status is None:
        return []
    jobs = [
        f"The job {excerpt(job.name)} "
        + _JOBS.get(job.state, "goes on.").format(p=platform.command_prefix)
        for job in status.jobs
    ]
    timers = [
        f"The reminder {excerpt(timer.name)} is due {_in_its_zone(timer):%Y-%m-%d %H:%M %Z}."
        for timer in status.timers
        if timer.lane == lane
    ]
    return jobs[:LISTED] + timers[:LISTED]


def _in_its_zone(timer: Timer) -> datetime:
    return timer.due.astimezone(ZoneInfo(timer.timezone or "UTC"))


def _activity(lane: LaneStatus, platform: Platform) -> str:
    p = platform.command_prefix
    match lane.state:
        case _ if lane.waiting_for == "store":
            return "I cannot store my work in this chat just now. I will try again by myself."
        case "asking" if own := own_questions(lane):
            return waiting_for_answer(own[0], platform)
        case "asking":
            return f"I am waiting for an operator's answer; {p}stop ends that."
        case "joining":
            return f"I am waiting for a job that I started; {p}stop ends that."
        case "running":
            return f"I am working; {p}stop ends that."
        case "waiting" if lane.waiting_for == "retry":
            return f"My turn was cut and will run again by itself; {p}stop ends that."
        case "waiting":
            return "A turn will start by itself."
        case "interrupted":
            return f"My last turn was cut; {p}resume goes on with it."
        case "blocked":
            return (
                "A step of my last turn may or may not have had its effect. Nothing runs until "
                "the bot's operator settles that with `turnlane resolve`."
            )
    return ""


def own_questions(lane: LaneStatus | None) -> list[Question]:
    """Those that the lane's own turn has put to the person."""
    return [each for each in for_person(lane) if not each.job]


def waiting_for_answer(question: Question, platform: Platform) -> str:
    """The sentence that names an open question."""
    has_buttons = 0 < len(question.options or ()) <= platform.buttons
    how = "Press one of its buttons" if has_buttons else "Answer it in text"
    p = platform.command_prefix
    return f"I am waiting for your answer to {excerpt(question.text)}. {how}, or {p}stop."


def excerpt(text: str) -> str:
    """The start of a text, in quotes and on one line."""
    line = " ".join(text.split())
    return f"“{line[:EXCERPT_CHARACTERS]}{'…' if len(line) > EXCERPT_CHARACTERS else ''}”"


def messages(count: int) -> str:
    return f"{count} message{'' if count == 1 else 's'}"
