"""`turnlane acp` and `turnlane mcp`: other protocols on stdio, in front of the server."""

import click

from turnlane.client import Client
from turnlane.doors.cli.remote import remote
from turnlane.extras import required


@click.command()
@remote
async def acp(client: Client) -> None:
    """Be an ACP agent on stdio, for an editor."""
    with required("acp"):
        from turnlane.doors.acp import serve
    await serve(client)


@click.command()
@remote
async def mcp(client: Client) -> None:
    """Offer MCP tools on stdio, for another agent."""
    with required("mcp"):
        from turnlane.doors.mcp import serve
    await serve(client)
