"""The shared statements, as SQLite runs them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from turnlane.core.limits import MIB
from turnlane.core.machine.tables import Scan, Table, Writes
from turnlane.store import queries

RUN_ROWS = 500
SLOW_BYTES = MIB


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


class Run(NamedTuple):
    """A statement to run once for each of `rows`. A `slow` one may take many milliseconds."""

    statement: str
    rows: Sequence[Sequence[Any]]
    size: int = 0
    slow: bool = False


def runs(writes: Writes) -> Iterator[Run]:
    """One commit's writes, encoded a few hundred rows at a time."""
    for or_update, tables in ((False, writes.inserts), (True, writes.upserts)):
        for table, records in tables.items():
            columns, encode = table.columns_of, table.encode
            for start in range(0, len(records), RUN_ROWS):
                some = records[start : start + RUN_ROWS]
                docs = list(map(encode, some))
                size = sum(map(len, docs))
                # sqlite3 binds a bytearray directly, and bytes only after looking for an adapter.
                bound = docs if size > SLOW_BYTES else map(bytearray, docs)
                rows = [(*columns(record), doc) for record, doc in zip(some, bound, strict=True)]
                yield Run(_insert(table, or_update), rows, size, size > SLOW_BYTES)
    for table, keys in writes.deletes.items():
        yield Run(numbered(queries.delete(table))[0], keys)
    for name, parameters in writes.sweeps:
        for statement, count in map(numbered, queries.SWEEPS[name]):
            yield Run(statement, [parameters[:count]], slow=writes.slow)
