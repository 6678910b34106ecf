"""`schedule`, `unschedule` and `cancel-job`. Each prints the status that it leaves."""

from typing import Any

import click

from turnlane.client import Client
from turnlane.doors.cli import reports
from turnlane.doors.cli.remote import conversation_argument, lane_option, remote


@click.command()
@conversation_argument
@click.argument("name")
@click.argument("text")
@click.option("--at", metavar="TIME", help="Once, at a time such as 2030-01-31T09:00+01:00.")
@click.option("--after", type=float, metavar="SECONDS", help="Once, after this long.")
@click.option("--cron", metavar="RULE", help="By a rule such as '0 9 * * MON-FRI'.")
@click.option("--timezone", metavar="ZONE", help="The rule's time zone.  [default: UTC]")
@click.option("--unless-message", is_flag=True, help="The next message cancels it.")
@lane_option
@remote
async def schedule(client: Client, conversation: str, **fields: Any) -> None:
    """Set a timer, which gives the agent TEXT when it fires."""
    await client.schedule(conversation, **fields)
    reports.show(await client.status(conversation))


@click.command()
@conversation_argument
@click.argument("name")
@remote
async def unschedule(client: Client, conversation: str, name: str) -> None:
    """Cancel a timer."""
    await client.unschedule(conversation, name)
    reports.show(await client.status(conversation))


@click.command("cancel-job")
@conversation_argument
@click.argument("job")
@remote
async def cancel_job(client: Client, conversation: str, job: str) -> None:
    """End a job, named by its id."""
    reports.show(await client.cancel_job(conversation, job))
