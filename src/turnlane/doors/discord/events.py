"""What a Discord event is to the chat layer."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from turnlane.doors.chat import Arrival, File

Json = dict[str, Any]

QUOTED_CHARACTERS = 4096
#: A plain message, and a reply.
_WRITTEN = (0, 19)
_BUTTON = 3


class Events:
    """Each method raises `KeyError`, `TypeError` or the like for what is not in Discord's shape."""

    def __init__(self, bot: str) -> None:
        self._bot = bot
        #: The channels and threads of servers: each one's `guild_id`, `parent_id` and so on.
        self.channels: dict[str, Json] = {}
        #: Discord gives a bot a role of its own name, which people mention by mistake.
        self._roles: set[str] = set()

    def learn(self, event: str, data: Json) -> None:
        found = [data]
        if event == "THREAD_LIST_SYNC":
            found = [thread | {"guild_id": data["guild_id"]} for thread in data["threads"]]
        elif event == "GUILD_CREATE":
            found = [*data.get("channels", ()), *data.get("threads", ())]
            found = [channel | {"guild_id": data["id"]} for channel in found]
            roles = data.get("roles", ())
            self._roles |= {r["id"] for r in roles if r.get("tags", {}).get("bot_id") == self._bot}
        kept = ("guild_id", "parent_id", "owner_id", "last_message_id")
        self.channels |= {one["id"]: {key: one.get(key) for key in kept} for one in found}

    def arrivals(self, event: str, data: Json) -> list[Arrival]:
        if event.startswith("MESSAGE_DELETE"):
            ids = data.get("ids") or [data["id"]]
            return [replace(self._about(data | {"id": id}), kind="deletion") for id in ids]
        if event == "INTERACTION_CREATE":
            return [self._press(data)] if data["type"] == _BUTTON else []
        if event == "MESSAGE_CREATE":
            return self.written(data)
        # A link's preview also updates a message.
        if edited := data.get("edited_timestamp"):
            order = (int(datetime.fromisoformat(edited).timestamp() * 10**6),)
            return [replace(one, kind="edit", order=order) for one in self.written(data)]
        return []

    def written(self, message: Json) -> list[Arrival]:
        author, raw = message["author"], message.get("content", "")
        if message.get("type", 0) not in _WRITTEN or author["id"] == self._bot:
            return []
        about, parent = self._about(message, author), message.get("referenced_message")
        mention = rf"<@(?:!?{self._bot}|&(?:{'|'.join(self._roles) or '-'}))>"
        replies_to_bot = bool(parent and parent["author"]["id"] == self._bot)
        is_for_bot = re.search(mention, raw) or replies_to_bot or not about.in_group
        meta = {"channel_id": about.destination, "message_id": about.id, "user_id": author["id"]}
        meta["username"] = author["username"]
        if parent:
            text = _shown(parent)[:QUOTED_CHARACTERS]
            meta["reply_to"] = {
                "message_id": parent["id"],
                "sender": _name(parent["author"]),
                "text": text,
            }
        forwarded = [one["message"] for one in message.get("message_snapshots", ())]
        files = [file for one in (message, *forwarded) for file in one.get("attachments", ())]
        arrival = replace(
            about,
            text=_shown(message),
            files=[File(f["url"], f["filename"], f.get("content_type"), f["size"]) for f in files],
            addressed=bool(is_for_bot) and not author.get("bot"),
            typed="" if author.get("bot") else re.sub(mention, "", raw).strip(),
            replies_to_bot=re.sub(r"\\(.)", r"\1", parent["content"])
            if parent and replies_to_bot
            else None,
            meta=meta,
        )
        return [arrival]

    def _press(self, data: Json) -> Arrival:
        user = data["member"]["user"] if "member" in data else data["user"]
        where = {key: data[key] for key in ("guild_id", "member") if key in data}
        on, button = self._about(data["message"] | where, user), data["data"]["custom_id"]
        return replace(on, kind="press", order=(int(data["id"]),), button=button, raw=data)

    def _about(self, message: Json, user: Json | None = None) -> Arrival:
        channel = self.channels.get(message["channel_id"], {})
        guild = message.get("guild_id") or channel.get("guild_id")
        return Arrival(
            id=message["id"],
            destination=message["channel_id"],
            speaker=user["id"] if user else "",
            sender=(message.get("member", {}).get("nick") or _name(user)) if user else None,
            order=(int(message["id"]),),
            in_group=bool(guild),
            within=[id for id in (message["channel_id"], channel.get("parent_id"), guild) if id],
        )


def _name(user: Json) -> str:
    return str(user.get("global_name") or user["username"])


def _shown(message: Json) -> str:
    """All that a person reads in it: names for ids, and what is forwarded, embedded or polled."""
    names = {user["id"]: _name(user) for user in message.get("mentions", ())}
    content = re.sub(
        r"<@!?(\d+)>", lambda found: f"@{names.get(found[1], found[1])}", message.get("content", "")
    )
    extras = [f"Sticker: {one['name']}" for one in message.get("sticker_items", ())]
    extras += [
        f"Forwarded: {_shown(one['message'])}" for one in message.get("message_snapshots", ())
    ]
    for embed in message.get("embeds", ()):
        extras += [embed[key] for key in ("title", "description") if embed.get(key)]
        extras += [f"{field['name']}: {field['value']}" for field in embed.get("fields", ())]
    if poll := message.get("poll"):
        extras.append(f"Poll: {poll['question'].get('text')}")
        extras += [f"• {answer['poll_media'].get('text')}" for answer in poll["answers"]]
    quoted = [f"> {line}" for extra in extras for line in extra.splitlines()]
    return "\n".join([content, *quoted]).strip("\n")
