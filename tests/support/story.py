"""Short words for stories about one conversation, "c", whose messages' ids are their texts."""

import asyncio
from typing import Any

import pytest


async def say(inbox: Any, *texts: str, to: str = "c", **options: Any) -> None:
    for text in texts:
        await inbox.send(to, text, id=text, **options)


async def lane(inbox: Any, name: str = "main", of: str = "c") -> Any:
    return (await inbox.status(of)).lanes[name]


async def queue(inbox: Any, name: str = "main") -> list[tuple[str, str]]:
    """The text and state of each unread entry."""
    return [(entry.text, entry.state) for entry in (await lane(inbox, name)).queue]


async def states(inbox: Any, *ids: str, of: str = "c") -> list[str]:
    return [(await inbox.message(of, id)).state for id in ids]


async def reason(inbox: Any, id: str, of: str = "c") -> str | None:
    return (await inbox.message(of, id)).waiting_for


async def items(inbox: Any, of: str = "c") -> list[tuple[str, str]]:
    """The kind and text of each item of the transcript."""
    return [(item.kind, item.text) for item in (await inbox.transcript(of, limit=1000)).items]


async def updates(inbox: Any, after: int = 0, of: str = "c") -> list[Any]:
    """The stored updates so far."""
    last, seen = (await inbox.status(of)).seq, []
    async with asyncio.timeout(60), inbox.updates(of, after=after) as watcher:
        async for update in watcher:
            seen += [] if update.seq is None else [update]
            if update.seq == last:
                break
    return seen


async def codes(*calls: Any) -> list[str]:
    """Make the calls at once, and return "ok" or the error's code for each."""
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    return [each.code if isinstance(each, Exception) else "ok" for each in outcomes]


async def code(call: Any) -> str:
    return (await codes(call))[0]


async def held(inbox: Any, agent: Any, *texts: str) -> None:
    """Leave a stopped turn that read "cut", with `texts` held behind it."""
    await say(inbox, "cut")
    await agent.next()
    await say(inbox, *texts)
    await inbox.stop("c")


async def forever(*ignored: Any) -> None:
    await asyncio.Event().wait()


def now() -> float:
    """The loop's time, which is virtual."""
    return asyncio.get_running_loop().time()


def about(seconds: Any) -> Any:
    """Virtual time is exact, but for the milliseconds that settling takes."""
    return pytest.approx(seconds, abs=0.03)
