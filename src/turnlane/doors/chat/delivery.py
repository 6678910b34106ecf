"""Sends what the outbox holds, part by part, and saves how far it got."""

import asyncio
import hashlib

from turnlane.core.errors import Undeliverable
from turnlane.core.types import Attachment
from turnlane.doors.chat import questions
from turnlane.doors.chat.formatting import Formatted
from turnlane.doors.chat.platform import Part, Platform
from turnlane.runtime.outgoing import Outgoing

#: A longer text goes as a file. It would be dozens of messages, and minutes of rate limits.
CHAT_CHARACTERS = 100_000

#: A message, a stored file, or a text that goes as a file.
Piece = Formatted | Attachment | str


async def deliver(platform: Platform, outgoing: Outgoing, destination: str) -> None:
    progress = dict(outgoing.progress or {"sent": 0, "plain_from": None})
    resumed_at, question = progress["sent"], outgoing.question

    async def cut() -> list[Piece]:
        plain_from = progress["plain_from"]
        return await asyncio.to_thread(_pieces, platform, outgoing, destination, plain_from)

    pieces = await cut()
    while (index := progress["sent"]) < len(pieces):
        piece, is_last = pieces[index], index == len(pieces) - 1
        part = Part(
            id=hashlib.sha256(f"{outgoing.id}:{index}".encode()).hexdigest()[:24],
            destination=destination,
            outgoing=outgoing,
            is_first=index == 0,
            is_last=is_last,
            may_be_sent=outgoing.attempt > 1 and index == resumed_at,
            text=piece if isinstance(piece, Formatted) else Formatted(),
            file=await _file(piece),
            buttons=questions.buttons(question, platform) if question and is_last else {},
        )
        try:
            await platform.send(part)
        except Undeliverable:
            if not part.text.spans:
                raise
            progress["plain_from"] = index
            pieces = await cut()
            await outgoing.save(dict(progress))
        else:
            progress["sent"] += 1
            if not is_last:
                await outgoing.save(dict(progress))


def _pieces(
    platform: Platform, outgoing: Outgoing, destination: str, plain_from: int | None
) -> list[Piece]:
    text, units = outgoing.text or "", platform.message_units
    if outgoing.question:
        text += questions.how_to_answer(outgoing.question, platform)
    pieces: list[Piece] = [text]
    if len(text) <= CHAT_CHARACTERS:
        # A notice quotes people, and a question may quote a command: both must stay exact.
        messages = platform.format(text, outgoing.kind == "reply", destination)
        if plain_from is not None:
            rest = messages[plain_from:]
            messages[plain_from:] = [piece for one in rest for piece in one.plain().split(units)]
        pieces = [*messages]
    for file in outgoing.attachments:
        pieces += Formatted(file.url).split(units) if file.size is None else [file]
    return pieces


async def _file(piece: Piece) -> tuple[str, bytes, str] | None:
    if isinstance(piece, Attachment):
        return piece.name or "file", await piece.read(), piece.media_type
    return ("reply.md", piece.encode(), "text/markdown") if isinstance(piece, str) else None
