"""Checks what a caller wrote, before it reaches a batch."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct

from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.records import EMPTY, NULL, File
from turnlane.core.types import Upload

_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}(;[ -~]{0,255})?", re.ASCII)


class Content(Struct):
    """Checked content. `blobs` has each file's bytes, or `None` for a link."""

    text: str = ""
    size: int = 0
    meta: Raw = EMPTY
    data: Raw = NULL
    files: list[File] = []
    blobs: list[bytes | None] = []
    #: The span of whoever wrote it, as a W3C `traceparent`.
    trace: str | None = None

    def __bool__(self) -> bool:
        return bool(self.text or self.files)

    @property
    def stored_bytes(self) -> int:
        """About how much it adds to a commit."""
        size = self.size + len(self.meta) + len(self.data)
        for file in self.files:
            size += len(file.url or "") + len(file.name or "") + (file.size or 0)
        return size

    def digest(self) -> str:
        """Tells whether a repeated send has the same text and attachments."""
        digest = hashlib.blake2b(self.text.encode(), digest_size=12)
        if self.files:
            # No UTF-8 text holds this byte, so text cannot pass for an attachment.
            digest.update(b"\xff" + limits.to_json(self.files))
            for blob in self.blobs:
                digest.update(blob or b"")
        return digest.hexdigest()


def checked(
    text: str | None,
    attachments: Sequence[Upload] | None = (),
    meta: Mapping[str, Any] | None = None,
    *,
    what: str = "text",
    limit: int = limits.TEXT_BYTES,
) -> Content:
    """Raises `Invalid` or `TooLarge`, and names the part that is wrong."""
    content = (
        Content("", 0) if text is None else Content(text, limits.check_text(what, text, limit))
    )
    if meta is not None and meta != {}:
        if not isinstance(meta, Mapping):
            raise Invalid(f"`meta` must be a JSON object, not {type(meta).__name__}.")
        content.meta = Raw(
            limits.check_json("meta", dict(meta), limits.META_BYTES, limits.META_DEPTH)
        )
    if attachments is not None and not isinstance(attachments, list | tuple):
        raise Invalid("`attachments` must be a list.")
    if attachments:
        _attach(content, attachments)
    return content


def _attach(content: Content, attachments: Sequence[Upload]) -> None:
    if len(attachments) > limits.ATTACHMENTS:
        raise limits.too_many_attachments()
    room = limits.ATTACHMENT_BYTES
    for upload in attachments:
        file = _file(upload)
        blob = None if file.url else _bytes(upload["data"], room)
        if blob is not None:
            file.size = len(blob)
            room -= len(blob)
        content.files.append(file)
        content.blobs.append(blob)


def _file(upload: object) -> File:
    if not isinstance(upload, Mapping):
        raise Invalid("An attachment is an object with media_type, name, and data or url.")
    for name in upload:
        if name not in ("media_type", "name", "data", "url"):
            raise Invalid(f"An attachment has no field {name!r:.60}. Leave it out.")
    file = File(upload.get("media_type", ""), upload.get("name"), url=upload.get("url"))
    if not isinstance(file.media_type, str) or not _MEDIA_TYPE.fullmatch(file.media_type):
        raise Invalid("An attachment needs a media_type, such as 'image/png'.")
    if file.name is not None:
        limits.check_text("attachment's name", file.name, limits.LABEL_BYTES)
    if file.url is not None:
        limits.check_text("attachment's url", file.url, limits.URL_BYTES)
    if file.url == "" or (file.url is None) == (upload.get("data") is None):
        raise Invalid("An attachment needs either data or a url, and not both.")
    return file


def _bytes(data: object, room: int) -> bytes:
    if isinstance(data, str):
        if len(data) > 2 * limits.ATTACHMENT_BYTES:
            raise limits.too_large("attachments' total size", limits.ATTACHMENT_BYTES)
        try:
            data = base64.b64decode(data.replace("\r", "").replace("\n", ""), validate=True)
        except ValueError:
            raise Invalid("An attachment's data must be bytes or base64.") from None
    if not isinstance(data, bytes | bytearray | memoryview):
        raise Invalid("An attachment's data must be bytes or base64.")
    if memoryview(data).nbytes > room:
        raise limits.too_large("attachments' total size", limits.ATTACHMENT_BYTES)
    return bytes(data)
