"""An operator's commands: taking over, posting, and clearing what needs a person."""

from pathlib import Path
from typing import Any

import click

from turnlane.client import Client
from turnlane.core.limits import PAGE_ITEMS
from turnlane.doors.cli import files, reports
from turnlane.doors.cli.remote import conversation_argument, lane_option, remote
from turnlane.doors.cli.terminal import one_line

_UNSENT = {
    "no_address": "its lane has no address",
    "several_addresses": "its lane has had several addresses",
}


@click.command("take-over")
@conversation_argument
@click.option("--by", help="Who takes it.")
@click.option("--timeout", type=float, help="Hand it back after this many seconds.")
@remote
async def take_over(client: Client, conversation: str, by: str | None, **fields: Any) -> None:
    """End the agent's turns, and start none until the hand-back."""
    status = await client.take_over(conversation, by=by, **fields)
    if status.takeover and status.takeover.by != by:
        raise click.ClickException(one_line(f"{status.takeover.by} has this conversation already."))
    reports.show(status)


@click.command()
@conversation_argument
@click.argument("text")
@click.option("--through", metavar="MESSAGE", help="It answers this, and the queued ones before.")
@click.option("--lane", help="By default that message's, or else main.")
@click.option("--id", help="The post's id, which makes it safe to post again.")
@click.option("--sender", help="Who is writing.")
@click.option("--address", help="Where it goes, if not to the lane's address.")
@click.option("--attach", type=Path, multiple=True, help="A file to send. May be repeated.")
@remote
async def post(
    client: Client, conversation: str, text: str, attach: list[Path], **fields: Any
) -> None:
    """Write to the person yourself, and print the post's id."""
    attachments = [files.upload(path) for path in attach]
    item = await client.post(conversation, text, attachments=attachments, **fields)
    click.echo(item.id)
    if why := item.meta.get("unsent"):
        click.echo(f"It is stored, and was sent nowhere: {_UNSENT.get(why, why)}.", err=True)


@click.command("hand-back")
@conversation_argument
@remote
async def hand_back(client: Client, conversation: str) -> None:
    """End the takeover. The agent answers what is still queued."""
    reports.show(await client.hand_back(conversation))


@click.command()
@conversation_argument
@lane_option
@remote
async def dismiss(client: Client, conversation: str, lane: str) -> None:
    """Close an interrupted or failed turn, so it needs nobody."""
    reports.show(await client.dismiss(conversation, lane=lane))


@click.command()
@conversation_argument
@click.argument("id", required=False)
@click.argument("action", type=click.Choice(["retry", "drop"]), required=False)
@remote
async def outbox(client: Client, conversation: str, id: str | None, action: str | None) -> None:
    """List what has not gone out, or retry or drop one row."""
    if id and not action:
        raise click.UsageError("Say what to do with it: retry or drop.")
    if id:
        await (client.retry_outgoing if action == "retry" else client.drop_outgoing)(
            conversation, id
        )
    page = await client.outbox(conversation, limit=PAGE_ITEMS)
    click.echo(reports.outbox_report(conversation, page.items))
    if page.next is not None:
        click.echo("There are more behind these.")
