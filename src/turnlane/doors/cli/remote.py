"""What the client commands share: the server's address, and a client for the length of a call."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import click

from turnlane.client import Client

DEFAULT_URL = "http://127.0.0.1:8470"

conversation_argument = click.argument("conversation")
lane_option = click.option("--lane", default="main", show_default=True, help="The lane to act on.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, as HTTP gives it.")


def remote(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Give a command `--url`, and run it with a `Client` as its first argument."""

    @click.option(
        "--url",
        default=DEFAULT_URL,
        envvar="TURNLANE_URL",
        show_default=True,
        show_envvar=True,
        help="The server. Its token, if it has one, is read from TURNLANE_TOKEN.",
    )
    @functools.wraps(command)
    def run(url: str, **arguments: Any) -> None:
        async def connected() -> None:
            async with Client(url) as client:
                await command(client, **arguments)

        asyncio.run(connected())

    return run
