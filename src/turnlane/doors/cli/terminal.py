"""Fits text to a terminal, and keeps other people's text from acting on it."""

import re
import textwrap

# Control characters but tab and newline, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text with whatever a terminal would obey spelled out, as `\\x1b`."""
    return _ACTIVE.sub(lambda mark: ascii(mark.group())[1:-1], text.replace("\r\n", "\n"))


def wrapped(text: str, width: int, start: int = 0) -> str:
    """The text with its long lines broken between words. Its first begins at column `start`."""
    wrapper = textwrap.TextWrapper(max(width, 20), break_long_words=False, break_on_hyphens=False)
    lines = ("_" * start + text).split("\n")
    return "\n".join(wrapper.fill(line) if len(line) > width else line for line in lines)[start:]


def one_line(text: str, width: int | None = None) -> str:
    """The text, inert and on one line, cut to `width` characters."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    return inert(" ".join(text.splitlines()).replace("\t", " "))
