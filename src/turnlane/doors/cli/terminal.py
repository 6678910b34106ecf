"""Keeps other people's text from acting on a terminal."""

import re

# Control characters but tab and newline, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text with whatever a terminal would obey spelled out, as `\\x1b`."""
    return _ACTIVE.sub(lambda mark: ascii(mark.group())[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """The text, inert and on one line, cut to `width` characters."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    return inert(" ".join(text.splitlines()).replace("\t", " "))
