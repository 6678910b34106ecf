"""`turnlane chat`: a terminal chat in which you can type while the agent thinks."""

import sys

import click

from turnlane.client import Client
from turnlane.core.limits import check_id
from turnlane.doors.cli.remote import lane_option, remote


@click.command()
@click.argument("conversation", default="chat")
@lane_option
@remote
async def chat(client: Client, conversation: str, lane: str) -> None:
    """Chat in the terminal, and type while the agent thinks.

    The conversation is `chat` unless you name another.
    """
    from turnlane.doors.cli.chat.view import View

    view = View(client, conversation, check_id("lane", lane))
    if sys.stdin.isatty() and sys.stdout.isatty():
        from turnlane.doors.cli.chat.screen import run
    else:
        from turnlane.doors.cli.chat.piped import run
    await run(view)
