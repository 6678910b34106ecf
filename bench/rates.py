"""How fast a system admits and handles the work. The same code measures every system."""

import asyncio
import inspect
import random
import statistics
import time

from bench import systems
from bench.systems import Running
from bench.work import Figures, Ledger, peak_megabytes, require, send_for, until


async def admission(system: str, db: str, quick: bool) -> Figures:
    """Acknowledgements a second from 1 sender and from 64, with no worker."""
    async with systems.start(system, db, None) as running:
        return await admit(running, 0.2 if quick else 1.0)


async def admit(running: Running, seconds: float) -> Figures:
    ledger = Ledger()
    await send_for(seconds / 5, running.send, ledger)  # warms connections and caches
    figures = {
        "acks_1": await send_for(seconds / 2, running.send, ledger, senders=1),
        "acks_64": await send_for(seconds, running.send, ledger),
    }
    stored = await running.unfinished()
    require(stored == ledger.sent, f"{ledger.sent} were acknowledged and {stored} are stored")
    return figures


async def turns(system: str, db: str, quick: bool) -> Figures:
    """The delay from a send to the handler when idle, then turns a second under load."""
    ledger = Ledger()
    async with systems.start(system, db, ledger.handle) as running:
        await idle_delays(running, ledger, 3)  # by then the worker is certainly up
        delays = await idle_delays(running, ledger, 5 if quick else 31)

        before, start, cpu = ledger.sent, time.perf_counter(), time.process_time()
        acks = await send_for(0.3 if quick else 1.5, running.send, ledger)
        await ledger.drained()
        rate = (ledger.sent - before) / (ledger.last_handled - start)
        cpu_ms = 1000 * (time.process_time() - cpu) / (ledger.sent - before)
        memory = peak_megabytes()

        async def all_finished() -> bool:
            return await running.unfinished() == 0

        await until(all_finished, "some handled messages were never stored as finished")
        await ledger.drained()  # a late repeat shows here
    return {
        "turns": rate,
        "cpu_ms": cpu_ms,
        "acks_working": acks,
        "idle_ms": 1000 * statistics.median(delays),
        "memory_mb": memory,
    }


async def idle_delays(running: Running, ledger: Ledger, count: int) -> list[float]:
    delays, pauses = [], random.Random(0)
    for conversation in ledger.conversations[:count]:
        # An uneven pause, so that sends do not fall in step with a peer's poll.
        await asyncio.sleep(pauses.uniform(0, 2 * systems.POLL_S))
        text, start = ledger.next_text(conversation), time.perf_counter()
        if inspect.isawaitable(sending := running.send(conversation, text)):
            await sending
        await ledger.drained()
        delays.append(ledger.last_handled - start)
    return delays
