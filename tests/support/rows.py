"""A store's rows as another program would reach them: to count them, and to damage them."""

import contextlib
import json
import sqlite3

from turnlane.core.machine.tables import TABLES


class Rows:
    """`cluster` is needed for a PostgreSQL URL."""

    def __init__(self, db, cluster=None):
        self._db, self._cluster = db, cluster

    def sql(self, statement):
        """The first column of each row, as text."""
        if self._cluster:
            return self._cluster.sql(
                f"SET search_path = turnlane; {statement}", self._db
            ).splitlines()
        with contextlib.closing(sqlite3.connect(self._db, isolation_level=None)) as connection:
            return [str(row[0]) for row in connection.execute(statement)]

    def count(self, table, where="TRUE"):
        return int(self.sql(f"SELECT count(*) FROM {table} WHERE {where}")[0])

    def counts(self):
        """The tables that have any rows, with how many."""
        selects = (f"SELECT '{table} ' || count(*) FROM {table}" for table in TABLES)
        found = dict(map(str.split, self.sql(" UNION ALL ".join(selects))))
        return {table: int(count) for table, count in found.items() if count != "0"}

    def replace(self, table, where, change):
        """Change the doc of the one row that matches. Returns a function that puts it back."""
        hexed = "encode(doc, 'hex')" if self._cluster else "hex(doc)"
        (old,) = map(bytes.fromhex, self.sql(f"SELECT {hexed} FROM {table} WHERE {where}"))

        def store(doc):
            value = f"decode('{doc.hex()}', 'hex')" if self._cluster else f"x'{doc.hex()}'"
            self.sql(f"UPDATE {table} SET doc = {value} WHERE {where}")

        store(change(old))
        return lambda: store(old)

    def garble(self, table, where):
        return self.replace(table, where, lambda doc: doc[: len(doc) // 2])

    def set_fields(self, table, where, **fields):
        return self.replace(table, where, lambda doc: json.dumps(json.loads(doc) | fields).encode())
