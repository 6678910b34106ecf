"""What one command costs, beside a plain send to an empty lane."""

import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from bench.systems.turnlane import POLICY
from bench.work import TEXT, Figures, conversation_id, each, require
from turnlane import Inbox

CHAT = conversation_id(0)


async def medians(quick: bool, **timers: Callable[[int], Awaitable[float]]) -> Figures:
    """The cases take turns, so that they all meet the same noise."""
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for number in range(30 if quick else 300):
        for name, timer in timers.items():
            samples[name].append(await timer(number))
    return {f"{name}_ms": 1000 * statistics.median(times) for name, times in samples.items()}


async def time_send(inbox: Inbox, number: int) -> float:
    start = time.perf_counter()
    message = await inbox.send(CHAT, TEXT)
    took = time.perf_counter() - start
    await inbox.withdraw(CHAT, message.id)  # the queue keeps its length
    return took


async def sends(db: str, folder: str, quick: bool) -> Figures:
    """`db` has one conversation with a long transcript."""
    async with (
        Inbox(Path(folder, "empty.db"), policy=POLICY) as empty,
        Inbox(Path(folder, "queued.db"), policy=POLICY) as queued,
        Inbox(db, policy=POLICY) as transcript,
    ):
        await each(1000, lambda _: queued.send(CHAT, TEXT))
        return await medians(
            quick,
            empty=partial(time_send, empty),
            queued=partial(time_send, queued),
            transcript=partial(time_send, transcript),
        )


async def unread(inbox: Inbox, subjects: int) -> Callable[[int], Awaitable[float]]:
    """Leave that many subjects unread. Returns a timer of an event that replaces one."""

    async def time_event(number: int) -> float:
        key, start = f"file-{number * 7919 % subjects}", time.perf_counter()
        receipt = await inbox.push(CHAT, "editor", f"edit-{number}", TEXT, key=key)
        took = time.perf_counter() - start
        require(receipt.outcome == "replaced", f"an edit's outcome was {receipt.outcome}")
        return took

    await each(subjects, lambda n: inbox.push(CHAT, "editor", f"new-{n}", TEXT, key=f"file-{n}"))
    return time_event


async def keyed_events(folder: str, quick: bool) -> Figures:
    async with (
        Inbox(Path(folder, "plain.db"), policy=POLICY) as plain,
        Inbox(Path(folder, "few.db"), policy=POLICY) as few,
        Inbox(Path(folder, "many.db"), policy=POLICY) as many,
    ):
        return await medians(
            quick,
            send=partial(time_send, plain),
            few=await unread(few, 10),
            many=await unread(many, 500 if quick else 10_000),
        )
