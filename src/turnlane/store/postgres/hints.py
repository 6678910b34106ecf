"""Carries hints between processes over NOTIFY. Any of them may be lost."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import asyncpg

from turnlane.core.errors import StoreUnavailable
from turnlane.store.postgres import database

log = logging.getLogger("turnlane.store")

#: PostgreSQL refuses a payload of 8,000 bytes. A character of a piece takes at most two.
PIECE = 3900
RECONNECT_S = 0.5


def pieces(hint: bytes | None) -> list[str]:
    """Split a hint, which has no NUL, into payloads that say their place: "2/3 ..."."""
    text = (hint or b"").decode("latin-1")
    starts = range(0, len(text), PIECE)
    return [f"{n}/{len(starts)} {text[at : at + PIECE]}" for n, at in enumerate(starts, 1)]


class Listener:
    """Keeps one connection listening, and joins the pieces of each hint again."""

    def __init__(self, url: str, schema: str) -> None:
        self.callback: Callable[[bytes], None] | None = None
        self._url, self._channel = url, schema
        self._pieces: list[str] = []
        self._lost = asyncio.Event()

    async def start(self, connection: "asyncpg.Connection[Any]") -> None:
        """Take `connection` over, and listen until `stop`."""
        await self._listen(connection)
        self._task = asyncio.create_task(self._keep_listening(), name="turnlane-listener")

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._connection.terminate()

    def suspect(self) -> None:
        """Connect afresh. A connection that only listens cannot tell that its peer has gone."""
        self._lost.set()

    async def _listen(self, connection: "asyncpg.Connection[Any]") -> None:
        self._connection = connection
        self._pieces.clear()
        self._lost = lost = asyncio.Event()
        connection.add_termination_listener(lambda _: lost.set())
        try:
            async with asyncio.timeout(database.CONNECT_S):
                # A listener that has stopped reading would make the server keep every hint.
                await connection.execute(
                    "SET tcp_keepalives_idle = 60; SET tcp_user_timeout = 60000"
                )
                await connection.add_listener(self._channel, self._receive)
        except database.FAILURES as error:
            log.warning("Cannot listen for hints: %s.", database.reason(error))
            lost.set()

    async def _keep_listening(self) -> None:
        while True:
            await self._lost.wait()
            self._connection.terminate()
            await asyncio.sleep(RECONNECT_S)
            try:
                await self._listen(await database.connect(self._url))
            except StoreUnavailable:
                continue
            except Exception:
                log.exception("The listener failed, and will connect again")
                self._lost.set()

    def _receive(self, connection: object, pid: int, channel: str, payload: object) -> None:
        # One transaction's notifications arrive together and in order.
        place, _, piece = str(payload).partition(" ")
        number, _, count = place.partition("/")
        if number == "1":
            self._pieces.clear()
        if number != str(len(self._pieces) + 1):
            return
        self._pieces.append(piece)
        if number == count and self.callback is not None:
            self.callback("".join(self._pieces).encode("latin-1", "replace"))
