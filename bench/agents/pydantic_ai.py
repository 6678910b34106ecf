"""A pydantic-ai agent on a scripted model."""

from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel

from bench.agents import CALLS, Say, chunks, look_up, on_turnlane
from turnlane.agents.pydantic_ai import adapt


async def _respond(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[Any]:
    if isinstance(messages[-1].parts[-1], UserPromptPart):
        yield {number: DeltaToolCall("look_up", '{"query": "it"}') for number in range(CALLS)}
    else:
        for chunk in chunks(getattr(messages[-3].parts[-1], "content", "")):
            yield chunk


MODEL = FunctionModel(stream_function=_respond)


async def drain(context: object, events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


@asynccontextmanager
async def bare(db: str) -> AsyncIterator[Say]:
    agent, histories = Agent(MODEL, tools=[look_up]), defaultdict[str, list[ModelMessage]](list)

    async def say(conversation: str, text: str) -> str:
        history = histories[conversation]
        result = await agent.run(text, message_history=history, event_stream_handler=drain)
        history += result.new_messages()
        return result.output

    yield say


def turnlane(db: str) -> AbstractAsyncContextManager[Say]:
    return on_turnlane(db, adapt(Agent(MODEL, tools=[look_up])))
