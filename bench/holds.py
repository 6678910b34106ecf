"""The longest that any call holds the event loop, at ten times usual sizes.

A hold is the CPU time of one pass of the loop, on the loop's own thread.
"""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

from bench.work import TEXT, Figures, each, require
from turnlane import Inbox, Policy, Turn

T = TypeVar("T")

MIB = 2**20
LATER = Policy("unattended", window=3600, max_wait=3600, capacity=100_000)
QUICK_SHARE = 50


class Meter:
    """Times each pass of the running loop. `worst` is the longest during any call so far."""

    def __init__(self) -> None:
        self.worst = self._longest = self.took_ms = 0.0
        loop: Any = asyncio.get_running_loop()
        run_once = loop._run_once

        def timed() -> None:
            began = time.thread_time()
            run_once()
            self._longest = max(self._longest, 1000 * (time.thread_time() - began))

        loop._run_once = timed

    async def __call__(self, name: str, call: Awaitable[T]) -> T:
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        self._longest, began = 0.0, time.perf_counter()
        result = await call
        self.took_ms = 1000 * (time.perf_counter() - began)
        await asyncio.sleep(0)
        self.worst = max(self.worst, self._longest)
        print(
            f"    {name}: held {self._longest:.0f} ms, took {self.took_ms:.0f} ms", file=sys.stderr
        )
        return result


async def answer(turn: Turn) -> str:
    return "Done."


async def until_none(inbox: Inbox, *states: Any) -> None:
    while any([(await inbox.conversations(state=state, limit=1)).items for state in states]):
        await asyncio.sleep(0.05)


async def many_conversations(db: str, quick: bool) -> Figures:
    """100,000 that all wait."""
    count, meter, figures = 100_000 // (QUICK_SHARE if quick else 1), Meter(), {}
    async with Inbox(db, answer, policy=LATER) as inbox:
        await meter(
            "fill", each(count, lambda n: inbox.send(f"{'ab'[2 * n // count]}{n}", TEXT), 64)
        )
    inbox = Inbox(db, answer, policy=LATER)
    await meter("open", inbox.__aenter__())
    figures["open_ms"], figures["list_ms"] = meter.took_ms, 0.0
    queries: list[dict[str, Any]] = [{}, {"state": "waiting"}, {"state": "idle"}]
    for query in queries + [{"prefix": prefix} for prefix in ("a", "b", "a777")]:
        await meter(f"list {query}", inbox.conversations(**query))
        figures["list_ms"] = max(figures["list_ms"], meter.took_ms)
    await meter("metrics", inbox.measure())
    await meter("close", inbox.__aexit__())
    inbox = Inbox(db, answer, policy=Policy("attended", window=3599, max_wait=3599))
    await meter("open with another policy", inbox.__aenter__())
    await meter("resettle", asyncio.sleep(3))
    await meter("close", inbox.__aexit__())
    return figures | {"hold_ms": meter.worst}


async def long_queue(db: str, quick: bool) -> Figures:
    """10,000 messages in one lane."""
    count, meter = 10_000 // (QUICK_SHARE if quick else 1), Meter()
    async with Inbox(db, answer, policy=LATER) as inbox:
        await meter("fill", each(count, lambda n: inbox.send("c", TEXT, id=f"m{n}"), 64))
        await meter("status", inbox.status("c"))
        await meter("move", inbox.move("c", f"m{count - 1}", "m0"))
        held = (await meter("stop", inbox.stop("c"))).lanes["main"].held
        require(held == count, f"{held} of {count} were held")
        await meter("release", inbox.release("c"))
        await inbox.set_policy("c", window=0)
        await meter("answer", until_none(inbox, "waiting", "running"))
        await meter("transcript", inbox.transcript("c", limit=1000))
        await meter("turns", inbox.turns("c", state="failed"))
        await meter("watch from the start", catch_up(inbox, (await inbox.status("c")).seq))
        await inbox.set_policy("c", window=3600)
        await each(count, lambda n: inbox.send("c", TEXT))
        await meter("discard", inbox.stop("c", queue="discard"))
        await meter("delete", inbox.delete("c"))
    return {"hold_ms": meter.worst}


async def catch_up(inbox: Inbox, seq: int) -> None:
    async with inbox.updates("c", after=0) as updates:
        while (await anext(updates)).seq != seq:
            pass


async def converse(inbox: Inbox) -> None:
    state = (await inbox.wait(await inbox.send("c", TEXT))).state
    require(state == "answered", f"the message is {state}")


async def many_lanes(db: str, quick: bool) -> Figures:
    """5,000 lanes in one conversation, first waiting and then idle."""
    count, meter = 5000 // (QUICK_SHARE if quick else 1), Meter()
    async with Inbox(db, answer, policy=LATER) as inbox:
        await meter("fill", each(count, lambda n: inbox.send("c", TEXT, lane=f"l{n}"), 64))
        await meter("status of waiting lanes", inbox.status("c"))
        await meter("set_policy", inbox.set_policy("c", window=0))
        await meter("answer", until_none(inbox, "waiting", "running"))
        await meter("status of idle lanes", inbox.status("c"))
        await meter("stop", inbox.stop("c", lane="l7"))
        control_ms = meter.took_ms
        await meter("delete", inbox.delete("c"))
    return {"hold_ms": meter.worst, "control_ms": control_ms}


async def large_conversation(db: str, quick: bool) -> Figures:
    """100 attachments of 5 MiB, and a stopped turn with 20 step results of 8 MB."""
    count, meter, stepped = 2 if quick else 100, Meter(), asyncio.Event()
    file, result = {"media_type": "image/png", "data": os.urandom(5 * MIB)}, "x" * 8_000_000

    async def agent(turn: Turn) -> None:
        if turn.text == "steps":
            for number in range(count // 5):
                await turn.step(str(number), lambda: asyncio.sleep(0, result))
            stepped.set()
            await asyncio.Event().wait()

    async with Inbox(db, agent, policy=Policy("unattended", window=0)) as inbox:
        await meter("fill", each(count, lambda n: inbox.send("c", attachments=[file]), 1))
        await until_none(inbox, "waiting", "running")
        await inbox.send("c", "steps")
        await meter("steps", stepped.wait())
        await meter("stop", inbox.stop("c"))
        await meter("the next turn", converse(inbox))
        await meter("transcript", inbox.transcript("c"))
        await meter("delete", inbox.delete("c"))
    return {"hold_ms": meter.worst}
