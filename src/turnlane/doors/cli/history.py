"""Commands that change what the agent remembers. None of them erases anything."""

from typing import Any

import click

from turnlane.client import Client
from turnlane.doors.cli import reports
from turnlane.doors.cli.remote import conversation_argument, remote


@click.command()
@conversation_argument
@remote
async def reset(client: Client, conversation: str) -> None:
    """Make the agent's history start afresh. Nothing is erased."""
    reports.show(await client.reset(conversation))


@click.command()
@conversation_argument
@click.argument("turn")
@click.option("--again", is_flag=True, help="Send the turn's messages anew.")
@click.option("--text", help="Send this in their place.")
@click.option("--id", help="With the same id, a repeat changes nothing.")
@remote
async def rewind(client: Client, conversation: str, turn: str, **fields: Any) -> None:
    """Take a turn, and all after it, out of the agent's history."""
    reports.show(await client.rewind(conversation, turn, **fields))


@click.command()
@conversation_argument
@click.argument("summary")
@click.option("--through", type=int, required=True, help="The last position that it covers.")
@remote
async def compact(client: Client, conversation: str, summary: str, through: int) -> None:
    """Have a summary stand for the start of the agent's history."""
    item = await client.compact(conversation, summary, through)
    click.echo(f"The summary is at position {item.position}, and covers through {through}.")
