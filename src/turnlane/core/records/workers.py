"""Workers, their doors and their policies."""

from msgspec import Raw, field

from turnlane.core.policy import Rules
from turnlane.core.records.base import Record


class Note(Record):
    """What a door remembers."""

    door: str
    key: str
    value: Raw


class Definitions(Record):
    """The policies that the last worker to start was given, and whether it had `deliver`."""

    name: str
    inbox: Rules
    doors: dict[str, Rules] = field(default_factory=dict)
    deliver: bool = False
    #: Every name that a worker has ever had an agent for.
    agents: list[str] = field(default_factory=list)
    #: Every stored due time has been worked out under these policies.
    settled: bool = False


class Worker(Record):
    """A process with a lease. It is `ready` once it has recovered what it found."""

    id: str
    name: str
    started: float
    expires: float
    has_agent: bool = True
    ready: bool = False
    #: When it last renewed, and since when its renewals have come without a break.
    renewed: float = 0.0
    connected: float = 0.0
    #: The names of its agents, with `""` for the inbox's own.
    agents: list[str] = field(default_factory=list)


class DoorLease(Record):
    """Which worker runs a door. It lasts as long as that worker's own lease."""

    name: str
    worker: str | None = None
    state: str = "starting"
    detail: str | None = None
