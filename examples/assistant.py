"""A personal assistant with reminders, and research that goes on in the background.

    pip install ".[pydantic-ai]"
    export OPENAI_API_KEY=...
    python examples/assistant.py

Try "remind me every weekday at nine to stretch", or "look into tide mills and tell me when you
know". Quit and start it again: reminders and research outlast that.
"""

import asyncio
import sys

from pydantic_ai import Agent

from turnlane import Inbox, Outgoing
from turnlane.agents.pydantic_ai import adapt
from turnlane.tools import Jobs, Timers

assistant = Agent(
    "openai:gpt-5-mini",
    instructions="You are a personal assistant. Hand anything that takes long to a job.",
    defer_model_check=True,
)
researcher = Agent(
    "openai:gpt-5",
    instructions="Research the task with care, and reply with a short report.",
    defer_model_check=True,
)


async def show(outgoing: Outgoing) -> None:
    print(outgoing.text, flush=True)


inbox = Inbox(
    "assistant.db",
    adapt(assistant),
    agents={"research": adapt(researcher)},
    tools=[Timers("Europe/Paris"), Jobs("research")],
    deliver=show,
)


async def main() -> None:
    async with inbox:
        while line := await asyncio.to_thread(sys.stdin.readline):
            if line.strip():
                await inbox.send("me", line.strip())


if __name__ == "__main__":
    asyncio.run(main())
