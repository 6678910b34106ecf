"""Sends what the outbox holds, part by part, and saves how far it got."""

import asyncio
from dataclasses import replace
from typing import Any

from turnlane.core.errors import RetryLater, Undeliverable
from turnlane.core.types import Attachment
from turnlane.doors.telegram import questions
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.arrival import Place
from turnlane.doors.telegram.formatting import Formatted, from_markdown
from turnlane.runtime.outgoing import Outgoing

#: A longer text goes as a file. It would be over 25 messages, and minutes of flood waits.
CHAT_CHARACTERS = 100_000
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
PHOTO_BYTES = 10_000_000

#: A message, a stored file, or a text that goes as a file.
Part = Formatted | Attachment | str


async def deliver(api: BotApi, outgoing: Outgoing, place: Place) -> None:
    """Raises `RetryLater` when told to wait, `Undeliverable` when refused, or else `ApiError`."""
    try:
        await _send_parts(api, outgoing, place)
    except ApiError as error:
        if error.moved_to and error.moved_to != place.chat:
            await deliver(api, outgoing, replace(place, chat=error.moved_to))
        elif error.retry_after is not None:
            raise RetryLater(error.retry_after, str(error)) from None
        elif error.permanent:
            raise Undeliverable(f"Telegram refused it: {error}") from None
        else:
            raise


async def _send_parts(api: BotApi, outgoing: Outgoing, place: Place) -> None:
    progress = dict(outgoing.progress or {"sent": 0, "plain_from": None})
    parts = await asyncio.to_thread(_parts, outgoing, progress["plain_from"])
    while (index := progress["sent"]) < len(parts):
        part, fields = parts[index], place.fields
        if index == 0:
            fields["reply_parameters"] = _replying(outgoing, place)
        if index == len(parts) - 1 and outgoing.question:
            fields["reply_markup"] = questions.markup(outgoing.question)
        try:
            await _send(api, part, fields)
        except ApiError as error:
            if error.code != 400 or error.moved_to or not getattr(part, "spans", None):
                raise
            progress["plain_from"] = index
            parts = await asyncio.to_thread(_parts, outgoing, index)
        else:
            progress["sent"] += 1
            if progress["sent"] < len(parts):
                await outgoing.save(dict(progress))


def _parts(outgoing: Outgoing, plain_from: int | None) -> list[Part]:
    text = outgoing.text or ""
    parts: list[Part] = [text]
    if len(text) <= CHAT_CHARACTERS:
        # A notice quotes people, and a question may quote a command: both must stay exact.
        messages = (from_markdown(text) if outgoing.kind == "reply" else Formatted(text)).split()
        if plain_from is not None:
            rest = messages[plain_from:]
            messages[plain_from:] = [piece for part in rest for piece in part.plain().split()]
        parts = [*messages]
    for file in outgoing.attachments:
        parts += Formatted(file.url).split() if file.size is None else [file]
    return parts


def _replying(outgoing: Outgoing, place: Place) -> dict[str, Any] | None:
    """In a group, whose chat id is negative, a reply quotes the message that it answers."""
    meta = outgoing.reply_to.meta if outgoing.reply_to else {}
    if place.chat < 0 and meta.get("chat_id") == place.chat:
        return {"message_id": meta.get("message_id"), "allow_sending_without_reply": True}
    return None


async def _send(api: BotApi, part: Part, fields: dict[str, Any]) -> None:
    if isinstance(part, Formatted):
        await api.call("sendMessage", text=part.text, entities=part.entities or None, **fields)
    elif isinstance(part, str):
        await api.upload("document", ("reply.md", part.encode(), "text/markdown"), **fields)
    else:
        await _send_file(api, part, fields)


async def _send_file(api: BotApi, attachment: Attachment, fields: dict[str, Any]) -> None:
    data = await attachment.read()
    file = (attachment.name or "file", data, attachment.media_type)
    if attachment.media_type in PHOTO_TYPES and len(data) <= PHOTO_BYTES:
        try:
            await api.upload("photo", file, **fields)
            return
        except ApiError as error:
            # A picture whose shape Telegram refuses still goes as a document.
            if error.code != 400:
                raise
    await api.upload("document", file, **fields)
