"""What each arrival becomes: a message, an edit, an answer, a control or a quiet event."""

import asyncio
import logging
from contextlib import nullcontext
from itertools import count

from turnlane.core import errors
from turnlane.core.policy import backoff
from turnlane.core.types import Message, Upload
from turnlane.doors.telegram import controls, questions, talk
from turnlane.doors.telegram.api import DOWNLOAD_BYTES, ApiError, BotApi
from turnlane.doors.telegram.arrival import Arrival
from turnlane.doors.telegram.chat import Chat
from turnlane.doors.telegram.wire import File
from turnlane.inbox.port import Port

log = logging.getLogger("turnlane.telegram")

DOWNLOADING_CHATS = 8
DOWNLOAD_TRIES = 5
CORRECTION = "Correction to my earlier message: "

#: A message's attachments, or why its file could not be had.
Files = list[Upload] | str


class Intake:
    """Admits what those in `allow` send. With `allow` as `None`, that is everyone."""

    def __init__(self, port: Port, api: BotApi, allow: frozenset[int] | None) -> None:
        self._port, self._api, self._allow = port, api, allow
        self._downloading = asyncio.Semaphore(DOWNLOADING_CHATS)

    async def admit(self, together: list[Arrival]) -> None:
        """Give one arrival, or an album, its effect. Safe to repeat, also after it was cut."""
        chats = [Chat(self._port, arrival) for arrival in together if self._allows(arrival)]
        chats = [chat for chat in chats if not await chat.done()]
        # Only one item of an album has the caption that mentions the bot.
        addressed = any(arrival.addressed for arrival in together)
        wanted = [chat.arrival.post.file if addressed else None for chat in chats]
        async with self._downloading if any(wanted) else nullcontext():
            # All downloads come first, so that an album's items fall within one window.
            downloads = await asyncio.gather(*map(self._download, wanted))
            for chat, files in zip(chats, downloads, strict=True):
                try:
                    await self._route(chat, addressed, files)
                except errors.Stale:
                    pass  # It has already happened, or its message was withdrawn or deleted.
                except (errors.StoreUnavailable, errors.ShuttingDown):
                    raise
                except errors.TurnlaneError as refusal:
                    if addressed:
                        await _refuse(chat, await _reason(chat, refusal))

    def _allows(self, arrival: Arrival) -> bool:
        user, chat = arrival.speaker.id, arrival.place.chat
        if self._allow is None or user in self._allow or chat in self._allow:
            return True
        if arrival.addressed:
            log.info("Ignored Telegram user %d in chat %d: neither is in `allow`.", user, chat)
        return False

    async def _download(self, file: File | None) -> Files:
        if file is None:
            return []
        if file.file_size > DOWNLOAD_BYTES:
            return "Telegram lets a bot download files of up to 20 MB. Send a smaller one."
        for tries in range(1, DOWNLOAD_TRIES + 1):
            try:
                data = await self._api.download(file.file_id)
                return [{"media_type": file.mime_type, "name": file.file_name, "data": data}]
            except ApiError as error:
                log.warning("A download from Telegram failed: %s", error)
                if error.permanent or tries == DOWNLOAD_TRIES:
                    break
                await asyncio.sleep(min(error.retry_after or backoff(tries), 60))
        return "Its file could not be downloaded from Telegram. Send it again."

    async def _route(self, chat: Chat, addressed: bool, files: Files) -> None:
        arrival = chat.arrival
        if arrival.press:
            await questions.press(chat, arrival.press, self._api)
        elif arrival.command in controls.NAMES:
            if not arrival.edited:
                await controls.run(chat)
        elif arrival.edited:
            await _edit(chat, files)
        elif await questions.answered_by_text(chat):
            pass
        elif not addressed:
            await talk.overhear(chat)
        elif arrival.post.unreadable:
            await _refuse(chat, "I can read text, photos, documents, voice notes, audio and video.")
        elif await _send(chat, arrival.message_id, arrival.post.words, files):
            await questions.remind(chat)


async def _send(chat: Chat, message_id: str, text: str, files: Files, **meta: object) -> bool:
    if isinstance(files, str):
        await _refuse(chat, files)
        return False
    arrival = chat.arrival
    await chat.once().send(
        arrival.conversation,
        text or None,
        id=message_id,
        sender=arrival.speaker.name,
        lane=arrival.lane,
        attachments=files,
        meta=arrival.meta | meta,
    )
    return True


async def _edit(chat: Chat, files: Files) -> None:
    """Change the newest version of a message while it is unread, or else add a correction."""
    arrival = chat.arrival
    if arrival.post.unreadable:
        return  # A live location is edited every few seconds.
    versions = await _versions(chat)
    if not versions:
        await talk.revise(chat)
        # With a receipt but no message it was refused, or was an answer: an edit must not send it.
        if arrival.addressed and not await chat.seen(arrival.message_id):
            await _send(chat, arrival.message_id, arrival.post.words, files)
        return
    newest, made = versions[-1], [arrival.post.edit_date, arrival.update_id]
    # An edit that changed nothing left no receipt, and may be delivered again after a later one.
    if newest.state == "withdrawn" or made <= newest.meta.get("edit", []):
        return
    text = (CORRECTION if len(versions) > 1 else "") + arrival.post.words
    if newest.meta.get("file") == arrival.meta.get("file"):
        try:
            await chat.once().edit(arrival.conversation, newest.id, text)
            return
        except errors.AlreadyRead:
            if text == newest.text:
                return  # Telegram also reports changes that are not to the text.
        files = []
    correction_id = f"{arrival.message_id}:edit{len(versions)}"
    text = CORRECTION + arrival.post.words
    await _send(chat, correction_id, text, files, corrects=arrival.message_id, edit=made)


async def _versions(chat: Chat) -> list[Message]:
    """A message and its corrections, oldest first."""
    arrival = chat.arrival
    versions: list[Message] = []
    for number in count():
        version_id = f"{arrival.message_id}:edit{number}" if number else arrival.message_id
        try:
            versions.append(await chat.port.inbox.message(arrival.conversation, version_id))
        except errors.NotFound:
            break
    return versions


async def _reason(chat: Chat, refusal: errors.TurnlaneError) -> str:
    if isinstance(refusal, errors.QueueFull):
        return f"The queue is full. Send it again later.\n{controls.describe(await chat.lane())}"
    if isinstance(refusal, errors.RecoveryRequired):
        return controls.describe(await chat.lane())
    return refusal.message


async def _refuse(chat: Chat, reason: str) -> None:
    words = chat.arrival.post.words
    which = f"Your message {controls.excerpt(words)}" if words else "Your message"
    await chat.say(f"{which} was refused. {reason}", is_refusal=True)
