"""A script as an agent of the OpenAI Agents SDK."""

import base64
import json

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunContextWrapper,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI
from openai.types import responses as wire

from tests.adapters.script import INSTRUCTIONS, Refuse, Request, Use, openai_error
from turnlane.agents.openai_agents import adapt

set_tracing_disabled(True)


def build(model, tools, approve=(), deps=None, **options):
    async def whoami(context: RunContextWrapper[str]) -> str:
        return context.context

    own = [
        function_tool(tool, needs_approval=tool.__name__ in approve)
        for tool in [*tools, *([whoami] if deps else [])]
    ]
    settings = ModelSettings(include_usage=True)  # the SDK asks for it only of OpenAI's own URL
    agent = Agent(
        "tested", instructions=INSTRUCTIONS, model=model, tools=own, model_settings=settings
    )
    return adapt(agent, context=deps, **options)


def client(wire, url):
    sdk = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    return (OpenAIChatCompletionsModel if wire == "chat" else OpenAIResponsesModel)("m", sdk)


def model(script):
    """The script with no client and no server."""

    async def events(call):
        lines = [line for item in call.input for line in _lines(item)]
        tools = {tool.name: tool.params_json_schema for tool in call.tools}
        text, calls = "", []
        async for part in script.play(Request(lines, tools, call.system_instructions)):
            if isinstance(part, Refuse):
                raise openai_error(part)
            if isinstance(part, Use):
                calls.append(function_call(part.name, json.dumps(part.arguments), call_id=part.id))
            else:
                text += part
                yield wire.ResponseTextDeltaEvent.model_construct(
                    type="response.output_text.delta", delta=part
                )
        said = [assistant_message(text, item_id=f"m{len(script.requests)}")] if text else []
        response = wire.Response.model_construct(id="r", output=[*said, *calls], usage=None)
        yield wire.ResponseCompletedEvent.model_construct(
            type="response.completed", response=response
        )

    return ScriptedModel([ModelStep.stream(events)] * 50)


def _lines(item):
    if item.get("type") == "function_call":
        yield "call", item["name"]
    elif item.get("type") == "function_call_output":
        yield "result", item["output"]
    elif isinstance(item["content"], str):
        yield item["role"], item["content"]
    else:
        for part in item["content"]:
            if part["type"] == "input_image":
                yield "image", base64.b64decode(part["image_url"].partition(",")[2])
            else:
                yield item["role"], part["text"]
