"""What each arrival becomes: a message, a change to one, an answer, a control or a quiet event."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from turnlane.core import errors
from turnlane.core.limits import MIB
from turnlane.core.policy import backoff
from turnlane.core.types import Upload
from turnlane.doors.chat import controls, messages, questions, talk, words
from turnlane.doors.chat.arrival import Arrival, File
from turnlane.doors.chat.chat import Chat
from turnlane.doors.chat.platform import Platform
from turnlane.inbox.port import Port
from turnlane.runtime.tasks import described

DOWNLOADING_CHATS = 8
DOWNLOAD_TRIES = 5

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(?=;|\Z)", re.ASCII)


class Intake:
    """Admits what those in `allow` send. With `allow` as `None`, that is everyone."""

    def __init__(
        self,
        port: Port,
        platform: Platform,
        door: str,
        allow: frozenset[str] | None,
        log: logging.Logger,
        fault: Callable[[str], None],
    ) -> None:
        self._port, self._platform, self._door = port, platform, door
        self._allow, self._log, self._fault = allow, log, fault
        self._downloading = asyncio.Semaphore(DOWNLOADING_CHATS)

    def allows(self, arrival: Arrival) -> bool:
        """A deletion may not say whose it is, and reaches only what was allowed."""
        ids = [arrival.speaker, *arrival.within]
        if self._allow is None or arrival.kind == "deletion" or not self._allow.isdisjoint(ids):
            return True
        if arrival.addressed:
            told = "Ignored %s user %r in %r: neither is in `allow`."
            self._log.info(told, self._platform.title, arrival.speaker, arrival.destination)
        return False

    async def admit(self, together: list[Arrival]) -> None:
        """Give one arrival, or an album, its effect. Safe to repeat, also after it was cut."""
        chats = [Chat(self._port, self._platform, self._door, arrival) for arrival in together]
        chats = [chat for chat in chats if not _is_empty(chat.arrival) and not await chat.done()]
        # Only one item of an album has the caption that mentions the bot.
        addressed = any(arrival.addressed for arrival in together)
        wanted = [chat.arrival.files if addressed else () for chat in chats]
        async with self._downloading if any(wanted) else nullcontext():
            # All downloads come first, so that an album's items fall within one window.
            downloads = await asyncio.gather(*map(self._download_all, wanted))
            for chat, files in zip(chats, downloads, strict=True):
                try:
                    await _route(chat, addressed, files)
                except errors.Stale:
                    pass  # It has already happened, or its message was withdrawn or deleted.
                except (errors.StoreUnavailable, errors.ShuttingDown):
                    raise
                except errors.TurnlaneError as refusal:
                    if addressed and chat.arrival.kind != "deletion":
                        await messages.refuse(chat, await _reason(chat, refusal))

    async def _download_all(self, files: Sequence[File]) -> messages.Files:
        title, most = self._platform.title, self._platform.download_bytes
        if sum(file.size for file in files) > most:
            return f"A bot on {title} takes files of up to {most // MIB} MB. Send a smaller one."
        uploads: list[Upload] = []
        for file in files:
            if (data := await self._download(file)) is None:
                return f"Its file could not be downloaded from {title}. Send it again."
            # The sender's app chooses both, and neither should get the file refused.
            known = _MEDIA_TYPE.match(file.media_type or "")
            media_type = known[0] if known else "application/octet-stream"
            name = file.name[-255:] if file.name else None
            uploads.append({"media_type": media_type, "name": name, "data": data})
        return uploads

    async def _download(self, file: File) -> bytes | None:
        for tries in range(1, DOWNLOAD_TRIES + 1):
            try:
                return await self._platform.download(file)
            except Exception as error:
                if isinstance(error, errors.Undeliverable) or tries == DOWNLOAD_TRIES:
                    self._fault(f"A download failed: {described(error)}")
                    break
                wait = error.seconds if isinstance(error, errors.RetryLater) else backoff(tries)
                await asyncio.sleep(min(wait, 60))
        return None


def _is_empty(arrival: Arrival) -> bool:
    has_content = arrival.text or arrival.files or arrival.unreadable
    return arrival.kind in ("message", "edit") and not has_content


async def _route(chat: Chat, addressed: bool, files: messages.Files) -> None:
    arrival = chat.arrival
    if arrival.kind == "press":
        await questions.press(chat)
    elif arrival.kind == "deletion":
        await messages.delete(chat)
    elif chat.command in controls.NAMES:
        if arrival.kind == "message":
            await controls.run(chat)
    elif arrival.kind == "edit":
        await messages.edit(chat, files)
    elif await questions.answered_by_text(chat):
        pass
    elif not addressed:
        await talk.overhear(chat)
    elif arrival.unreadable:
        readable = "I can read text, photos, documents, voice notes, audio and video."
        await messages.refuse(chat, readable)
    elif await messages.send(chat, arrival.id, arrival.text, files):
        await questions.remind(chat)


async def _reason(chat: Chat, refusal: errors.TurnlaneError) -> str:
    if not isinstance(refusal, errors.QueueFull | errors.RecoveryRequired):
        return refusal.message
    lane = words.describe(await chat.lane(), chat.platform)
    is_full = isinstance(refusal, errors.QueueFull)
    return f"The queue is full. Send it again later.\n{lane}" if is_full else lane
