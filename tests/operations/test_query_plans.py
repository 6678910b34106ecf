"""No statement's cost grows with what it does not touch: SQLite finds an index for each."""

import re
import sqlite3
from contextlib import closing

import pytest

from turnlane.core.machine import tables
from turnlane.store import migrations, queries

STATEMENTS = {
    **queries.QUERIES,
    **{f"{name}-{n}": s for name, sweep in queries.SWEEPS.items() for n, s in enumerate(sweep)},
    **{name: queries.select(s) for name, s in vars(tables).items() if isinstance(s, tables.Scan)},
}
#: These sort only the conversations that match. `offers` holds only the renders in flight.
SORTED = {"conversations_by_prefix", "conversations_in_state"}
WHOLE_TABLE = re.compile(r"SCAN (?!CONSTANT|offers)\w+$")


@pytest.mark.parametrize("name", STATEMENTS)
def test_a_statement_neither_scans_nor_sorts_a_whole_table(name):
    statement = STATEMENTS[name]
    parameters = [1] * max(map(int, re.findall(r"\$(\d+)", statement)), default=0)
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("".join(migrations.scripts("sqlite")))
        rows = database.execute(f"EXPLAIN QUERY PLAN {statement.replace('$', '?')}", parameters)
        plan = [row[3] for row in rows]
    assert not [step for step in plan if WHOLE_TABLE.match(step)]
    assert name in SORTED or not [step for step in plan if "FOR ORDER BY" in step]
