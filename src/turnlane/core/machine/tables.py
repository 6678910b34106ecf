"""The tables that records live in, and the ordered scans that the rules may ask for."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec

from turnlane.core import records
from turnlane.core.limits import plain

R = TypeVar("R", bound=records.Record)
Key = tuple[Any, ...]

#: A limit that no scan reaches, and a bound above every number that a scan orders by.
ALL = 2**62


def _values(names: tuple[str, ...]) -> Callable[[Any], Key]:
    getter = attrgetter(*names)
    return getter if len(names) > 1 else lambda record: (getter(record),)


class Table(Generic[R]):
    """A row is its `key` columns, then `fixed` and `changing` ones for queries, then `doc`.

    Each column is the record's attribute of that name, and `doc` is the whole record.
    """

    def __init__(
        self,
        name: str,
        record: type[R],
        key: str,
        *,
        fixed: str = "",
        changing: str = "",
        binary: bool = False,
    ) -> None:
        self.name = name
        self.record = record
        self.key = tuple(key.split())
        self.changing = tuple(changing.split())
        self.columns = (*self.key, *fixed.split(), *self.changing)
        self.key_of = _values(self.key)
        self.columns_of = _values(self.columns)
        codec: Any = msgspec.msgpack if binary else msgspec.json
        self.encode: Callable[[R], bytes] = codec.Encoder(enc_hook=plain).encode
        self.decode: Callable[[bytes], R] = codec.Decoder(record).decode

    def __repr__(self) -> str:
        return self.name


class Scan(Generic[R]):
    """The rows whose `prefix` columns match, beyond a bound on `order`, up to a limit.

    Its parameters are `(*prefix, bound, limit)`, and the bound itself is left out.
    """

    def __init__(self, table: Table[R], prefix: str, order: str, *, back: bool = False) -> None:
        self.table = table
        self.prefix = tuple(prefix.split())
        self.order = order
        self.back = back

    def __repr__(self) -> str:
        return f"{self.table} by {self.order}"


#: One row by its key, or a scan with its parameters.
Need = tuple[Table[Any] | Scan[Any], Key]

CONVERSATIONS = Table("conversations", records.Conversation, "id", changing="updated idle closed")
LANES = Table(
    "lanes", records.Lane, "conversation name", changing="state due worker suspect feedback"
)
ENTRIES = Table(
    "entries", records.Entry, "conversation id", fixed="lane kind body", changing="line rank closed"
)
BODIES = Table("bodies", records.Body, "id")
BLOBS = Table("blobs", records.Blob, "body number", binary=True)
ITEMS = Table("items", records.ItemRow, "conversation position", fixed="body")
TURNS = Table("turns", records.TurnRow, "conversation number", changing="state")
CHUNKS = Table("chunks", records.Chunk, "conversation turn attempt start")
STEPS = Table("steps", records.Step, "conversation turn key", changing="closed")
DESTINATIONS = Table(
    "destinations", records.Destination, "conversation key", fixed="door", changing="due worker"
)
OUTBOX = Table(
    "outbox",
    records.OutboxRow,
    "conversation destination number",
    fixed="created",
    changing="closed",
)
UPDATES = Table("updates", records.UpdateRow, "conversation seq", fixed="closed")
SUBJECTS = Table("subjects", records.Subject, "scope key", fixed="conversation", changing="closed")
RECEIPTS = Table("receipts", records.ReceiptRow, "scope key", changing="closed")
OFFERS = Table("offers", records.Offer, "door conversation entry")
SOURCES = Table("sources", records.Source, "name")
CHANNELS = Table("channels", records.Channel, "scope key")
NOTES = Table("notes", records.Note, "door key")
DEFINITIONS = Table("definitions", records.Definitions, "name")
WORKERS = Table("workers", records.Worker, "id", changing="expires")
DOORS = Table("doors", records.DoorLease, "name")

TABLES: tuple[Table[Any], ...] = tuple(t for t in list(globals().values()) if isinstance(t, Table))
TABLE_OF: dict[type[records.Record], Table[Any]] = {table.record: table for table in TABLES}

LINE = Scan(ENTRIES, "conversation lane line", "rank")
LINE_BACK = Scan(ENTRIES, "conversation lane line", "rank", back=True)
LANES_OF = Scan(LANES, "conversation", "name")
ITEMS_OF = Scan(ITEMS, "conversation", "position")
ITEMS_BACK = Scan(ITEMS, "conversation", "position", back=True)
TURNS_BACK = Scan(TURNS, "conversation", "number", back=True)
TURNS_IN_STATE = Scan(TURNS, "conversation state", "number", back=True)
CHUNKS_OF = Scan(CHUNKS, "conversation turn attempt", "start")
STEPS_OF = Scan(STEPS, "conversation turn", "key")
UPDATES_OF = Scan(UPDATES, "conversation", "seq")
SUBJECTS_OF = Scan(SUBJECTS, "conversation", "key")
CHANNELS_OF = Scan(CHANNELS, "scope", "key")
ALL_WORKERS = Scan(WORKERS, "", "id")
ALL_DOORS = Scan(DOORS, "", "name")

THE_DEFINITIONS: Need = (DEFINITIONS, ("policies",))


class Writes:
    """What one commit changes, in this order. A key appears once in it.

    An insert whose key is taken fails the commit with `Conflict`. A sweep is a named statement
    for more rows than a rule should load.
    """

    __slots__ = ("deletes", "inserts", "sweeps", "upserts")

    def __init__(self) -> None:
        self.inserts: dict[Table[Any], list[Any]] = {}
        self.upserts: dict[Table[Any], list[Any]] = {}
        self.deletes: dict[Table[Any], list[Key]] = {}
        self.sweeps: list[tuple[str, Key]] = []

    def __bool__(self) -> bool:
        return bool(self.inserts or self.upserts or self.deletes or self.sweeps)


class Conflict(Exception):
    """A batch failed on its data, such as a key that another writer took. Decide it again."""
