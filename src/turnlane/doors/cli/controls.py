"""A person's controls. Each prints the status that it leaves."""

from typing import Any, get_args

import click
import msgspec

from turnlane.client import Client
from turnlane.core.errors import Invalid
from turnlane.core.types import Resolution, StopQueue
from turnlane.doors.cli import reports
from turnlane.doors.cli.remote import conversation_argument, lane_option, remote


def parse_result(text: str | None) -> Any:
    """A step's result as a person typed it. Raises `Invalid` unless it is JSON."""
    try:
        return None if text is None else msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f'The result must be JSON, such as {{"id": 7}} or "text": {error}.') from None


@click.command()
@conversation_argument
@lane_option
@click.option("--turn", help="Do nothing if a turn after this one has read a message.")
@click.option(
    "--queue",
    type=click.Choice(get_args(StopQueue)),
    default="hold",
    show_default=True,
    help="What becomes of the unread messages.",
)
@remote
async def stop(client: Client, conversation: str, **fields: Any) -> None:
    """End the running turn, and hold the queued messages."""
    reports.show(await client.stop(conversation, **fields))


@click.command()
@conversation_argument
@lane_option
@remote
async def resume(client: Client, conversation: str, lane: str) -> None:
    """Run the interrupted turn again. Held messages stay held."""
    reports.show(await client.resume(conversation, lane=lane))


@click.command()
@conversation_argument
@lane_option
@remote
async def release(client: Client, conversation: str, lane: str) -> None:
    """Queue the held messages again, in their order."""
    reports.show(await client.release(conversation, lane=lane))


@click.command("send-now")
@conversation_argument
@click.argument("message")
@remote
async def send_now(client: Client, conversation: str, message: str) -> None:
    """Run an unread message next, alone. A running turn gives way."""
    await client.send_now(conversation, message)
    reports.show(await client.status(conversation))


@click.command()
@conversation_argument
@click.argument("question")
@click.argument("text", metavar="ANSWER")
@click.option("--by", help="Who answers, for the turn's record.")
@remote
async def answer(
    client: Client, conversation: str, question: str, text: str, by: str | None
) -> None:
    """Answer an open question, named by its id."""
    reports.show(await client.answer(conversation, question, text, by=by))


@click.command()
@conversation_argument
@click.argument("step")
@click.argument("outcome", type=click.Choice(get_args(Resolution)))
@click.option("--result", metavar="JSON", help="What the step returned, with `done`.")
@remote
async def resolve(
    client: Client, conversation: str, step: str, outcome: Resolution, result: str | None
) -> None:
    """Say what became of an uncertain step. This starts nothing."""
    reports.show(await client.resolve(conversation, step, outcome, result=parse_result(result)))
