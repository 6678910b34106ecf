"""A person's message: sent, refused, edited or deleted."""

from contextlib import suppress
from itertools import count

from turnlane.core import errors
from turnlane.core.types import Message, Upload
from turnlane.doors.chat import talk, words
from turnlane.doors.chat.chat import Chat

CORRECTION = "Correction to my earlier message: "

#: A message's attachments, or why its files could not be had.
Files = list[Upload] | str


async def send(chat: Chat, id: str, text: str, files: Files, **meta: object) -> bool:
    if isinstance(files, str):
        await refuse(chat, files)
        return False
    arrival = chat.arrival
    await chat.once().send(
        chat.conversation,
        text or None,
        id=id,
        sender=arrival.sender,
        lane=arrival.lane,
        attachments=files,
        meta={**arrival.meta, **meta},
    )
    return True


async def refuse(chat: Chat, reason: str) -> None:
    text = chat.arrival.text
    which = f"Your message {words.excerpt(text)}" if text else "Your message"
    await chat.say(f"{which} was refused. {reason}", is_refusal=True)


async def edit(chat: Chat, files: Files) -> None:
    """Change the newest version of a message while it is unread, or else add a correction."""
    arrival = chat.arrival
    if arrival.unreadable:
        return  # A live location is edited every few seconds.
    versions = await _versions(chat)
    if not versions:
        await talk.revise(chat)
        # With a receipt but no message it was refused, or was an answer: an edit must not send it.
        if arrival.addressed and not await chat.seen(arrival.id):
            await send(chat, arrival.id, arrival.text, files)
        return
    newest, made = versions[-1], [*arrival.order]
    # An edit that changed nothing left no receipt, and may be delivered again after a later one.
    if newest.state == "withdrawn" or made <= newest.meta.get("edit", []):
        return
    text = (CORRECTION if len(versions) > 1 else "") + arrival.text
    if newest.meta.get("file") == arrival.meta.get("file"):
        try:
            await chat.once().edit(chat.conversation, newest.id, text)
            return
        except errors.AlreadyRead:
            if text == newest.text:
                return  # Platforms also report changes that are not to the text.
        files = []
    id, text = f"{arrival.id}:edit{len(versions)}", CORRECTION + arrival.text
    await send(chat, id, text, files, corrects=arrival.id, edit=made)


async def delete(chat: Chat) -> None:
    """Withdraw what is unread of it. What the agent has read never changes."""
    for version in await _versions(chat):
        with suppress(errors.AlreadyRead):
            await chat.port.inbox.withdraw(chat.conversation, version.id)
    await talk.revise(chat)


async def _versions(chat: Chat) -> list[Message]:
    """A message and its corrections, oldest first."""
    versions: list[Message] = []
    for number in count():
        id = f"{chat.arrival.id}:edit{number}" if number else chat.arrival.id
        try:
            versions.append(await chat.port.inbox.message(chat.conversation, id))
        except errors.NotFound:
            break
    return versions
