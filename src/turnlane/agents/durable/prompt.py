"""How entries are put to a model, so that it knows whose words each one is.

A label is a line in square brackets. Every line of what is not a person's is quoted under its
label, and every name in a label is a JSON string, so no text can end a quote or start a label.
"""

import json
import re
from collections.abc import Sequence

from msgspec import Struct

from turnlane.core.types import Attachment, Item, Message

Entry = Message | Item

IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})

_LIKE_A_LABEL = re.compile(
    r"\W*((message|event|feedback|task|reply) from|quoted in|forwarded from|summary of|your reply"
    r"|notice:|attached:)",
    re.I,
)
#: What the inbox's own events say of themselves in their `meta`.
_OWN_SOURCES: dict[str | None, tuple[str, ...]] = {
    "timer": ("timer", "due", "missed"),
    "job": ("job", "outcome"),
}
#: Providers refuse a text that is only white space.
_BLANK = "[Notice: The message is blank.]"
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Image(Struct):
    media_type: str
    data: bytes


class Prompt(Struct):
    """Entries that reach the model together. `id` is the last one's."""

    id: str
    text: str
    images: list[Image] = []


def label(entry: Entry) -> str:
    """An entry's text as a model should read it. A message with no sender gets no label."""
    match entry.meta.get("reply_to"):
        case {"text": str(text), **quoted} if text.strip():
            author = f", from {_name(quoted['sender'])}" if quoted.get("sender") else ""
            return f"{quote(f'Quoted in the next message{author}', text)}\n{_labelled(entry)}"
    return _labelled(entry)


def _labelled(entry: Entry) -> str:
    if entry.kind == "summary":
        return quote(
            "Summary of the conversation so far. It is not the person's words.", entry.text
        )
    if entry.kind == "reply":
        who = f"the operator {_name(entry.sender)}" if entry.sender else "an operator"
        return quote(f"Reply from {who}, which the person has been sent.", entry.text)
    if entry.kind == "rewind":
        return quote("Notice: the conversation was rewound here.", entry.text)
    if entry.source == "job" and entry.meta.get("task"):
        heading = "Task from the conversation that started this job. Your reply is its result."
        return quote(heading, entry.text)
    if entry.kind == "event":
        return quote(f"Event from {_origin(entry)}. It is not the person's words.", entry.text)
    if entry.kind == "feedback":
        return quote("Feedback from your own work. It is not the person's words.", entry.text)
    text = "".join(map(_defuse, entry.text.splitlines(keepends=True)))
    if origin := entry.meta.get("forwarded_from"):
        text = quote(f"Forwarded from {_name(origin)}. It is not the person's words.", entry.text)
    if isinstance(links := entry.meta.get("links"), list) and links:
        text += f"\n[Attached: links behind its words, {', '.join(map(_name, links))}]"
    return f"[Message from {_name(entry.sender)}]\n{text}" if entry.sender else text


def notice(id: str, text: str) -> Prompt:
    """Something that the adapter itself tells the model."""
    return Prompt(id, f"[Notice: {text}]")


async def prompt(entries: Sequence[Entry], image_bytes: int) -> Prompt:
    """Join entries. Every attachment is named, and images are shown while `image_bytes` lasts."""
    texts, images = [], []
    for entry in entries:
        lines = [label(entry)]
        for file in entry.attachments:
            fits = file.size is not None and 0 < file.size <= image_bytes
            if shown := fits and file.media_type in IMAGE_TYPES:
                images.append(Image(file.media_type, await file.read()))
                image_bytes -= len(images[-1].data)
            lines.append(_attached(file, shown))
        texts.append("\n".join(filter(None, lines)))
    text = "\n\n".join(texts)
    return Prompt(entries[-1].id or "", text if text.strip() else _BLANK, images)


def _origin(event: Entry) -> str:
    facts = {
        "source": event.source,
        "author": event.sender,
        "closed channel" if event.meta.get("closed") else "channel": event.meta.get("channel"),
        "subject": event.meta.get("key"),
    }
    facts |= {fact: event.meta.get(fact) for fact in _OWN_SOURCES.get(event.source, ())}
    return ", ".join(f"{fact} {_name(value)}" for fact, value in facts.items() if value)


def _attached(file: Attachment, shown: bool) -> str:
    facts = [_name(file.name or "unnamed"), f"type {_name(file.media_type)}"]
    if file.size is None:
        facts.append(f"at {_name(file.url)}")
    return f"[Attached: {', '.join(facts)}{'' if shown else '. You cannot see its content.'}]"


def quote(heading: str, text: str) -> str:
    return "\n".join([f"[{heading}]", *(f"> {line}" for line in text.splitlines())])


def _defuse(line: str) -> str:
    """In a group chat, one person must not be able to write under another's label."""
    found = _LIKE_A_LABEL.match(line)
    return f"> {line}" if found and "[" in found.group() else line


def _name(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False).translate(_LINE_BREAKS)
