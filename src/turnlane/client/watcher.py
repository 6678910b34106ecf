"""A stream of updates that outlives its connections."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator
from typing import Any, Generic, Self, TypeVar

import httpx
import msgspec

from turnlane.client.connection import Connection, pauses
from turnlane.client.decoding import decode
from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.types import Summary, Update

T = TypeVar("T", Update, Summary)

#: The server pings far more often, so this much silence is a dead connection.
_TIMEOUT = httpx.Timeout(45, connect=10)


class RemoteWatcher(Generic[T]):
    """Use it with `async for`. Awaiting it, or `async with`, waits until it is subscribed.

    It reconnects by itself and goes on after the last number that it gave. `connected` says
    whether it has the server now. It raises `Unreachable` if it never had the server, or has
    been without it for the client's `patience`.
    """

    def __init__(
        self, connection: Connection, path: str, shape: type[T], after: int | None, patience: float
    ) -> None:
        self._connection, self._path, self._patience = connection, path, patience
        self._shape: type[T] = shape
        self._after = after
        self._response: httpx.Response | None = None
        self._closed = False
        self._updates: AsyncGenerator[T, None] = self._follow()
        self._reading: asyncio.Future[T] | None = None
        self.opening = asyncio.create_task(self._connect())
        # Its failure is raised to whoever reads; one that nobody reads is no error.
        self.opening.add_done_callback(lambda task: task.cancelled() or task.exception())

    @property
    def connected(self) -> bool:
        return self._response is not None

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self.opening
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        # The read is a task of its own, so a caller's timeout cuts neither a line nor the stream.
        if self._closed:
            raise StopAsyncIteration
        reading = self._reading = self._reading or asyncio.ensure_future(anext(self._updates))
        await asyncio.wait([reading])
        self._reading = None
        if reading.cancelled():
            raise StopAsyncIteration
        return reading.result()

    async def aclose(self) -> None:
        """End the stream and free its connection."""
        self._closed = True
        tasks = [task for task in (self.opening, self._reading) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._updates.aclose()
        await self._disconnect()

    async def _follow(self) -> AsyncGenerator[T, None]:
        await self.opening
        try:
            while self._response:
                with contextlib.suppress(httpx.RequestError):
                    async for line in self._response.aiter_lines():
                        if line.startswith("data:"):
                            yield self._received(line[5:])
                await self._disconnect()
                await self._reconnect()
        finally:
            await self._disconnect()

    def _received(self, data: str) -> T:
        try:
            update = decode(data, self._shape)
        except msgspec.ValidationError as error:
            raise self._connection.unreachable(f"something else answered: {error}") from None
        except msgspec.DecodeError as error:
            raise httpx.ReadError("the stream was cut in the middle of a line") from error
        if isinstance(update, Update) and update.seq is not None:
            self._after = update.seq
        return update

    async def _connect(self) -> None:
        response = await self._connection.once(
            "GET", self._path, query={"after": self._after}, timeout=_TIMEOUT, stream=True
        )
        if not response.headers.get("content-type", "").startswith("text/event-stream"):
            await response.aclose()
            raise self._connection.unreachable("something else answered, with no event stream")
        self._response = response
        if self._after is None and "turnlane-after" in response.headers:
            self._after = int(response.headers["turnlane-after"])

    async def _reconnect(self) -> None:
        for pause in pauses(self._patience):
            await asyncio.sleep(pause)
            with contextlib.suppress(StoreUnavailable, ShuttingDown):
                return await self._connect()
        return await self._connect()

    async def _disconnect(self) -> None:
        response, self._response = self._response, None
        if response:
            await response.aclose()
