"""DBOS on either store: a queue with a partition for each conversation."""

import asyncio
import itertools
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from dbos import DBOS, Queue, SetEnqueueOptions, SetWorkflowID

from bench.systems import POLL_S, Running
from bench.work import Handle


def launch(db: str, working: bool) -> Queue:
    if not db.startswith("postgresql://"):
        with closing(sqlite3.connect(db)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        db = f"sqlite:///{db}"
    DBOS(
        config={
            "name": "bench",
            "system_database_url": db,
            "application_version": "1",
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.listen_queues(["turns"] if working else [])
    DBOS.launch()
    return DBOS.register_queue("turns", partition_concurrency=1, polling_interval_sec=POLL_S)


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    numbers = itertools.count()

    @DBOS.workflow()
    def turn(text: str) -> None:  # faster than an async workflow
        assert handle is not None
        handle(text)

    def send(conversation: str, text: str) -> None:
        # Before SQLite 3.42 its timestamps are whole seconds, and only the ids keep the order.
        with (
            SetWorkflowID(f"{next(numbers):012}"),
            SetEnqueueOptions(queue_partition_key=conversation),
        ):
            queue.enqueue(turn, text)

    async def unfinished() -> int:
        return len(await DBOS.list_queued_workflows_async(load_input=False))

    queue = await asyncio.to_thread(launch, db, handle is not None)
    try:
        yield Running(send, unfinished)
    finally:
        DBOS.destroy()
