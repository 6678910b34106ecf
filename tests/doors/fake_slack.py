"""Slack's Web API and Socket Mode on loopback, with the rules of its documentation."""

import contextlib
import itertools
import json
import re
import time
from html import escape, unescape

from aiohttp import web

from tests.doors.serving import Refusal, served
from turnlane.doors.slack import Slack
from turnlane.testing.doors import Sent

BOT_TOKEN, APP_TOKEN = "xoxb-1-not-a-real-token", "xapp-1-not-a-real-token"
BOT, GROUP = "UBOT", "C7"
USERS = {"ann": "U11", "bob": "U22"}
CHANNELS = {"D11": "ann", "D22": "bob", GROUP: "group"}
SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "chat.postEphemeral": "chat:write",
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
    "users.conversations": "channels:read",
    "users.info": "users:read",
    "reactions.add": "reactions:write",
    "reactions.remove": "reactions:write",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
}
PAGE = 15


def refusal(error, status=200, headers=None, **more):
    return Refusal(
        web.json_response({"ok": False, "error": error, **more}, status=status, headers=headers)
    )


class FakeSlack:
    """`unacknowledged` is the envelopes that Slack would send again. `intercept` sees each call."""

    environment = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}  # noqa: RUF012
    kind, tokens = "slack", (BOT_TOKEN, APP_TOKEN)

    def __init__(self):
        self.sent, self.posts, self.calls, self.events = [], [], [], []
        self.messages = {channel: [] for channel in CHANNELS}
        self.unacknowledged, self.reactions, self.files = {}, set(), {}
        self.scopes = {*SCOPES.values(), "files:read"}
        self.socket, self.connections, self.rivals = None, 0, 0
        self.intercept = lambda method, fields: None
        self.after_post = None
        self._tickets, self._numbers, self._last_ts = set(), itertools.count(1), 0

    def door(self, policy, allow=None, **more):
        allow = [USERS.get(name, name) for name in allow] if allow else "everyone"
        tokens = {"token": BOT_TOKEN, "app_token": APP_TOKEN}
        return Slack(allow, api_url=self.url, policy=policy, **tokens | more)

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, int(time.time() * 10**6))
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    # What people do

    async def write(
        self, text, *, user="ann", to="bot", file=None, live=True, is_markup=False, **more
    ):
        channel = f"D{USERS[user][1:]}" if to == "bot" else GROUP
        text = text if is_markup else escape(text, False)
        text = f"<@{BOT}> {text}" if to == "bot in group" else text
        message = {"type": "message", "user": USERS[user], "text": text, "ts": self._ts()}
        message["blocks"] = [{"type": "rich_text", "elements": []}]
        if file is not None:
            self.files[id := f"F{next(self._numbers)}"] = file
            about = {"id": id, "name": "a.bin", "mimetype": "text/plain", "size": len(file)}
            message["files"] = [about | {"url_private_download": f"{self.origin}/files-pri/{id}"}]
            message["subtype"] = "file_share"
        message = self._keep(channel, message | more)
        if live:
            await self.tell(message | {"channel": channel})
            if f"<@{BOT}>" in message["text"] and channel == GROUP:
                await self.tell(message | {"channel": channel, "type": "app_mention"})
        return channel, message

    def _keep(self, channel, message):
        for opening in self.messages[channel]:
            if opening["ts"] == message.get("thread_ts"):
                opening |= {"thread_ts": opening["ts"], "latest_reply": message["ts"]}
                message["parent_user_id"] = opening["user"]
        self.messages[channel].append(message)
        return message

    async def edit(self, written, text):
        channel, message = written
        before = dict(message)
        message |= {
            "text": escape(text, False),
            "edited": {"user": message["user"], "ts": self._ts()},
        }
        await self.change(
            channel, "message_changed", message=dict(message), previous_message=before
        )

    async def delete(self, written):
        channel, message = written
        self.messages[channel].remove(message)
        await self.change(
            channel, "message_deleted", deleted_ts=message["ts"], previous_message=message
        )

    async def change(self, channel, subtype, **more):
        event = {"type": "message", "subtype": subtype, "hidden": True, "channel": channel}
        await self.tell(event | {"ts": self._ts()} | more)

    async def press(self, label, *, user):
        channel, message, button = next(
            (channel, message, button)
            for channel, message in reversed(self.posts)
            for block in message.get("blocks", ())
            for button in block.get("elements", ())
            if button["text"]["text"] == label
        )
        payload = {"type": "block_actions", "user": {"id": USERS[user]}, "message": message}
        payload |= {"channel": {"id": channel}, "actions": [button | {"action_ts": self._ts()}]}
        await self.envelope("interactive", payload)

    async def tell(self, event, attempt=0):
        self.events += [] if attempt else [event]
        payload = {"type": "event_callback", "event": event}
        await self.envelope("events_api", payload, retry_attempt=attempt)

    async def envelope(self, type, payload, **more):
        """With no connection it is lost, as it is once Slack's retries have run out."""
        if self.socket is not None and not self.socket.closed:
            id = f"envelope-{next(self._numbers)}"
            self.unacknowledged[id] = payload
            with contextlib.suppress(ConnectionError):
                await self.socket.send_json(
                    {"envelope_id": id, "type": type, "payload": payload, **more}
                )

    async def repeat(self):
        for event in list(self.events):
            await self.tell(event, attempt=1)

    async def drop(self):
        """Slack renews each connection every few hours."""
        socket, self.socket = self.socket, None
        await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})

    async def garble(self):
        await self.tell({"type": "message", "ts": 5})

    def limit(self, seconds):
        return refusal("ratelimited", 429, {"Retry-After": str(seconds)})

    def shows_working(self):
        return bool(self.reactions)

    # The server

    @contextlib.asynccontextmanager
    async def serving(self):
        routes = [
            web.route("*", "/api/{method}", self._call),
            web.get("/link", self._connect),
            web.post("/upload/{id}", self._upload),
            web.get("/files-pri/{id}", self._download),
        ]
        async with served(routes) as self.origin:
            self.url = f"{self.origin}/api"
            yield self

    async def _connect(self, request):
        self._tickets.remove(request.query["ticket"])  # an address serves once
        await (socket := web.WebSocketResponse()).prepare(request)
        self.socket, self.connections = socket, self.connections + 1
        await socket.send_json({"type": "hello", "num_connections": 1 + self.rivals})
        async for frame in socket:
            self.unacknowledged.pop(frame.json()["envelope_id"])
        return socket

    async def _upload(self, request):
        self.files[request.match_info["id"]] = await request.read()
        return web.Response(text="OK")

    async def _download(self, request):
        if (
            request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}"
            or "files:read" not in self.scopes
        ):
            raise web.HTTPFound("/sign-in")
        return web.Response(body=self.files[request.match_info["id"]])

    async def _call(self, request):
        method, fields = request.match_info["method"], dict(request.query)
        is_json = request.content_type == "application/json"
        fields |= await request.json() if is_json else await request.post()
        self.calls.append((method, fields))
        self.intercept(method, fields)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.tokens:
            raise refusal("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise refusal("not_allowed_token_type")
        if SCOPES.get(method, "files:read") not in self.scopes and method in SCOPES:
            raise refusal("missing_scope", needed=SCOPES[method])
        if "channel" in fields and fields["channel"] not in self.messages:
            raise refusal("channel_not_found")
        return web.json_response({"ok": True, **await self._result(method, fields)})

    async def _result(self, method, fields):
        match method:
            case "auth.test":
                return {"user": "lanebot", "user_id": BOT, "bot_id": "B1", "team_id": "T1"}
            case "apps.connections.open":
                self._tickets.add(ticket := f"ticket-{next(self._numbers)}")
                return {"url": f"ws{self.origin[4:]}/link?ticket={ticket}"}
            case "users.info":
                names = {id: name for name, id in (USERS | {"lanebot": BOT}).items()}
                if (name := names.get(fields["user"])) is None:
                    raise refusal("user_not_found")
                return {
                    "user": {
                        "name": name,
                        "real_name": name.title(),
                        "profile": {"display_name": ""},
                    }
                }
            case "files.info":
                return {"file": {"url_private": f"{self.origin}/files-pri/{fields['file']}"}}
            case "users.conversations":
                return _page("channels", [{"id": id} for id in self.messages], fields)
            case "conversations.history" | "conversations.replies":
                return self._history(fields)
            case "chat.postMessage":
                return await self._post(fields)
            case "chat.update" | "chat.postEphemeral":
                _check_blocks(fields.get("blocks", ()))
                return {}
            case "reactions.add" | "reactions.remove":
                reaction = fields["channel"], fields["timestamp"]
                if (reaction in self.reactions) == (method == "reactions.add"):
                    raise refusal("already_reacted" if method == "reactions.add" else "no_reaction")
                self.reactions ^= {reaction}
                return {}
            case "files.getUploadURLExternal":
                id = f"F{next(self._numbers)}"
                return {"file_id": id, "upload_url": f"{self.origin}/upload/{id}"}
            case "files.completeUploadExternal":
                (file,) = json.loads(fields["files"])
                self.sent.append(Sent(CHANNELS[fields["channel_id"]], file=self.files[file["id"]]))
                return {"files": [file]}
        raise refusal("unknown_method")

    def _history(self, fields):
        thread, oldest = fields.get("ts"), fields.get("oldest", "0")
        messages = self.messages[fields["channel"]]
        if thread:
            found = [m for m in messages if thread in (m["ts"], m.get("thread_ts"))]
            if not found:
                raise refusal("thread_not_found")
            found = [m for m in found if m["ts"] == thread or m["ts"] > oldest]
        else:
            found = [m for m in messages[::-1] if m.get("thread_ts", m["ts"]) == m["ts"] > oldest]
        if fields.get("include_all_metadata") not in ("1", "true"):
            found = [{key: value for key, value in m.items() if key != "metadata"} for m in found]
        return _page("messages", found, fields)

    async def _post(self, fields):
        channel, text, blocks = fields["channel"], fields.get("text", ""), fields.get("blocks", ())
        if not text:
            raise refusal("no_text")
        if len(text) > 40_000:
            raise refusal("msg_too_long")
        _check_blocks(blocks)
        message = {"type": "message", "user": BOT, "bot_id": "B1", "ts": self._ts()}
        message |= {
            k: fields[k] for k in ("text", "blocks", "thread_ts", "metadata") if k in fields
        }
        self.posts.append((channel, self._keep(channel, message)))
        labels = [one["text"]["text"] for block in blocks for one in block.get("elements", ())]
        pings = bool(re.search("<[!@]", text) or (fields.get("link_names") and "@" in text))
        self.sent.append(Sent(CHANNELS[channel], unescape(text), labels, pings=pings))
        if self.after_post:
            await self.after_post()
        await self.tell(message | {"channel": channel})
        return {"channel": channel, "ts": message["ts"], "message": message}


def _page(key, items, fields):
    """A page may have fewer items than were asked for."""
    start = int(fields.get("cursor") or 0)
    end = start + min(int(fields.get("limit", 100)), PAGE)
    cursor = str(end) if end < len(items) else ""
    return {key: items[start:end], "response_metadata": {"next_cursor": cursor}}


def _check_blocks(blocks):
    for block in blocks:
        buttons = block.get("elements", ())
        fits = 0 < len(block["text"]["text"]) <= 3000 if "text" in block else 0 < len(buttons) <= 25
        fits &= all(0 < len(one["text"]["text"]) <= 75 for one in buttons)
        if (
            not fits
            or len({one["action_id"] for one in buttons}) < len(buttons)
            or len(blocks) > 50
        ):
            raise refusal("invalid_blocks")
