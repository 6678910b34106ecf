"""`backup` and `copy`, which work on a store and not through a server."""

import asyncio

import click

from turnlane.doors.cli.terminal import one_line
from turnlane.runtime import maintenance

_STAGES = {"copy": "Copying", "check": "Checking"}


@click.command()
@click.option("--db", default="turnlane.db", show_default=True, metavar="PATH", help="The store.")
@click.argument("target")
def backup(db: str, target: str) -> None:
    """Write a SQLite store to a new file. Safe while the server runs."""
    maintenance.back_up(db, target)
    click.echo(one_line(f"Backed up {db} to {target}."))


@click.command()
@click.option("--from", "db", required=True, metavar="PATH", help="A stopped SQLite store.")
@click.option("--to", "url", required=True, metavar="URL", help="An empty PostgreSQL database.")
@click.option("--schema", default="turnlane", show_default=True, help="Where the tables go.")
def copy(db: str, url: str, schema: str) -> None:
    """Move a SQLite store to PostgreSQL, and check the result.

    The copy is kept whole or not at all. The SQLite file keeps its content.
    """
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True)) as bars:
        stages: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(_STAGES[stage], total=total)
            bars.update(stages[stage], completed=done)

        rows = asyncio.run(maintenance.copy(db, url, schema, show))
    click.echo(
        f"Copied and checked {sum(rows.values()):,} rows (conversations: "
        f"{rows['conversations']:,}). Start the workers with that URL as --db."
    )
