"""A part of a reply as Discord takes it. No mention in it is allowed to ping."""

import io
import json
import re

import discord
from discord.http import Route

from turnlane.doors.chat import Formatted, Part
from turnlane.doors.discord.library import Rest

MESSAGE_UNITS = 2000
ROW_BUTTONS = 5
#: Room for the lines that close a code block at a cut, and open it again.
_FENCES = 60
_FENCE = re.compile(r"^ *(`{3,20})([\w+#.-]{0,16})[^`\n]*$", re.MULTILINE)
_MARKUP = re.compile(r"[\\*_~|`<\[]|^ *[>#-]", re.MULTILINE)


def messages(text: str, is_markdown: bool) -> list[Formatted]:
    """Discord reads Markdown itself. What must stay exact is escaped, which may double it."""
    if not is_markdown:
        pieces = Formatted(text).split(MESSAGE_UNITS // 2)
        return [
            Formatted(_MARKUP.sub(lambda m: f"{m[0][:-1]}\\{m[0][-1]}", p.text)) for p in pieces
        ]
    if len(whole := Formatted(text).split(MESSAGE_UNITS)) <= 1:
        return whole
    parts, fence, language = [], "", ""
    for piece in Formatted(text).split(MESSAGE_UNITS - _FENCES):
        opening = f"{fence}{language}\n" if fence else ""
        for found in _FENCE.finditer(piece.text):
            if not fence:
                fence, language = found[1], found[2]
            elif len(found[1]) >= len(fence) and not found[2]:
                fence = ""
        closing = f"\n{fence}" if fence else ""
        parts.append(Formatted(opening + piece.text.rstrip("\n") + closing))
    return parts


async def send(rest: Rest, part: Part, in_group: bool) -> None:
    """For a few minutes, Discord answers a repeated nonce with the first message."""
    body: dict[str, object] = {"nonce": part.id, "enforce_nonce": True}
    body["allowed_mentions"] = {"parse": [], "replied_user": False}
    asked = part.outgoing.reply_to.meta if part.outgoing.reply_to else {}
    if in_group and part.is_first and asked.get("channel_id") == part.destination:
        body["message_reference"] = {"message_id": asked["message_id"], "fail_if_not_exists": False}
    buttons = [
        {"type": 2, "style": 2, "label": label, "custom_id": key}
        for key, label in part.buttons.items()
    ]
    rows = [buttons[at : at + ROW_BUTTONS] for at in range(0, len(buttons), ROW_BUTTONS)]
    body["components"] = [{"type": 1, "components": row} for row in rows]
    route = Route("POST", "/channels/{channel_id}/messages", channel_id=part.destination)
    if part.file is None:
        await rest.request(route, json=body | {"content": part.text.text})
        return
    file = discord.File(io.BytesIO(part.file[1]), part.file[0].replace('"', "'"))
    body["attachments"] = [file.to_dict(0)]
    form = [
        {"name": "payload_json", "value": json.dumps(body)},
        {
            "name": "files[0]",
            "value": file.fp,
            "filename": file.filename,
            "content_type": part.file[2],
        },
    ]
    await rest.request(route, files=[file], form=form)
