"""What people pay for: a real agent's turn, a streamed reply, and the wait for a lone message."""

import asyncio
import pkgutil
import resource
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.agents import CHUNK, EARLIER, REPLY, on_turnlane
from bench.work import Figures, each, require
from turnlane import Inbox, Policy, Turn

CONVERSATIONS, EARLIER_TURNS, TIMED_TURNS = 16, 17, 6
STREAMS, STREAM_S, STREAM_CHUNKS = 20, 8, 120
MODEL_S = 2


@contextmanager
def costs(turns: int) -> Iterator[Figures]:
    """Filled at the end, for each turn. Linux counts what a process writes in 512 bytes."""
    figures: Figures = {}
    cpu, wall = time.process_time(), time.perf_counter()
    blocks = resource.getrusage(resource.RUSAGE_SELF).ru_oublock
    yield figures
    figures["cpu_ms"] = 1000 * (time.process_time() - cpu) / turns
    figures["kib"] = (resource.getrusage(resource.RUSAGE_SELF).ru_oublock - blocks) / 2 / turns
    figures["turns"] = turns / (time.perf_counter() - wall)


async def turn(db: str, quick: bool, way: str) -> Figures:
    """`way` names a function in `bench.agents`."""
    earlier, timed = (1, 1) if quick else (EARLIER_TURNS, TIMED_TURNS)
    async with pkgutil.resolve_name(f"bench.agents.{way}")(db) as say:

        async def talk(text: str, turns: int) -> None:
            async def one(number: int) -> None:
                for _ in range(turns):
                    require(await say(f"chat-{number}", text) == REPLY, "a reply was wrong")

            await each(CONVERSATIONS, one)

        await talk(f"{EARLIER}, I asked about my order.", earlier)
        with costs(CONVERSATIONS * timed) as figures:
            await talk("Now I ask about my order again.", timed)
    return figures


async def streamed(db: str, quick: bool) -> Figures:
    """The replies begin at different times, as real ones do."""
    seconds, reply = 1 if quick else STREAM_S, CHUNK * STREAM_CHUNKS

    async def agent(turn: Turn) -> str:
        for _ in range(STREAM_CHUNKS):
            await turn.stream(CHUNK)
            await asyncio.sleep(seconds / STREAM_CHUNKS)
        return reply

    async def one(number: int) -> None:
        await asyncio.sleep(number * 0.037)
        require(await say(f"chat-{number}", "Go on.") == reply, "a reply was wrong")

    async with on_turnlane(db, agent) as say:
        with costs(STREAMS) as figures:
            await each(STREAMS, one)
    return {"kib": figures["kib"]}


async def lone_message(db: str, quick: bool, head_start: bool) -> Figures:
    async def agent(turn: Turn) -> str:
        return str(
            await turn.step("model", lambda: asyncio.sleep(MODEL_S, REPLY), if_uncertain="rerun")
        )

    taken = []
    async with Inbox(db, agent, policy=Policy("unattended", head_start=head_start)) as inbox:
        for _ in range(1 if quick else 3):
            began = time.perf_counter()
            require((await inbox.wait(await inbox.send("c", "Hi"))).reply == REPLY, "no reply")
            taken.append(time.perf_counter() - began)
    return {"answer_s": statistics.median(taken)}
