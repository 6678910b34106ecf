"""Talk in a group that is not meant for the bot. The newest of it rides with the next turn."""

from turnlane.doors.chat.chat import OVERHEARD, Chat

KEPT = 50


async def overhear(chat: Chat) -> None:
    """Push it as a quiet event, and retract the oldest unread ones beyond the limit."""
    if chat.arrival.unreadable:
        return
    # Room is made first, because nothing may follow the effect that carries the receipt.
    for subject in (await _unread(chat))[: 1 - KEPT]:
        await _retract(chat, subject)
    await _push(chat)


async def revise(chat: Chat) -> None:
    """Apply an edit or a deletion to unread talk. What is now meant for the bot is talk no more."""
    arrival = chat.arrival
    if arrival.id in await _unread(chat):
        is_gone = arrival.addressed or arrival.kind == "deletion"
        await (_retract(chat, arrival.id) if is_gone else _push(chat))


async def _unread(chat: Chat) -> list[str]:
    main = await chat.lane("main")
    queue = main.queue if main else []
    return [each.meta["key"] for each in queue if each.source == chat.door and "key" in each.meta]


async def _push(chat: Chat) -> None:
    arrival = chat.arrival
    await chat.once(OVERHEARD).push(
        chat.conversation,
        chat.door,
        chat.key,
        arrival.text or " ".join(f"[{file.media_type or 'file'}]" for file in arrival.files),
        key=arrival.id,
        initial=arrival.kind == "message",
        wake=False,
        sender=arrival.sender,
        meta=arrival.meta,
    )


async def _retract(chat: Chat, key: str) -> None:
    await chat.port.inbox.retract(chat.conversation, chat.door, f"{key}:gone", key, wake=False)
