"""What waiting costs: timers that fall due together, and turns that wait in a live process."""

import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta

from bench.systems.turnlane import POLICY
from bench.work import TEXT, Figures, conversation_id, each, peak_megabytes, require
from turnlane import Inbox, Turn

COUNT = 10_000
QUICK_SHARE = 50
DAY_S = 86_400


async def asks(turn: Turn) -> str | None:
    """Waits for a year if its message is `ask`."""
    return await turn.ask("go", "Go on?", timeout=365 * DAY_S) if turn.text == "ask" else None


async def until_started(inbox: Inbox) -> None:
    for state in ("waiting", "running"):
        while (await inbox.conversations(state=state, limit=1)).items:
            await asyncio.sleep(0.05)


async def burst(db: str, quick: bool) -> Figures:
    """One message and then one timer in each of 10,000 conversations, each read by a turn."""
    count, read, all_read = COUNT // (QUICK_SHARE if quick else 1), set[str](), asyncio.Event()

    async def agent(turn: Turn) -> None:
        if turn.conversation != "other":
            require(turn.conversation not in read, f"{turn.conversation} had two turns")
            read.add(turn.conversation)
            if len(read) == count:
                all_read.set()

    async with Inbox(db, agent, policy=POLICY) as inbox:
        began = time.perf_counter()
        await each(count, lambda n: inbox.send(conversation_id(n), TEXT), 64)
        await all_read.wait()
        sends_s = time.perf_counter() - began
        read.clear()
        all_read.clear()
        due = datetime.now(UTC) + timedelta(seconds=2 * sends_s + 1)
        await each(count, lambda n: inbox.schedule(conversation_id(n), "t", TEXT, at=due), 64)
        require(not read, "the timers fell due before all were set")
        await asyncio.sleep((due - datetime.now(UTC)).total_seconds())
        began, waits = time.perf_counter(), []
        others = asyncio.create_task(_converse_until(all_read, inbox, waits))
        await all_read.wait()
        timers_s = time.perf_counter() - began
        await others
    return {
        "sends": count / sends_s,
        "timers": count / timers_s,
        "other_p50_ms": 1000 * statistics.median(waits),
        "other_max_ms": 1000 * max(waits),
    }


async def _converse_until(done: asyncio.Event, inbox: Inbox, waits: list[float]) -> None:
    while not (waits and done.is_set()):
        began = time.perf_counter()
        await inbox.wait(await inbox.send("other", TEXT))
        waits.append(time.perf_counter() - began)


async def live(db: str, quick: bool) -> Figures:
    """10,000 turns in `ask`, on the worker that started them, and then its restart."""
    count = COUNT // (QUICK_SHARE if quick else 1)
    async with Inbox(db, asks, policy=POLICY) as inbox:
        await each(count, lambda n: inbox.send(conversation_id(n), TEXT), 64)
        await until_started(inbox)
        before = peak_megabytes()
        await each(count, lambda n: inbox.send(conversation_id(n), "ask"), 64)
        await until_started(inbox)
        figures = {"turn_kib": 1e6 * (peak_megabytes() - before) / 1024 / count}
        figures |= await _rest(quick)
        began = time.perf_counter()
    async with Inbox(db, asks, policy=POLICY):
        return figures | {"restart_ms": 1000 * (time.perf_counter() - began)}


async def at_rest(db: str, quick: bool) -> Figures:
    """A worker with nothing to do, on whatever the store holds."""
    async with Inbox(db, asks, policy=POLICY):
        await asyncio.sleep(1)
        return await _rest(quick) | {"memory_mb": peak_megabytes()}


async def _rest(quick: bool) -> Figures:
    seconds, began = 0.5 if quick else 10, time.process_time()
    await asyncio.sleep(seconds)
    return {"cpu_ms_per_s": 1000 * (time.process_time() - began) / seconds}


async def fill(db: str, conversations: int, timers: int) -> None:
    """Each conversation gets its share of the timers, and a turn that a restart parks."""
    async with Inbox(db, asks, policy=POLICY) as inbox:

        def named(number: int) -> str:
            return f"waits-{number % conversations:06}"

        await each(timers, lambda n: inbox.schedule(named(n), f"t{n}", TEXT, after=300 * DAY_S + n))
        await each(conversations, lambda n: inbox.send(named(n), "ask"))
        await until_started(inbox)
    async with Inbox(db, asks, policy=POLICY):
        pass  # it parks those that the shutdown had no time for
