"""procrastinate on psycopg, with a lock for each conversation."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from procrastinate import App, PsycopgConnector

from bench.systems import POLL_S, Running
from bench.work import Handle

# With fresh statistics on a backlog, its query for the next job gets a much better plan.
ANALYZE_AT_SENDS = (300, 1000, 3000)
UNFINISHED = "SELECT count(*) AS jobs FROM procrastinate_jobs WHERE status != 'succeeded'"


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    connector = PsycopgConnector(conninfo=db, min_size=10, max_size=10)
    app, sends = App(connector=connector), itertools.count()

    @app.task(name="turn")
    async def turn(text: str) -> None:
        assert handle is not None
        handle(text)

    async def send(conversation: str, text: str) -> None:
        await turn.configure(lock=conversation).defer_async(text=text)
        if handle and next(sends) in ANALYZE_AT_SENDS:
            await connector.execute_query_async("ANALYZE procrastinate_jobs")

    async def unfinished() -> int:
        return int((await connector.execute_query_one_async(UNFINISHED))["jobs"])

    async def work() -> None:
        if handle:
            await app.run_worker_async(
                concurrency=8, fetch_job_polling_interval=POLL_S, install_signal_handlers=False
            )

    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        worker = asyncio.create_task(work())
        try:
            yield Running(send, unfinished)
        finally:
            worker.cancel()
            await asyncio.wait([worker])
