"""What a rule sees of one conversation, and where it puts what it changes.

A rule reads as if everything were in memory. Reading what has not been loaded raises `Missing`;
the runtime then loads it and runs the rule again. So that this stays cheap and safe, a rule
reads first, and saves each record as soon as it has changed it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar

from turnlane.core.errors import NotFound, Unreadable
from turnlane.core.limits import KIB
from turnlane.core.machine.effects import Effect
from turnlane.core.machine.tables import (
    ALL,
    CONVERSATIONS,
    DEFINITIONS,
    LANES,
    TABLE_OF,
    THE_DEFINITIONS,
    TURNS,
    Key,
    Need,
    Query,
    R,
    Scan,
    Table,
)
from turnlane.core.policy import PRESETS, Rules, stored_overrides
from turnlane.core.records import (
    MAIN,
    BulkWork,
    Conversation,
    Definitions,
    Destination,
    Entry,
    Lane,
    Record,
    TurnRow,
)
from turnlane.core.types import Attachment, Update

T = TypeVar("T")
U = TypeVar("U")

_UNREAD: Any = object()
Change = Literal["insert", "upsert", "delete"]

#: How many messages or lanes a conversation's bulk work may change in one commit.
PIECE_ROWS = 200
#: Loading this many bytes costs about as much as loading a row.
ROW_BYTES = 8 * KIB


class Missing(Exception):
    """A rule needs rows that have not been loaded. `size` is their bytes, where it is known."""

    def __init__(self, needs: list[Need], size: int = 0) -> None:
        self.needs, self.size = needs, size

    @property
    def weight(self) -> int:
        """About how many rows' worth it will cost to load and decide."""
        rows = (key[-1] if type(s) is Scan and key[-1] < ALL else 1 for s, key in self.needs)
        return sum(rows) + self.size // ROW_BYTES


class Host:
    """The process that is deciding, as far as the rules must know it."""

    def __init__(
        self,
        worker: str,
        new_id: Callable[[], int],
        jitter: Callable[[], float],
        link: Callable[[str, Attachment], None],
    ) -> None:
        self.worker = worker
        #: A number that no other call gives, and a fraction from 0 to 1.
        self.new_id = new_id
        self.jitter = jitter
        #: Gives a conversation's attachment its `read`, and its `url` unless it has one.
        self.link = link
        #: The doors that it runs, with `""` for `deliver`, and the sources that it renders.
        self.doors: set[str] = set()
        self.renderers: set[str] = set()
        #: The names of its agents, with `""` for the inbox's own.
        self.agents: list[str] = []
        self.is_short_of_space: Callable[[], bool] = lambda: False


class Snapshot:
    """The rows that one transaction has loaded, still encoded, and its time."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.now = 0.0
        self.docs: dict[Need, bytes | None] = {}
        self.scans: dict[Need, tuple[int, list[bytes]]] = {}
        self.queries: dict[Need, list[Key]] = {}

    def supply(self, needs: Sequence[Need], found: Sequence[Any]) -> None:
        docs = self.docs
        for need, result in zip(needs, found, strict=True):
            source, key = need
            if type(result) is not list:
                docs[need] = result
            elif key[-1] >= self.scans.get((source, key[:-1]), (0,))[0]:
                self.scans[source, key[:-1]] = (key[-1], result)

    @cached_property
    def definitions(self) -> Definitions:
        doc = self.docs[THE_DEFINITIONS]
        return DEFINITIONS.decode(doc) if doc else Definitions("", PRESETS["unattended"])


class State:
    """One conversation within one transaction. Its row and the definitions must be loaded."""

    def __init__(self, id: str, snapshot: Snapshot) -> None:
        self.id = id
        self.snapshot = snapshot
        self.now = snapshot.now
        self.host = snapshot.host
        #: Counts changes. The batch compares it to tell whether a refused command made any.
        self.revision = 0
        self.rows: dict[Need, Any] = {}
        self.changes: dict[Need, Change] = {}
        self.sweeps: list[tuple[str, Key]] = []
        self.updates: list[Update] = []
        self.effects: list[Effect] = []
        #: The lanes that have changed, and how many entries have left each line.
        self.unsettled: dict[str, Lane] = {}
        self.settled: dict[str, Lane] = {}
        self.departures: dict[tuple[str, str], int] = {}
        #: For the scheduler: the destinations with a new due time, and the first timer or deadline.
        self.rescheduled: dict[str, Destination] = {}
        self.alarm: float | None = None
        #: How many more rows bulk work may change in this commit.
        self.allowance = PIECE_ROWS
        #: See `Writes`.
        self.slow = self.may_use_reserve = False
        #: What is wrong with its own row. With only a bad override it is still `is_readable`.
        self.fault: Unreadable | None = None
        self._own = (CONVERSATIONS, (id,))
        try:
            stored, self.is_readable = self.get(CONVERSATIONS, id), True
        except Unreadable as error:
            stored, self.is_readable, self.fault = Conversation(id, set_aside=True), False, error
        #: Its record, which is a closed one if it does not exist.
        self.conversation = stored or Conversation(id, 0.0, states={"idle": 1})
        self.rules = self._rules()

    # Reading

    def get(self, table: Table[R], *key: Any) -> R | None:
        need = (table, key)
        record: R | None = self.rows.get(need, _UNREAD)
        if record is _UNREAD:
            doc: Any = self.snapshot.docs.get(need, _UNREAD)
            if doc is _UNREAD:
                raise Missing([need])
            record = self.rows[need] = None if doc is None else table.decode(doc)
        return record

    def one(self, table: Table[R], *key: Any) -> R:
        """A row that another row refers to, and so must be there."""
        record = self.rows.get((table, key)) or self.get(table, *key)
        if record is None:
            raise Unreadable(f"A row of {table} is missing: {key}.")
        return record

    def require(self, needs: Iterable[Need], size: int = 0) -> None:
        """Have these rows loaded together, rather than one round trip each."""
        rows, docs = self.rows, self.snapshot.docs
        if missing := [need for need in needs if need not in rows and need not in docs]:
            raise Missing(missing, size)

    def scan(self, scan: Scan[R], prefix: Key, bound: Any, limit: int) -> list[R]:
        """A scan's stored rows, with this batch's changes to them but not its new rows."""
        loaded, docs = self.snapshot.scans.get((scan, (*prefix, bound)), (0, []))
        if len(docs) >= loaded and loaded < limit:
            raise Missing([(scan, (*prefix, bound, max(limit, 2 * loaded)))])
        table = scan.table
        records = map(table.decode, docs[:limit])
        current = (self.rows.setdefault((table, table.key_of(r)), r) for r in records)
        return [record for record in current if record is not None]

    def query(self, name: str, *parameters: Any) -> list[Key]:
        """The rows of a named statement, as stored before this batch."""
        need = (Query(name), parameters)
        if need not in self.snapshot.queries:
            raise Missing([need])
        return self.snapshot.queries[need]

    def scan_all(self, scan: Scan[R], count: int) -> list[R]:
        """The conversation's `count` rows of a scan by name, with this batch's new ones too.

        Of a partial index, it also gives other rows of the table that have been read.
        """
        if count:
            changed = sum(table is scan.table for table, _ in self.changes)
            self.scan(scan, (self.id,), "", count + changed)
        return self.known(scan.table)

    def known(self, table: Table[R]) -> list[R]:
        """The rows of a table that this transaction has read or written."""
        return [r for (source, _), r in self.rows.items() if source is table and r is not None]

    def saved(self, table: Table[R]) -> list[R]:
        """The rows of a table that this transaction has written."""
        return [
            self.rows[need]
            for need, change in self.changes.items()
            if need[0] is table and change != "delete"
        ]

    @property
    def exists(self) -> bool:
        return self.conversation.closed is None

    @property
    def is_set_aside(self) -> bool:
        return self.conversation.set_aside or self.fault is not None

    def must_be_readable(self) -> None:
        if not self.is_readable:
            raise Unreadable(str(self.fault))

    def must_exist(self) -> None:
        if not self.exists:
            raise NotFound(f"There is no conversation {self.id!r}. Send a message to start it.")

    def _rules(self) -> Rules:
        """Its own preset, or else its door's policy or the inbox's, with its overrides on top."""
        conversation, definitions = self.conversation, self.snapshot.definitions
        if conversation.preset:
            rules = PRESETS[conversation.preset]
        else:
            rules = definitions.doors.get(conversation.door or "", definitions.inbox)
        if conversation.overrides:
            rules, wrong = stored_overrides(rules, conversation.overrides)
            if wrong:
                self.fault = Unreadable(f"Its stored policy cannot be read. {wrong!s:.300}")
        return rules

    def lane(self, name: str) -> Lane:
        """A lane, which is a blank one if it has not been used."""
        lane = self.settled.get(name) or self.get(LANES, self.id, name)
        if lane is None:
            lane = Lane(self.id, name, "idle" if name == MAIN else None)
            self.rows[LANES, (self.id, name)] = lane
        return lane

    def turn(self, number: int) -> TurnRow:
        return self.one(TURNS, self.id, number)

    # Writing

    def add(self, record: Record) -> None:
        """Store a row whose key must be new."""
        table = TABLE_OF[type(record)]
        need = (table, table.key_of(record))
        self.rows[need] = record
        self.changes[need] = "upsert" if need in self.changes else "insert"
        self.revision += 1

    def save(self, record: Record) -> None:
        """Mark a row to be stored. Changes made to it before the commit are stored too."""
        table = TABLE_OF[type(record)]
        need = (table, table.key_of(record))
        self.rows[need] = record
        if self.changes.get(need) != "insert":
            self.changes[need] = "upsert"
        self.revision += 1

    def save_conversation(self) -> None:
        """As `save`, for its own record, which nearly every command changes."""
        self.rows[self._own] = self.conversation
        self.changes[self._own] = "upsert"
        self.revision += 1

    def remove(self, table: Table[Any], *key: Any) -> None:
        self.rows[table, key] = None
        self.changes[table, key] = "delete"
        self.revision += 1

    def sweep(self, name: str, *parameters: Any) -> None:
        """Run a named statement after this commit's other writes."""
        self.sweeps.append((name, parameters))
        self.revision += 1

    def leave_pending(self, work: BulkWork) -> None:
        """Have the next commits finish this work, before any other command of the conversation."""
        if work not in self.conversation.bulk[-1:]:
            self.conversation.bulk.append(work)
        self.save_conversation()

    def touch(self, lane: Lane) -> None:
        """Store a lane, and have its state and due time worked out again."""
        self.unsettled[lane.name] = lane
        self.revision += 1

    def set_alarm(self, due: float) -> None:
        self.alarm = due if self.alarm is None else min(self.alarm, due)

    def charge(self, changes: int) -> None:
        """Count work that changes no row, so that the batch pauses for other tasks as often."""
        self.revision += changes

    def open(self, door: str | None = None) -> None:
        """Make the conversation exist. It follows the `door` of its first entry."""
        conversation = self.conversation
        if conversation.closed is not None or (conversation.door is None and door is not None):
            conversation.closed = None
            conversation.door = door
            self.policy_changed()

    def policy_changed(self) -> None:
        self.fault = None
        self.rules = self._rules()
        self.save_conversation()

    def log(self, update: Update) -> None:
        """Record an update. That also stores the conversation's own record."""
        self.updates.append(update)
        self.revision += 1

    def do(self, effect: Effect) -> None:
        """Have the runtime act, once this is committed."""
        self.effects.append(effect)
        self.revision += 1


def for_each(read: Callable[[T], U], things: Iterable[T]) -> list[U]:
    """Map `read` over `things`. All the rows that they lack are loaded in one round trip."""
    found: list[U] = []
    missing: list[Need] = []
    size = 0
    for thing in things:
        try:
            found.append(read(thing))
        except Missing as lack:
            missing += lack.needs
            size += lack.size
    if missing:
        raise Missing(missing, size)
    return found


def turn_id(number: int) -> str:
    return f"t{number}"


def turn_number(id: str) -> int:
    """The number in a turn's id, or 0, which no turn has."""
    digits = id[1:]
    return int(digits) if id[:1] == "t" and is_number(digits) else 0


def is_number(digits: str) -> bool:
    return digits.isascii() and digits.isdigit() and len(digits) < 20 and int(digits) < ALL


def by_rank(entry: Entry) -> int:
    return entry.rank
