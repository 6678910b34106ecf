"""Discord's REST API and gateway on loopback, with the rules of its documentation."""

import asyncio
import contextlib
import json
import re
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.doors.serving import Refusal, served
from turnlane.doors.discord import Discord
from turnlane.testing.doors import Sent

TOKEN = "MTk4.not.a-real-token"
BOT = {"id": "42", "username": "lanebot", "bot": True}
USERS = {
    "ann": {"id": "11", "username": "ann", "global_name": "Ann"},
    "bob": {"id": "22", "username": "bob_ray", "global_name": None},
}
GUILD, GROUP, THREAD, ROLE = "5", "7", "8", "9"
CHANNELS = {"111": "ann", "122": "bob", GROUP: "group", THREAD: "thread"}
EPOCH_MS, MESSAGE_CONTENT = 1_420_070_400_000, 1 << 15


def answer(body, status=200, headers=None):
    """discord.py reads JSON only under exactly this type."""
    headers = {"Content-Type": "application/json", **(headers or {})}
    return web.Response(body=json.dumps(body), status=status, headers=headers)


def refusal(status, code, message):
    return Refusal(answer({"code": code, "message": message}, status))


class FakeDiscord:
    """A session keeps what it has been sent, for a resume. `intercept` sees each call."""

    environment = {"DISCORD_BOT_TOKEN": TOKEN}  # noqa: RUF012
    kind, tokens = "discord", (TOKEN,)

    def __init__(self):
        self.sent, self.posts, self.calls, self.events, self.callbacks = [], [], [], [], []
        self.messages = {channel: [] for channel in CHANNELS}
        self.files, self.nonces, self.typing = {}, {}, set()
        self.socket, self.session = None, None
        self.connections, self.resumes, self.remaining = 0, 0, 1000
        self.has_intent, self.guild_after, self.hidden = True, 0, set()
        self.intercept = lambda method, fields: None
        self.after_post = None
        self._last_id = 0

    def door(self, policy, allow=None, **more):
        ids = [USERS[name]["id"] if name in USERS else name for name in allow or ()]
        return Discord(
            ids or "everyone", api_url=self.url, policy=policy, **{"token": TOKEN} | more
        )

    def _id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) + 1 - EPOCH_MS) << 22)
        return str(self._last_id)

    # What people do

    async def write(self, text, *, user="ann", to="bot", file=None, live=True, **more):
        channel = f"1{USERS[user]['id']}" if to == "bot" else GROUP
        message = self._message(channel, USERS[user], text)
        if to == "bot in group":
            message |= {"content": f"<@{BOT['id']}> {text}", "mentions": [BOT]}
        if file is not None:
            self.files[id := self._id()] = file
            about = {
                "id": id,
                "filename": "a.bin",
                "size": len(file),
                "url": f"{self.origin}/cdn/{id}",
            }
            message["attachments"] = [about | {"content_type": "text/plain; charset=utf-8"}]
        message |= more
        self.messages[message["channel_id"]].append(message)
        if live:
            await self.tell("MESSAGE_CREATE", message)
        return message

    def _message(self, channel, author, content):
        message = {"id": self._id(), "channel_id": channel, "author": author, "content": content}
        return message | {"type": 0, "edited_timestamp": None, "attachments": [], "mentions": []}

    async def edit(self, message, text):
        message |= {"content": text, "edited_timestamp": datetime.now(UTC).isoformat()}
        await self.tell("MESSAGE_UPDATE", message)

    async def delete(self, message):
        self.messages[message["channel_id"]].remove(message)
        await self.tell("MESSAGE_DELETE", {key: message[key] for key in ("id", "channel_id")})

    async def press(self, label, *, user):
        message, button = next(
            (message, button)
            for message in reversed(self.posts)
            for row in message["components"]
            for button in row["components"]
            if button["label"] == label
        )
        channel, data = (
            message["channel_id"],
            {"custom_id": button["custom_id"], "component_type": 2},
        )
        who = (
            {"member": {"user": USERS[user]}}
            if channel in (GROUP, THREAD)
            else {"user": USERS[user]}
        )
        press = {
            "id": self._id(),
            "type": 3,
            "token": "t",
            "message": message,
            "channel_id": channel,
        }
        await self.tell("INTERACTION_CREATE", press | who | {"data": data})

    async def tell(self, event, data):
        """Only the gateway says which server a message is in."""
        data = data | ({"guild_id": GUILD} if data.get("channel_id") in (GROUP, THREAD) else {})
        self.events.append((event, data))
        await self._dispatch(event, data)

    async def _dispatch(self, event, data):
        if self.session is not None:
            self.session.append({"op": 0, "t": event, "s": len(self.session) + 1, "d": data})
            if self.socket is not None:
                with contextlib.suppress(ConnectionError):
                    await self.socket.send_json(self.session[-1])

    async def repeat(self):
        for event, data in list(self.events):
            await self._dispatch(event, data)

    async def drop(self, *, may_resume=False):
        socket, self.socket = self.socket, None
        self.session = self.session if may_resume else None
        await socket.close(code=4000)

    async def garble(self):
        await self.tell("MESSAGE_CREATE", {"id": "x", "author": 5})

    def limit(self, seconds):
        body = {"message": "You are being rate limited.", "retry_after": seconds, "global": False}
        return Refusal(answer(body, 429, {"Retry-After": str(seconds), "Via": "1.1 google"}))

    def shows_working(self):
        return bool(self.typing)

    # The server

    @contextlib.asynccontextmanager
    async def serving(self):
        routes = [
            web.route("*", "/api/v10/{path:.*}", self._call),
            web.get("/gateway", self._connect),
            web.get("/cdn/{id}", self._download),
        ]
        async with served(routes) as self.origin:
            self.url, self.gateway = f"{self.origin}/api/v10", f"ws{self.origin[4:]}/gateway"
            yield self

    async def _download(self, request):
        assert "Authorization" not in request.headers
        return web.Response(body=self.files[request.match_info["id"]])

    async def _connect(self, request):
        self.intercept("connect", {})
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        async for frame in socket:
            match frame.json():
                case {"op": 1}:
                    await socket.send_json({"op": 11})
                case {"op": 2, "d": identify}:
                    await self._identify(socket, identify)
                case {"op": 6} if self.session is None:
                    await socket.send_json({"op": 9, "d": False})
                case {"op": 6, "d": {"seq": seq}}:
                    self.resumes += 1
                    for missed in self.session[seq:]:
                        await socket.send_json(missed)
                    self.socket = socket
                    await self._dispatch("RESUMED", {})
        if self.socket is socket:
            self.socket, self.session = None, None if socket.close_code == 1000 else self.session
        return socket

    async def _identify(self, socket, identify):
        self.connections, self.remaining = self.connections + 1, self.remaining - 1
        if identify["token"] != TOKEN:
            return await socket.close(code=4004)
        if identify["intents"] & MESSAGE_CONTENT and not self.has_intent:
            return await socket.close(code=4014)
        self.socket, self.session = socket, []
        ready = {"v": 10, "user": BOT, "session_id": "s", "resume_gateway_url": self.gateway}
        await self._dispatch("READY", ready | {"guilds": [{"id": GUILD, "unavailable": True}]})
        await asyncio.sleep(self.guild_after)
        guild = {
            "id": GUILD,
            "channels": [self._channel(GROUP)],
            "threads": [self._channel(THREAD)],
        }
        return await self._dispatch(
            "GUILD_CREATE", guild | {"roles": [{"id": ROLE, "tags": {"bot_id": BOT["id"]}}]}
        )

    def _channel(self, id):
        last = self.messages[id][-1]["id"] if self.messages[id] else None
        about = {GROUP: {"type": 0}, THREAD: {"type": 11, "parent_id": GROUP}}.get(id, {"type": 1})
        return {"id": id, "last_message_id": last, **about}

    async def _call(self, request):
        path, fields, file = request.match_info["path"], dict(request.query), None
        if request.content_type == "multipart/form-data":
            form = await request.post()
            fields, file = json.loads(form["payload_json"]), form["files[0]"].file.read()
        elif request.can_read_body:
            fields = await request.json()
        method = f"{request.method} {re.sub(r'[0-9]+', 'id', path)}"
        self.calls.append((method, fields))
        self.intercept(method, fields)
        if request.headers.get("Authorization") != f"Bot {TOKEN}":
            raise refusal(401, 0, "401: Unauthorized")
        channel = path.split("/")[1]
        if path.startswith("channels") and channel not in self.messages:
            raise refusal(404, 10003, "Unknown Channel")
        if channel in self.hidden:
            raise refusal(403, 50001, "Missing Access")
        match method:
            case "GET users/@me":
                return answer(BOT)
            case "GET gateway/bot":
                limit = {"total": 1000, "remaining": self.remaining, "reset_after": 3_600_000}
                return answer({"url": self.gateway, "shards": 1, "session_start_limit": limit})
            case "GET channels/id":
                return answer(
                    self._channel(channel) | ({"guild_id": GUILD} if len(channel) == 1 else {})
                )
            case "GET channels/id/messages":
                if not 1 <= (limit := int(fields.get("limit", 50))) <= 100:
                    raise refusal(400, 50035, "Invalid Form Body")
                later = [
                    m for m in self.messages[channel] if int(m["id"]) > int(fields.get("after", 0))
                ]
                return answer((later[:limit] if "after" in fields else later[-limit:])[::-1])
            case "POST channels/id/messages":
                return answer(await self._post(channel, fields, file))
            case "POST channels/id/typing":
                self.typing.add(channel)
            case "POST interactions/id/t/callback":
                self.callbacks.append(fields)
            case _:
                raise refusal(404, 0, "404: Not Found")
        return web.Response(status=204)

    async def _post(self, channel, fields, file):
        text, rows, nonce = (
            fields.get("content", ""),
            fields.get("components", []),
            fields.get("nonce", ""),
        )
        buttons = [button for row in rows for button in row["components"]]
        fits = len(text) <= 2000 and len(nonce) <= 25 and len(rows) <= 5
        fits &= all(len(row["components"]) <= 5 for row in rows)
        if not fits or any(len(b["label"]) > 80 or len(b["custom_id"]) > 100 for b in buttons):
            raise refusal(400, 50035, "Invalid Form Body")
        if not (text.strip() or file is not None):
            raise refusal(400, 50006, "Cannot send an empty message")
        if len(file or b"") > 10 * 2**20:
            raise refusal(413, 40005, "Request entity too large")
        if fields.get("enforce_nonce") and nonce in self.nonces:
            return self.nonces[nonce]
        message = self.nonces[nonce] = self._message(channel, BOT, text) | {"components": rows}
        self.messages[channel].append(message)
        self.posts.append(message | {"request": fields})
        allowed = fields.get("allowed_mentions", {"parse": ["all"], "replied_user": True})
        pings = ("@" in text and allowed.get("parse")) or (
            "message_reference" in fields and allowed.get("replied_user")
        )
        labels = [button["label"] for button in buttons]
        self.sent.append(
            Sent(CHANNELS[channel], re.sub(r"\\(.)", r"\1", text), labels, file, bool(pings))
        )
        self.typing.discard(channel)
        if self.after_post:
            await self.after_post()
        await self.tell("MESSAGE_CREATE", message)
        return message
