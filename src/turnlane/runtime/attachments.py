"""Gives each attachment that a caller sees its download path and its `read`."""

from functools import partial
from urllib.parse import quote

from turnlane.core.reads import lookups
from turnlane.core.types import Attachment
from turnlane.runtime.reader import Reader


def link(reader: Reader, conversation: str, attachment: Attachment) -> None:
    id = attachment.id

    async def fetch() -> bytes:
        return (await reader.read(conversation, partial(lookups.attachment, id=id)))[1]

    path = f"/v1/conversations/{quote(conversation, safe='')}/attachments/{id}"
    attachment.url = attachment.url or path
    attachment.__dict__["fetch"] = fetch
