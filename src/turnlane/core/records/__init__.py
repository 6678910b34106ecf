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
    Notice,
    Origin,
    Said,
)
from turnlane.core.records.lanes import (
    Asking,
    Conversation,
    Lane,
    Line,
    Live,
    Log,
    Rendering,
    Retry,
    Urgent,
)
from turnlane.core.records.outbox import Destination, Parcel
from turnlane.core.records.sources import Channel, Offer, Seen, Source, Subject
from turnlane.core.records.turns import Chunk, Step, Turn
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
    "Lane",
    "Line",
    "LineName",
    "Live",
    "Log",
    "Note",
    "Notice",
    "Offer",
    "Origin",
    "Parcel",
    "Record",
    "Rendering",
    "Retry",
    "Said",
    "Seen",
    "Source",
    "Step",
    "Subject",
    "Turn",
    "Urgent",
    "Worker",
]
