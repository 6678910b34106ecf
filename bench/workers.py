"""Several worker processes on one PostgreSQL, with an agent that waits as on a model."""

import asyncio
import multiprocessing
import time
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Event

from bench.systems.turnlane import POLICY, unfinished
from bench.work import SENDERS, Figures, Ledger, each, until
from turnlane import Inbox, Turn

WAIT_S = 0.2
CONCURRENCY = 16


def work(db: str, finished: "SimpleQueue[str]", stop: Event) -> None:
    async def agent(turn: Turn) -> None:
        await asyncio.sleep(WAIT_S)
        finished.put(turn.text)  # before the turn ends, so the pipe shows the true order

    async def serve() -> None:
        async with Inbox(db, agent, policy=POLICY, concurrency=CONCURRENCY):
            await asyncio.to_thread(stop.wait)

    asyncio.run(serve())


async def share(db: str, workers: int, quick: bool) -> Figures:
    """Each worker gets the same amount of work: enough to fill its slots for three seconds."""
    context = multiprocessing.get_context("spawn")
    finished: SimpleQueue[str] = context.SimpleQueue()
    stop, ledger = context.Event(), Ledger()
    processes = [context.Process(target=work, args=(db, finished, stop)) for _ in range(workers)]

    def record() -> None:
        for text in iter(finished.get, ""):
            ledger.handle(text)

    recording = asyncio.create_task(asyncio.to_thread(record))
    try:
        for process in processes:
            process.start()
        async with Inbox(db, policy=POLICY) as inbox:
            return await timed(inbox, ledger, workers, workers * CONCURRENCY * (2 if quick else 15))
    finally:
        stop.set()
        for process in processes:
            process.join()
        finished.put("")
        await recording


async def timed(inbox: Inbox, ledger: Ledger, workers: int, messages: int) -> Figures:
    async def all_up() -> bool:
        return len((await inbox.overview()).workers) == workers

    async def all_finished() -> bool:
        return await unfinished(inbox) == 0

    async def send_share(sender: int) -> None:
        for number in range(messages):
            if (place := number % len(ledger.conversations)) % SENDERS == sender:
                conversation = ledger.conversations[place]
                await inbox.send(conversation, ledger.next_text(conversation))

    await until(all_up, "the workers did not start")
    start = time.perf_counter()
    await each(SENDERS, send_share)
    await ledger.drained()
    await until(all_finished, "some handled messages were never stored as finished")
    return {"turns": messages / (ledger.last_handled - start)}
