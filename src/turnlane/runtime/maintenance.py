"""Work on a whole store, outside any inbox."""

from collections.abc import Callable
from pathlib import Path

from turnlane.core.errors import Invalid
from turnlane.store import check_schema, is_postgres_url
from turnlane.store.sqlite import backup


def back_up(db: str, target: str) -> None:
    """Write a SQLite store, which may be in use, to the new file `target`.

    Raises `Invalid` if `target` exists, and `StoreUnavailable` if either file fails.
    """
    if "://" in db or "://" in target:
        raise Invalid("A backup goes from a SQLite file to a file. For PostgreSQL, use pg_dump.")
    backup.back_up(Path(db), Path(target))


async def copy(
    db: str, url: str, schema: str, progress: Callable[[str, int, int], None]
) -> dict[str, int]:
    """Copy a stopped SQLite store into an empty PostgreSQL database, whole or not at all.

    `progress` is told the stage, `copy` or `check`, and its rows done and in all. Returns the
    rows copied, by table. Raises `Invalid` or `StoreUnavailable`.
    """
    if "://" in db or not is_postgres_url(url):
        raise Invalid("A copy goes from the path of a SQLite file to a postgresql:// URL.")
    from turnlane.store import copy  # needs the `postgres` extra

    return await copy.copy(Path(db), url, check_schema(schema), progress)
