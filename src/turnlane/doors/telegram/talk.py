"""Talk in a group that is not meant for the bot. The newest of it rides with the next turn."""

from turnlane.doors.telegram.chat import OVERHEARD, Chat

SOURCE = "telegram"
KEPT = 50


async def overhear(chat: Chat) -> None:
    """Push it as a quiet event, and retract the oldest unread ones beyond the limit."""
    if chat.arrival.post.unreadable:
        return
    # Room is made first, because nothing may follow the effect that carries the receipt.
    for subject in (await _unread(chat))[: 1 - KEPT]:
        await _retract(chat, subject)
    await _push(chat)


async def revise(chat: Chat) -> None:
    """Apply an edit to talk that is unread. If it is now meant for the bot, it is talk no more."""
    arrival = chat.arrival
    if arrival.message_id in await _unread(chat):
        await (_retract(chat, arrival.message_id) if arrival.addressed else _push(chat))


async def _unread(chat: Chat) -> list[str]:
    main = await chat.lane("main")
    queue = main.queue if main else []
    return [entry.meta["key"] for entry in queue if entry.source == SOURCE and "key" in entry.meta]


async def _push(chat: Chat) -> None:
    arrival, file = chat.arrival, chat.arrival.post.file
    await chat.once(OVERHEARD).push(
        arrival.conversation,
        SOURCE,
        arrival.key,
        arrival.post.words or f"[{file.mime_type if file else 'file'}]",
        key=arrival.message_id,
        initial=not arrival.edited,
        wake=False,
        sender=arrival.speaker.name,
        meta=arrival.meta,
    )


async def _retract(chat: Chat, subject: str) -> None:
    conversation = chat.arrival.conversation
    await chat.port.inbox.retract(conversation, SOURCE, f"{subject}:gone", subject, wake=False)
