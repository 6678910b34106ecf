"""One agent's work on two frameworks, and each way to run it.

Each module has functions of the store's path. They yield `say(conversation, text)`, which runs a
turn and returns its reply.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from bench.systems.turnlane import POLICY
from turnlane import Inbox
from turnlane.runtime.turn import Agent

CALLS, CHUNKS = 2, 100
RESULT = "A line of what a tool has found, and which the model then reads. \n" * 31
CHUNK = "some more words, "
REPLY = CHUNK * CHUNKS
#: The reply to a message that begins so comes in one chunk, which fills a history sooner.
EARLIER = "Earlier"

Say = Callable[[str, str], Awaitable[str | None]]


async def look_up(query: str) -> str:
    """Look something up."""
    return RESULT


def chunks(prompt: object) -> list[str]:
    return [REPLY] if str(prompt).startswith(EARLIER) else [CHUNK] * CHUNKS


@asynccontextmanager
async def on_turnlane(db: str, agent: Agent) -> AsyncIterator[Say]:
    async def say(conversation: str, text: str) -> str | None:
        return (await inbox.wait(await inbox.send(conversation, text))).reply

    async with Inbox(db, agent, policy=POLICY) as inbox:
        yield say
