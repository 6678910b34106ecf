"""Waits for what a server in another process will do."""

import asyncio
from collections.abc import Callable

from tests.support.server import DEADLINE_S
from turnlane import Client, Message
from turnlane.core.types import LaneStatus

SCRIPTED = ("--agent", "tests.http.agents:scripted")


async def lane_when(
    client: Client, conversation: str, test: Callable[[LaneStatus], object], lane: str = "main"
) -> LaneStatus:
    async with asyncio.timeout(DEADLINE_S):
        while not test(found := (await client.status(conversation)).lanes[lane]):
            await asyncio.sleep(0.02)
    return found


async def hanging(client: Client, conversation: str, lane: str = "main") -> Message:
    """Start a turn that streams a little and never ends, and return once that is stored."""
    message = await client.send(conversation, "hang", lane=lane)
    await lane_when(client, conversation, lambda s: s.turn and "🙂" in s.turn.partial, lane)
    return message


async def blocked(client: Client, conversation: str) -> LaneStatus:
    """Stop a turn inside its step."""
    async with client.updates(conversation) as updates:
        await client.send(conversation, "charge")
        while (await anext(updates)).type != "step.started":
            pass
    return (await client.stop(conversation)).lanes["main"]
