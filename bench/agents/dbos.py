"""The pydantic-ai agent in a DBOS workflow. Its history is kept in memory, and costs no write."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import ModelMessage

from bench.agents import Say, look_up
from bench.agents.pydantic_ai import MODEL, drain
from bench.systems.dbos import launch


@asynccontextmanager
async def workflow(db: str) -> AsyncIterator[Say]:
    durable = DBOSDurability[None](event_stream_handler=drain)
    agent = Agent(MODEL, name="bench", tools=[DBOS.step()(look_up)], capabilities=[durable])
    histories = defaultdict[str, list[ModelMessage]](list)

    @DBOS.workflow()
    async def say(conversation: str, text: str) -> str:
        history = histories[conversation]
        result = await agent.run(text, message_history=history)
        history += result.new_messages()
        return result.output

    await asyncio.to_thread(launch, db, False)
    try:
        yield say
    finally:
        DBOS.destroy()
