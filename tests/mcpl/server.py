"""An MCPL server on a loopback WebSocket, which a test drives one frame at a time."""

import asyncio
import contextlib
import itertools
import json
from typing import Any, Self

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

DEADLINE_S = 90
STAMP = "2026-03-02T09:30:00Z"
#: Return it from a handler to leave a request unanswered.
SILENCE = object()


class Refused(Exception):
    """A JSON-RPC error: from the host, or raised by a handler to send one."""

    def __init__(self, code: int, message: str = "no", data: Any = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.data = code, message, data


def blocks(text: str | None) -> list[dict]:
    return [{"type": "text", "text": text}] if text else []


def channel(name: str, **more: Any) -> dict:
    return {"id": name, "type": "chat", "label": f"#{name}", "direction": "bidirectional"} | more


def message(text: str | None, id: str, channel: str = "lobby", **more: Any) -> dict:
    fields = {"channelId": channel, "messageId": id, "author": {"id": "u1", "name": "Noor"}}
    return fields | {"timestamp": STAMP, "content": blocks(text)} | more


def outcome(result: dict) -> str:
    assert result["accepted"] is True, result
    return result["coalesce"]["outcome"]


class Render:
    """A `push/render` that waits for the test to answer it."""

    def __init__(self, params: dict) -> None:
        self.params = params
        self.result: asyncio.Future = asyncio.get_running_loop().create_future()
        self.notices = [notice["eventId"] for notice in params["notices"]]

    async def answer(self, text: str | None) -> None:
        self.result.set_result({"content": blocks(text)})
        await asyncio.sleep(1e-3)


class Server:
    """`calls` holds what the host sent. `handlers` answer it, and a test may replace any."""

    def __init__(self) -> None:
        self.capabilities: dict = {
            "tools": {},
            "experimental": {
                "mcpl": {
                    "version": "0.5",
                    "pushEvents": True,
                    "channels": True,
                    "featureSets": {
                        "docs": {"description": "Documents", "uses": ["pushEvents"]},
                        "chat": {"description": "Chat", "uses": ["pushEvents"]},
                    },
                }
            },
        }
        self.manifest: dict = self.capabilities["experimental"]["mcpl"]
        self.tools: list[dict] = []
        self.calls: list[tuple[str, Any]] = []
        self.answers: list[dict] = []
        self.paths: list[str] = []
        self.handlers: dict[str, Any] = {
            "initialize": lambda params: {"capabilities": self.capabilities},
            "featureSets/update": lambda params: {"accepted": True},
            "tools/list": lambda params: {"tools": self.tools},
            "channels/open": lambda params: {"channel": channel(params["channelId"])},
            "channels/close": lambda params: {"closed": True},
            "channels/publish": lambda params: {"delivered": True},
            "push/render": self._hold_render,
            "ping": lambda params: {},
        }
        self.port = 0
        self.socket: Any = None
        self._renders: asyncio.Queue[Render] = asyncio.Queue()
        self._greeted = asyncio.Event()
        self._waiting: dict[int, asyncio.Future] = {}
        self._numbers = itertools.count(1)
        self._tasks: set[asyncio.Task] = set()

    async def start(self) -> Self:
        """Listen, on the same port as before if there was one."""
        self._listener = await serve(
            self._serve, "127.0.0.1", self.port, ping_interval=None, max_size=None
        )
        self.port = self._listener.sockets[0].getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}"
        return self

    async def stop(self) -> None:
        self._listener.close()
        await self.drop()
        await self._listener.wait_closed()

    async def drop(self) -> None:
        """Cut the connection without a goodbye."""
        self._greeted.clear()
        if self.socket:
            self.socket.transport.abort()
            await self.socket.wait_closed()

    async def greeted(self) -> None:
        """Wait until the present connection has been sent its grant, and has answered."""
        async with asyncio.timeout(DEADLINE_S):
            await self._greeted.wait()

    def got(self, method: str) -> list[Any]:
        """The params of each such call from the host."""
        return [params for name, params in self.calls if name == method]

    @property
    def published(self) -> list[tuple[str, str]]:
        return [(p["channelId"], p["content"][0]["text"]) for p in self.got("channels/publish")]

    async def next_render(self) -> Render:
        async with asyncio.timeout(DEADLINE_S):
            return await self._renders.get()

    def render_with(self, text: str | None) -> None:
        self.handlers["push/render"] = lambda params: {"content": blocks(text)}

    async def send(self, **frame: Any) -> None:
        await self.socket.send(json.dumps({"jsonrpc": "2.0"} | frame))

    async def request(self, method: str, params: Any) -> Any:
        """The host's result. Raises `Refused` for its error."""
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        await self.send(id=number, method=method, params=params)
        async with asyncio.timeout(DEADLINE_S):
            frame = await answer
        if "error" in frame:
            raise Refused(**frame["error"])
        return frame["result"]

    async def push(self, text: str | None, key: str | None = None, **more: Any) -> dict:
        """`push/event`. Keywords are members of `coalesce`, or else of the params."""
        names = ("initial", "deferred", "retract", "data", "channelId")
        coalesce = {name: more.pop(name) for name in names if name in more}
        params = {
            "featureSet": "docs",
            "eventId": f"event-{next(self._numbers)}",
            "timestamp": STAMP,
            "payload": {"content": blocks(text)},
        }
        if key is not None:
            params["coalesce"] = {"key": key} | coalesce
        return await self.request("push/event", params | more)

    async def keyed(self, text: str | None, key: str = "k", **more: Any) -> str:
        """The outcome of a coalesced push."""
        return outcome(await self.push(text, key, **more))

    async def register(self, *names: str) -> None:
        answer = await self.request("channels/register", {"channels": list(map(channel, names))})
        assert answer == {"results": [{"id": name, "accepted": True} for name in names]}

    async def incoming(self, *messages: Any) -> list[dict]:
        return (await self.request("channels/incoming", {"messages": messages}))["results"]

    async def say(self, text: str | None, id: str, channel: str = "lobby", **more: Any) -> dict:
        """The result for one incoming message."""
        return (await self.incoming(message(text, id, channel, **more)))[0]

    async def post(self, text: str, id: str = "m1", channel: str = "lobby", **coalesce: Any) -> str:
        """The outcome of an incoming message whose key is `k`."""
        more = {"eventId": f"event-{next(self._numbers)}", "coalesce": {"key": "k"} | coalesce}
        return outcome(await self.say(text, id, channel, **more))

    def _hold_render(self, params: dict) -> asyncio.Future:
        self._renders.put_nowait(render := Render(params))
        return render.result

    async def _serve(self, socket: Any) -> None:
        self._greeted.clear()
        self.socket = socket
        self.paths.append(socket.request.path)
        try:
            with contextlib.suppress(ConnectionClosed):
                async for raw in socket:
                    self._take(json.loads(raw))
        finally:
            if self.socket is socket:
                self._greeted.clear()
                for task in self._tasks:
                    task.cancel()

    def _take(self, frame: dict) -> None:
        assert frame["jsonrpc"] == "2.0"
        if "method" not in frame:
            self.answers.append(frame)
            if (answer := self._waiting.pop(frame["id"], None)) and not answer.done():
                answer.set_result(frame)
            return
        self.calls.append((frame["method"], frame.get("params")))
        if "id" in frame:
            self._tasks.add(task := asyncio.create_task(self._answer(frame)))
            task.add_done_callback(self._tasks.discard)

    async def _answer(self, frame: dict) -> None:
        try:
            if frame["method"] not in self.handlers:
                raise Refused(-32601)
            result = self.handlers[frame["method"]](frame.get("params"))
            answer = {"result": await result if hasattr(result, "__await__") else result}
        except Refused as refusal:
            answer = {"error": {"code": refusal.code, "message": refusal.message}}
        if answer.get("result") is not SILENCE:
            with contextlib.suppress(ConnectionClosed):
                await self.send(id=frame["id"], **answer)
            if frame["method"] == "featureSets/update":
                self._greeted.set()
