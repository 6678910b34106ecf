"""turnlane through its public interface, on either store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from bench.systems import Running
from bench.work import Handle
from turnlane import Inbox, Policy, Turn

POLICY = Policy("unattended", window=0, drain="one", when_busy="queue", capacity=100_000)


async def unfinished(inbox: Inbox) -> int:
    """The queued messages and the running turns."""
    count, after = 0, None
    while True:
        page = await inbox.conversations(after=after, limit=1000)
        count += sum(row.queued + row.held + (row.state == "running") for row in page.items)
        if page.next is None:
            return count
        after = str(page.next)


@asynccontextmanager
async def start(db: str, handle: Handle | None, **options: Any) -> AsyncIterator[Running]:
    async def agent(turn: Turn) -> None:
        assert handle is not None
        handle(turn.text)

    async with Inbox(db, agent if handle else None, policy=POLICY, **options) as inbox:
        yield Running(inbox.send, partial(unfinished, inbox))
