"""The lines under the reply: the lane's state, its queue, and the way out."""

from turnlane.doors.cli import words
from turnlane.doors.cli.chat.view import View
from turnlane.doors.cli.terminal import one_line

QUEUE_LINES = 8
WAITING_LINES = 3


def panel(view: View) -> list[tuple[str, str]]:
    """Each line with its style."""
    lane, numbers = view.lane, view.numbers
    if lane is None:
        return [("class:state", "idle")]
    lines = [("class:state", words.lane_line(lane))]
    if lane.turn and lane.turn.state in ("interrupted", "failed"):
        lines.append(("class:warning", f"The last turn: {words.turn_line(lane.turn)}"))
    for entry in lane.queue[:QUEUE_LINES]:
        state = entry.state if entry.state == "held" else f"{entry.state} ({entry.waiting_for})"
        line = f"  {numbers[entry.id]}. {state}: {words.preview(entry)}"
        lines.append(("class:warning" if entry.state == "held" else "class:note", line))
    if len(lane.queue) > QUEUE_LINES:
        lines.append(("class:note", "  and more"))
    lines += [("class:warning", line) for line in words.open_matters(lane)]
    for move in words.lane_moves(lane):
        typed = " ".join(filter(None, [f"/{move.command}", move.argument]))
        lines.append(("class:note", f"  {one_line(typed, 60)}: {move.effect}"))
    if lane.held and lane.state != "blocked":
        lines.append(("class:note", "  /now N: runs one held message, alone"))
    for job in view.jobs[:WAITING_LINES]:
        advice = " (/resume)" * any(move.command == "resume" for move in words.job_moves(job))
        lines.append(("class:note", words.job_line(job) + advice))
    lines += [("class:note", words.timer_line(timer)) for timer in view.timers[:WAITING_LINES]]
    if max(len(view.jobs), len(view.timers)) > WAITING_LINES:
        lines.append(("class:note", "and more, which `turnlane status` lists"))
    return lines
