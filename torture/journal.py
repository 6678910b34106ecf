"""What happened outside the store, in one order for all processes."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

Kind = Literal[
    "began",
    "folded",
    "effect",
    "result",
    "ended",
    "delivered",
    "held",
    "releasing",
    "asked",
    "told",
    "cancelled",
    "shown",
    "sent",
    "posted",
    "went_out",
    "taken_over",
    "compacted",
    "rewound",
    "refused",
]


class Line(msgspec.Struct, frozen=True, omit_defaults=True):
    """`texts` are the entries that an attempt read or a person saw held, or else what was told."""

    kind: Kind
    conversation: str
    lane: str
    turn: str = ""
    attempt: int = 0
    texts: tuple[str, ...] = ()
    outgoing: str = ""


class Journal:
    """An append-only file. A line is one write, so a kill cannot take it back."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._read_to = 0
        self._lines: list[Line] = []

    def add(self, line: Line) -> None:
        # A kill can cut a write short. The first newline keeps that from spoiling the next line.
        os.write(self._file, b"\n%s\n" % msgspec.json.encode(line))

    def lines(self) -> list[Line]:
        """All that any process has added so far."""
        size = os.fstat(self._file).st_size
        whole, _, _ = os.pread(self._file, size - self._read_to, self._read_to).rpartition(b"\n")
        self._read_to += len(whole)
        for raw in filter(None, whole.split(b"\n")):
            with suppress(msgspec.DecodeError):
                self._lines.append(msgspec.json.decode(raw, type=Line))
        return self._lines

    def close(self) -> None:
        os.close(self._file)
