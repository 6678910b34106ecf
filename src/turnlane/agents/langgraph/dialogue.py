"""Runs the graph for one attempt, and puts its interrupts to the person."""

import asyncio
import json
from collections import Counter
from collections.abc import Collection
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Interrupt
from pydantic_core import to_json

from turnlane.agents.durable.attempt import PerTurn, attempt, per_turn
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.past_turn import ContextPart
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.record import Call
from turnlane.agents.durable.run import Run
from turnlane.agents.durable.summaries import Summarise, summariser, summary_in
from turnlane.agents.langgraph import messages
from turnlane.agents.langgraph.nodes import LIVE, Graph, Live, make_durable, own_tools
from turnlane.core.errors import Invalid, NoAnswer
from turnlane.core.types import Audience, Reply
from turnlane.runtime.turn import Agent, Turn


def adapt(
    graph: Graph,
    *,
    context: PerTurn[Any] = None,
    config: PerTurn[RunnableConfig] | None = None,
    model_nodes: Collection[str] | None = None,
    context_tokens: int | None = None,
    rerun: Collection[str] = (),
    approval_audience: Audience = "person",
    approval_timeout: float | None = None,
    summarise: BaseChatModel | Summarise | None = None,
) -> Agent:
    """Make an agent function that streams, folds, asks at interrupts and survives a crash.

    `graph` is what `create_agent` returns, or any compiled graph whose state has `messages`.
    `context` and `config` go to the graph, and each may be a function of the turn. `model_nodes`
    names the nodes that call the model, where that is not plain. `context_tokens` is the model's
    context. Raises `Invalid` for a graph that cannot be replayed safely, and says why.

    `rerun` names the tools that are safe to run again. An approval is put to `approval_audience`,
    for `approval_timeout` seconds. `summarise` is a chat model or a function that writes a summary
    of what no longer fits.
    """
    if not isinstance(graph, CompiledStateGraph):
        raise Invalid(f"adapt() takes a compiled graph, not {type(graph).__name__}.")
    if "messages" not in graph.channels:
        raise Invalid("The graph's state has no `messages`. Build it on MessagesState.")
    if unknown := sorted(set(model_nodes or ()) - graph.builder.nodes.keys()):
        raise Invalid(f"The graph has no node {unknown[0]!r}. Check `model_nodes`.")
    if isinstance(summarise, bool) and summarise:
        raise Invalid("A graph has no one model of its own. Give `summarise` a chat model.")
    given = True if isinstance(summarise, BaseChatModel) else summarise or False
    common = Options(context_tokens, rerun, approval_audience, approval_timeout, given)
    durable, own = make_durable(graph, model_nodes), own_tools(graph)

    async def adapted(turn: Turn) -> Reply:
        settings = await per_turn(context, turn), await per_turn(config, turn)

        def begin(run: Run, history: list[ContextPart]) -> _Dialogue:
            return _Dialogue(durable, *settings, Live(run, own), history)

        async def summary(prompt: str, tokens: int) -> str:
            """Providers name their limit of tokens differently, so the prompt's must do."""
            assert isinstance(summarise, BaseChatModel)
            said = await summarise.ainvoke(prompt, stream=True)
            return summary_in(turn, messages.save_response({"messages": [said]}, {}))

        return await attempt(turn, "langgraph", begin, common, summariser(given, summary))

    return adapted


class _Dialogue:
    def __init__(
        self,
        graph: Graph,
        context: Any,
        config: RunnableConfig | None,
        live: Live,
        history: list[ContextPart],
    ) -> None:
        # The transcript owns the history, so checkpoints last only as long as the attempt.
        self._graph = graph.copy({"checkpointer": InMemorySaver()})
        self._context, self._live = context, live
        thread: RunnableConfig = {"configurable": {"thread_id": live.run.turn.conversation}}
        self._config = merge_configs(thread, config, {"callbacks": [_Tokens(live)]})
        self._history = [message for part in history for message in messages.to_messages(part)]
        for number, message in enumerate(self._history):
            message.id = message.id or f"turnlane/{number}"
        self._said = {message.id for message in self._history}
        self._state: Any = None
        self._asked: Counter[str] = Counter()

    async def answer(self, prompt: Prompt) -> list[str]:
        input: Any = {"messages": [*self._history, messages.to_human(prompt)]}
        self._history = []
        while interrupts := await self._advance(input):
            input = Command(resume={one.id: await self._resume(one) for one in interrupts})
        state = self._state
        self._live.run.told(messages.results(state["messages"]))
        if (structured := state.get("structured_response")) is not None:
            return [_text(structured)]
        # These come from the state, since middleware may have redacted what the model wrote.
        *earlier, last = state["messages"]
        if not isinstance(last, AIMessage):
            return ["" if isinstance(last, HumanMessage) else str(last.text)]
        asides = [m for m in earlier if isinstance(m, AIMessage) and m.id not in self._said]
        self._said |= {message.id for message in state["messages"]}
        return [str(m.text) for m in asides if m.tool_calls] + [str(last.text)]

    async def _advance(self, input: Any) -> list[Interrupt[Any]]:
        """Run until the graph ends or waits. The `messages` mode is what makes models stream."""
        interrupts: dict[str, Interrupt[Any]] = {}
        token = LIVE.set(self._live)
        try:
            async for mode, chunk in self._graph.astream(
                input,
                self._config,
                context=self._context,
                stream_mode=["messages", "updates", "values"],
                durability="exit",
            ):
                if mode == "values":
                    self._state = chunk
                elif mode == "updates" and isinstance(chunk, dict):
                    interrupts |= {one.id: one for one in chunk.get("__interrupt__", ())}
        finally:
            LIVE.reset(token)
        return list(interrupts.values())

    async def _resume(self, interrupt: Interrupt[Any]) -> Any:
        """The value to go on with. An interrupt's id changes between attempts; its key does not."""
        value = interrupt.value
        key = f"{self._live.origins.get(interrupt.id, '')} {_text(value)}"
        self._asked[key] += 1
        key = f"{key} {self._asked[key]}"
        match value:
            case {"action_requests": [*actions], "review_configs": _}:
                ids = self._call_ids(actions)
                decisions = [
                    await self._decide(f"{key} {n}", action, ids[n])
                    for n, action in enumerate(actions)
                ]
                return {"decisions": decisions}
            case {"type": "tool_approval"}:
                return await self._decide(key, value, self._live.origins.get(interrupt.id, ""))
            case {"question": str(text), "options": [*options]}:
                answer = await self._live.run.ask(key, text, options)
            case {"question": str(text)} if len(value) == 1:
                answer = await self._live.run.ask(key, text, None)
            case _:
                answer = await self._live.run.ask(key, _text(value), None)
        if answer is None:
            raise NoAnswer("Nobody answered the graph's interrupt in time.")
        return answer

    def _call_ids(self, actions: list[dict[str, Any]]) -> list[str]:
        """The middleware lists the calls that need approval in their order, but with no ids."""
        calls = iter(self._live.run.latest_calls())
        return [
            next((c.id for c in calls if (c.name, c.parsed()) == (a["name"], a["args"])), "")
            for a in actions
        ]

    async def _decide(self, key: str, action: dict[str, Any], call_id: str) -> dict[str, str]:
        call = Call(call_id, action["name"], json.dumps(action["args"], ensure_ascii=False))
        refusal = await self._live.run.refusal(call, action.get("description"), key)
        return {"type": "reject", "message": refusal} if refusal else {"type": "approve"}


class _Tokens(AsyncCallbackHandler):
    """Streams from inside the model's step, which the graph's own stream would lag behind."""

    raise_error = run_inline = True

    def __init__(self, live: Live) -> None:
        self._run, self._written = live.run, live.arguments
        self._call_ids: dict[tuple[UUID, int | None], str] = {}
        self._loop = asyncio.get_running_loop()
        self._quiet: set[UUID] = set()

    async def on_chat_model_start(self, *args: Any, run_id: UUID, **details: Any) -> None:
        internal = "lc_internal_call" in (details.get("metadata") or ())
        if internal or TAG_NOSTREAM in (details.get("tags") or ()):
            self._quiet.add(run_id)

    async def on_llm_new_token(self, token: Any, *, run_id: UUID, **details: Any) -> None:
        message = getattr(details.get("chunk"), "message", None)
        if not isinstance(message, AIMessage) or run_id in self._quiet:
            return
        for piece in message.tool_call_chunks if isinstance(message, AIMessageChunk) else ():
            place = run_id, piece["index"]
            if piece["id"] and piece["id"] != self._call_ids.get(place):
                self._call_ids[place], self._written[piece["id"]] = piece["id"], []
            if place in self._call_ids:
                self._written.setdefault(self._call_ids[place], []).append(piece["args"] or "")
        shown = self._run.stream(str(message.text))
        if asyncio.get_running_loop() is self._loop:
            await shown
        else:  # a node that is not async runs in a thread, and so do its callbacks
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(shown, self._loop))


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
