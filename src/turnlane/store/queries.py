"""Every statement that is not a plain row or scan, in SQL that both stores understand."""

from typing import Any

from turnlane.core.history import erasure
from turnlane.core.machine.tables import TABLES, Scan, Table
from turnlane.core.workers import pruning

_NOT_SET_ASIDE = (
    "NOT EXISTS (SELECT 1 FROM troubles AS t WHERE t.conversation = {} AND t.closed IS NULL)"
)
# A deleted conversation has flags until it has been erased, and a lane until its attempt exits.
_ALL_ERASED = (
    "flags + 0 = 0 AND NOT EXISTS (SELECT 1 FROM lanes WHERE conversation = conversations.id)"
)
# Each value is one step along the index, however many conversations have it.
_FLAG_VALUES = """
    WITH RECURSIVE flag_values (value) AS (
        SELECT min(flags) FROM conversations
        UNION ALL
        SELECT (SELECT min(flags) FROM conversations WHERE flags > value)
        FROM flag_values WHERE value IS NOT NULL
    )
"""
_NEWEST = """
    SELECT updated, id FROM conversations WHERE flags = $1 AND (updated, id) < ($2, $3) {also}
    ORDER BY updated DESC, id DESC LIMIT {limit}
"""

QUERIES = {
    # What is due
    "due_lanes": f"""
        SELECT * FROM (
            SELECT conversation, name, due, due AS served, 1 AS suspect FROM lanes
            WHERE suspect = 1 AND $2 = 1 AND due <= $1
                AND {_NOT_SET_ASIDE.format("lanes.conversation")}
                AND (SELECT agent FROM conversations WHERE id = lanes.conversation) = $3
            ORDER BY due LIMIT 1
        ) AS suspects
        UNION ALL
        SELECT * FROM (
            SELECT id, next_lane, ready, served, 0 FROM conversations
            WHERE agent = $3 AND ready <= $1 AND {_NOT_SET_ASIDE.format("conversations.id")}
            ORDER BY ready, served LIMIT $4
        ) AS others
    """,
    "next_due": """
        SELECT (SELECT min(ready) FROM conversations WHERE agent = $2 AND ready > $1),
            (SELECT min(due) FROM lanes WHERE suspect = 1 AND due > $1)
    """,
    "due_alarms": f"""
        SELECT * FROM (
            SELECT conversation, name, 0 AS is_timer, 0 AS size FROM lanes
            WHERE deadline <= $1 AND {_NOT_SET_ASIDE.format("lanes.conversation")}
            ORDER BY deadline LIMIT $2
        ) AS deadlines
        UNION ALL
        SELECT * FROM (
            SELECT conversation, name, 1, length(doc) FROM timers
            WHERE due <= $1 AND {_NOT_SET_ASIDE.format("timers.conversation")}
            ORDER BY due LIMIT $2
        ) AS due_timers
    """,
    "next_alarm": """
        SELECT (SELECT min(deadline) FROM lanes WHERE deadline > $1),
            (SELECT min(due) FROM timers WHERE due > $1)
    """,
    "due_alarms_of": """
        SELECT name, 0 FROM lanes WHERE conversation = $1 AND deadline + 0 <= $2
        UNION ALL SELECT name, 1 FROM timers WHERE conversation = $1 AND due + 0 <= $2 LIMIT $3
    """,
    "due_destinations": f"""
        SELECT conversation, key, due FROM destinations
        WHERE door = $1 AND due <= $2 AND {_NOT_SET_ASIDE.format("destinations.conversation")}
        ORDER BY due LIMIT $3
    """,
    "next_destination": """
        SELECT due FROM destinations WHERE door = $1 AND due > $2 ORDER BY due LIMIT 1
    """,
    "due_destinations_of": """
        SELECT key FROM destinations WHERE conversation = $1 AND due <= $2 LIMIT $3
    """,
    "offers": "SELECT conversation, entry FROM offers WHERE door = $1",
    # Recovery
    "flagged": f"""
        {_FLAG_VALUES}
        SELECT id FROM flag_values CROSS JOIN conversations WHERE value & $1 <> 0 AND flags = value
    """,
    "updated_after": f"""
        {_FLAG_VALUES}
        SELECT id FROM flag_values CROSS JOIN conversations
        WHERE value & $1 <> 0 AND flags = value AND updated > $2
    """,
    "later_destinations": "SELECT conversation, key FROM destinations WHERE due > $1",
    "overdue_troubles": """
        SELECT conversation FROM troubles WHERE closed IS NULL AND (due < $1 OR due > $2)
    """,
    "owed_cold_start": "SELECT conversation FROM troubles WHERE conversation = $1 AND owes = 1",
    "orphaned_lanes": """
        SELECT conversation, name, worker FROM lanes
        WHERE worker IS NOT NULL AND worker NOT IN (SELECT id FROM workers)
    """,
    "orphaned_claims": """
        SELECT worker FROM destinations
        WHERE due IS NOT NULL AND worker IS NOT NULL AND worker NOT IN (SELECT id FROM workers)
    """,
    "lanes_of_worker": """
        SELECT conversation, name, doc FROM lanes WHERE worker IS NOT NULL AND worker = $1
    """,
    "claimed_destinations": """
        SELECT doc FROM destinations WHERE due IS NOT NULL AND worker IS NOT NULL
    """,
    "counters": """
        SELECT (SELECT coalesce(max(seq), 0) FROM updates WHERE conversation = $1),
            (SELECT coalesce(max(number), 0) FROM turns WHERE conversation = $1)
    """,
    "position_of_body": """
        SELECT position FROM items WHERE conversation = $1 AND body = $2
        ORDER BY position DESC LIMIT 1
    """,
    "lane_of_body": "SELECT lane FROM entries WHERE conversation = $1 AND body = $2 LIMIT 1",
    "undelivered": """
        SELECT doc FROM outbox
        WHERE conversation = $1 AND (destination, number) > ($2, $3)
            AND coalesce(closed, $4) = $4
        ORDER BY destination, number LIMIT $5
    """,
    # Lists and gauges
    "flag_counts": f"""
        {_FLAG_VALUES}
        SELECT value, (SELECT count(*) FROM conversations WHERE flags = value)
        FROM flag_values WHERE value & $1 <> 0
    """,
    "flag_values": f"{_FLAG_VALUES} SELECT value FROM flag_values WHERE value IS NOT NULL",
    "newest": _NEWEST.format(also="", limit="$4"),
    # Written so that no index on the id fits, which would draw the planner from the order.
    "newest_with_prefix": _NEWEST.format(also="AND id || '' >= $4 AND id || '' < $5", limit="$6"),
    "with_prefix": """
        SELECT updated, id, flags FROM conversations WHERE id >= $1 AND id < $2 LIMIT $3
    """,
    "existing_between": """
        SELECT id FROM conversations WHERE id > $1 AND id < $2 AND closed + 0 IS NULL
        ORDER BY id LIMIT $3
    """,
    "unread_lanes": """
        SELECT DISTINCT conversation, lane FROM entries
        WHERE line IS NOT NULL AND (conversation, lane) > ($1, $2)
        ORDER BY conversation, lane LIMIT $3
    """,
    "gauges": """
        SELECT (SELECT min(ready) FROM conversations WHERE ready IS NOT NULL),
            (SELECT count(*) FROM lanes WHERE worker IS NOT NULL), count(*), min(created)
        FROM outbox WHERE closed IS NULL
    """,
}

#: These may pass over many rows for each that they return, so SQLite runs them in a thread.
SLOW_QUERIES = {
    "gauges",
    "newest_with_prefix",
    "unread_lanes",
    "orphaned_claims",
    "position_of_body",
    "lane_of_body",
    "undelivered",
    "flag_counts",
}

#: Each sweep is a list of statements. A statement takes the first of the sweep's parameters,
#: up to the highest that it names.
SWEEPS = {
    "erase_streamed": ["DELETE FROM chunks WHERE conversation = $1 AND turn = $2 AND attempt < $3"],
    "close_steps": ["UPDATE steps SET closed = $3 WHERE conversation = $1 AND turn = $2"],
    "swap_channel": ["UPDATE channels SET doc = $4 WHERE scope = $1 AND key = $2 AND doc = $3"],
    "keep_erased_ids": [
        """
        INSERT INTO receipts (scope, key, closed, doc)
        SELECT $4, id, $5, $6 FROM entries
        WHERE conversation = $1 AND id > $2 AND id <= $3 AND kind = 'message'
        ON CONFLICT (scope, key) DO UPDATE SET closed = excluded.closed
        """
    ],
}

_KEYS = {table.name: table.key for table in TABLES}


def _size(table: str) -> str:
    """The bytes that go when a row does: its own, and those of the rows that belong to it."""
    parts = []
    if table in ("entries", "items"):
        parts = [
            f"bodies AS part WHERE part.id = {table}.body",
            f"blobs AS part WHERE part.body = {table}.body",
        ]
    elif table == "steps":
        same = " AND ".join(f"part.{column} = steps.{column}" for column in _KEYS["steps"])
        parts = [f"payloads AS part WHERE {same}"]
    sums = [f"(SELECT coalesce(sum(length(part.doc)), 0) FROM {part})" for part in parts]
    return " + ".join([f"length({table}.doc)", *sums])


def _erase_bodies(bodies: str) -> list[str]:
    return [
        f"DELETE FROM blobs WHERE body IN ({bodies})",
        f"DELETE FROM bodies WHERE id IN ({bodies})",
    ]


def _slots(first: int, count: int) -> str:
    return ", ".join(f"${number}" for number in range(first, first + count))


def _add_erasure(table: str) -> None:
    """`erasable_` lists a conversation's next keys with their sizes. `erase_` takes a range."""
    own = [column for column in _KEYS[table] if column != "conversation"]
    key, count = ", ".join(reversed(own) if table == "subjects" else own), len(own)
    rows = f"FROM {table} WHERE conversation = $1 AND ({key}) > ({_slots(2, count)})"
    QUERIES[f"erasable_{table}"] = (
        f"SELECT {key}, {_size(table)} {rows} ORDER BY {key} LIMIT ${count + 2}"
    )
    rows += f" AND ({key}) <= ({_slots(count + 2, count)})"
    if table not in ("lanes", "subjects", "jobs"):  # the core rewrites those
        bodies = _erase_bodies(f"SELECT body {rows}") if table in ("entries", "items") else []
        SWEEPS[f"erase_{table}"] = [*bodies, f"DELETE {rows}"]


def _add_pruning(table: str) -> None:
    """`prunable_` gives the sizes of the rows that `prune_` would remove."""
    key = ", ".join(_KEYS[table])
    expired = "closed < $1" + (f" AND {_ALL_ERASED}" if table == "conversations" else "")
    rows = f"FROM {table} WHERE {expired} ORDER BY closed, {key} LIMIT $2"
    chosen = f"({key}) IN (SELECT {key} {rows})"
    QUERIES[f"prunable_{table}"] = f"SELECT {_size(table)} {rows}"
    # The second test of `closed` spares a row that another worker has just opened again.
    statements = [f"DELETE FROM {table} WHERE {chosen} AND closed < $1"]
    if table == "steps":
        statements.insert(0, f"DELETE FROM payloads WHERE {chosen}")
    elif table == "entries":
        # A withdrawn message keeps its header, so that its id stays taken. An event goes whole.
        statements = [
            *_erase_bodies(f"SELECT body {rows}"),
            "UPDATE entries SET closed = CASE WHEN kind = 'message' THEN NULL ELSE -1 END "
            f"WHERE {chosen}",
            "DELETE FROM entries WHERE closed < 0",
        ]
    SWEEPS[f"prune_{table}"] = statements


for _table in erasure.TABLES:
    _add_erasure(_table)
for _table in pruning.TABLES:
    _add_pruning(_table)


def select(source: Table[Any] | Scan[Any]) -> str:
    """The statement that loads one row of a table, or one scan."""
    if isinstance(source, Table):
        return f"SELECT doc FROM {source.name} WHERE {_matching(source.key)}"
    count = len(source.prefix)
    beyond, direction = ("<", "DESC") if source.back else (">", "ASC")
    where = [_matching(source.prefix)] if count else []
    where.append(f"{source.order} {beyond} ${count + 1}")
    where += [source.only] if source.only else []
    return (
        f"SELECT doc FROM {source.table.name} WHERE {' AND '.join(where)} "
        f"ORDER BY {source.order} {direction} LIMIT ${count + 2}"
    )


def or_update(table: Table[Any]) -> str:
    """The clause that makes an insert change the row if it is there."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in (*table.changing, "doc"))
    return f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {changes}"


def delete(table: Table[Any]) -> str:
    """The statement that removes a row by its key."""
    return f"DELETE FROM {table.name} WHERE {_matching(table.key)}"


def _matching(columns: tuple[str, ...]) -> str:
    return " AND ".join(f"{column} = ${n + 1}" for n, column in enumerate(columns))
