"""Copies a stopped SQLite store into PostgreSQL, in one transaction that checks its own work."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

import msgspec

from turnlane import extras
from turnlane.core.errors import Invalid, StoreUnavailable
from turnlane.core.limits import MIB
from turnlane.core.machine import tables
from turnlane.core.machine.tables import Table
from turnlane.store.contract import Row
from turnlane.store.sqlite import backup, file

with extras.required("postgres"):
    import asyncpg

from turnlane.store.postgres import database
from turnlane.store.postgres.statements import CLOCK

#: Told the stage, the rows that it has done, and the rows in all.
Progress = Callable[[Literal["copy", "check"], int, int], None]

BATCH_ROWS = 5000
BATCH_BYTES = 8 * MIB
#: Rows fetched at a time to check them, where one row may hold megabytes.
LARGE_ROWS = {
    tables.BLOBS: 2,
    tables.BODIES: 64,
    tables.STEPS: 64,
    tables.PAYLOADS: 8,
    tables.CHUNKS: 64,
    tables.QUESTIONS: 64,
    tables.TIMERS: 64,
    tables.JOBS: 8,
}

#: Leases stay behind, so that the first worker's start is cold, as it would have been on SQLite.
_LEASES = (tables.WORKERS, tables.DOORS)
_COPIED = [table for table in tables.TABLES if table not in _LEASES]
#: What a worker writes merely by starting. It does not make a database used.
_REPLACED = (*_LEASES, tables.DEFINITIONS)


async def copy(path: Path, url: str, schema: str, progress: Progress) -> dict[str, int]:
    """Return the rows copied, by table. On any failure the target keeps none of them."""
    where = database.place(url)
    backup.require_store(path)
    with ExitStack() as held:
        held.callback(file.own(path).release)
        source = held.enter_context(closing(file.connect(path)))
        target = await database.connect(url)
        try:
            await database.migrate(target, where, schema, is_worker=False)
            async with target.transaction(isolation="read_committed"):
                await _take_empty(target, where, schema)
                return await _copy_and_check(source, target, progress)
        except sqlite3.Error as error:
            raise StoreUnavailable(f"Cannot read {path}: {error}. Nothing was copied.") from None
        except database.FAILURES as error:
            raise StoreUnavailable(
                f"{where} failed: {database.reason(error)}. Run the copy again: "
                "it is kept whole or not at all."
            ) from None
        finally:
            target.terminate()


async def _take_empty(target: "asyncpg.Connection[Any]", where: str, schema: str) -> None:
    await target.execute(
        f'SET LOCAL search_path = "{schema}"; SET LOCAL statement_timeout = 0;'
        "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL synchronous_commit = on;"
        f"LOCK {', '.join(table.name for table in tables.TABLES)} IN EXCLUSIVE MODE"
    )
    for table in tables.TABLES:
        if table not in _REPLACED and await target.fetchval(f"SELECT 1 FROM {table} LIMIT 1"):
            raise Invalid(f"{where} is not empty: it has {table}. Copy into a new database.")
    if await target.fetchval(f"SELECT count(*) FROM workers WHERE expires > {CLOCK}"):
        raise Invalid(f"{where} is in use by a worker. Stop it, and copy again.")
    for table in _REPLACED:
        await target.execute(f"DELETE FROM {table}")


async def _copy_and_check(
    source: sqlite3.Connection, target: "asyncpg.Connection[Any]", progress: Progress
) -> dict[str, int]:
    counts = {t.name: source.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in _COPIED}
    total, done = sum(counts.values()), 0
    digests = {table: hashlib.sha256() for table in _COPIED}
    for table in _COPIED:
        for rows in _batches(source.execute(_in_order(table))):
            await target.copy_records_to_table(
                table.name, records=rows, columns=[*table.columns, "doc"]
            )
            digests[table].update(b"".join(map(msgspec.msgpack.encode, rows)))
            progress("copy", done := done + len(rows), total)
    done = 0
    for table in _COPIED:
        digest = hashlib.sha256()
        cursor = await target.cursor(_in_order(table))
        while copied := await cursor.fetch(LARGE_ROWS.get(table, BATCH_ROWS)):
            digest.update(b"".join(msgspec.msgpack.encode(tuple(row)) for row in copied))
            progress("check", done := done + len(copied), total)
        if digest.digest() != digests[table].digest():
            raise StoreUnavailable(f"The copy of {table} differs from its source, so none is kept.")
    await target.execute(f"ANALYZE {', '.join(counts)}")
    return counts


def _in_order(table: Table[Any]) -> str:
    return f"SELECT {', '.join(table.columns)}, doc FROM {table} ORDER BY {', '.join(table.key)}"


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row[-1])
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
