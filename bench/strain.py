"""turnlane on a slow disk, and on an event loop that another task keeps busy."""

import asyncio
import itertools
import statistics
import time

from bench.rates import admit
from bench.systems.turnlane import POLICY, start
from bench.work import Figures, Ledger, require, send_for
from turnlane import Inbox, Turn
from turnlane.runtime.seams import Seams
from turnlane.store.contract import Store
from turnlane.store.sqlite.store import SqliteStore

SYNC_S = 0.01
COMPUTE_S = 0.001
CHUNK_S = 0.02


def slow(store: Store) -> Store:
    assert isinstance(store, SqliteStore)
    store.sync_delay = SYNC_S
    return store


async def slow_admission(db: str, quick: bool) -> Figures:
    async with start(db, None, _seams=Seams(wrap_store=slow)) as running:
        return await admit(running, 0.2 if quick else 1.0)


async def slow_streaming(db: str, quick: bool) -> Figures:
    """The gaps that a watcher sees in a steady stream, while the usual work loads the disk."""
    ledger, chunks = Ledger(), 20 if quick else 150

    async def agent(turn: Turn) -> None:
        if turn.conversation != "stream":
            return ledger.handle(turn.text)
        for _ in range(chunks):
            await turn.stream("x")
            await asyncio.sleep(CHUNK_S)
        return None

    async def watch() -> list[float]:
        arrivals: list[float] = []
        async with inbox.updates("stream") as updates:
            await inbox.send("stream", "Go.")
            async for update in updates:
                if update.type == "turn.completed":
                    break
                arrivals += [time.perf_counter()] * len(update.text or "")
        return arrivals

    async with Inbox(db, agent, policy=POLICY, _seams=Seams(wrap_store=slow)) as inbox:
        arrivals, _ = await asyncio.gather(watch(), send_for(chunks * CHUNK_S, inbox.send, ledger))
        await ledger.drained()
    require(len(arrivals) == chunks, f"{len(arrivals)} of {chunks} chunks arrived")
    gaps = [1000 * (later - sooner) for sooner, later in itertools.pairwise(arrivals)]
    p99 = statistics.quantiles(gaps, n=100, method="inclusive")[-1]
    return {"gap_p50_ms": statistics.median(gaps), "gap_p99_ms": p99}


async def compute_forever() -> None:
    while True:
        until = time.perf_counter() + COMPUTE_S
        while time.perf_counter() < until:
            pass
        await asyncio.sleep(0)


async def busy_admission(db: str, quick: bool) -> Figures:
    async with start(db, None) as running:
        busy = asyncio.create_task(compute_forever())
        try:
            return await admit(running, 0.2 if quick else 1.0)
        finally:
            busy.cancel()
