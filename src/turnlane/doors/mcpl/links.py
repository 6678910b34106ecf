"""The two transports, WebSocket and stdio. Each carries whole frames and knows no JSON."""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
import signal
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self
from urllib.parse import urlsplit

from turnlane.core.errors import Invalid
from turnlane.core.limits import KIB, MIB
from turnlane.environment import for_child
from turnlane.extras import required

with required("mcpl"):
    from websockets.asyncio.client import ClientConnection, connect
    from websockets.exceptions import ConnectionClosed, WebSocketException
    from websockets.frames import CloseCode
    from websockets.uri import parse_uri

#: Room for the largest attachments, as base64, and the longest text.
FRAME_BYTES = 36 * MIB
OVERSIZED = f"sent a frame over {FRAME_BYTES // MIB} MiB"
#: A simple server reads no answer until it has written a whole burst. They wait here meanwhile.
UNSENT_BYTES = 8 * MIB
PING_S = 30
EXIT_S = 1
LOOPBACK = ("localhost", "127.0.0.1", "::1")

# At DEBUG the library logs every frame, and the URL with its token.
_UNHEARD = logging.Logger("turnlane.mcpl.websockets", logging.CRITICAL + 1)


class Disconnected(ConnectionError):
    """The connection is over. `last_words` is the server's own, so it is shown but never logged."""

    def __init__(self, reason: str, last_words: str = "") -> None:
        super().__init__(reason)
        self.last_words = last_words


class Oversized(Exception):
    """A frame was too large and has been skipped. The link is still good."""


class Link(Protocol):
    """An open transport. Both methods raise `Disconnected` once it is over."""

    async def receive(self) -> str | bytes: ...

    async def send(self, frame: str) -> None: ...


@dataclass(frozen=True, repr=False)
class Endpoint:
    """Where a server is: a WebSocket URL, or the command that starts it."""

    url: str | None
    command: tuple[str, ...]

    @classmethod
    def of(cls, url: object, command: object) -> Self:
        """Raises `Invalid` unless there is exactly one of the two, in good form."""
        if (url is None) == (command is None):
            raise Invalid("An MCPL source needs either `url` or `command`, and not both.")
        return cls(None, _arguments(command)) if url is None else cls(_websocket_url(url), ())

    def binding(self, source: str) -> str:
        """The identity of this server under that name. A URL's token names who we are to it."""
        identity = json.dumps([source, self.url, self.command])
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    def open(self, timeout_s: float) -> contextlib.AbstractAsyncContextManager[Link]:
        """Connect, or start the process. Raises `Disconnected` if that fails."""
        return _dial(self.url, timeout_s) if self.url else _spawn(self.command)


def _arguments(command: object) -> tuple[str, ...]:
    if isinstance(command, Sequence) and not isinstance(command, str | bytes):
        words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
        if words and words[0] and all(isinstance(w, str) and "\0" not in w for w in words):
            return tuple(words)
    raise Invalid('A source\'s `command` must be a list of strings, such as ["node", "server.js"].')


def _websocket_url(url: object) -> str:
    if isinstance(url, str):
        resolved = f"wss{url[4:]}" if url.lower().startswith("mcpl://") else url
        with contextlib.suppress(WebSocketException, ValueError):
            parse_uri(resolved)
            return resolved
    # The value is not echoed, since it may hold a token.
    raise Invalid("A source's `url` must be a ws://, wss:// or mcpl:// URL with a host.")


class _Socket:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def receive(self) -> str:
        try:
            frame = await self._connection.recv()
        except ConnectionClosed as closed:
            raise _why_closed(closed) from None
        return frame if isinstance(frame, str) else ""

    async def send(self, frame: str) -> None:
        try:
            await self._connection.send(frame)
        except ConnectionClosed as closed:
            raise _why_closed(closed) from None


def _why_closed(closed: ConnectionClosed) -> Disconnected:
    if closed.sent and not closed.rcvd_then_sent:
        if closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
            return Disconnected(OVERSIZED)
        return Disconnected(f"the connection failed ({closed.sent.reason or closed.sent.code})")
    if closed.rcvd:
        return Disconnected(f"closed the connection (code {closed.rcvd.code})", closed.rcvd.reason)
    return Disconnected("the connection was lost")


@contextlib.asynccontextmanager
async def _dial(url: str, timeout_s: float) -> AsyncIterator[Link]:
    host = urlsplit(url).hostname
    try:
        connection = await connect(
            url,
            proxy=None if host in LOOPBACK else True,
            compression=None,
            open_timeout=timeout_s,
            ping_interval=PING_S,
            ping_timeout=PING_S,
            close_timeout=EXIT_S,
            max_size=FRAME_BYTES,
            max_queue=4,
            write_limit=UNSENT_BYTES,
            logger=_UNHEARD,
        )
    except (OSError, EOFError, ValueError, WebSocketException) as error:
        # A redirect's error quotes the URL, so only the system's errors and statuses are shown.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else getattr(error, "strerror", None)
        raise Disconnected(f"cannot connect to {host}: {cause or type(error).__name__}") from None
    try:
        yield _Socket(connection)
    finally:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(EXIT_S):
                    await connection.close()
        finally:
            connection.transport.abort()


class _Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._stdin.transport.set_write_buffer_limits(UNSENT_BYTES)
        self._stderr_tail = b""
        self._drain = asyncio.create_task(self._drain_stderr())

    async def receive(self) -> bytes:
        oversized = False
        while True:
            try:
                line = await self._stdout.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:
                await self._stdout.readexactly(overrun.consumed)
                oversized = True
            except asyncio.IncompleteReadError:
                raise await self._why_gone() from None
            else:
                if oversized:
                    raise Oversized
                return line

    async def send(self, frame: str) -> None:
        try:
            if self._stdin.is_closing():
                raise BrokenPipeError
            self._stdin.write(f"{frame}\n".encode())
            await self._stdin.drain()
        except OSError:
            raise await self._why_gone() from None

    async def end(self) -> None:
        """Close its input, as MCP asks, and then insist. Its own children go with it."""
        self._stdin.close()
        try:
            if not await self._exits():
                self._signal(signal.SIGTERM)
                await self._exits()
        finally:
            self._signal(signal.SIGKILL)
            self._drain.cancel()
            await self._exits()
            # asyncio has no public way to close pipes whose output was never read to its end.
            self._process._transport.close()  # type: ignore[attr-defined]

    async def _drain_stderr(self) -> None:
        while chunk := await self._stderr.read(64 * KIB):
            self._stderr_tail = (self._stderr_tail + chunk)[-4 * KIB :]

    async def _why_gone(self) -> Disconnected:
        exited = await self._exits()
        await asyncio.wait([self._drain], timeout=EXIT_S)
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        reason = f"exited with status {self._process.returncode}" if exited else "closed its pipe"
        # Node ends a crash with its own version, so a line that names an error comes first.
        telling = [line for line in lines if "Error:" in line] or lines
        return Disconnected(reason, telling[-1] if telling else "")

    async def _exits(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(EXIT_S):
                await self._process.wait()
        return self._process.returncode is not None

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


@contextlib.asynccontextmanager
async def _spawn(command: tuple[str, ...]) -> AsyncIterator[Link]:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=for_child(),
            limit=FRAME_BYTES,
            start_new_session=True,
        )
    except OSError as error:
        raise Disconnected(f"cannot start {command[0]}: {error.strerror}") from None
    child = _Child(process)
    try:
        yield child
    finally:
        await child.end()
