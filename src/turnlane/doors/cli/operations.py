"""What an operator uses: `turnlane backup`, `turnlane copy`, and the server's log format."""

import asyncio
import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import click

from turnlane.doors.cli.terminal import inert, one_line
from turnlane.runtime import maintenance

_STAGES = {"copy": "Copying", "check": "Checking"}
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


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


def configure_logging() -> None:
    """Log to standard error: plain lines on a terminal, and one JSON object a line elsewhere.

    It leaves alone a process whose agent has already set logging up.
    """
    if logging.getLogger().handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain() if sys.stderr.isatty() else _Json())
    # Other libraries stay at WARNING: below it they log URLs and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("turnlane").setLevel(logging.INFO)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "event": record.getMessage(),
    }
    fields |= {k: v for k, v in vars(record).items() if k not in _STANDARD and k not in fields}
    if record.exc_info and (error := record.exc_info[1]) is not None:
        # An exception's own message is left out, because it may quote what a person wrote.
        fields["error"] = type(error).__name__
        frames = traceback.extract_tb(error.__traceback__)
        fields["stack"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return fields


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), default=str)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        stack = "".join(f"\n    {inert(frame)}" for frame in fields.pop("stack", ()))
        start = [fields.pop(name) for name in ("time", "level", "logger", "event")]
        return one_line(" ".join([*start, *(f"{k}={v}" for k, v in fields.items())])) + stack
