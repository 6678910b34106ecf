"""Every statement that is not a plain row or scan, in SQL that both stores understand."""

from typing import Any

from turnlane.core.machine.tables import Scan, Table

# SQLite uses a partial index only for a query that repeats the index's condition.
_ACTIVE = "(state <> 'idle' OR feedback > 0)"
_WAITING = f"state = 'waiting' AND {_ACTIVE}"
_LIVE = f"state IN ('running', 'asking') AND {_ACTIVE}"
# With no prefix the range of ids is all of them, and must not draw the planner from `updated`.
_UNINDEXED_ID = "(id || '')"
_LISTED = """
    SELECT doc FROM conversations
    WHERE closed IS NULL AND (updated, id) < ($1, $2) AND {id} >= $3 AND {id} < $4 {also}
    ORDER BY updated DESC, id DESC LIMIT $5
"""

QUERIES = {
    "due_lanes": f"""
        SELECT conversation, name, due, suspect FROM lanes
        WHERE {_WAITING} AND due <= $1 AND suspect <= $2 ORDER BY due LIMIT $3
    """,
    "next_lane": f"SELECT due FROM lanes WHERE {_WAITING} AND due > $1 ORDER BY due LIMIT 1",
    "due_destinations": """
        SELECT conversation, key, due FROM destinations
        WHERE door = $1 AND due <= $2 ORDER BY due LIMIT $3
    """,
    "next_destination": """
        SELECT due FROM destinations WHERE door = $1 AND due > $2 ORDER BY due LIMIT 1
    """,
    "timed_lanes": f"""
        SELECT conversation, name FROM lanes
        WHERE {_ACTIVE} AND (state = 'waiting' OR feedback > 0)
    """,
    "timed_destinations": "SELECT conversation, key FROM destinations WHERE due IS NOT NULL",
    "orphaned_lanes": f"""
        SELECT conversation, name, worker FROM lanes
        WHERE {_LIVE} AND worker NOT IN (SELECT id FROM workers)
    """,
    "orphaned_claims": """
        SELECT worker FROM destinations
        WHERE due IS NOT NULL AND worker IS NOT NULL AND worker NOT IN (SELECT id FROM workers)
    """,
    "unread_lanes": """
        SELECT DISTINCT conversation, lane FROM entries
        WHERE line IS NOT NULL AND (conversation, lane) > ($1, $2)
        ORDER BY conversation, lane LIMIT $3
    """,
    "gauges": f"""
        SELECT (SELECT min(due) FROM lanes WHERE {_WAITING}),
            (SELECT count(*) FROM lanes WHERE {_LIVE}), count(*), min(created)
        FROM outbox WHERE closed IS NULL
    """,
    "lanes_of_worker": f"SELECT doc FROM lanes WHERE {_LIVE} AND worker = $1",
    "claimed_destinations": """
        SELECT doc FROM destinations WHERE due IS NOT NULL AND worker IS NOT NULL
    """,
    "offers": "SELECT conversation, entry FROM offers WHERE door = $1",
    "conversations": _LISTED.format(id=_UNINDEXED_ID, also=""),
    "conversations_by_prefix": _LISTED.format(id="id", also=""),
    "idle_conversations": _LISTED.format(id=_UNINDEXED_ID, also="AND idle > 0"),
    "conversations_in_state": _LISTED.format(
        id="id", also=f"AND id IN (SELECT conversation FROM lanes WHERE state = $6 AND {_ACTIVE})"
    ),
    "changed_conversations": "SELECT doc FROM conversations WHERE updated >= $1",
}

_BODIES_OF = """
    SELECT body FROM entries WHERE conversation = $1
    UNION SELECT body FROM items WHERE conversation = $1
"""
_ERASED = "entries items turns chunks steps destinations outbox offers"

#: Each sweep is a list of statements. A statement takes the first of the sweep's parameters,
#: up to the highest that it names.
SWEEPS = {
    "erase_chunks": ["DELETE FROM chunks WHERE conversation = $1 AND turn = $2 AND attempt < $3"],
    "close_steps": ["UPDATE steps SET closed = $3 WHERE conversation = $1 AND turn = $2"],
    "erase_conversation": [
        """
        INSERT INTO receipts (scope, key, closed, doc)
        SELECT $3, id, $4, $5 FROM entries WHERE conversation = $1 AND kind = 'message'
        ON CONFLICT (scope, key) DO UPDATE SET closed = excluded.closed
        """,
        f"DELETE FROM blobs WHERE body IN ({_BODIES_OF})",
        f"DELETE FROM bodies WHERE id IN ({_BODIES_OF})",
        *(f"DELETE FROM {table} WHERE conversation = $1" for table in _ERASED.split()),
        "DELETE FROM updates WHERE conversation = $1 AND seq <= $2",
    ],
}

#: The tables whose rows go once they have been closed for the retention period, with their keys.
PRUNED = {
    "updates": "conversation, seq",
    "outbox": "conversation, destination, number",
    "steps": "conversation, turn, key",
    "receipts": "scope, key",
    "subjects": "scope, key",
    "conversations": "id",
}


def _expired(table: str, columns: str, key: str) -> str:
    return f"SELECT {columns} FROM {table} WHERE closed < $1 ORDER BY closed, {key} LIMIT $2"


for _table, _key in PRUNED.items():
    # The second test of `closed` spares a row that another worker has just opened again.
    SWEEPS[f"prune_{_table}"] = [
        f"DELETE FROM {_table} WHERE ({_key}) IN ({_expired(_table, _key, _key)}) AND closed < $1"
    ]

# A withdrawn message keeps its header, so that its id stays taken. A displaced event goes whole.
_ENTRY = "conversation, id"
SWEEPS["prune_entries"] = [
    f"DELETE FROM blobs WHERE body IN ({_expired('entries', 'body', _ENTRY)})",
    f"DELETE FROM bodies WHERE id IN ({_expired('entries', 'body', _ENTRY)})",
    f"""
    UPDATE entries SET closed = CASE WHEN kind = 'message' THEN NULL ELSE -1 END
    WHERE ({_ENTRY}) IN ({_expired("entries", _ENTRY, _ENTRY)})
    """,
    "DELETE FROM entries WHERE closed < 0",
]

QUERIES["prunable"] = " UNION ALL ".join(
    f"SELECT 'prune_{table}' WHERE EXISTS (SELECT 1 FROM {table} WHERE closed < $1)"
    for table in ("entries", *PRUNED)
)


def select(source: Table[Any] | Scan[Any]) -> str:
    """The statement that loads one row of a table, or one scan."""
    if isinstance(source, Table):
        return f"SELECT doc FROM {source.name} WHERE {_matching(source.key)}"
    count = len(source.prefix)
    beyond, direction = ("<", "DESC") if source.back else (">", "ASC")
    where = [_matching(source.prefix)] if count else []
    where.append(f"{source.order} {beyond} ${count + 1}")
    return (
        f"SELECT doc FROM {source.table.name} WHERE {' AND '.join(where)} "
        f"ORDER BY {source.order} {direction} LIMIT ${count + 2}"
    )


def insert(table: Table[Any]) -> str:
    """The statement that adds a row: its columns, then its `doc`."""
    slots = ", ".join(f"${n + 1}" for n in range(len(table.columns) + 1))
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}, doc) VALUES ({slots})"


def or_update(table: Table[Any]) -> str:
    """The clause that makes an insert change the row if it is there."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in (*table.changing, "doc"))
    return f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {changes}"


def delete(table: Table[Any]) -> str:
    """The statement that removes a row by its key."""
    return f"DELETE FROM {table.name} WHERE {_matching(table.key)}"


def _matching(columns: tuple[str, ...]) -> str:
    return " AND ".join(f"{column} = ${n + 1}" for n, column in enumerate(columns))
