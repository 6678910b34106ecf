"""A script as a pydantic-ai agent."""

import json

from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai import messages as wire
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.adapters.script import INSTRUCTIONS, Refuse, Request, Use
from turnlane.agents.pydantic_ai import adapt


def build(model, tools, approve=(), **options):
    async def whoami(ctx: RunContext[str]) -> str:
        return ctx.deps

    own = [Tool(tool, requires_approval=tool.__name__ in approve) for tool in tools]
    own += [Tool(whoami)] if "deps" in options else []
    return adapt(Agent(model, system_prompt=INSTRUCTIONS, tools=own), **options)


def client(wire, url):
    if wire == "messages":
        sdk = AsyncAnthropic(base_url=url, api_key="none", max_retries=0)
        return AnthropicModel("m", provider=AnthropicProvider(anthropic_client=sdk))
    sdk = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    provider = OpenAIProvider(openai_client=sdk)
    if wire == "chat":
        return OpenAIChatModel("m", provider=provider)
    return OpenAIResponsesModel("gpt-6.1-sol", provider=provider)


def model(script):
    """The script with no client and no server."""

    async def stream(messages, info):
        lines = [line for message in messages for part in message.parts for line in _lines(part)]
        system = "".join(text for role, text in lines if role == "system")
        tools = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        request = Request([line for line in lines if line[0] != "system"], tools, system)
        async for part in script.play(request):
            if isinstance(part, Refuse):
                raise ModelHTTPError(part.status, "m", part.message, retry_after=part.retry_after)
            if isinstance(part, Use):
                call = DeltaToolCall(part.name, json.dumps(part.arguments), tool_call_id=part.id)
                part = {hash(part.id): call}
            yield part

    return FunctionModel(stream_function=stream)


def _lines(part):
    match part:
        case wire.SystemPromptPart():
            yield "system", part.content
        case wire.UserPromptPart():
            for one in [part.content] if isinstance(part.content, str) else part.content:
                yield ("user", one) if isinstance(one, str) else ("image", one.data)
        case wire.TextPart():
            yield "assistant", part.content
        case wire.ToolCallPart():
            yield "call", part.tool_name
        case wire.ToolReturnPart():
            yield "result", part.model_response_str(wrap_if_error=False)
