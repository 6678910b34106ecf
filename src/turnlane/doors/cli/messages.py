"""`send`, `status`, `why` and `export`."""

import asyncio
import contextlib
import sys
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import asdict

from turnlane.client import Client
from turnlane.core.errors import Forbidden, TurnlaneError
from turnlane.core.limits import PAGE_ITEMS
from turnlane.core.machine.state import turn_id, turn_number
from turnlane.core.types import Attention, LaneState, Message, Mode
from turnlane.doors.cli import files, reports, words
from turnlane.doors.cli.remote import conversation_argument, json_option, lane_option, remote
from turnlane.doors.cli.terminal import inert
from turnlane.doors.json_text import unbroken_json

#: How often a wait looks for something that needs a person.
LOOK_S = 2
LISTED = 50


@click.command()
@conversation_argument
@click.argument("text")
@click.option("--wait", is_flag=True, help="Print the reply. Exit with 1 if there will be none.")
@lane_option
@click.option("--id", help="The message's id, which makes it safe to send again.")
@click.option("--sender", help="Who is writing.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="What it does to a running turn.")
@click.option("--address", help="Where its reply goes, for the server's `deliver`.")
@click.option("--attach", type=Path, multiple=True, help="A file to send. May be repeated.")
@json_option
@remote
async def send(
    client: Client,
    conversation: str,
    text: str,
    wait: bool,
    attach: list[Path],
    as_json: bool,
    **fields: Any,
) -> None:
    """Send a message, and print its id. With - as TEXT, read it from standard input."""
    if text == "-":
        text = files.piped_text(sys.stdin.buffer)
    attachments = [files.upload(path) for path in attach]
    message = await client.send(conversation, text, attachments=attachments, **fields)
    if wait:
        message = await _settled(client, message)
    if as_json:
        click.echo(unbroken_json(message))
    elif not wait:
        click.echo(message.id)
        if message.waiting_for == "slot":  # its turn may have started in the same commit
            message = await client.message(conversation, message.id)
        click.echo(f"It is {words.message_line(message)}.", err=True)
    elif message.reply is not None:
        # A pipe gets the reply exactly, which `echo` would otherwise strip of its escapes.
        click.echo(inert(message.reply) if sys.stdout.isatty() else message.reply.encode())
    if wait and message.state != "answered":
        click.echo(
            reports.why_report(message, await client.status(conversation, lane=message.lane)),
            err=True,
        )
        sys.exit(1)


async def _settled(client: Client, message: Message) -> Message:
    """Wait for a message, and say so whenever a question or a stalled job stands in its way."""
    waiting = asyncio.create_task(client.wait(message))
    shown: list[object] = []
    while not (await asyncio.wait([waiting], timeout=LOOK_S))[0]:
        with contextlib.suppress(TurnlaneError):  # Whether an outage is the end, `wait` decides.
            status = await client.status(message.conversation, lane=message.lane)
            lane = status.lanes.get(message.lane)
            matters: list[object] = [*lane.questions] if lane else []
            matters += [job for job in status.jobs if words.job_moves(job)]
            if matters and matters != shown:
                now = await client.message(message.conversation, message.id)
                click.echo(reports.why_report(now, status), err=True)
                shown = matters
    return waiting.result()


@click.command()
@click.argument("conversation", required=False)
@click.option(
    "--state", type=click.Choice(get_args(LaneState)), help="List those with such a lane."
)
@click.option(
    "--attention",
    type=click.Choice([*get_args(Attention), "any"]),
    help="List those that need a person for this reason.",
)
@click.option("--held", is_flag=True, help="List those with held messages.")
@click.option("--prefix", help="List those whose id begins so.")
@json_option
@remote
async def status(client: Client, conversation: str | None, as_json: bool, **which: Any) -> None:
    """Show a conversation, or else all with the workers and doors."""
    if conversation is not None:
        found = await client.status(conversation)
        click.echo(unbroken_json(found) if as_json else reports.status_report(found))
        return
    page = await client.conversations(limit=PAGE_ITEMS if as_json else LISTED, **which)
    overview = await client.overview()
    if as_json:
        click.echo(unbroken_json(asdict(page) | asdict(overview)))
    else:
        click.echo(reports.overview_report(page, overview))


@click.command()
@conversation_argument
@click.argument("message")
@remote
async def why(client: Client, conversation: str, message: str) -> None:
    """Say what a message waits for, and the command that moves it."""
    found = await client.message(conversation, message)
    status, overview = await client.status(conversation, lane=found.lane), None
    with contextlib.suppress(Forbidden):
        overview = await client.overview()
    turn = None
    if found.turn and found.state == "unanswered":
        following = turn_id(turn_number(found.turn) + 1)
        turn = next(iter((await client.turns(conversation, after=following, limit=1)).items), None)
    click.echo(reports.why_report(found, status, overview, turn))


@click.command()
@conversation_argument
@remote
async def export(client: Client, conversation: str) -> None:
    """Print the whole transcript as JSON lines, oldest first."""
    after: Any = 0
    while after is not None:
        page = await client.transcript(conversation, after=after)
        click.echo(b"".join(unbroken_json(item) + b"\n" for item in page.items), nl=False)
        after = page.next
