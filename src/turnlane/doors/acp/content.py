"""An ACP prompt as a message, and a message's files as ACP content."""

import base64

from acp import schema

from turnlane.core.errors import NotFound
from turnlane.core.types import Attachment, Upload

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def message_of(blocks: list[Block]) -> tuple[str, list[Upload]]:
    """The text and the attachments. A link or a text file goes in the text, for any agent."""
    texts: list[str] = []
    uploads: list[Upload] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                texts.append(block.text)
            case schema.ResourceContentBlock():
                texts.append(f"[{block.name}]({block.uri})")
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                uploads.append({"media_type": block.mime_type, "data": block.data})
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents() as file
            ):
                texts.append(f"The content of {file.uri}:\n\n{file.text}")
            case schema.EmbeddedResourceContentBlock(
                resource=schema.BlobResourceContents() as blob
            ):
                media_type = blob.mime_type or "application/octet-stream"
                name = blob.uri.rpartition("/")[2] or None
                uploads.append({"media_type": media_type, "name": name, "data": blob.blob})
    return "\n\n".join(texts), uploads


async def block_of(file: Attachment) -> Block:
    """An image itself, or a link to any other file."""
    if file.media_type.startswith("image/") and file.size is not None:
        try:
            data = base64.b64encode(await file.read()).decode()
            return schema.ImageContentBlock(data=data, mime_type=file.media_type)
        except NotFound:
            pass  # it was deleted meanwhile, and the link will say so
    return schema.ResourceContentBlock(
        name=file.name or file.id, uri=file.url, mime_type=file.media_type, size=file.size
    )
