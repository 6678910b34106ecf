"""One run on one store: load and kills, then calm, then the evidence."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from torture import head_start, operating, waiting
from torture.audit import is_settled
from torture.evidence import Evidence
from torture.fleet import Fleet
from torture.journal import Journal
from torture.load import Caller, EarlyCaller, Person, Waiter
from torture.operators import Editor, Supporter
from turnlane import Inbox, NotFound
from turnlane.core.types import Item, Status

CONVERSATIONS = 12
LANES = ("main", "side")
PEOPLE = 4
WAITERS = 6
OPERATORS = (Supporter, Supporter, Editor, Editor)
LEASE_S = 3.0
#: Above the longest delay before a retry, which is 75 s with its jitter.
SETTLE_S = 100
OPEN_S = 60


@dataclass
class Result:
    """The evidence of a run, and counts that show how hard the run was."""

    evidence: Evidence
    acknowledged: Counter[str]
    unanswered: int
    seconds: float


async def run(
    db: str, folder: Path, kills: int, workers: int, killed: Callable[[], None] = lambda: None
) -> Result:
    """Raises `RuntimeError` if a worker ends by itself, and `TimeoutError` if one never opens."""
    began = time.monotonic()
    async with AsyncExitStack() as stack:
        journal = Journal(folder / "journal")
        stack.callback(journal.close)
        fleet = Fleet(db, folder / "journal", workers, LEASE_S)
        stack.push_async_callback(fleet.close)
        people = [Person(fleet, f"person{n}", journal) for n in range(PEOPLE)]
        callers = [Caller(fleet, f"chat{n}", lane) for n in range(CONVERSATIONS) for lane in LANES]
        waiters = [Waiter(fleet, f"{waiting.PREFIX}{n}", journal) for n in range(WAITERS)]
        operators = [
            role(fleet, f"{operating.PREFIX}{n}", journal) for n, role in enumerate(OPERATORS)
        ]
        callers += [EarlyCaller(fleet, each, journal) for each in head_start.CONVERSATIONS]
        callers += [*people, *waiters, *operators]
        enough = asyncio.Event()
        # Whatever has not come to rest by the deadline is for the audit to name.
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                async with asyncio.TaskGroup() as load:
                    for caller in callers:
                        load.create_task(caller.run(enough))
                    await _kill(fleet, kills, workers, killed)
                    enough.set()
                    deadline.reschedule(asyncio.get_running_loop().time() + SETTLE_S)
                await _settle(fleet, callers, [*people, *waiters])
        # These are read from the last workers, since a fresh start could mend what is stranded.
        async with asyncio.timeout(OPEN_S):
            statuses = await _statuses(fleet, callers)
        lines = journal.lines()
    entries = [entry for caller in callers for entry in caller.entries]
    stored = await transcripts(db, [caller.conversation for caller in callers])
    waited = [item for waiter in waiters for item in stored.pop(waiter.conversation)]
    requests = [name for waiter in waiters for name in waiter.requests]
    replies = [item.text for item in waited if item.kind == "reply"]
    operated = {each.conversation: stored.pop(each.conversation) for each in operators}
    evidence = Evidence(entries, lines, stored, statuses, requests, replies, operated)
    acknowledged = sum((caller.acknowledged for caller in callers), Counter[str]())
    return Result(evidence, acknowledged, fleet.unanswered, time.monotonic() - began)


async def _kill(fleet: Fleet, kills: int, workers: int, killed: Callable[[], None]) -> None:
    for number in range(kills):
        # Each tenth kill comes so soon that a worker is still opening, and recovering.
        if number % 10 == 9:
            await asyncio.sleep(random.uniform(0, 0.1))
        else:
            async with asyncio.timeout(OPEN_S):
                await fleet.opened()
            # Among several workers, some must outlive a lease, or none would ever take over.
            await asyncio.sleep(random.uniform(0.05, 1.0 if workers == 1 else LEASE_S * 0.8))
        await fleet.replace_one()
        killed()


async def _settle(fleet: Fleet, callers: list[Caller], people: list[Person | Waiter]) -> None:
    while not all(map(is_settled, (await _statuses(fleet, callers)).values())):
        for person in people:
            await person.tend()
        await asyncio.sleep(0.1)


async def _statuses(fleet: Fleet, callers: list[Caller]) -> dict[str, Status]:
    return {
        conversation: msgspec.convert(await fleet.call("status", conversation), Status)
        for conversation in {caller.conversation for caller in callers}
    }


async def transcripts(db: str, conversations: Iterable[str]) -> dict[str, list[Item]]:
    """These transcripts, from a store that no worker has open. One that is missing is empty."""
    found: dict[str, list[Item]] = {id: [] for id in conversations}
    async with Inbox(db) as inbox:
        for id, items in found.items():
            after = None
            with suppress(NotFound):
                while page := (await inbox.transcript(id, after=after, limit=1000)).items:
                    items += page
                    after = page[-1].position
    return found
