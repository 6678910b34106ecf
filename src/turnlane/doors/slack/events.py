"""What a Slack event is to the chat layer."""

import asyncio
import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from turnlane import Undeliverable
from turnlane.doors.chat import Arrival, File
from turnlane.doors.slack.api import WebApi

Json = dict[str, Any]

KEPT_NAMES = 10_000
QUOTED_CHARACTERS = 4096
#: Every event waits behind a lookup, and Slack wants its acknowledgement within 3 s.
LOOKUP_S = 1.0
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def order_of(ts: str) -> int:
    """A `ts` is seconds, a dot and six digits."""
    return int(ts.replace(".", ""))


def ts_of(order: int) -> str:
    return f"{order // 10**6}.{order % 10**6:06}"


class Events:
    """Each method raises `KeyError`, `TypeError` or the like for what is not in Slack's shape."""

    def __init__(self, api: WebApi, bot: str, fault: Callable[[str], None]) -> None:
        self._api, self._bot, self._fault = api, bot, fault
        self._names: dict[str, str] = {}
        self._first: dict[str, str] = {}

    async def arrival(self, event: Json) -> Arrival | None:
        """One mention comes as two events. They have one id, and so take effect once."""
        if event["type"] not in ("message", "app_mention"):
            return None
        channel, subtype = event["channel"], event.get("subtype")
        if subtype == "message_deleted":
            before = event.get("previous_message") or {"ts": event["deleted_ts"]}
            return replace(self._about(channel, before), kind="deletion")
        if subtype != "message_changed":
            return await self.written(channel, event)
        changed = event["message"]
        if changed.get("subtype") == "tombstone":  # what is left of one that has replies
            return replace(self._about(channel, changed), kind="deletion")
        # A link's preview and a new reply also change a message.
        arrival = await self.written(channel, changed) if "edited" in changed else None
        return arrival and replace(arrival, kind="edit", order=(order_of(event["ts"]),))

    async def press(self, payload: Json) -> Arrival:
        action, user = payload["actions"][0], payload["user"]["id"]
        on = self._about(payload["channel"]["id"], payload["message"] | {"user": user})
        order, sender = (order_of(action["action_ts"]),), await self._name(user)
        return replace(
            on, kind="press", order=order, sender=sender, button=action["value"], raw=payload
        )

    async def written(self, channel: str, message: Json) -> Arrival | None:
        user, raw = message.get("user"), message.get("text") or ""
        if message.get("subtype") not in _WRITTEN or user == self._bot:
            return None
        about, is_bot = self._about(channel, message), "bot_id" in message
        mention = rf"<@{self._bot}(\|[^>]*)?>"
        is_for_bot = re.search(mention, raw) or message.get("parent_user_id") == self._bot
        addressed = bool(is_for_bot or not about.in_group) and not is_bot
        files = [_file(file) for file in message.get("files", ()) if not file.get("is_external")]
        meta = {"channel_id": channel, "ts": message["ts"], "user_id": about.speaker}
        if about.destination != channel:
            meta["thread_ts"] = message["thread_ts"]
            if addressed:
                meta |= await self._opening(channel, message["thread_ts"], message["ts"])
        shown = [raw, *(f"> {text}" for text in _attached(message))]
        return replace(
            about,
            sender=await self._name(user) if user else message.get("username", about.speaker),
            text=(await self._plain("\n".join(shown))).strip(),
            typed="" if is_bot else (await self._plain(re.sub(mention, "", raw))).strip(),
            files=files,
            addressed=addressed,
            meta=meta,
        )

    def _about(self, channel: str, message: Json) -> Arrival:
        ts, thread = message["ts"], message.get("thread_ts")
        return Arrival(
            id=f"{channel}:{ts}",
            destination=f"{channel}:{thread}" if thread and thread != ts else channel,
            speaker=message.get("user") or message.get("bot_id", ""),
            order=(order_of(ts),),
            in_group=not channel.startswith("D"),
            within=[channel],
        )

    async def _opening(self, channel: str, thread: str, ts: str) -> Json:
        """The message that a thread is under, quoted in the first one that addresses the bot."""
        if len(self._first) >= KEPT_NAMES:
            self._first.clear()
        key = f"{channel}:{thread}"
        self._first[key] = min(self._first.get(key, ts), ts)
        if self._first[key] == ts:
            with suppress(Exception):  # the message matters more than its context
                fields = {"channel": channel, "ts": thread, "limit": 1}
                first = (await self._look_up("conversations.replies", **fields))["messages"][0]
                text = await self._plain("\n".join([first.get("text", ""), *_attached(first)]))
                sender = await self._name(first["user"]) if "user" in first else None
                return {"reply_to": {"sender": sender, "text": text[:QUOTED_CHARACTERS]}}
        return {}

    async def _look_up(self, method: str, **fields: Any) -> Any:
        return await asyncio.wait_for(self._api.call(method, **fields), LOOKUP_S)

    async def _name(self, user: str) -> str:
        if user not in self._names:
            if len(self._names) >= KEPT_NAMES:
                self._names.clear()
            try:
                found = (await self._look_up("users.info", user=user))["user"]
                name = found.get("profile", {}).get("display_name") or found.get("real_name")
                self._names[user] = " ".join((name or found["name"]).split())[:128]
            except Undeliverable as refusal:
                self._names[user] = user
                if "scope" in str(refusal):
                    self._fault(f"People's names cannot be read. {refusal}")
            except Exception:
                return user
        return self._names[user]

    async def _plain(self, text: str) -> str:
        """As a person sees it: names for ids, and no escapes."""
        names = {id: await self._name(id) for id in {*re.findall(r"<@(\w+)>", text)[:20]}}

        def shown(found: re.Match[str]) -> str:
            target, label = found[1], found[2]
            if target.startswith(("@", "#")):
                return target[0] + (label or html.escape(names.get(target[1:], target[1:]), False))
            if target.startswith("!"):
                return label or f"@{target[1:]}"
            return (
                f"{label} ({target})" if label and not target.endswith(label) else label or target
            )

        plain = _MARKUP.sub(shown, text)
        return plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _file(file: Json) -> File:
    address = file.get("url_private_download") or file.get("url_private") or file["id"]
    return File(address, file.get("name"), file.get("mimetype"), file.get("size", 0))


def _attached(message: Json) -> list[str]:
    """The lines of shared messages, links' previews, apps' cards, and files kept elsewhere."""
    linked = [file for file in message.get("files", ()) if file.get("is_external")]
    texts = [f"{file.get('name')}: {file.get('url_private')}" for file in linked]
    for card in message.get("attachments", ()):
        parts = [card[key] for key in ("author_name", "pretext", "title", "text") if card.get(key)]
        parts += [f"{one.get('title')}: {one.get('value')}" for one in card.get("fields", ())]
        texts += parts or [card.get("fallback", "")]
    for block in message.get("blocks", ()):  # a person's are `rich_text`, which repeats the text
        inner = [block.get("text"), *block.get("fields", ())]
        texts += [one["text"] for one in inner if isinstance(one, dict)]
    return [line for text in texts if text != message.get("text") for line in text.splitlines()]
