"""huey on SQLite, with fsync. One worker is its only way to keep order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from huey import SqliteHuey  # type: ignore[import-untyped]

from bench.systems import POLL_S, Running
from bench.work import Handle


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    huey = SqliteHuey(filename=db, fsync=True, strict_fifo=True, results=False)

    def turn(conversation: str, text: str) -> None:
        assert handle is not None
        handle(text)

    async def unfinished() -> int:
        return int(huey.pending_count())

    send = huey.task()(turn)
    consumer = huey.create_consumer(
        workers=1, periodic=False, initial_delay=POLL_S, max_delay=POLL_S, backoff=1
    )
    if handle:
        consumer.start()
    try:
        yield Running(send, unfinished)
    finally:
        if handle:
            consumer.stop()
