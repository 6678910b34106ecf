"""A Bot API on loopback that keeps the offset, length and flood rules of Telegram's server."""

import asyncio
import contextlib
import email.parser
import email.policy
import itertools
import json
import math
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

TOKEN = "4242:not-a-real-token"
BOT = {"id": 4242, "is_bot": True, "first_name": "Lane", "username": "LaneBot"}
ANN = {"id": 11, "is_bot": False, "first_name": "Ann"}
BOB = {"id": 22, "is_bot": False, "first_name": "Bob", "last_name": "Ray", "username": "bob"}
GROUP = {"id": -1007, "type": "supergroup", "title": "Team"}
DEADLINE_S = 60
#: Messages and seconds: about one a second in a chat, short bursts allowed; 20 a minute in a group.
CHAT_RATE, GROUP_RATE = (4, 4), (20, 60)
EMPHASIS = {"bold", "italic", "strikethrough"}


class Refusal(Exception):
    def __init__(self, code: int, description: str, **parameters: Any) -> None:
        self.answer = {"ok": False, "error_code": code, "description": description}
        self.answer |= {"parameters": parameters} if parameters else {}


async def until(condition: Callable[[], Any]) -> Any:
    """The first true value of `condition`, which may be async."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def check_message(text: str, entities: list[dict]) -> None:
    """Refuse what Telegram's documentation rules out."""
    if not text.strip():
        raise Refusal(400, "Bad Request: message text is empty")
    if units(text) > 4096:
        raise Refusal(400, "Bad Request: message is too long")
    spans = [(e["offset"], e["offset"] + e["length"], e["type"]) for e in entities]
    fits = len(spans) <= 100 and all(0 <= start < end <= units(text) for start, end, _ in spans)
    for (_, end, outer), (start, inner_end, inner) in itertools.combinations(spans, 2):
        if start < end:
            emphasis = {outer, inner} & EMPHASIS and not {outer, inner} & {"code", "pre"}
            fits &= inner_end <= end and bool(emphasis or outer == "blockquote" != inner)
    if not fits:
        raise Refusal(400, "Bad Request: can't parse entities")


class FakeTelegram:
    """`pending` is what is unconfirmed, `sent` what the bot sent, and `calls` every call.

    `intercept(method, fields)` sees each call first, and may raise a `Refusal`.
    """

    def __init__(self) -> None:
        self.pending: list[Any] = []
        self.history: list[Any] = []
        self.sent: list[dict] = []
        self.calls: list[tuple[str, dict]] = []
        self.fetched: set[int] = set()
        self.too_soon = 0
        self.intercept: Callable[[str, dict], None] = lambda method, fields: None
        self.update_ids = itertools.count(1000)
        self._message_ids = itertools.count(1)
        self._files: dict[str, tuple[bytes, asyncio.Event | None]] = {}
        self._sent_at: dict[int, list[float]] = defaultdict(list)
        self._banned_until: dict[int, float] = defaultdict(float)
        self._polls, self._last_poll = 0, (None, 0.0)
        self.deleted_topics: set[int] = set()
        self.anonymous: set[int] = set()
        self.folder: Path | None = None

    # What people do

    def add(self, **content: Any) -> dict:
        update = {"update_id": next(self.update_ids), **content}
        self.pending.append(update)
        self.history.append(update)
        return update

    def write(self, text: str | None = None, user: dict = ANN, chat: Any = None, **more) -> dict:
        chat = chat or {"id": user["id"], "type": "private"}
        message = {"message_id": next(self._message_ids), "from": user, "chat": chat, "date": 1}
        return self.add(message=message | ({"text": text} if text else {}) | more)["message"]

    def edit(self, message: dict, **changes: Any) -> None:
        self.add(edited_message=message | {"edit_date": int(time.time())} | changes)

    def press(self, sent: dict, label: str, user: dict = ANN) -> None:
        rows = sent["reply_markup"]["inline_keyboard"]
        (data,) = [row[0]["callback_data"] for row in rows if row[0]["text"] == label]
        press = {"id": str(len(self.history)), "from": user, "message": sent["message"]}
        self.add(callback_query=press | {"chat_instance": "1", "data": data})

    def file(self, data: bytes, gate: asyncio.Event | None = None, **more: Any) -> dict:
        """A file that can be downloaded, though not before `gate` is set."""
        name = f"file{len(self._files)}"
        self._files[name] = data, gate
        return {"file_id": name, "file_unique_id": f"u{name}", "file_size": len(data), **more}

    def deliver_again(self) -> None:
        """As if no confirmation had ever arrived."""
        self.pending = list(self.history)

    def flood(self, chat: int, seconds: int) -> Refusal:
        self._banned_until[chat] = time.monotonic() + seconds
        return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    # What tests wait for

    @property
    def texts(self) -> list[str]:
        return [message["text"] for message in self.sent if "text" in message]

    def called(self, method: str) -> list[dict]:
        return [fields for name, fields in self.calls if name == method]

    async def confirmed(self) -> None:
        await until(lambda: not self.pending)

    async def said(self, count: int) -> list[str]:
        await until(lambda: len(self.texts) >= count)
        return self.texts

    # The server

    @contextlib.asynccontextmanager
    async def serving(self):
        routes = [
            Route("/bot{token}/{method}", self._call, methods=["POST"]),
            Route("/file/bot{token}/files/{name}", self._download),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes), log_config=None, access_log=False, lifespan="off", ws="none"
        )
        server = uvicorn.Server(config)
        server.capture_signals = contextlib.nullcontext
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            task = asyncio.create_task(server.serve([listener]))
            try:
                yield self
            finally:
                self._polls += 1
                for _, gate in self._files.values():
                    if gate:
                        gate.set()
                server.should_exit = True
                await task

    async def _call(self, request: Request) -> Response:
        method = request.path_params["method"]
        try:
            fields = _fields(request.headers["content-type"], await request.body())
            self.calls.append((method, fields))
            if request.path_params["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            self.intercept(method, fields)
            result = await self._result(method, fields)
        except Refusal as refusal:
            return JSONResponse(refusal.answer, refusal.answer["error_code"])
        except ClientDisconnect:
            return Response()
        return Response(json.dumps({"ok": True, "result": result}), media_type="application/json")

    async def _result(self, method: str, fields: dict) -> Any:
        match method:
            case "getMe":
                return BOT
            case "getUpdates":
                return await self._updates(fields)
            case "getFile":
                if len(self._files.get(fields["file_id"], [b""])[0]) > 20 * 1024 * 1024:
                    raise Refusal(400, "Bad Request: file is too big")
                if fields["file_id"] not in self._files:
                    raise Refusal(400, "Bad Request: invalid file_id")
                if self.folder:  # in local mode it names a file on its own disk
                    path = self.folder / fields["file_id"]
                    path.write_bytes(self._files[path.name][0])
                    return {"file_path": str(path)}
                return {"file_path": f"files/{fields['file_id']}"}
            case "getChatMember":
                is_admin = fields["user_id"] in self.anonymous
                return (
                    {"status": "administrator", "is_anonymous": True}
                    if is_admin
                    else {"status": "member"}
                )
            case "sendMessage" | "sendPhoto" | "sendDocument":
                return self._send(method, fields)
            case "sendChatAction" | "answerCallbackQuery" | "editMessageReplyMarkup":
                return True
        raise Refusal(404, "Not Found")

    async def _updates(self, fields: dict) -> list:
        """The server holds back a client that asks for one offset too often."""
        self._polls += 1
        now, offset, limit = (
            time.monotonic(),
            fields.get("offset", 0),
            min(fields.get("limit", 100), 100),
        )
        poll, timeout = self._polls, min(fields.get("timeout", 0), 50)
        if offset == self._last_poll[0]:
            timeout = max(timeout, 3) if now < self._last_poll[1] + 3 else timeout
            limit = 1 if now < self._last_poll[1] + 0.5 else limit
        self._last_poll, deadline = (offset, now), now + timeout
        while True:
            self.pending = [u for u in self.pending if u["update_id"] >= fields.get("offset", 0)]
            if self.pending or time.monotonic() >= deadline:
                batch = self.pending[:limit]
                self.fetched.update(update["update_id"] for update in batch)
                return batch
            await asyncio.sleep(0.01)
            if poll != self._polls:
                raise Refusal(409, "Conflict: terminated by other getUpdates request")

    def _send(self, method: str, fields: dict) -> dict:
        chat, now = fields["chat_id"], time.monotonic()
        if fields.get("message_thread_id") in self.deleted_topics:
            raise Refusal(400, "Bad Request: message thread not found")
        if now < self._banned_until[chat]:
            self.too_soon += 1
            raise self.flood(chat, math.ceil(self._banned_until[chat] - now))
        messages, seconds = GROUP_RATE if chat < 0 else CHAT_RATE
        recent = [at for at in self._sent_at[chat] if at > now - seconds]
        if len(recent) >= messages:
            raise self.flood(chat, math.ceil(recent[0] + seconds - now))
        if method == "sendMessage":
            check_message(fields["text"], fields.get("entities", []))
        for row in fields.get("reply_markup", {}).get("inline_keyboard", []):
            if len(row[0]["callback_data"].encode()) > 64:
                raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        self._sent_at[chat] = [*recent, now]
        message = {"message_id": next(self._message_ids), "from": BOT, "text": fields.get("text")}
        message["chat"] = {"id": chat, "type": "supergroup" if chat < 0 else "private"}
        if topic := fields.get("message_thread_id"):
            message |= {"message_thread_id": topic, "is_topic_message": True}
        self.sent.append(fields | {"method": method, "message": message})
        return message

    async def _download(self, request: Request) -> Response:
        data, gate = self._files[request.path_params["name"]]
        self.calls.append(("download", dict(request.path_params)))
        if gate:
            await gate.wait()
        return Response(data)


def _fields(content_type: str, body: bytes) -> dict:
    if content_type == "application/json":
        return json.loads(body)
    form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(
        f"Content-Type: {content_type}\r\n\r\n".encode() + body
    )
    fields = {}
    for part in form.iter_parts():
        name, data = part.get_param("name", header="content-disposition"), part.get_payload(None, 1)
        fields[name] = (part.get_filename(), data) if part.get_filename() else json.loads(data)
    return fields
