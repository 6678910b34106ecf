"""Compiles a copy of the user's graph in which model nodes and tool calls are steps."""

import copy
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from turnlane.agents.durable.run import Run
from turnlane.agents.langgraph import messages
from turnlane.core.errors import Invalid

Graph = CompiledStateGraph[Any, Any, Any, Any]
Node = Runnable[Any, Any]

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


@dataclass
class Live:
    """What the nodes of one attempt share. The graph itself serves every attempt."""

    run: Run
    #: The names of the graph's own tools.
    own: Collection[str]
    #: Folded messages that are not yet in the state: a node may be retried, or interrupt.
    folded: list[HumanMessage] = field(default_factory=list)
    #: The tool call that each interrupt came from, by the interrupt's id.
    origins: dict[str, str] = field(default_factory=dict)
    #: The pieces of each call's arguments as they streamed. LangChain completes what is not whole.
    arguments: dict[str, list[str]] = field(default_factory=dict)


LIVE: ContextVar[Live] = ContextVar("turnlane.langgraph")


def make_durable(graph: Graph, model_nodes: Collection[str] | None) -> Graph:
    """Raises `Invalid` rather than guess which of a graph's nodes may run twice."""
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise Invalid("A static breakpoint cannot become a question. Call interrupt() instead.")
    builder = copy.copy(graph.builder)
    builder.nodes = dict(builder.nodes)
    nodes: dict[str, Any] = {name: spec.runnable for name, spec in builder.nodes.items()}
    models = _plain_model(nodes) if model_nodes is None else set(model_nodes) & nodes.keys()
    # Middleware must see a folded message before the model does, if only to redact it.
    checkpoints = [name for name in nodes if name.endswith(".before_model")][:1] or models
    for name, node in nodes.items():
        if isinstance(node, CompiledStateGraph):
            node = make_durable(node, None)
        elif isinstance(node, ToolNode):
            node = RunnableLambda(partial(_call_tools, node), name=name)
        elif name in models:
            node = RunnableLambda(partial(_respond, node), name=name)
        if name in checkpoints:
            node = RunnableLambda(partial(_fold, node), name=name)
        builder.nodes[name] = replace(builder.nodes[name], runnable=node)
    compiled = builder.compile(store=graph.store, cache=graph.cache, name=graph.name)
    return compiled.with_config(graph.config)


def own_tools(graph: Graph) -> set[str]:
    """The names of the tools in a graph and its subgraphs."""
    names: set[str] = set()
    for spec in graph.builder.nodes.values():
        if isinstance(spec.runnable, CompiledStateGraph):
            names |= own_tools(spec.runnable)
        elif isinstance(spec.runnable, ToolNode):
            names |= spec.runnable.tools_by_name.keys()
    return names


def _plain_model(nodes: dict[str, Any]) -> set[str]:
    plain = {
        name
        for name, node in nodes.items()
        if not isinstance(node, ToolNode | CompiledStateGraph) and not name.endswith(_HOOKS)
    }
    if len(plain) > 1:
        raise Invalid(
            f"Say which of {', '.join(sorted(plain))} call the model, as in "
            "adapt(graph, model_nodes=[...]). The others run again after a crash."
        )
    return plain


async def _fold(node: Node, state: Any, config: RunnableConfig) -> Any:
    live = LIVE.get()
    live.run.told(messages.results(messages.read(state)))
    if prompt := await live.run.checkpoint():
        live.folded.append(messages.to_human(prompt))
    if not live.folded:
        return await node.ainvoke(state, config)
    longer = [*messages.read(state), *live.folded]
    if isinstance(state, dict):
        state = {**state, "messages": longer}
    else:
        state = copy.copy(state)
        state.messages = longer
    output = await node.ainvoke(state, config)
    folded, live.folded = live.folded, []
    return [Command(update={"messages": folded}), *messages.to_commands(output)]


async def _respond(node: Node, state: Any, config: RunnableConfig) -> Any:
    live, request = LIVE.get(), partial(node.ainvoke, state, config)
    live.arguments.clear()
    save = partial(messages.save_response, streamed=live.arguments)
    return await live.run.respond(request, save, messages.load_response)


async def _call_tools(node: ToolNode, input: Any, config: RunnableConfig) -> Any:
    """A tool node is sent either calls, or a state whose last response holds them."""
    if isinstance(input, list):
        calls, state = input, None
    elif isinstance(input, dict) and "tool_call" in input:
        calls, state = [input["tool_call"]], input["state"]
    else:
        last = next(m for m in reversed(messages.read(input)) if isinstance(m, AIMessage))
        calls, state = last.tool_calls, input

    # As a task of its own, each call has its own interrupts and cannot take another's answer.
    @task
    async def call_tool(call: ToolCall, config: RunnableConfig) -> Any:
        return await _call_tool(node, call, state, config)

    if len(calls) == 1:
        return await _call_tool(node, calls[0], state, config)
    running = [call_tool(call) for call in calls]
    return [command for one in running for command in messages.to_commands(await one)]


async def _call_tool(node: ToolNode, call: ToolCall, state: Any, config: RunnableConfig) -> Any:
    live, stored = LIVE.get(), messages.to_call(call)
    input: Any = [{**call, "type": "tool_call"}]
    if state is not None:
        input = {"__type": "tool_call_with_context", "tool_call": call, "state": state}

    execute = partial(node.ainvoke, input, config)
    load = partial(messages.load_result, stored)
    try:
        return await live.run.call(stored, execute, messages.save_result, load, (GraphInterrupt,))
    except GraphInterrupt as pause:
        live.origins.update({interrupt.id: stored.id for interrupt in pause.args[0]})
        raise
