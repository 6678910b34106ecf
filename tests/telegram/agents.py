"""The agent of the servers that these tests kill."""

import asyncio
import os

from turnlane import Turn


async def agent(turn: Turn) -> str:
    if "hang" in turn.text and turn.attempt == 1:
        await turn.notify("hanging")
        await asyncio.Event().wait()
    if turn.text == "who":
        return str(os.getpid())
    if turn.text == "long":
        return "\n\n".join(letter * 3000 for letter in "abc")
    return f"re: {turn.text}"
