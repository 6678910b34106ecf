"""JSON-RPC 2.0 in both directions over one link, with a bound on what the other side can cost."""

import asyncio
import itertools
import json
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from turnlane.core.limits import MIB
from turnlane.doors.mcpl.links import OVERSIZED, Disconnected, Link, Oversized

log = logging.getLogger("turnlane.mcpl")

INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
TRY_AGAIN = -32000

#: Past either bound the link is not read, so a flood waits in its sender's own buffers.
PENDING_REQUESTS = 512
PENDING_BYTES = MIB // 4
#: A link whose buffer is full never makes its reader wait, so the reader gives way by itself.
FRAMES_PER_TURN = 64
#: Parsing holds up the whole process, so after a large frame the others get time in proportion.
BYTES_PER_S = 32 * MIB

Json = dict[str, Any]
Outcome = Json | Awaitable[Json]
#: Awaited in arrival order, before the next frame is read. It returns the result, or an awaitable
#: of it for work that may overlap later frames.
Handler = Callable[[Json], Awaitable[Outcome]]


class RpcError(Exception):
    """An error object, ours or the server's."""

    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data

    def as_json(self) -> Json:
        return {"code": self.code, "message": str(self)} | (
            {"data": self.data} if self.data else {}
        )


@dataclass
class _Call:
    answer: asyncio.Future[Any]
    first: Callable[[Any], Awaitable[None]] | None


class Peer:
    """One end of a connection. `serve` must be running for a request to get its answer."""

    def __init__(
        self,
        link: Link,
        handlers: Mapping[str, Handler],
        trouble: Callable[[str], None],
        send_timeout_s: float,
    ) -> None:
        self._link, self._handlers, self._trouble = link, handlers, trouble
        self._send_timeout_s = send_timeout_s
        self._ids = itertools.count(1)
        self._calls: dict[int, _Call] = {}
        self._pending: dict[asyncio.Task[None], int] = {}
        self._pending_bytes = 0
        self._over: asyncio.Future[Disconnected] = asyncio.get_running_loop().create_future()
        self._now = asyncio.get_running_loop().time
        self._heard_at = self._now()

    @property
    def is_over(self) -> bool:
        return self._over.done()

    @property
    def silent_s(self) -> float:
        """How long ago the last well-formed frame arrived."""
        return self._now() - self._heard_at

    async def serve(self) -> None:
        """Read and answer until the connection is over, then raise `Disconnected`."""
        reader = asyncio.create_task(self._read())
        try:
            ends: list[asyncio.Future[Any]] = [reader, self._over]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if reader.done():
                reader.result()
            raise self._over.result()
        finally:
            self._end(Disconnected("the connection was closed"))
            for task in (reader, *self._pending):
                task.cancel()
            await asyncio.gather(reader, *self._pending, return_exceptions=True)

    async def request(
        self, method: str, params: Json, *, first: Callable[[Any], Awaitable[None]] | None = None
    ) -> Any:
        """Return the result, or raise `RpcError` or `Disconnected`. The caller sets the timeout.

        `first` is given the result before the frame after it is handled.
        """
        number = next(self._ids)
        call = self._calls[number] = _Call(asyncio.get_running_loop().create_future(), first)
        try:
            await self._send({"id": number, "method": method, "params": params})
            return await call.answer
        finally:
            del self._calls[number]
            if call.answer.done() and not call.answer.cancelled():
                call.answer.exception()

    async def notify(self, method: str, params: Json) -> None:
        """Send a notification. Raises `Disconnected`."""
        await self._send({"method": method, "params": params})

    async def _send(self, frame: Json) -> None:
        if self._over.done():
            raise self._over.result()
        try:
            async with asyncio.timeout(self._send_timeout_s):
                await self._link.send(json.dumps({"jsonrpc": "2.0"} | frame, separators=(",", ":")))
        except TimeoutError:
            raise self._end(Disconnected("stopped reading its input")) from None
        except Disconnected as gone:
            raise self._end(gone) from None

    def _end(self, gone: Disconnected) -> Disconnected:
        if not self._over.done():
            self._over.set_result(gone)
            for call in self._calls.values():
                if not call.answer.done():
                    call.answer.set_exception(gone)
        return self._over.result()

    async def _read(self) -> None:
        for count in itertools.count(1):
            while len(self._pending) >= PENDING_REQUESTS or self._pending_bytes >= PENDING_BYTES:
                if len(self._pending) > FRAMES_PER_TURN:
                    self._trouble("sent faster than the store takes, and was slowed down")
                await asyncio.wait([next(iter(self._pending))])
            try:
                raw = await self._link.receive()
            except Oversized:
                self._trouble(OVERSIZED)
            except Disconnected as gone:
                self._end(gone)
                return
            else:
                await self._take(raw)
                if len(raw) > MIB:
                    await asyncio.sleep(len(raw) / BYTES_PER_S)
                elif count % FRAMES_PER_TURN == 0 or len(raw) > MIB // FRAMES_PER_TURN:
                    await asyncio.sleep(0)

    async def _take(self, raw: str | bytes) -> None:
        frame = _parse(raw)
        if frame is None:
            if raw.strip():
                self._trouble("sent output that is not JSON-RPC")
            return
        self._heard_at = self._now()
        if "method" not in frame and ("result" in frame or "error" in frame):
            await self._settle(frame)
            return
        outcome: Outcome | Exception
        try:
            outcome = await self._handle(frame)
        except Exception as error:
            outcome = error
        task = asyncio.create_task(self._answer(frame, outcome))
        self._pending[task] = len(raw)
        self._pending_bytes += len(raw)
        task.add_done_callback(self._answered)

    def _handle(self, frame: Json) -> Awaitable[Outcome]:
        method, params = frame.get("method"), frame.get("params")
        if not isinstance(method, str):
            raise RpcError(INVALID_REQUEST, "A request needs a method.")
        if method not in self._handlers:
            raise RpcError(METHOD_NOT_FOUND, f"This host has no method {method[:60]!r}.")
        if not isinstance(params, dict | None):
            reason = "must be an object"
            raise RpcError(
                INVALID_PARAMS, f"`params` {reason}.", {"field": "params", "reason": reason}
            )
        return self._handlers[method](params or {})

    async def _answer(self, frame: Json, outcome: Outcome | Exception) -> None:
        try:
            if isinstance(outcome, Exception):
                raise outcome
            answer = {"result": outcome if isinstance(outcome, dict) else await outcome}
        except RpcError as error:
            answer = {"error": error.as_json()}
            if error.code != METHOD_NOT_FOUND:
                self._trouble(f"had a request refused with {error.code}")
        except Exception:
            log.exception("An MCPL request could not be handled.")
            answer = {"error": RpcError(INTERNAL_ERROR, "The host failed.").as_json()}
        if frame.get("id") is not None:
            await self._send({"id": frame["id"]} | answer)

    def _answered(self, task: asyncio.Task[None]) -> None:
        self._pending_bytes -= self._pending.pop(task)
        if not task.cancelled():
            task.exception()  # It can only be `Disconnected`, which `serve` raises.

    async def _settle(self, frame: Json) -> None:
        call = self._calls.get(frame.get("id", 0))
        if call is None or call.answer.done():
            return
        try:
            if frame.get("error") is not None:
                raise _their_error(frame["error"])
            if call.first:
                await call.first(frame.get("result"))
        except Exception as error:
            if not call.answer.done():
                call.answer.set_exception(error)
        else:
            if not call.answer.done():
                call.answer.set_result(frame.get("result"))


def _parse(raw: str | bytes) -> Json | None:
    # The standard parser lets half a surrogate pair through, as JavaScript's `slice` leaves them,
    # so that such a text fails alone and its request still gets an answer.
    try:
        frame = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    is_rpc = isinstance(frame, dict) and ("jsonrpc" in frame or {"id", "method"} <= frame.keys())
    return frame if is_rpc and _is_id(frame.get("id")) else None


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int | None) and not isinstance(value, bool)


def _their_error(error: object) -> RpcError:
    fields = error if isinstance(error, dict) else {}
    code, message = fields.get("code"), fields.get("message")
    return RpcError(
        code if type(code) is int else INTERNAL_ERROR,
        message[:1000].encode(errors="replace").decode() if isinstance(message, str) else "",
    )
