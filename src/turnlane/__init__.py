"""turnlane: a durable inbox and turn scheduler for LLM agents.

The public names are those below, and those that the manual gives for `turnlane.agents`,
`turnlane.doors` and `turnlane.tools`. Every other module is private.
"""

from typing import TYPE_CHECKING

from turnlane.core.errors import (
    AlreadyRead,
    Busy,
    Forbidden,
    IdConflict,
    Invalid,
    NoAnswer,
    NotDone,
    NotFound,
    NotResumable,
    QueueFull,
    RecoveryRequired,
    RetryLater,
    ShuttingDown,
    Stale,
    StoreUnavailable,
    TooLarge,
    TurnlaneError,
    Unauthorized,
    Uncertain,
    Undeliverable,
)
from turnlane.core.limits import escape_id
from turnlane.core.policy import Policy
from turnlane.core.types import Access, Attachment, Item, Message, Reply, Status, Update
from turnlane.inbox import Inbox
from turnlane.runtime.outgoing import Outgoing
from turnlane.runtime.turn import Turn

if TYPE_CHECKING:
    from turnlane.client import Client

__all__ = [
    "Access",
    "AlreadyRead",
    "Attachment",
    "Busy",
    "Client",
    "Forbidden",
    "IdConflict",
    "Inbox",
    "Invalid",
    "Item",
    "Message",
    "NoAnswer",
    "NotDone",
    "NotFound",
    "NotResumable",
    "Outgoing",
    "Policy",
    "QueueFull",
    "RecoveryRequired",
    "Reply",
    "RetryLater",
    "ShuttingDown",
    "Stale",
    "Status",
    "StoreUnavailable",
    "TooLarge",
    "Turn",
    "TurnlaneError",
    "Unauthorized",
    "Uncertain",
    "Undeliverable",
    "Update",
    "escape_id",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """`Client` brings in an HTTP library, so it is imported when it is first used."""
        if name != "Client":
            raise AttributeError(f"module 'turnlane' has no attribute {name!r}")
        from turnlane.client import Client

        return Client
