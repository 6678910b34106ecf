"""Array forms of the shared statements, so that a batch of any size takes one round trip."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Literal

import msgspec

from turnlane.core.limits import to_json
from turnlane.core.machine.tables import BODIES, Scan, Table
from turnlane.store import queries

Change = Literal["insert", "upsert", "delete"]

CLOCK = "date_part('epoch', clock_timestamp())"

#: How many rows past its limit a claim looks, for those that other writers have locked.
CLAIM_REACH = 2048

_TIMES = {"closed", "created", "deadline", "due", "expires", "ready", "served", "updated"}
_NUMBERS = {
    *("active", "attempt", "body", "flags", "number", "open", "owes", "position"),
    *("rank", "seq", "start", "suspect", "turn"),
}
_PARAMETER = re.compile(r"\$(\d+)")


def _lock_key(conversation: str) -> str:
    # The seed, "TLNE", keeps these locks apart from another program's in the same database.
    return f"hashtextextended(current_schema || '/' || {conversation}, 1414286917)"


# The outer query reads the clock only when the inner one has every lock.
LOCK = f"""
    SELECT {CLOCK}, (SELECT max(version) FROM format) FROM (
        SELECT count(pg_advisory_xact_lock({_lock_key("id")})) FROM unnest($1::text[]) AS id
        OFFSET 0
    ) AS locked
"""


# The server's own timeout does not run between the parts of one call, such as a statement's
# preparation and its first use. So each connection's name says how long it may be silent.
END_SILENT = """
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND state = 'active' AND wait_event = 'ClientRead'
        AND clock_timestamp() - state_change
            > substring(application_name FROM '^turnlane [0-9]+ silence=([0-9]+ms)$')::interval
"""


def column_type(table: Table[Any], column: str) -> str:
    """A column's type, as the migrations declare it."""
    if column == "doc":
        return "bytea"
    if column in _NUMBERS or table is BODIES:
        return "int8"
    return "float8" if column in _TIMES else "text"


def _parameters(statement: str) -> list[int]:
    return sorted(set(map(int, _PARAMETER.findall(statement))))


@cache
def sweep(statement: str) -> tuple[str, list[int]]:
    """A sweep's statement with no gap in its parameters, and the indexes of those that it takes."""
    used = _parameters(statement)
    text = _PARAMETER.sub(lambda found: f"${used.index(int(found[1])) + 1}", statement)
    return text, [number - 1 for number in used]


@cache
def claim(name: str) -> str:
    """A query that returns only the rows whose conversation it could lock without waiting."""
    query = queries.QUERIES[name]
    limit = f"${_parameters(query)[-1]}"
    candidates = query.replace(f"LIMIT {limit}", f"LIMIT {limit}::int8 + {CLAIM_REACH}")
    # The inner LIMIT stops the planner from trying locks on rows that it would then discard.
    return f"""
        SELECT * FROM ({candidates}) AS candidate (conversation)
        WHERE pg_try_advisory_xact_lock({_lock_key("conversation")}) LIMIT {limit}
    """


@lru_cache(maxsize=512)
def load(sources: tuple[Table[Any] | Scan[Any], ...]) -> str:
    """Rows of (position, a row's doc, a scan's docs, the clock).

    Each source takes an array of positions, and then an array for each part of its key.
    """
    parts, taken = [], 0
    for source in sources:
        one = _PARAMETER.sub(r"need.p\1", queries.select(source))
        if isinstance(source, Table):
            types = [column_type(source, column) for column in source.key]
            found = f"({one}), NULL::bytea[]"
        else:
            types = [column_type(source.table, c) for c in (*source.prefix, source.order)]
            types.append("int8")
            found = f"NULL::bytea, ARRAY({one})"
        types.insert(0, "int8")
        names = ", ".join(f"p{n}" for n in range(len(types)))
        parts.append(f"SELECT p0, {found}, {CLOCK} FROM {_unnest(types, taken)} AS need ({names})")
        taken += len(types)
    return " UNION ALL ".join(parts)


@lru_cache(maxsize=512)
def write(changes: tuple[tuple[Change, Table[Any]], ...]) -> str:
    """One statement for every change, which no key is in twice, and for the notifications.

    It takes the notifications' array, and then an array for each column of each change.
    """
    parts, taken = [], 1
    for change, table in changes:
        columns = table.key if change == "delete" else (*table.columns, "doc")
        names = ", ".join(columns)
        rows = f"SELECT * FROM {_unnest([column_type(table, c) for c in columns], taken)}"
        if change == "delete":
            parts.append(f"DELETE FROM {table.name} WHERE ({names}) IN ({rows})")
        else:
            or_update = queries.or_update(table) if change == "upsert" else ""
            parts.append(f"INSERT INTO {table.name} ({names}) {rows} {or_update}")
        taken += len(columns)
    steps = ", ".join(f"change{n} AS ({part})" for n, part in enumerate(parts))
    notify = "SELECT count(pg_notify(current_schema, hint)) FROM unnest($1::text[]) AS hint"
    return f"WITH {steps} {notify}" if steps else notify


def _unnest(types: list[str], taken: int) -> str:
    casts = ("bytea[]" if kind == "bytea" else f"text::{kind}[]" for kind in types)
    return f"unnest({', '.join(f'${taken + n}::{cast}' for n, cast in enumerate(casts, 1))})"


def array(values: Sequence[str | float | None]) -> str:
    """Any array but a `doc`'s, as a literal: the driver would inspect each element in Python."""
    # Where nothing needs escaping, JSON and PostgreSQL write the elements alike.
    encoded = to_json(values)
    elements = encoded.decode()[1:-1]
    if "\\" in elements:
        texts = msgspec.json.decode(encoded)
        elements = ",".join("NULL" if text is None else _quoted(text) for text in texts)
    return f"{{{elements}}}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
