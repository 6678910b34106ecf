"""What is stored. Each record is one row; a new field needs a default, so old rows still open.

Times are seconds since the epoch, on the store's clock. `closed` is when a record's retention
period began, and is `None` while it must be kept.
"""

from turnlane.core.records.base import EMPTY, MAIN, NULL, Address, LineName, Record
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
    Conversation,
    Lane,
    Line,
    Live,
    Rendering,
    Retry,
    UpdateRow,
    Urgent,
)
from turnlane.core.records.outbox import Destination, OutboxRow
from turnlane.core.records.turns import Chunk, Step, TurnRow
from turnlane.core.records.workers import Definitions, DoorLease, Note, Worker

__all__ = [
    "EMPTY",
    "MAIN",
    "NULL",
    "Address",
    "Asking",
    "Blob",
    "Body",
    "Channel",
    "Chunk",
    "Conversation",
    "Definitions",
    "Destination",
    "DoorLease",
    "Entry",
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
    "ReceiptRow",
    "Record",
    "Rendering",
    "Retry",
    "Source",
    "Step",
    "Subject",
    "TurnRow",
    "UpdateRow",
    "Urgent",
    "Worker",
]
