"""A part of a reply as Slack takes it. Its three control characters are escaped, so none pings."""

from collections import defaultdict
from html import escape
from typing import Any

from turnlane import Undeliverable
from turnlane.doors.chat import Formatted, Part
from turnlane.doors.slack.api import WebApi

ROW_BUTTONS = 25
_MARKS = {"bold": "*", "italic": "_", "strikethrough": "~", "code": "`", "pre": "```"}


def mrkdwn(message: Formatted) -> str:
    before, after, quoted = defaultdict[int, str](str), defaultdict[int, str](str), set[int]()
    for span in message.spans:
        if span.type == "blockquote":
            quoted.update(range(span.start, span.end))
            continue
        # Slack takes no mark beside white space, and a cut may have left some there.
        inner, mark = message.text[span.start : span.end], _MARKS.get(span.type, "")
        start = span.start + (0 if span.type == "pre" else len(inner) - len(inner.lstrip()))
        end = span.start + len(inner.rstrip())
        if start < end:
            url = escape(span.url or "", False).replace("|", "%7C")
            before[start] += f"<{url}|" if url else mark
            after[end - 1] = (">" if url else mark) + after[end - 1]
    pieces = []
    for index, character in enumerate(message.text):
        begins_line = index == 0 or message.text[index - 1] == "\n"
        quote = "&gt; " if begins_line and index in quoted else ""
        pieces.append(quote + before[index] + escape(character, False) + after[index])
    return "".join(pieces)


async def send(api: WebApi, part: Part) -> None:
    channel, _, thread = part.destination.partition(":")
    place = {"channel": channel, "thread_ts": thread or None}
    if part.file:
        await api.call("files.upload.v2", filename=part.file[0], file=part.file[1], **place)
    elif not (part.may_be_sent and await _was_sent(api, part)):
        await api.call(
            "chat.postMessage",
            text=mrkdwn(part.text),
            mrkdwn=bool(part.text.spans),
            blocks=_blocks(part) if part.buttons else None,
            metadata={"event_type": "turnlane_part", "event_payload": {"id": part.id}},
            link_names=False,
            unfurl_links=False,
            **place,
        )


async def _was_sent(api: WebApi, part: Part) -> bool:
    """Slack takes no idempotency key, so each part carries its id, and a later try looks for it."""
    asked = part.outgoing.reply_to.meta if part.outgoing.reply_to else {}
    is_thread, seen = ":" in part.destination, 0
    try:
        async for message in api.messages(part.destination, asked.get("ts")):
            if message.get("metadata", {}).get("event_payload", {}).get("id") == part.id:
                return True
            if (seen := seen + 1) >= (5000 if is_thread else 1000):
                break
    except Undeliverable:
        pass  # A repeat is better than no reply.
    return False


def section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _blocks(part: Part) -> list[dict[str, Any]]:
    buttons = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": label},
            "action_id": key,
            "value": key,
        }
        for key, label in part.buttons.items()
    ]
    rows = [buttons[at : at + ROW_BUTTONS] for at in range(0, len(buttons), ROW_BUTTONS)]
    return [section(part.text.text), *({"type": "actions", "elements": row} for row in rows)]
