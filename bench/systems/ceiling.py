"""A bare group commit on SQLite, with no features: what the disk and Python allow.

Sending, starting a turn and ending it are one statement each, and each waits for its commit.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from bench.systems import Running
from bench.work import Handle

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE messages (id INTEGER PRIMARY KEY, conversation TEXT, text TEXT, state TEXT);
CREATE INDEX queue ON messages (conversation, id) WHERE state = 'queued';
"""
SEND = "INSERT INTO messages (conversation, text, state) VALUES (?, ?, 'queued')"
START = """
UPDATE messages SET state = 'read'
WHERE id = (SELECT min(id) FROM messages WHERE conversation = ? AND state = 'queued')
RETURNING id, text
"""
END = "UPDATE messages SET state = 'answered' WHERE id = ?"
UNFINISHED = "SELECT count(*) FROM messages WHERE state != 'answered'"

Statement = tuple[str, tuple[Any, ...], asyncio.Future[Any]]


class GroupCommit:
    """Runs all the statements that are waiting in one transaction, on a thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._waiting: list[Statement] = []
        self._flushing: asyncio.Task[None] | None = None

    def run(self, sql: str, *values: Any) -> asyncio.Future[Any]:
        """The statement's first row, once it is durable."""
        row = asyncio.get_running_loop().create_future()
        self._waiting.append((sql, values, row))
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._flush())
        return row

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            rows = await asyncio.to_thread(self._commit, batch)
            for (_, _, future), row in zip(batch, rows, strict=True):
                future.set_result(row)
        self._flushing = None

    def _commit(self, batch: list[Statement]) -> list[Any]:
        with self._connection as transaction:
            return [transaction.execute(sql, values).fetchone() for sql, values, _ in batch]


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    queued: dict[str, int] = {}

    async def send(conversation: str, text: str) -> None:
        await store.run(SEND, conversation, text)
        if handle and conversation not in queued:
            lanes.create_task(drain(conversation, handle))
        queued[conversation] = queued.get(conversation, 0) + 1

    async def drain(conversation: str, handle: Handle) -> None:
        while queued[conversation]:
            message, text = await store.run(START, conversation)
            handle(text)
            await store.run(END, message)
            queued[conversation] -= 1
        del queued[conversation]

    async def unfinished() -> int:
        return int((await store.run(UNFINISHED))[0])

    with closing(sqlite3.connect(db, check_same_thread=False)) as connection:
        connection.executescript(SCHEMA)
        store = GroupCommit(connection)
        async with asyncio.TaskGroup() as lanes:
            yield Running(send, unfinished)
