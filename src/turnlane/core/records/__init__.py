"""What is stored. Each record is one row, and any change to one needs a new format.

Times are seconds since the epoch, on the store's clock. `closed` is when a record's retention
period began, and is `None` while it must be kept.
"""

from turnlane.core.records.base import EMPTY, MAIN, NULL, Address, LineName, Record
from turnlane.core.records.conversations import (
    BulkWork,
    ChangeMessages,
    Conversation,
    Erase,
    TroubleRow,
    UpdateRow,
    VisitLanes,
)
from turnlane.core.records.entries import (
    Blob,
    Body,
    Entry,
    Event,
    File,
    Frozen,
    ItemRow,
    Notice,
    Origin,
)
from turnlane.core.records.events import Channel, Offer, ReceiptRow, Source, Subject
from turnlane.core.records.lanes import (
    Asking,
    Lane,
    Line,
    Live,
    Rendering,
    Retry,
    Urgent,
)
from turnlane.core.records.outbox import Destination, OutboxRow
from turnlane.core.records.turns import Chunk, Payload, Step, TurnRow
from turnlane.core.records.workers import Definitions, DoorLease, Note, Worker

__all__ = [
    "EMPTY",
    "MAIN",
    "NULL",
    "Address",
    "Asking",
    "Blob",
    "Body",
    "BulkWork",
    "ChangeMessages",
    "Channel",
    "Chunk",
    "Conversation",
    "Definitions",
    "Destination",
    "DoorLease",
    "Entry",
    "Erase",
    "Event",
    "File",
    "Frozen",
    "ItemRow",
    "Lane",
    "Line",
    "LineName",
    "Live",
    "Note",
    "Notice",
    "Offer",
    "Origin",
    "OutboxRow",
    "Payload",
    "ReceiptRow",
    "Record",
    "Rendering",
    "Retry",
    "Source",
    "Step",
    "Subject",
    "TroubleRow",
    "TurnRow",
    "UpdateRow",
    "Urgent",
    "VisitLanes",
    "Worker",
]
