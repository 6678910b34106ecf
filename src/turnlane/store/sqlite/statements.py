"""The shared statements, as SQLite runs them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from math import nan
from typing import Any, NamedTuple

from turnlane.core.limits import MIB
from turnlane.core.machine.tables import Scan, Table, Writes
from turnlane.store import queries

RUN_ROWS = 512
GROUP_ROWS = (16, 4, 1)
SLOW_BYTES = MIB


@cache
def numbered(statement: str) -> tuple[str, int]:
    """A statement in SQLite's own parameter style, and how many parameters it takes."""
    count = max(map(int, re.findall(r"\$(\d+)", statement)), default=0)
    return statement.replace("$", "?"), count


@cache
def select(source: Table[Any] | Scan[Any]) -> str:
    statement = queries.select(source)
    if isinstance(source, Scan) and source.index:
        statement = statement.replace(" WHERE ", f" INDEXED BY {source.index} WHERE ", 1)
    return numbered(statement)[0]


@cache
def _insert(table: Table[Any], or_update: bool, rows: int) -> str:
    row = f"({', '.join('?' * (len(table.columns) + 1))})"
    values = f"({', '.join(table.columns)}, doc) VALUES {', '.join([row] * rows)}"
    conflict = queries.or_update(table) if or_update else ""
    # Any failure rolls the transaction back. Without OR FAIL, a statement of several rows would
    # also write a journal of its own.
    return f"INSERT OR FAIL INTO {table.name} {values} {conflict}"


class Run(NamedTuple):
    """A statement to run once for each of `parameters`. A `slow` one may take many milliseconds."""

    statement: str
    parameters: Sequence[Sequence[Any]]
    rows: int = 1
    size: int = 0
    slow: bool = False


def runs(writes: Writes) -> Iterator[Run]:
    """One commit's writes, encoded a few hundred rows at a time."""
    for or_update, tables in ((False, writes.inserts), (True, writes.upserts)):
        for table, records in tables.items():
            for start in range(0, len(records), RUN_ROWS):
                some = records[start : start + RUN_ROWS]
                docs = list(map(table.encode, some))
                size = sum(map(len, docs))
                # sqlite3 looks for an adapter before it binds bytes or None, which is slow.
                # It binds a bytearray at once, and NaN, which SQLite stores as NULL.
                columns = [
                    [nan if value is None else value for value in column]
                    if None in column
                    else column
                    for column in zip(*map(table.columns_of, some), strict=True)
                ]
                bound = docs if size > SLOW_BYTES else map(bytearray, docs)
                values = list(chain.from_iterable(zip(*columns, bound, strict=True)))
                yield from _grouped(table, or_update, values, size)
    for table, keys in writes.deletes.items():
        yield Run(numbered(queries.delete(table))[0], keys, len(keys))
    for name, parameters in writes.sweeps:
        for statement, count in map(numbered, queries.SWEEPS[name]):
            yield Run(statement, [parameters[:count]], slow=writes.slow)


def _grouped(table: Table[Any], or_update: bool, values: list[Any], size: int) -> Iterator[Run]:
    """Several rows share a statement, since starting one costs about as much as a row does."""
    start, slow = 0, size > SLOW_BYTES
    for rows in GROUP_ROWS:
        width = rows * (len(table.columns) + 1)
        groups = [values[at : at + width] for at in range(start, len(values) - width + 1, width)]
        if groups:
            yield Run(_insert(table, or_update, rows), groups, len(groups) * rows, size, slow)
            start, size = start + len(groups) * width, 0
