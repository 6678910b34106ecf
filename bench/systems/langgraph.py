"""LangGraph with its SQLite checkpointer. It has no inbox, so a send runs the turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from bench.systems import Running
from bench.work import Handle


class State(TypedDict):
    text: str


@asynccontextmanager
async def start(db: str, handle: Handle | None) -> AsyncIterator[Running]:
    def turn(state: State) -> None:
        assert handle is not None
        handle(state["text"])

    def send(conversation: str, text: str) -> None:
        graph.invoke(
            State(text=text), {"configurable": {"thread_id": conversation}}, durability="sync"
        )

    async def unfinished() -> int:
        return 0  # with no queue, nothing outlasts its send

    with SqliteSaver.from_conn_string(db) as checkpointer:
        checkpointer.setup()
        graph = StateGraph(State).add_node(turn).add_edge(START, "turn").compile(checkpointer)
        yield Running(send, unfinished)
