"""A LangGraph agent on a scripted model."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from bench.agents import CALLS, Say, chunks, look_up, on_turnlane
from turnlane.agents.langgraph import adapt


class Model(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, *arguments: Any, **options: Any) -> ChatResult:
        raise NotImplementedError("It only streams.")

    async def _astream(
        self, messages: list[BaseMessage], *arguments: Any, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        if isinstance(messages[-1], HumanMessage):
            call = {"name": "look_up", "args": '{"query": "it"}'}
            calls = [call | {"id": f"{len(messages)}-{n}", "index": n} for n in range(CALLS)]
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls))
        else:
            for chunk in chunks(messages[-2 - CALLS].content):
                yield ChatGenerationChunk(message=AIMessageChunk(chunk))


async def _run(graph: Any, messages: list[BaseMessage], **options: Any) -> list[BaseMessage]:
    modes = ["messages", "values"]
    async for mode, data in graph.astream({"messages": messages}, stream_mode=modes, **options):
        messages = data["messages"] if mode == "values" else messages
    return messages


@asynccontextmanager
async def bare(db: str) -> AsyncIterator[Say]:
    graph, histories = create_agent(Model(), [look_up]), defaultdict[str, list[BaseMessage]](list)

    async def say(conversation: str, text: str) -> str:
        histories[conversation] = await _run(graph, [*histories[conversation], HumanMessage(text)])
        return histories[conversation][-1].text

    yield say


@asynccontextmanager
async def checkpointer(db: str) -> AsyncIterator[Say]:
    async def say(conversation: str, text: str) -> str:
        config = {"configurable": {"thread_id": conversation}}
        return (await _run(graph, [HumanMessage(text)], config=config, durability="sync"))[-1].text

    async with AsyncSqliteSaver.from_conn_string(db) as saver:
        graph = create_agent(Model(), [look_up], checkpointer=saver)
        yield say


def turnlane(db: str) -> AbstractAsyncContextManager[Say]:
    return on_turnlane(db, adapt(create_agent(Model(), [look_up])))
