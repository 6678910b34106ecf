"""The shared statements, as SQLite runs them."""

import re
import sqlite3
from functools import cache
from typing import Any

from turnlane.core.machine.tables import Scan, Table, Writes
from turnlane.store import queries


@cache
def numbered(statement: str) -> tuple[str, int]:
    """A statement in SQLite's own parameter style, and how many parameters it takes."""
    count = max(map(int, re.findall(r"\$(\d+)", statement)), default=0)
    return statement.replace("$", "?"), count


@cache
def select(source: Table[Any] | Scan[Any]) -> str:
    return numbered(queries.select(source))[0]


@cache
def _insert(table: Table[Any], or_update: bool) -> str:
    return numbered(f"{queries.insert(table)} {queries.or_update(table) if or_update else ''}")[0]


def write(connection: sqlite3.Connection, writes: Writes) -> None:
    """Run one commit's writes in the open transaction."""
    many = connection.executemany
    for or_update, tables in ((False, writes.inserts), (True, writes.upserts)):
        for table, records in tables.items():
            columns, encode = table.columns_of, table.encode
            # sqlite3 binds a bytearray directly, and bytes only after looking for an adapter.
            rows = [(*columns(record), bytearray(encode(record))) for record in records]
            many(_insert(table, or_update), rows)
    for table, keys in writes.deletes.items():
        many(numbered(queries.delete(table))[0], keys)
    for name, parameters in writes.sweeps:
        for statement, count in map(numbered, queries.SWEEPS[name]):
            connection.execute(statement, parameters[:count])
