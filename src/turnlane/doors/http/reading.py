"""Reads a request's path, query and body, and refuses what is too large before it has all come."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec
from starlette.requests import Request
from starlette.types import Scope

from turnlane.core import limits
from turnlane.core.errors import Invalid, TooLarge
from turnlane.doors.http.shapes import ESCAPED, TEXT_BODY_BYTES, Body, Send

T = TypeVar("T")

#: A body over this size is large. Large bodies are read no further while those that have been
#: read, and are not yet answered, add up to `WAITING_BYTES`.
LARGE_BYTES = limits.MIB
WAITING_BYTES = 128 * limits.MIB

#: Decoding an array as this stops at its first item past the limit, and builds none of them.
_FewAttachments = msgspec.defstruct(
    "_FewAttachments",
    [(f"item{n}", msgspec.Raw, msgspec.Raw()) for n in range(limits.ATTACHMENTS)],
    array_like=True,
    forbid_unknown_fields=True,
)
_Outline = msgspec.defstruct("_Outline", [("attachments", _FewAttachments, None)])


class Uploads:
    """Bounds the memory of the bodies that wait for their commits, by making senders wait."""

    def __init__(self) -> None:
        self._waiting = 0
        self._room = asyncio.Event()

    async def until_room(self) -> None:
        while self._waiting >= WAITING_BYTES:
            self._room.clear()
            await self._room.wait()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        self._waiting += size
        try:
            yield
        finally:
            self._waiting -= size
            self._room.set()


def check_path(scope: Scope) -> None:
    """Refuse escapes that would name another route, or make two ids the same, once decoded."""
    raw: bytes = (scope.get("raw_path") or b"").partition(b"?")[0]
    if b"%" not in raw:
        return
    if b"%2f" in raw.lower():
        raise Invalid("An id must have no '/'. escape_id() makes an outside id fit.")
    try:
        unquote_to_bytes(raw).decode()
    except UnicodeDecodeError:
        raise Invalid("The path is not UTF-8. Percent-encode each id's UTF-8 bytes.") from None


def parse_query(values: Mapping[str, str], shape: type[T]) -> T:
    """A query as `shape`. Raises `Invalid`."""
    try:
        return msgspec.convert(dict(values), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"The query is not valid: {error}.") from None


async def read_body(request: Request, shape: type[Body], uploads: Uploads) -> bytearray:
    """A body's bytes. Raises `TooLarge` as soon as they cannot be a `shape` within the limits."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > shape.most_bytes:
        raise _too_large(shape)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > shape.most_bytes:
            raise _too_large(shape)
        # Only files make a message this long, so their field has begun by now.
        grew_past_text = len(body) - len(chunk) <= TEXT_BODY_BYTES < len(body)
        if grew_past_text and shape is Send and b'"attachments"' not in body:
            raise _too_large(shape)
        if len(body) > LARGE_BYTES:
            await uploads.until_room()
    return body


def _too_large(shape: type[Body]) -> TooLarge:
    if shape is Send:
        return TooLarge(
            "The message is over a limit: 1 MiB of text, 25 MiB of attachments or 64 KiB of meta. "
            "Send less."
        )
    return limits.too_large("request's body", shape.most_bytes)


def parse_body(body: bytes | bytearray, shape: type[T]) -> T:
    """JSON as `shape`, where no body is `{}`. Raises `Invalid` or `TooLarge`."""
    try:
        encoding = json.detect_encoding(body)
        text = body if encoding == "utf-8" else body.decode(encoding)
        if len(text) > limits.META_BYTES and "attachments" in getattr(
            shape, "__struct_fields__", ()
        ):
            _count_attachments(text)
        return msgspec.json.decode(text if text and not text.isspace() else "{}", type=shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"The body is not valid: {error!s:.300}.") from None
    except msgspec.DecodeError as error:
        raise Invalid(f"The body must be a JSON object, but: {error}.") from None
    except UnicodeError:
        raise Invalid("The body is not valid UTF-8. Encode its JSON as UTF-8.") from None
    except RecursionError:
        raise Invalid("The body is nested too deeply. Flatten it.") from None


def _count_attachments(text: bytes | bytearray | str) -> None:
    try:
        msgspec.json.decode(text, type=_Outline)
    except msgspec.ValidationError as error:  # any other fault is named when the body is parsed
        if "at most length" in str(error):
            raise limits.too_many_attachments() from None


def parse_small(what: str, value: msgspec.Raw | msgspec.UnsetType, limit: int) -> Any:
    """A JSON field of at most `limit` bytes, for the inbox to check. A huge one is not built."""
    if value is msgspec.UNSET:
        return None
    if len(value) > ESCAPED * limits.META_BYTES:
        raise limits.too_large(what, limit)
    return parse_body(bytes(value), object)
