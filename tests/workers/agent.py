"""The agent that every worker runs. It keeps a journal in the working directory."""

import asyncio
import json
import os
from pathlib import Path

from turnlane import Turn


def note(event: str, turn: Turn) -> None:
    entry = {"event": event, "pid": os.getpid(), "text": turn.text, "attempt": turn.attempt}
    with open("journal", "a", encoding="utf-8") as journal:
        journal.write(json.dumps(entry) + "\n")


async def until_let_go(name: str) -> None:
    while not (Path(name).exists() or Path(f"{name}.{os.getpid()}").exists()):
        await asyncio.sleep(0.02)


async def agent(turn: Turn) -> str:
    """Answers at once, unless the text begins with `hold`, `ask` or `step`."""

    async def effect() -> str:
        note("effect", turn)
        await until_let_go(turn.text)
        return "charged"

    note("started", turn)
    try:
        if turn.text.startswith("hold"):
            await turn.stream("so far")
            await until_let_go(turn.text)
            return f"re: {turn.text}, by {os.getpid()}"
        if turn.text.startswith("ask"):
            return f"told {await turn.ask('go', 'Go on?', ['yes', 'no'])}"
        if turn.text.startswith("step"):
            return await turn.step("charge", effect)
        await asyncio.sleep(0.01)
        return f"re: {turn.text}"
    finally:
        note("ended", turn)
