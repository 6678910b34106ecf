"""No statement's cost grows with what it does not touch: each store finds an index for each."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from turnlane import Inbox
from turnlane.core.machine import tables
from turnlane.store import queries
from turnlane.store.postgres import statements
from turnlane.store.postgres.store import PLANNING
from turnlane.store.sqlite.file import migrate
from turnlane.store.sqlite.statements import numbered, select

STATEMENTS = {
    **queries.QUERIES,
    **{f"{name}-{n}": s for name, sweep in queries.SWEEPS.items() for n, s in enumerate(sweep)},
    **{name: queries.select(s) for name, s in vars(tables).items() if isinstance(s, tables.Scan)},
}
#: The index that each of these is built around. Another would serve it, by walking.
INDEXES = {
    "due_lanes": ["conversations_ready", "lanes_suspect"],
    "next_due": ["conversations_ready", "lanes_suspect"],
    "due_alarms": ["lanes_deadline", "timers_due"],
    "next_alarm": ["lanes_deadline", "timers_due"],
    "newest": ["conversations_listed"],
    "newest_with_prefix": ["conversations_listed"],
    "flagged": ["conversations_listed"],
    "updated_after": ["conversations_listed"],
    "lanes_of_worker": ["lanes_live"],
    "orphaned_lanes": ["lanes_live"],
    "later_destinations": ["destinations_due"],
    "prunable_conversations": ["conversations_closed"],
    "erasable_subjects": ["subjects_of_conversation"],
    "LINE": ["entries_unread"],
    "ACTIVE_LANES": ["lanes_active"],
    "DUE_LANES": ["lanes_due"],
    "LIVE_LANES": ["lanes_live"],
    "OTHER_TURNS": ["turns_not_completed"],
}
#: These sort one turn's steps.
SORTED = {"FIRST_STEPS", "LAST_STEPS"}
#: What may be read from end to end: small tables, and partial indexes of what is in flight.
SMALL = "offers|workers|doors|troubles|lanes_live|destinations_due|conversations_ready"
DERIVED = "CONSTANT|flag_values|suspects|others|deadlines|due_timers"


def parameter_count(statement):
    return max(map(int, re.findall(r"\$(\d+)", statement)), default=0)


@pytest.fixture(scope="module")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        migrate(database, 0)
        yield database


@pytest.mark.parametrize("name", STATEMENTS)
def test_sqlite_neither_scans_nor_sorts_a_whole_table(sqlite, name):
    text = select(getattr(tables, name)) if name.isupper() else numbered(STATEMENTS[name])[0]
    explain = f"EXPLAIN QUERY PLAN {text}"
    plan = [row[3] for row in sqlite.execute(explain, [1] * parameter_count(STATEMENTS[name]))]
    assert not [
        step
        for step in plan
        if step.startswith("SCAN") and not re.search(f"{SMALL}|{DERIVED}", step)
    ]
    assert name in SORTED or not [step for step in plan if "FOR ORDER BY" in step]
    assert all(index in str(plan) for index in INDEXES.get(name, ())), plan


def nodes(plan):
    yield plan
    for inner in plan.get("Plans", ()):
        yield from nodes(inner)


@pytest.mark.postgres
async def test_postgres_neither_scans_nor_sorts_a_whole_table(cluster):
    async with Inbox(url := cluster.fresh_url()):
        pass
    settings = "".join(f"SET {name} = {value};" for name, value in PLANNING.items())
    wrong = {}
    for name, statement in STATEMENTS.items():
        text, used = statements.sweep(statement)
        nulls = f"({', '.join(['NULL'] * len(used))})" if used else ""
        explain = f"{settings} PREPARE s AS {text}; EXPLAIN (FORMAT JSON) EXECUTE s{nulls}"
        plan = list(nodes(json.loads(cluster.sql(explain, url))[0]["Plan"]))
        scans = [node for node in plan if "Relation Name" in node and "Scan" in node["Node Type"]]
        faults = [
            place
            for node in scans
            if "Index Cond" not in node
            and not re.search(SMALL, place := node.get("Index Name", node["Relation Name"]))
        ]
        faults += ["a sort" for node in plan if node["Node Type"] == "Sort" and name not in SORTED]
        faults += set(INDEXES.get(name, ())) - {node.get("Index Name") for node in scans}
        if faults:
            wrong[name] = (faults, [node.get("Index Name") for node in scans])
    assert not wrong
