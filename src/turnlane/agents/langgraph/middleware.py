"""Gives a graph's model the tools that sources offer. A compiled graph has no other way in."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from turnlane.agents.langgraph.nodes import LIVE
from turnlane.core.types import Tool


def source_tools() -> list[BaseTool]:
    """The tools that the running turn's sources offer, for `bind_tools`. None outside a turn."""
    live = LIVE.get(None)
    return [_to_tool(tool) for tool in live.run.tools(live.own)] if live else []


class SourceTools(AgentMiddleware[Any, Any]):
    """Offers `source_tools()` to the model of a `create_agent` agent, and runs them."""

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(request.override(tools=[*request.tools, *source_tools()]))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        """Also fits `ToolNode(tools, awrap_tool_call=...)`, in a graph built by hand."""
        for tool in source_tools() if request.tool is None else ():
            if tool.name == request.tool_call["name"]:
                return await handler(request.override(tool=tool))
        return await handler(request)


def _to_tool(offered: Tool) -> BaseTool:
    async def call(**arguments: Any) -> str:
        return await offered.call(arguments)

    return StructuredTool(
        name=offered.name,
        description=offered.description,
        args_schema=offered.input_schema,
        coroutine=call,
    )
