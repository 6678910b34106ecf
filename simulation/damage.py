"""Faults that belong to one conversation: rows that cannot be read, and writes that do not fit."""

import json
import sqlite3
from collections.abc import Callable
from random import Random

from simulation.ledger import Ledger
from simulation.weather import VICTIM

#: A row that holds this does not fit while the damage lasts.
PADDING = "." * 30_000

_OWN = f"conversation = '{VICTIM}'"
_ROWS = {
    "conversations": f"id = '{VICTIM}'",
    "lanes": _OWN,
    "entries": f"{_OWN} AND line IS NOT NULL",
    "bodies": f"id IN (SELECT body FROM entries WHERE {_OWN} AND line IS NOT NULL)",
    "turns": f"{_OWN} AND state <> 'completed'",
    "steps": f"{_OWN} AND closed IS NULL",
    "chunks": _OWN,
    "items": _OWN,
    "destinations": _OWN,
    "outbox": f"{_OWN} AND closed IS NULL",
    "questions": _OWN,
    "timers": _OWN,
    "jobs": _OWN,
    "troubles": _OWN,
}
_GARBAGE = b"?"


class Damage:
    """It strikes only `VICTIM`, and is all put right by `repair`."""

    def __init__(self, database: sqlite3.Connection, ledger: Ledger, random: Random) -> None:
        self._database, self._ledger, self._random = database, ledger, random
        self._repairs: list[Callable[[], object]] = []

    def poison(self) -> None:
        """Garble one of its rows, or give it an override that no policy has."""
        table = self._random.choice([*_ROWS, "overrides"])
        if table == "overrides":
            self._override(True)
        elif docs := self._database.execute(
            f"SELECT doc FROM {table} WHERE {_ROWS[table]}"
        ).fetchall():
            (doc,), swap = self._random.choice(docs), f"UPDATE {table} SET doc = ? WHERE doc = ?"
            self._database.execute(swap, (_GARBAGE + doc, doc))
            self._repairs.append(lambda: self._database.execute(swap, (doc, _GARBAGE + doc)))
        if self._ledger.trace:
            self._ledger.trace(f"== {table} of {VICTIM} is poisoned")

    def _override(self, present: bool) -> None:
        where = f"WHERE {_ROWS['conversations']}"
        for (doc,) in self._database.execute(f"SELECT doc FROM conversations {where}").fetchall():
            if not doc.startswith(_GARBAGE):
                record = json.loads(doc)
                record.setdefault("overrides", {}).pop("colour", None)
                record["overrides"] |= {"colour": "red"} if present else {}
                self._database.execute(
                    f"UPDATE conversations SET doc = ? {where}", [json.dumps(record).encode()]
                )

    def repair(self) -> None:
        if self._repairs and self._ledger.trace:
            self._ledger.trace("== the rows are repaired")
        while self._repairs:
            self._repairs.pop()()
        self._override(False)  # a batch that was in flight may have written it back
