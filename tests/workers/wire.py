"""A relay on loopback between a worker and the test's own PostgreSQL, which fails on request."""

import asyncio
import contextlib
from typing import Self

NOTIFICATION = b"A"
COMMAND_COMPLETE = b"C"


class Wire:
    """Give a worker `wire.url`.

    With `deaf` set, no NOTIFY gets through. With `lose_answer_to` set, the next transaction that
    sends those bytes is committed, and its connection is cut before the worker hears so.
    """

    def __init__(self, url: str) -> None:
        self.deaf = False
        self.lose_answer_to: bytes | None = None
        self.lost_hints = 0
        self.lost_answers = 0
        #: How many times the worker has waited for the server.
        self.round_trips = 0
        address, _, self._database = url.rpartition("/")
        self._port = int(address.rpartition(":")[2])
        self._links: set[asyncio.Task[None]] = set()
        self._silent: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"postgresql://turnlane@127.0.0.1:{port}/{self._database}?sslmode=disable"
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._server.close()
        await self.cut()

    async def cut(self) -> None:
        """Close every connection. New ones are let through."""
        if links := list(self._links):
            for link in links:
                link.cancel()
            await asyncio.wait(links)

    def fall_silent(self) -> None:
        """Keep every connection open, but pass nothing on it. New ones are let through."""
        self._silent |= self._links

    async def _link(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        link = asyncio.current_task()
        self._links.add(link)
        doomed = False

        async def upward() -> None:
            nonlocal doomed
            while data := await client.read(1 << 16):
                if self.lose_answer_to and self.lose_answer_to in data:
                    doomed, self.lose_answer_to = True, None
                if link not in self._silent:
                    to_server.write(data)
            await self._end(link)

        async def downward() -> None:
            while True:
                head = await server.readexactly(5)
                kind, body = head[:1], await server.readexactly(int.from_bytes(head[1:]) - 4)
                self.round_trips += kind == b"Z"
                if doomed and kind == COMMAND_COMPLETE and body == b"COMMIT\0":
                    self.lost_answers += 1
                    raise EOFError
                if self.deaf and kind == NOTIFICATION:
                    self.lost_hints += 1
                elif link not in self._silent:
                    to_client.write(head + body)

        with contextlib.ExitStack() as ends:
            ends.callback(self._links.discard, link)
            ends.callback(to_client.close)
            ends.enter_context(contextlib.suppress(OSError, ExceptionGroup, asyncio.CancelledError))
            server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
            ends.callback(to_server.close)
            async with asyncio.TaskGroup() as directions:
                directions.create_task(upward())
                directions.create_task(downward())

    async def _end(self, link: asyncio.Task[None]) -> None:
        """Pass a close on, unless the link is silent: then the server must not learn of it."""
        if link not in self._silent:
            raise EOFError
