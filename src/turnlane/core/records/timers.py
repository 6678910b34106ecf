"""A timer."""

from msgspec import Raw

from turnlane.core.records.base import EMPTY, Address, Record


class TimerRow(Record):
    """One that will not fire again has no `due`, and stays while its `firing` is unread."""

    conversation: str
    name: str
    lane: str
    text: str
    size: int
    due: float | None
    cron: str | None = None
    timezone: str | None = None
    meta: Raw = EMPTY
    unless_message: bool = False
    address: Address | None = None
    firing: str | None = None
