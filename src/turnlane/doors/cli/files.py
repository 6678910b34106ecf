"""Reads what a person hands to a command: a file to attach, or text on standard input."""

import json
import mimetypes
from pathlib import Path
from typing import BinaryIO

from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.types import Upload


def upload(path: Path) -> Upload:
    """A file as an attachment. Raises `Invalid` or `TooLarge`."""
    content = read(path, limits.ATTACHMENT_BYTES)
    media_type, compression = mimetypes.guess_type(path.name)
    if media_type is None or compression:
        media_type = "application/octet-stream"
    return {"media_type": media_type, "name": path.name, "data": content}


def read(path: Path, limit: int) -> bytes:
    """A file's bytes. Raises `Invalid`, or `TooLarge` past `limit`."""
    try:
        with path.open("rb") as file:
            return _bounded(file, f"file {path}", limit)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Invalid(f"Cannot read {path}: {cause}. Check the path.") from None


def piped_text(stream: BinaryIO) -> str:
    """All of a stream as text, without its last line's end. Raises `Invalid` or `TooLarge`."""
    content = _bounded(stream, "text", 4 * limits.TEXT_BYTES)
    return decoded(content).removesuffix("\n").removesuffix("\r")


def decoded(content: bytes) -> str:
    """UTF-8, or what a byte-order mark says. Raises `Invalid`."""
    try:
        # This detection lives with JSON, but the marks are the same in any text.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line} is not UTF-8. Save the text as UTF-8.") from None


def _bounded(stream: BinaryIO, what: str, limit: int) -> bytes:
    content = stream.read(limit + 1)
    if len(content) > limit:
        raise limits.too_large(what, limit)
    return content
