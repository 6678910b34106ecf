"""The tables that records live in, and the ordered scans that the rules may ask for."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec

from turnlane.core import records
from turnlane.core.errors import Unreadable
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
        self._decode: Callable[[bytes], R] = codec.Decoder(record).decode

    def decode(self, doc: bytes) -> R:
        """Raises `Unreadable`."""
        try:
            return self._decode(doc)
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            raise Unreadable(f"A row of {self.name} cannot be read: {error!s:.200}.") from None

    def readable(self, docs: Iterable[bytes]) -> Iterator[R]:
        """The records that can be read, for work across conversations that one must not stop."""
        for doc in docs:
            try:
                yield self.decode(doc)
            except Unreadable:
                continue

    def __repr__(self) -> str:
        return self.name


class Scan(Generic[R]):
    """The rows whose `prefix` columns match, beyond a bound on `order`, up to a limit.

    Its parameters are `(*prefix, bound, limit)`, and the bound itself is left out. `only` is the
    condition of a partial index, which a query must repeat to use it.
    """

    def __init__(
        self,
        table: Table[R],
        prefix: str,
        order: str,
        *,
        back: bool = False,
        only: str = "",
        index: str = "",
    ) -> None:
        self.table = table
        self.prefix = tuple(prefix.split())
        self.order = order
        self.back = back
        self.only = only
        #: The partial index's name, where SQLite would otherwise walk the table's own key.
        self.index = index

    def __repr__(self) -> str:
        return f"{self.table} by {self.order}"


class Query(str):
    """The name of a statement in `store.queries`. It gives columns, and no record is decoded."""


#: One row by its key, or a scan or a query with its parameters.
Need = tuple[Table[Any] | Scan[Any] | Query, Key]

CONVERSATIONS = Table(
    "conversations",
    records.Conversation,
    "id",
    changing="updated flags closed ready served next_lane agent",
)
LANES = Table(
    "lanes", records.Lane, "conversation name", changing="due worker suspect active deadline"
)
ENTRIES = Table(
    "entries", records.Entry, "conversation id", fixed="lane kind body", changing="line rank closed"
)
BODIES = Table("bodies", records.Body, "id")
BLOBS = Table("blobs", records.Blob, "body number", binary=True)
ITEMS = Table("items", records.ItemRow, "conversation position", fixed="body")
TURNS = Table("turns", records.TurnRow, "conversation number", changing="state")
CHUNKS = Table("chunks", records.Chunk, "conversation turn attempt start")
STEPS = Table("steps", records.Step, "conversation turn key", changing="position closed")
PAYLOADS = Table("payloads", records.Payload, "conversation turn key part")
QUESTIONS = Table("questions", records.QuestionRow, "conversation turn key", fixed="position")
TIMERS = Table("timers", records.TimerRow, "conversation name", changing="due")
JOBS = Table("jobs", records.JobRow, "conversation id", changing="open")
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
DEFINITIONS = Table("policies", records.Definitions, "name")
TROUBLES = Table("troubles", records.TroubleRow, "conversation", changing="due owes closed")
WORKERS = Table("workers", records.Worker, "id", changing="expires")
DOORS = Table("doors", records.DoorLease, "name")

TABLES: tuple[Table[Any], ...] = tuple(t for t in list(globals().values()) if isinstance(t, Table))
TABLE_OF: dict[type[records.Record], Table[Any]] = {table.record: table for table in TABLES}

LINE = Scan(ENTRIES, "conversation lane line", "rank")
LINE_BACK = Scan(ENTRIES, "conversation lane line", "rank", back=True)
LANES_OF = Scan(LANES, "conversation", "name")
ACTIVE_LANES = Scan(LANES, "conversation", "name", only="active = 1", index="lanes_active")
DUE_LANES = Scan(LANES, "conversation", "due", only="active = 1 AND suspect = 0")
LIVE_LANES = Scan(LANES, "conversation", "name", only="worker IS NOT NULL", index="lanes_live")
ITEMS_OF = Scan(ITEMS, "conversation", "position")
ITEMS_BACK = Scan(ITEMS, "conversation", "position", back=True)
TURNS_BACK = Scan(TURNS, "conversation", "number", back=True)
COMPLETED_TURNS = Scan(TURNS, "conversation", "number", back=True, only="state = 'completed'")
OTHER_TURNS = Scan(TURNS, "conversation state", "number", back=True, only="state <> 'completed'")
CHUNKS_OF = Scan(CHUNKS, "conversation turn attempt", "start")
FIRST_STEPS = Scan(STEPS, "conversation turn", "position")
LAST_STEPS = Scan(STEPS, "conversation turn", "position", back=True)
LAST_QUESTIONS = Scan(QUESTIONS, "conversation turn", "position", back=True)
TIMERS_OF = Scan(TIMERS, "conversation", "name")
OPEN_JOBS = Scan(JOBS, "conversation", "id", only="open = 1", index="jobs_open")
UPDATES_OF = Scan(UPDATES, "conversation", "seq")
CHANNELS_OF = Scan(CHANNELS, "scope", "key")
OPEN_TROUBLES = Scan(TROUBLES, "", "conversation", only="closed IS NULL")
ALL_WORKERS = Scan(WORKERS, "", "id")
ALL_DOORS = Scan(DOORS, "", "name")

THE_DEFINITIONS: Need = (DEFINITIONS, ("policies",))


class Writes:
    """What one commit changes, in this order. A key appears once in it.

    An insert whose key is taken fails the commit with `Conflict`. A sweep is a named statement
    for more rows than a rule should load.
    """

    __slots__ = ("deletes", "inserts", "may_use_reserve", "slow", "sweeps", "upserts")

    def __init__(self) -> None:
        self.inserts: dict[Table[Any], list[Any]] = {}
        self.upserts: dict[Table[Any], list[Any]] = {}
        self.deletes: dict[Table[Any], list[Key]] = {}
        self.sweeps: list[tuple[str, Key]] = []
        #: The sweeps may touch many rows, or large ones.
        self.slow = False
        #: On a full disk it may use the space that the store keeps back.
        self.may_use_reserve = False

    def __bool__(self) -> bool:
        return bool(self.inserts or self.upserts or self.deletes or self.sweeps)


class Conflict(Exception):
    """A batch failed on its data, such as a key that another writer took. Decide it again."""


class DoesNotFit(Exception):
    """The store has no room for a commit, and wrote none of it. A smaller one may fit."""
