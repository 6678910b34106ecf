"""Runs a pydantic-ai agent as a turnlane agent."""

import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from turnlane import extras
from turnlane.agents.durable import record
from turnlane.agents.durable.attempt import PerTurn, attempt, per_turn
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.past_turn import ContextPart
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.record import MALFORMED, Call, Ending, Response, Result
from turnlane.agents.durable.run import Run
from turnlane.agents.durable.summaries import Summarise, summariser, summary_in
from turnlane.core.errors import Invalid
from turnlane.core.types import Audience, Reply, Tool
from turnlane.runtime.turn import Agent, Turn

with extras.required("pydantic-ai"):
    import pydantic_ai as ai
    from pydantic_ai import messages as wire
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
    from pydantic_ai.direct import model_request, model_request_stream
    from pydantic_ai.models import Model, ModelRequestContext, infer_model
    from pydantic_ai.settings import ModelSettings
    from pydantic_core import PydanticSerializationError, to_json

__all__ = ["adapt", "from_model"]

_BASE_URL = re.compile(r"https?://([^/\s]*@)?([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(/\S*)?", re.I)
_Context = ai.RunContext[Any]
_MESSAGES = wire.ModelMessagesTypeAdapter
#: In these, a field that is `None` is so by default, and need not be stored.
_PLAIN_PARTS = (wire.TextPart, wire.ThinkingPart, wire.ToolCallPart)


def adapt(
    agent: AbstractAgent[Any, Any],
    *,
    deps: PerTurn[Any] = None,
    options: PerTurn[Mapping[str, Any]] | None = None,
    context_tokens: int | None = None,
    rerun: Collection[str] = (),
    approval_audience: Audience = "person",
    approval_timeout: float | None = None,
    summarise: bool | Summarise = False,
) -> Agent:
    """Make an agent function that streams, folds, asks for approvals and survives a crash.

    `deps` are the agent's dependencies, and `options` further keywords for `Agent.iter`, such as
    `model_settings`. Each may be a function of the turn. `context_tokens` is the model's context,
    if pydantic-ai does not know it. Raises `Invalid` for what is not a pydantic-ai agent.

    `rerun` names the tools that are safe to run again. An approval is put to `approval_audience`,
    for `approval_timeout` seconds. With `summarise`, the agent's own model or that function writes
    a summary of what no longer fits.
    """
    if not isinstance(agent, AbstractAgent):
        raise Invalid(f"adapt() takes a pydantic_ai.Agent, not {type(agent).__name__}.")
    common = Options(context_tokens, rerun, approval_audience, approval_timeout, summarise)

    async def adapted(turn: Turn) -> Reply:
        keywords = {"deps": await per_turn(deps, turn), **(await per_turn(options, turn) or {})}
        model = keywords.get("model") or agent.model
        known = model.context_window if isinstance(model, Model) else None
        sized = replace(common, context_tokens=context_tokens or known or None)

        def begin(run: Run, history: list[ContextPart]) -> _Dialogue:
            return _Dialogue(agent, keywords, run, history)

        write = summariser(summarise, partial(_summary, turn, model))
        return await attempt(turn, "pydantic-ai", begin, sized, write)

    return adapted


async def _summary(turn: Turn, model: Any, prompt: str, tokens: int) -> str:
    request = [wire.ModelRequest.user_text_prompt(prompt)]
    settings = ModelSettings(max_tokens=tokens)
    if _streams(model):
        async with model_request_stream(model, request, model_settings=settings) as stream:
            async for _ in stream:
                pass
        response = stream.get()
    else:
        response = await model_request(model, request, model_settings=settings)
    return summary_in(turn, _save(response))


def _streams(model: object) -> bool:
    """A FunctionModel, as in a user's own tests, may have no way to."""
    return getattr(model, "stream_function", True) is not None


def from_model(name: str, base_url: str | None = None, *, summarise: bool = False) -> Agent:
    """A plain chat agent on a pydantic-ai model name, or on an OpenAI-compatible server.

    Nothing is sent yet. Raises `Invalid` for an unknown name, a bad URL or a missing key.
    """
    if not name.strip():
        raise Invalid("The model's name is empty. Give one such as 'openai:gpt-5'.")
    try:
        model = _compatible(name, base_url) if base_url is not None else infer_model(name)
    except Invalid:
        raise
    except Exception as error:  # each provider's SDK has its own classes for a missing key
        cause = " ".join(str(error).split()).partition(" or pass it via")[0].rstrip(".")
        hint = ". Write it as provider:model, or give --base-url" if "Unknown" in cause else ""
        raise Invalid(f"Cannot use the model {name!r}: {cause}{hint}.") from None
    # Its banner is for an agent's author, and would start a daily call to check for updates.
    ai.BANNER_ENABLED = False
    return adapt(ai.Agent(model, name="turnlane"), summarise=summarise)


def _compatible(name: str, base_url: str) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    if not _BASE_URL.fullmatch(base_url):
        raise Invalid("The base URL must be like http://127.0.0.1:8080/v1.")
    key = os.environ.get("OPENAI_API_KEY") or "none"
    # The inbox does the waiting, where it shows and holds no slot.
    client = AsyncOpenAI(base_url=base_url, api_key=key, max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


class _Dialogue:
    def __init__(
        self,
        agent: AbstractAgent[Any, Any],
        options: dict[str, Any],
        run: Run,
        history: list[ContextPart],
    ) -> None:
        self._agent, self._run = agent, run
        self._messages = [message for part in history for message in _to_messages(part)]
        # pydantic-ai adds a system prompt only to a run that has no history.
        added = [_Steps(run), ReinjectSystemPrompt[Any]()]
        self._options = {**options, "capabilities": [*added, *options.get("capabilities", ())]}
        self._streams = _streams(options.get("model") or agent.model)

    async def answer(self, prompt: Prompt) -> list[str] | None:
        async with self._agent.iter(
            _content(prompt), message_history=self._messages, **self._options
        ) as nodes:
            async for node in nodes:
                if ai.Agent.is_model_request_node(node):
                    if self._run.ending != "whole":
                        return self._run.passages(None)
                    self._run.told(_results(node.request))
                    if folded := await self._run.checkpoint():
                        part = wire.UserPromptPart(_content(folded))
                        node.request.parts = [*node.request.parts, part]
                    if self._streams:
                        async with node.stream(nodes.ctx) as events:
                            async for event in events:
                                await self._run.stream(_new_text(event))
        assert nodes.result is not None
        self._messages = nodes.result.all_messages()
        self._run.told(_results(self._messages[-1]))
        output = nodes.result.output
        if isinstance(output, ai.DeferredToolRequests):
            names = ", ".join(call.tool_name for call in output.calls)
            raise Invalid(f"Nothing runs the deferred call of {names}. Give the agent a handler.")
        if output is None:
            return None if self._run.ending in ("whole", "empty") else []
        return self._run.passages(_text(output))


@dataclass
class _Steps(AbstractCapability[Any]):
    """Makes steps of a run's model requests and tool calls, and questions of its approvals."""

    run: Run

    def get_wrapper_toolset(self, toolset: ai.AbstractToolset[Any]) -> ai.AbstractToolset[Any]:
        return _WithSources(toolset, self.run)

    async def wrap_model_request(
        self,
        ctx: _Context,
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[wire.ModelResponse]],
    ) -> wire.ModelResponse:
        return await self.run.respond(lambda: handler(request_context), _save, _load)

    async def before_tool_validate(
        self, ctx: _Context, *, call: wire.ToolCallPart, tool_def: ai.ToolDefinition, args: Any
    ) -> Any:
        if self.run.is_malformed(call.tool_call_id):
            raise ai.ToolFailed(MALFORMED)
        return args

    async def wrap_tool_execute(
        self,
        ctx: _Context,
        *,
        call: wire.ToolCallPart,
        tool_def: ai.ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        async def execute() -> Any:
            try:
                return await handler(args)
            except _TOLD_TO_THE_MODEL as failure:
                return failure

        pauses = (ai.ApprovalRequired, ai.CallDeferred)
        result = await self.run.call(_call(call), execute, _save_result, _load_result, pauses)
        if isinstance(result, _TOLD_TO_THE_MODEL):
            raise result
        return result

    async def handle_deferred_tool_calls(
        self, ctx: _Context, *, requests: ai.DeferredToolRequests
    ) -> ai.DeferredToolResults | None:
        results = ai.DeferredToolResults()
        for call in requests.approvals:
            refusal = await self.run.refusal(_call(call))
            results.approvals[call.tool_call_id] = ai.ToolDenied(refusal) if refusal else True
        return results if results.approvals else None


@dataclass
class _WithSources(ai.WrapperToolset[Any]):
    """The agent's own tools, and after them the sources'."""

    run: Run

    async def get_tools(self, ctx: _Context) -> dict[str, ai.ToolsetTool[Any]]:
        own = await self.wrapped.get_tools(ctx)
        self._offered = ai.FunctionToolset[Any]([_tool(tool) for tool in self.run.tools(own)])
        return {**own, **await self._offered.get_tools(ctx)}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: _Context, tool: ai.ToolsetTool[Any]
    ) -> Any:
        toolset = self._offered if name in self._offered.tools else self.wrapped
        return await toolset.call_tool(name, tool_args, ctx, tool)


_TOLD_TO_THE_MODEL = (
    ai.ModelRetry,
    ai.ToolFailed,
    ai.exceptions.ToolRetryError,
    ai.exceptions.ToolFailedError,
)


def _tool(offered: Tool) -> ai.Tool[Any]:
    async def call(**arguments: Any) -> str:
        return await offered.call(arguments)

    return ai.Tool.from_schema(call, offered.name, offered.description, offered.input_schema)


def _content(prompt: Prompt) -> str | Sequence[wire.UserContent]:
    images = [wire.BinaryImage(image.data, media_type=image.media_type) for image in prompt.images]
    return [prompt.text, *images] if images else prompt.text


def _to_messages(part: ContextPart) -> Iterator[wire.ModelMessage]:
    if isinstance(part, Prompt):
        yield wire.ModelRequest([wire.UserPromptPart(_content(part))])
        return
    yield _load(part)
    if part.calls:
        yield wire.ModelRequest([wire.ToolReturnPart(c.name, c.result, c.id) for c in part.calls])


def _call(part: wire.ToolCallPart) -> Call:
    arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
    return Call(part.tool_call_id, part.tool_name, arguments)


def _save(response: wire.ModelResponse) -> Response:
    calls = [_call(part) for part in response.tool_calls]
    if calls:  # Claude may write a blank line before a call, and refuses to be sent it
        response.parts = [part for part in response.parts if not _is_blank(part)]
    tokens = response.usage.input_tokens, response.usage.output_tokens
    saved = Response(response.text or "", calls, None, _ending(response), tokens)
    with suppress(PydanticSerializationError):  # for half a surrogate pair
        is_plain = all(isinstance(part, _PLAIN_PARTS) for part in response.parts)
        saved.native = _MESSAGES.dump_json([response], exclude_none=is_plain).decode()
    return saved


def _is_blank(part: object) -> bool:
    """One with an id stays, since the reasoning before it may name it."""
    return isinstance(part, wire.TextPart) and not (part.id or part.content.strip())


def _ending(response: wire.ModelResponse) -> Ending:
    if response.state == "incomplete":
        return "broken"
    if response.finish_reason in ("length", "content_filter"):
        return "cut" if response.finish_reason == "length" else "refused"
    is_marked = "finish_reason" in (response.provider_details or {}) or response.usage.output_tokens
    if response.provider_url and not is_marked:
        return "unmarked"
    has_more = any(not isinstance(p, wire.TextPart | wire.ThinkingPart) for p in response.parts)
    return "whole" if has_more or (response.text or "").strip() else "empty"


def _load(response: Response) -> wire.ModelResponse:
    if response.native is not None:
        (message,) = _MESSAGES.validate_json(record.as_json(response.native))
        assert isinstance(message, wire.ModelResponse)
        return message
    calls = [wire.ToolCallPart(call.name, call.arguments, call.id) for call in response.calls]
    return wire.ModelResponse(
        [wire.TextPart(response.text), *calls] if response.text.strip() else calls
    )


def _save_result(value: Any) -> Result:
    if isinstance(value, _TOLD_TO_THE_MODEL):
        return Result(str(value), failed=True)
    if type(value) is str:
        return Result(value, native=value)
    whole = value if isinstance(value, wire.ToolReturn) else wire.ToolReturn(value)
    part = wire.ToolReturnPart("", whole.return_value)
    parts: list[wire.ModelRequestPart] = [part]
    if whole.content:
        parts.append(wire.UserPromptPart(whole.content))
    native = msgspec.json.decode(_MESSAGES.dump_json([wire.ModelRequest(parts)]))
    return Result(part.model_response_str(), native=native)


def _load_result(result: Result) -> Any:
    if result.native is None:
        return ai.ToolFailed(result.text) if result.failed else result.text
    if isinstance(result.native, str):
        return result.native
    (message,) = _MESSAGES.validate_json(msgspec.json.encode(result.native))
    value, *content = (getattr(part, "content", None) for part in message.parts)
    return wire.ToolReturn(value, content=content[0]) if content else value


def _results(message: wire.ModelMessage) -> dict[str, str]:
    returns = (part for part in message.parts if isinstance(part, wire.ToolReturnPart))
    return {part.tool_call_id: part.model_response_str() for part in returns}


def _new_text(event: object) -> str:
    match event:
        case wire.PartStartEvent(part=wire.TextPart(content=text)):
            return text
        case wire.PartDeltaEvent(delta=wire.TextPartDelta(content_delta=text)):
            return text
    return ""


def _text(output: object) -> str:
    return output if isinstance(output, str) else to_json(output, fallback=str).decode()
