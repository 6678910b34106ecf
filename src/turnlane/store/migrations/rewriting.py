"""A migration's step in Python: it reads a table's rows a page at a time, and changes each."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

Row = Sequence[Any]


class Statement(NamedTuple):
    """SQL with `$1` parameters. With `each` it is run once for each of those, and gives no rows."""

    text: str
    parameters: Row = ()
    each: list[Row] | None = None


class Doc(dict[str, Raw]):
    """A record's fields as they are stored. A step uses no record class, since those change."""

    def value(self, name: str, default: Any = None) -> Any:
        return msgspec.json.decode(self[name]) if name in self else default

    def set(self, name: str, value: Any) -> None:
        self[name] = Raw(msgspec.json.encode(value))


@dataclass(frozen=True)
class Rewrite:
    """`change` edits a row's doc, and returns its values for `columns` and any rows to `insert`.

    A row that cannot be read is left as it is, so that it troubles only its own conversation.
    """

    table: str
    #: The key's columns, each with a value that sorts before any other.
    key: dict[str, Any]
    columns: tuple[str, ...]
    change: Callable[[Doc], tuple[Row, list[Row]]]
    where: str = "TRUE"
    insert: str = ""
    page_rows: int = 2000

    def statements(
        self, report: Callable[[str, int, int], None]
    ) -> Generator[Statement, list[Row], None]:
        key, after, done = ", ".join(self.key), tuple(self.key.values()), 0
        slots = ", ".join(f"${number}" for number in range(1, len(after) + 1))
        rows = f"FROM {self.table} WHERE {self.where}"
        select = f"SELECT {key}, doc {rows} AND ({key}) > ({slots})"
        select += f" ORDER BY {key} LIMIT {self.page_rows}"
        settings = enumerate((*self.columns, "doc"), len(after) + 1)
        changes = ", ".join(f"{column} = ${number}" for number, column in settings)
        update = f"UPDATE {self.table} SET {changes} WHERE ({key}) = ({slots})"
        ((total,),) = yield Statement(f"SELECT count(*) {rows}")
        while page := (yield Statement(select, after)):
            updates, inserts = self._changed(page)
            yield Statement(update, each=updates)
            if inserts:
                yield Statement(self.insert, each=inserts)
            after, done = tuple(page[-1])[:-1], done + len(page)
            report(self.table, done, total)

    def _changed(self, page: list[Row]) -> tuple[list[Row], list[Row]]:
        updates: list[Row] = []
        inserts: list[Row] = []
        for *key, stored in page:
            try:
                doc = Doc(msgspec.json.decode(stored, type=dict[str, Raw]))
                values, more = self.change(doc)
            except (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError):
                continue
            updates.append((*key, *values, msgspec.json.encode(doc)))
            inserts += more
        return updates, inserts
