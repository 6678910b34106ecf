"""MCPL's content blocks, to and from a text with attachments."""

import base64
import json
from collections.abc import Sequence
from typing import NamedTuple

from turnlane.core.limits import TEXT_BYTES, URL_BYTES
from turnlane.core.types import Attachment, Upload
from turnlane.doors.mcpl.fields import Fields
from turnlane.doors.mcpl.rpc import Json

BLOCKS = 1000
MEDIA = ("image", "audio")


class Parts(NamedTuple):
    """What a list of blocks holds. Its sizes and its base64 are checked as any send's are."""

    text: str
    uploads: list[Upload]


def read_content(holder: Fields) -> Parts:
    """The blocks under `content`, with a line for each text. Raises `Malformed`."""
    parts = [_read_block(block) for block in holder.each("content", BLOCKS)]
    text = "\n".join(part for part in parts if part and isinstance(part, str))
    return Parts(text, [part for part in parts if not isinstance(part, str)])


def _read_block(block: Fields) -> str | Upload:
    kind = block.required("type", str)
    if kind == "text":
        return block.required("text", str)
    if kind in MEDIA and block.json.get("data") is not None:
        return {"media_type": block.name("mimeType"), "data": block.required("data", str)}
    if kind == "resource" and "resource" in block.json:
        block = block.inner("resource")
        if text := block.optional("text", str):
            return text
    elif kind not in (*MEDIA, "resource", "resource_link"):
        raise block.wrong("type", "must be text, image, audio or resource")
    uri, media_type = block.name("uri", URL_BYTES), block.optional_name("mimeType")
    if kind in MEDIA and media_type and uri.startswith(("https://", "http://")):
        return {"media_type": media_type, "url": uri}
    return f"[{kind}: {uri}]"


def tool_text(result: object) -> str:
    """A tool's result as a model reads it, with a stub for media. Raises `Malformed`."""
    fields = Fields(result, "result")
    text, uploads = read_content(fields) if "content" in fields.json else ("", [])
    stubs = [f"[{upload['media_type']}: {upload.get('url', 'not shown')}]" for upload in uploads]
    if not text and (structured := fields.json.get("structuredContent")) is not None:
        text = json.dumps(structured, ensure_ascii=False)
    whole = "\n".join(filter(None, [text, *stubs])).encode(errors="replace")
    shown = whole[:TEXT_BYTES].decode(errors="ignore")
    if len(whole) > TEXT_BYTES:
        shown += "\n[The rest was cut: the result is too long.]"
    return f"Error: {shown}" if fields.json.get("isError") is True else shown


async def write_content(text: str, attachments: Sequence[Attachment]) -> list[Json]:
    """The blocks of an outgoing message. MCPL has no block for a file that is not media."""
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    for attachment in attachments:
        kind = attachment.media_type.partition("/")[0]
        if attachment.size is None:
            block = {"type": kind if kind in MEDIA else "resource", "uri": attachment.url}
            blocks.append(block | {"mimeType": attachment.media_type})
        elif kind in MEDIA:
            data = base64.b64encode(await attachment.read()).decode()
            blocks.append({"type": kind, "data": data, "mimeType": attachment.media_type})
        else:
            name = attachment.name or attachment.media_type
            blocks.append({"type": "text", "text": f"[A file could not be attached: {name}]"})
    return blocks
