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
    MarkRewound,
    TakenOver,
    TroubleRow,
    UpdateRow,
    VisitLanes,
    Window,
)
from turnlane.core.records.entries import (
    Blob,
    Body,
    Cover,
    Entry,
    Event,
    File,
    Frozen,
    ItemRow,
    Notice,
    Origin,
)
from turnlane.core.records.events import Channel, Offer, ReceiptRow, Source, Subject
from turnlane.core.records.jobs import JobLink, JobRow
from turnlane.core.records.lanes import (
    Early,
    Lane,
    Line,
    Live,
    Parked,
    Rendering,
    Retry,
    Stopwatch,
    Urgent,
    Wait,
)
from turnlane.core.records.outbox import Destination, OutboxRow
from turnlane.core.records.timers import TimerRow
from turnlane.core.records.turns import Chunk, Payload, QuestionRow, Step, TurnRow
from turnlane.core.records.workers import Definitions, DoorLease, Note, Worker

__all__ = [
    "EMPTY",
    "MAIN",
    "NULL",
    "Address",
    "Blob",
    "Body",
    "BulkWork",
    "ChangeMessages",
    "Channel",
    "Chunk",
    "Conversation",
    "Cover",
    "Definitions",
    "Destination",
    "DoorLease",
    "Early",
    "Entry",
    "Erase",
    "Event",
    "File",
    "Frozen",
    "ItemRow",
    "JobLink",
    "JobRow",
    "Lane",
    "Line",
    "LineName",
    "Live",
    "MarkRewound",
    "Note",
    "Notice",
    "Offer",
    "Origin",
    "OutboxRow",
    "Parked",
    "Payload",
    "QuestionRow",
    "ReceiptRow",
    "Record",
    "Rendering",
    "Retry",
    "Source",
    "Step",
    "Stopwatch",
    "Subject",
    "TakenOver",
    "TimerRow",
    "TroubleRow",
    "TurnRow",
    "UpdateRow",
    "Urgent",
    "VisitLanes",
    "Wait",
    "Window",
    "Worker",
]
