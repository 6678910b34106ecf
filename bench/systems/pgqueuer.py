"""pgqueuer on asyncpg. An entrypoint for each conversation is its way to keep order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import asyncpg
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from bench.systems import Running
from bench.work import Handle, Ledger


@asynccontextmanager
async def working(db: str, handle: Handle) -> AsyncIterator[None]:
    async def turn(job: Job) -> None:
        assert job.payload is not None
        handle(job.payload.decode())

    connection = await asyncpg.connect(db)
    worker = QueueManager(Queries(AsyncpgDriver(connection)))
    for conversation in Ledger().conversations:
        worker.entrypoint(conversation, concurrency_limit=1)(turn)
    running = asyncio.create_task(worker.run(batch_size=100))
    try:
        yield
    finally:
        worker.shutdown.set()
        await running
        await connection.close()


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    async def send(conversation: str, text: str) -> None:
        await queries.enqueue(conversation, text.encode())

    async def unfinished() -> int:
        return sum(row.count for row in await queries.queue_size())

    async with asyncpg.create_pool(db) as pool:
        queries = Queries(AsyncpgPoolDriver(pool))
        await queries.install()
        async with working(db, handle) if handle else nullcontext():
            yield Running(send, unfinished)
