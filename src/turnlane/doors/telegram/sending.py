"""A part of a reply as the Bot API takes it."""

import re
from typing import Any

from turnlane.doors.chat import Formatted, Part, Span
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.places import Place

MESSAGE_UNITS = 4096
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
PHOTO_BYTES = 10_000_000
#: In a group the second would notify that person, unless it is code or part of a link.
_MENTION = re.compile(r"https?://\S+|(?<!\w)(@[A-Za-z0-9_]{2,32})(?!\w)")


def messages(text: str, is_markdown: bool, in_group: bool) -> list[Formatted]:
    formatted = Formatted.from_markdown(text) if is_markdown else Formatted(text)
    return (_unpinged(formatted) if in_group else formatted).split(MESSAGE_UNITS)


def _unpinged(message: Formatted) -> Formatted:
    """Each mention becomes code, and emphasis that touches it goes, since code takes none."""
    spans = list(message.spans)
    for start, end in (found.span() for found in _MENTION.finditer(message.text) if found[1]):
        over = [s for s in spans if s.start < end and start < s.end and s.type != "blockquote"]
        if not any(span.type in ("code", "pre", "text_link") for span in over):
            spans = [span for span in spans if span not in over] + [Span("code", start, end)]
    return Formatted(message.text, tuple(sorted(spans, key=lambda span: span.start)))


def entities(message: Formatted) -> list[dict[str, Any]]:
    """The spans, counted in UTF-16 units."""
    return [
        {
            "type": span.type,
            "offset": _units(message.text[: span.start]),
            "length": _units(message.text[span.start : span.end]),
            **({"url": span.url} if span.url else {}),
            **({"language": span.language} if span.language else {}),
        }
        for span in message.spans
    ]


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


async def send(api: BotApi, part: Part, place: Place) -> None:
    """Raises `ApiError`."""
    fields = place.fields
    if part.is_first:
        fields["reply_parameters"] = _replying(part, place)
    if part.buttons:
        rows = [[{"text": label, "callback_data": key}] for key, label in part.buttons.items()]
        fields["reply_markup"] = {"inline_keyboard": rows}
    elif part.is_last and part.outgoing.question:
        # A bot in privacy mode hears only replies.
        fields["reply_markup"] = {"force_reply": True, "selective": True}
    if part.file:
        await _send_file(api, part.file, fields)
    else:
        text = _unpinged(part.text) if place.is_group else part.text  # also after a fallback
        await api.call("sendMessage", text=text.text, entities=entities(text) or None, **fields)


def _replying(part: Part, place: Place) -> dict[str, Any] | None:
    """In a group, a reply quotes the message that it answers."""
    meta = part.outgoing.reply_to.meta if part.outgoing.reply_to else {}
    if place.is_group and meta.get("chat_id") == place.chat:
        return {"message_id": meta.get("message_id"), "allow_sending_without_reply": True}
    return None


async def _send_file(api: BotApi, file: tuple[str, bytes, str], fields: dict[str, Any]) -> None:
    if file[2] in PHOTO_TYPES and len(file[1]) <= PHOTO_BYTES:
        try:
            await api.upload("photo", file, **fields)
            return
        except ApiError as error:
            # A picture whose shape Telegram refuses still goes as a document.
            if error.code != 400:
                raise
    await api.upload("document", file, **fields)
