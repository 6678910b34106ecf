"""What a Telegram update is to the chat layer."""

import re
from dataclasses import replace
from typing import Any

from turnlane.doors.chat import Arrival, File
from turnlane.doors.telegram.places import Place
from turnlane.doors.telegram.wire import Party, Post, Update

QUOTED_CHARACTERS = 4096


def arrival_of(update: Update, bot: Party) -> Arrival | None:
    """`None` if it is nothing that a person did."""
    if (press := update.callback_query) and press.message:
        on = _about(press.message, press.user, bot)
        return replace(on, kind="press", order=(update.update_id,), button=press.data, raw=press)
    post = update.message or update.edited_message
    if not (post and post.author):
        return None
    file, parent = post.file, post.replied
    return replace(
        _about(post, post.author, bot),
        kind="message" if update.message else "edit",
        order=(post.edit_date, update.update_id),
        text=post.words,
        files=[File(file.file_id, file.file_name, file.mime_type, file.file_size)] if file else [],
        addressed=_is_addressed(post, bot),
        typed=_typed(post, bot),
        replies_to_bot=parent.text if parent and parent.user and parent.user.id == bot.id else None,
        album=post.media_group_id if update.message else None,
        unreadable=post.unreadable,
        meta=_meta(post, post.author),
    )


def _about(post: Post, speaker: Party, bot: Party) -> Arrival:
    return Arrival(
        # Telegram numbers messages per bot, and a store can outlive its bot.
        id=f"{bot.id}:{post.chat.id}:{post.message_id}",
        destination=Place.of_post(post).destination,
        speaker=str(speaker.id),
        sender=speaker.name,
        in_group=post.in_group,
        within=[str(post.chat.id)],
    )


def _is_addressed(post: Post, bot: Party) -> bool:
    """In a group that is a mention or a reply. Elsewhere it is all but a channel's own answers."""
    if not post.in_group:
        return not (post.direct_messages_topic and post.sender_chat)
    named = [entity.user for entity in post.entities + post.caption_entities]
    named.append(post.replied.user if post.replied else None)
    mention = rf"(?:^/\w+|(?<!\w))@{re.escape(bot.username)}(?!\w)"
    return any(user and user.id == bot.id for user in named) or bool(
        re.search(mention, post.words, re.IGNORECASE)
    )


def _typed(post: Post, bot: Party) -> str:
    """A command that names this bot is the plain command, and one that is forwarded is none."""
    if post.forward_origin and post.text.startswith("/"):
        return ""
    return re.sub(rf"^(/\w+)@{re.escape(bot.username)}(?=\s|$)", r"\1", post.text, flags=re.I)


def _meta(post: Post, speaker: Party) -> dict[str, Any]:
    links = [entity.url for entity in post.entities + post.caption_entities if entity.url]
    meta: dict[str, Any] = {
        "chat_id": post.chat.id,
        "topic_id": post.topic,
        "message_id": post.message_id,
        "user_id": speaker.id,
        "username": speaker.username or None,
        "album": post.media_group_id,
        "file": post.file.file_unique_id if post.file else None,
        "forwarded_from": post.forward_origin.name if post.forward_origin else None,
        "links": links or None,
    }
    if parent := post.replied:
        meta["reply_to"] = {
            "message_id": parent.message_id,
            "sender": parent.author.name if parent.author else None,
            "text": (post.quote.text if post.quote else parent.words)[:QUOTED_CHARACTERS],
        }
    elif post.quote:  # from another chat
        meta["reply_to"] = {"sender": None, "text": post.quote.text[:QUOTED_CHARACTERS]}
    return {name: value for name, value in meta.items() if value is not None}
