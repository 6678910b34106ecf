"""What every record has in common."""

from typing import Literal

from msgspec import Raw, Struct

NULL = Raw(b"null")
EMPTY = Raw(b"{}")
MAIN = "main"

#: A lane's one queue is kept in lines, so that a command loads only the kind that it needs.
LineName = Literal["queue", "fold", "held", "waking", "firing", "quiet", "feedback"]


class Record(Struct, omit_defaults=True, gc=False):
    """A row, or a part of one."""


class Address(Record):
    """Where a reply goes. The door `""` is the inbox's own `deliver`."""

    door: str = ""
    destination: str = ""
