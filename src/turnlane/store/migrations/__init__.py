"""The stored formats, and the steps from each to the next. A released step never changes."""

import logging
import time
from collections.abc import Generator
from importlib.resources import files
from typing import Literal

from turnlane.core.errors import NewerFormat
from turnlane.store.migrations import format_2
from turnlane.store.migrations.rewriting import Rewrite, Row, Statement

log = logging.getLogger("turnlane.store")

Dialect = Literal["sqlite", "postgres"]

#: For each format, what makes it from the one before: scripts by name, and steps in Python.
STEPS: list[list[str | Rewrite]] = [
    ["0001_tables.sql"],
    ["0002_columns.sql", *format_2.REWRITES, "0002_indexes.sql"],
]
FORMAT = len(STEPS)
PROGRESS_S = 2.0


def script(dialect: Dialect, name: str) -> str:
    return files(__name__).joinpath(dialect, name).read_text(encoding="utf-8")


def newer_format(where: object, found: int) -> NewerFormat:
    return NewerFormat(
        f"{where} has format {found}, newer than this turnlane's {FORMAT}. Upgrade turnlane."
    )


def plan(dialect: Dialect, found: int) -> Generator[Statement, list[Row], None]:
    """The statements that bring a store up from the format `found`. Send each one's rows back.

    The caller runs them all in one transaction, and then stores the new number.
    """
    if found:
        log.warning("Migrating the store from format %d to %d.", found, FORMAT)
    reported = time.monotonic()

    def report(table: str, done: int, total: int) -> None:
        nonlocal reported
        if time.monotonic() - reported >= PROGRESS_S:
            reported = time.monotonic()
            log.warning("Migrating %s: %s of %s rows.", table, f"{done:,}", f"{total:,}")

    for step in (step for steps in STEPS[found:] for step in steps):
        if isinstance(step, Rewrite):
            yield from step.statements(report)
        else:
            for text in filter(str.strip, script(dialect, step).split(";\n")):
                yield Statement(text)
