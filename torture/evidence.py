"""What a run leaves for the audit, and what the audit says of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torture.journal import Line
from turnlane.core.types import Item, Status


@dataclass
class Entry:
    """An acknowledged message or event. Its name is the first word of each text that it had."""

    name: str
    conversation: str
    lane: str
    #: Its place in its lane, or `None` where a person's new message may pass held ones.
    rank: int | None
    #: The texts that it may be read with: two, after an edit whose answer was lost.
    texts: set[str]
    #: Its caller was told that it left the queue unread.
    gone: bool = False
    #: A later command was answered as if it had never been sent.
    forgotten: bool = False


@dataclass
class Evidence:
    """The callers' record, the journal, and the store as it was left, by conversation."""

    entries: list[Entry]
    lines: list[Line]
    transcripts: dict[str, list[Item]]
    statuses: dict[str, Status]
    #: The names of the acknowledged requests that wait for something, and the replies to them.
    requests: list[str]
    waiting_replies: list[str]
    #: The transcripts of the conversations that operators work in.
    operated: dict[str, list[Item]]

    def of_kind(self, *kinds: str) -> Iterator[Line]:
        return (line for line in self.lines if line.kind in kinds)

    def stored(self, *kinds: str) -> Iterator[tuple[str, Item]]:
        for conversation, items in self.transcripts.items():
            yield from ((conversation, item) for item in items if item.kind in kinds)


class Finding(NamedTuple):
    """A broken promise: lost, repeated, reordered, stranded, overlapped or unbidden."""

    kind: str
    detail: str
