"""What the commands print: a status, a message's reason, and the list of everything."""

import shlex
from collections.abc import Sequence

import click
from click.core import ParameterSource

from turnlane.core.types import (
    Delivery,
    LaneStatus,
    Message,
    Overview,
    Page,
    Status,
    Summary,
    TurnInfo,
)
from turnlane.doors.cli import words
from turnlane.doors.cli.terminal import one_line


def show(status: Status) -> None:
    click.echo(status_report(status))


def status_report(status: Status) -> str:
    """Each lane with its queue, and the commands that it waits for."""
    agent = f", agent {status.policy.agent}" if status.policy.agent else ""
    lines = [one_line(f"{status.id} ({status.policy.preset}{agent})")]
    if status.attention:
        lines.append(f"  needs a person: {', '.join(status.attention)}")
    if status.takeover:
        back = words.Move("hand-back", "lets the agent answer again")
        lines.append(f"  {words.takeover_line(status.takeover)}")
        lines += [f"    {line}" for line in _commands([back], status.id, "main")]
    for name, lane in status.lanes.items():
        lines.append(f"  {one_line(name)}: {words.lane_line(lane)}")
        details = _lane_details(lane) + _commands(words.lane_moves(lane), status.id, name)
        lines += [f"    {line}" for line in details]
    lines += [f"  {line}" for line in [*_jobs(status), *map(words.timer_line, status.timers)]]
    if status.outbox.pending or status.outbox.failed:
        lines.append(f"  outbox: {status.outbox.pending} pending, {status.outbox.failed} failed")
        listing = words.Move("outbox", "lists them")
        lines += [f"    {line}" for line in _commands([listing], status.id, "main")]
    return "\n".join(lines)


def _jobs(status: Status) -> list[str]:
    lines = []
    for job in status.jobs:
        lines.append(f"{words.job_line(job)}, as {one_line(job.id)}")
        lines += [f"  {line}" for line in _commands(words.job_moves(job), job.id, "main")]
    return lines


def _lane_details(lane: LaneStatus) -> list[str]:
    lines = []
    if lane.turn and lane.turn.state != "completed":
        lines.append(f"turn {lane.turn.id}: {words.turn_line(lane.turn)}")
        if lane.turn.partial:
            lines.append(f"so far: {one_line(lane.turn.partial, 200)}")
    if lane.failed and lane.turn and lane.failed.id != lane.turn.id:
        lines.append(f"turn {lane.failed.id}: {words.turn_line(lane.failed)}")
    for entry in lane.queue:
        lines.append(f'{one_line(entry.id)} "{words.preview(entry)}": {words.message_line(entry)}')
    if unlisted := lane.queued + lane.held + lane.events + lane.feedback - len(lane.queue):
        lines.append(f"and {unlisted} more")
    return lines + words.open_matters(lane)


def why_report(
    message: Message, status: Status, overview: Overview | None = None, turn: TurnInfo | None = None
) -> str:
    """What a message waits for, and the commands that move it. `turn` is the one that read it."""
    lines = [f"{one_line(message.id)} is {words.message_line(message)}."]
    lane = status.lanes.get(message.lane)
    if lane and message.state in ("queued", "held", "read", "unanswered"):
        if lane.turn and (lane.turn.id == message.turn or message.waiting_for == "retry"):
            turn = lane.turn
        if turn:
            lines.append(f"Turn {turn.id} is {words.turn_line(turn).rstrip('.')}.")
        if "slot" in (message.waiting_for, lane.waiting_for):
            lines.append(_when_it_starts(status.policy.agent, overview))
        if message.waiting_for == "store":
            lines.append("Its conversation is set aside. `turnlane status` gives the cause.")
        lines.append(f"Lane {one_line(message.lane)} is {words.lane_line(lane)}.")
        lines += words.open_matters(lane) + (_jobs(status) if lane.state == "joining" else [])
        moves = words.message_moves(message, lane)
        lines += [f"  {line}" for line in _commands(moves, status.id, message.lane)]
        if message.state == "unanswered" and not moves:
            lines.append("Its turn will not run again. Send it anew for an answer.")
    return "\n".join(lines)


def _when_it_starts(agent: str | None, overview: Overview | None) -> str:
    if overview is None or any(agent in worker.agents for worker in overview.workers):
        return "It starts by itself. `turnlane status` lists the workers."
    missing = "an agent of its own" if agent is None else f"the agent {agent!r}"
    return one_line(f"No worker has {missing}. It starts when one that has is running.")


def _commands(moves: list[words.Move], conversation: str, lane: str) -> list[str]:
    """Each move as a line to paste into a shell."""
    context = click.get_current_context()
    given_url = context.get_parameter_source("url") is ParameterSource.COMMANDLINE
    lines = []
    for move in moves:
        values = [value for value in (conversation, move.target, move.argument) if value]
        options = [f"--url={context.params['url']}"] if given_url else []
        if lane != "main" and move.target is None and move.is_of_lane:
            options.append(f"--lane={lane}")
        dashed = any(value.startswith("-") for value in values)
        parts = [*options, "--", *values] if dashed else [*values, *options]
        lines.append(one_line(f"{shlex.join(['turnlane', move.command, *parts])}  # {move.effect}"))
    return lines


def overview_report(conversations: Page[Summary], overview: Overview) -> str:
    """The newest conversations, then the workers, what is set aside, and the doors."""
    rows = [(each.id, each.state, words.counts(each), _needs(each)) for each in conversations.items]
    lines = ["Conversations", *_table(rows)]
    if conversations.next is not None:
        lines.append("  and older ones; narrow the list with --state, --attention or --prefix")
    lines.append("Workers")
    lines += _table(
        [
            (
                worker.id,
                worker.name,
                f"since {worker.started:%Y-%m-%d %H:%M:%S} UTC",
                ", ".join(filter(None, worker.agents)),
            )
            for worker in overview.workers
        ]
    )
    if overview.troubles:
        lines.append("Set aside")
        lines += _table([(each.conversation, each.cause) for each in overview.troubles])
    if overview.doors:
        lines.append("Doors")
        lines += _table([(door.name, door.state, door.detail or "") for door in overview.doors])
    return "\n".join(lines)


def _needs(summary: Summary) -> str:
    return f"needs a person: {', '.join(summary.attention)}" if summary.attention else ""


def outbox_report(conversation: str, rows: list[Delivery]) -> str:
    """Each row, and for one that needs a person the commands that clear it."""
    lines = []
    for row in rows:
        to = f" to {row.address}" if row.address else ""
        lines.append(one_line(f'{row.id} {row.kind}{to} "{one_line(row.text, 60)}": {row.state}'))
        if row.error:
            lines.append(f"  try {row.attempt}: {one_line(row.error, 500)}")
            moves = [
                words.Move("outbox", "tries it again now", row.id, "retry"),
                words.Move("outbox", "gives it up", row.id, "drop"),
            ]
            lines += [f"  {line}" for line in _commands(moves, conversation, "main")]
    return "\n".join(lines) or "Nothing is pending, and nothing has failed."


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = ["  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in cells]
    return lines or ["  none"]
