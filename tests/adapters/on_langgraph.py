"""A script as a LangChain agent."""

import base64
import json
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_openai import ChatOpenAI

from tests.adapters.script import INSTRUCTIONS, Refuse, Request, Use, openai_error
from turnlane.agents.langgraph import SourceTools, adapt


def build(model, tools, approve=(), deps=None, **options):
    async def whoami(runtime: ToolRuntime[Any]) -> str:
        return runtime.context

    middleware = [SourceTools()]
    if approve:
        middleware.append(HumanInTheLoopMiddleware(dict.fromkeys(approve, True)))
    own = [tool(one, description="A tool.") for one in [*tools, *([whoami] if deps else [])]]
    if options.get("summarise") is True:
        options["summarise"] = model
    graph = create_agent(model, own, system_prompt=INSTRUCTIONS, middleware=middleware)
    return adapt(graph, context=deps, **options)


def client(wire, url):
    common = {"model": "m", "api_key": "none", "max_retries": 0, "stream_usage": True}
    if wire == "messages":
        return ChatAnthropic(base_url=url, **common)
    return ChatOpenAI(base_url=f"{url}/v1", use_responses_api=wire == "responses", **common)


def model(script):
    """The script with no client and no server."""
    return Scripted(messages=iter(()), script=script)


class Scripted(GenericFakeChatModel):
    script: Any

    def bind_tools(self, tools, **options):
        functions = map(convert_to_openai_function, tools)
        return self.bind(tools={one["name"]: one["parameters"] for one in functions})

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        return await agenerate_from_stream(self._astream(messages, **options))

    async def _astream(self, messages, stop=None, run_manager=None, tools=None, **options):
        system = "".join(message.text for message in messages if message.type == "system")
        lines = [line for message in messages for line in _lines(message)]
        async for part in self.script.play(Request(lines, tools or {}, system)):
            if isinstance(part, Refuse):
                raise openai_error(part)
            if isinstance(part, Use):
                call = {"name": part.name, "id": part.id, "args": json.dumps(part.arguments)}
                chunk = AIMessageChunk("", tool_call_chunks=[{**call, "index": hash(part.id)}])
            else:
                chunk = AIMessageChunk(part)
            yield ChatGenerationChunk(message=chunk)


def _lines(message):
    if message.type == "human":
        for block in message.content_blocks:
            if block["type"] == "image":
                yield "image", base64.b64decode(block["base64"])
            else:
                yield "user", block["text"]
    elif message.type == "tool":
        yield "result", str(message.text)
    elif message.type == "ai":
        if message.text:
            yield "assistant", message.text
        yield from (("call", call["name"]) for call in message.tool_calls)
