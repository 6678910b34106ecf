"""Runs copies of the user's agents for one attempt, one model request at a time."""

import base64
import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import agents as sdk
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.items import TResponseStreamEvent
from agents.tool_context import ToolContext
from openai.types import responses as wire
from pydantic_core import to_json, to_jsonable_python

from turnlane.agents.durable.attempt import PerTurn, attempt, per_turn
from turnlane.agents.durable.options import Options
from turnlane.agents.durable.past_turn import ContextPart
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.record import MALFORMED, Call, Response, Result, parse
from turnlane.agents.durable.run import Run
from turnlane.agents.durable.summaries import Summarise, summariser, summary_in
from turnlane.agents.openai_agents import responses
from turnlane.core.errors import Invalid, NotDone, RetryLater
from turnlane.core.types import Audience, Reply, Tool
from turnlane.runtime.turn import Agent, Turn

# The SDK runs these on this machine by paths of their own, where they cannot be made steps.
_NOT_STEPS = (
    sdk.ApplyPatchTool,
    sdk.ComputerTool,
    sdk.CustomTool,
    sdk.LocalShellTool,
    sdk.ShellTool,
)
_OWNS_HISTORY = {"session", "conversation_id", "previous_response_id", "auto_previous_response_id"}


def adapt(
    agent: sdk.Agent[Any],
    *,
    context: PerTurn[Any] = None,
    options: PerTurn[Mapping[str, Any]] | None = None,
    context_tokens: int | None = None,
    rerun: Collection[str] = (),
    approval_audience: Audience = "person",
    approval_timeout: float | None = None,
    summarise: bool | Summarise = False,
) -> Agent:
    """Make an agent function that streams, folds, asks for approvals and survives a crash.

    `context` is the run's context, and `options` further keywords for `Runner.run_streamed`, such
    as `run_config`. Each may be a function of the turn. `context_tokens` is the model's context.
    Raises `Invalid` for what is not an agent, or has a tool that a replay would run twice.

    `rerun` names the tools that are safe to run again. An approval is put to `approval_audience`,
    for `approval_timeout` seconds. With `summarise`, the agent's own model or that function writes
    a summary of what no longer fits.
    """
    if not isinstance(agent, sdk.Agent):
        raise Invalid(f"adapt() takes an agents.Agent, not {type(agent).__name__}.")
    _check_tools(agent.tools)
    common = Options(context_tokens, rerun, approval_audience, approval_timeout, summarise)

    async def adapted(turn: Turn) -> Reply:
        keywords = dict(await per_turn(options, turn) or {}, context=await per_turn(context, turn))
        if rivals := sorted(_OWNS_HISTORY & keywords.keys()):
            raise Invalid(f"The transcript owns the history. Take `{rivals[0]}` out of `options`.")

        config = keywords.pop("run_config", None) or {}
        config = config if isinstance(config, sdk.RunConfig) else sdk.RunConfig(**config)

        def begin(run: Run, history: list[ContextPart]) -> _Dialogue:
            return _Dialogue(agent, config, dict(keywords), run, history)

        async def summary(prompt: str, tokens: int) -> str:
            response = await responses.ask(_model_of(agent, config), prompt, tokens)
            return summary_in(turn, responses.save(response))

        return await attempt(turn, "openai-agents", begin, common, summariser(summarise, summary))

    return adapted


class _Dialogue:
    """Drives copies of the user's agents, whose models and tools go through the run."""

    def __init__(
        self,
        agent: sdk.Agent[Any],
        config: sdk.RunConfig,
        options: dict[str, Any],
        run: Run,
        history: list[ContextPart],
    ) -> None:
        self._formatter = config.tool_error_formatter
        self._config = replace(config, tool_error_formatter=self._format_error)
        self._context = options.pop("context")
        # Each copy holds the overriding model itself, inside its steps.
        self._options = {**options, "run_config": replace(self._config, model=None)}
        self._run = run
        self._items = [item for part in history for item in _to_items(part)]
        self._copies: dict[int, sdk.Agent[Any]] = {}
        self._not_done: dict[str, BaseException] = {}
        self._agent = self._copy(agent)

    async def answer(self, prompt: Prompt) -> list[str]:
        items = [*self._items, *_to_items(prompt)]
        result = await self._advance(items, context=self._context)
        while result.interruptions or (self._paused and result.final_output is None):
            if self._run.ending != "whole":
                return self._run.passages(None)
            state = result.to_state()
            await self._decide(result.interruptions, state.approve, state.reject)
            if not result.interruptions and (folded := await self._run.checkpoint()):
                state.add_input(list(_to_items(folded)))
            result = await self._advance(state, tools_only=bool(result.interruptions))
        self._agent, self._items = result.last_agent, result.to_input_list(mode="normalized")
        output = result.final_output
        text = output if isinstance(output, str) else to_json(output, fallback=str).decode()
        return self._run.passages(text)

    async def _advance(
        self, input: Any, tools_only: bool = False, **keywords: Any
    ) -> sdk.RunResultStreaming:
        """Run one model request and its tools. Input added between two is guarded and kept."""
        self._result = sdk.Runner.run_streamed(self._agent, input, **self._options, **keywords)
        self._paused = False
        if tools_only:
            self._pause()
        try:
            async for _ in self._result.stream_events():
                pass
        except BaseException:
            self._result.cancel()
            raise
        self._run.told(_results(self._result.to_input_list()))
        return self._result

    def _pause(self) -> None:
        self._paused = True
        self._result.cancel(mode="after_turn")

    def _copy(self, agent: sdk.Agent[Any]) -> sdk.Agent[Any]:
        if id(agent) in self._copies:
            return self._copies[id(agent)]
        twin = self._copies[id(agent)] = copy.copy(agent)
        twin.model = _Steps(_model_of(agent, self._config), self._run, self._pause)
        twin.handoffs = [self._handoff(target) for target in agent.handoffs]

        async def get_all_tools(run_context: sdk.RunContextWrapper[Any]) -> list[sdk.Tool]:
            own = await agent.get_all_tools(run_context)
            _check_tools(own)
            tools = [*own, *map(_tool, self._run.tools({tool.name for tool in own}))]
            return [self._step(t) if isinstance(t, sdk.FunctionTool) else t for t in tools]

        # Unlike `tools`, this also sees the tools of the agent's MCP servers.
        twin.get_all_tools = get_all_tools  # type: ignore[method-assign]
        return twin

    def _handoff(self, target: sdk.Agent[Any] | sdk.Handoff[Any, Any]) -> sdk.Handoff[Any, Any]:
        handoff = sdk.handoff(target) if isinstance(target, sdk.Agent) else target

        async def invoke(context: sdk.RunContextWrapper[Any], arguments: str) -> sdk.Agent[Any]:
            return self._copy(await handoff.on_invoke_handoff(context, arguments))

        return replace(handoff, on_invoke_handoff=invoke)

    def _step(self, tool: sdk.FunctionTool) -> sdk.FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            execute = partial(self._execute, tool, context, arguments)
            call = Call(context.tool_call_id, tool.name, arguments)
            return await self._run.call(call, execute, _save_result, _load_result)

        twin = copy.copy(tool)
        twin.on_invoke_tool = invoke
        return twin

    async def _execute(
        self, tool: sdk.FunctionTool, context: ToolContext[Any], arguments: str
    ) -> Any:
        """An agent inside the tool may have acted already, so it asks from within the step."""
        context.run_config = self._config
        output = await tool.on_invoke_tool(context, arguments)
        while waiting := _inner_approvals(context):
            await self._decide(waiting, context.approve_tool, context.reject_tool)
            output = await tool.on_invoke_tool(context, arguments)
        if error := self._not_done.pop(context.tool_call_id, None):
            raise error
        return output

    async def _decide(
        self,
        approvals: list[sdk.ToolApprovalItem],
        approve: Callable[..., None],
        reject: Callable[..., None],
    ) -> None:
        for approval in approvals:
            call = Call(approval.call_id or "", approval.name or "", approval.arguments or "{}")
            if refusal := await self._run.refusal(call):
                reject(approval, rejection_message=refusal)
            else:
                approve(approval)

    def _format_error(self, failure: sdk.ToolErrorFormatterArgs[Any]) -> Any:
        """The SDK turns a tool's exception into text. These two must reach the step instead."""
        if isinstance(failure.error, NotDone | RetryLater):
            self._not_done[failure.call_id] = failure.error
        return self._formatter(failure) if self._formatter else None


class _Steps(sdk.Model):
    """A model whose every response is a step, and which pauses the run if more is to come."""

    def __init__(self, model: sdk.Model, run: Run, pause: Callable[[], None]) -> None:
        self._model, self._run, self._pause = model, run, pause

    def __getattribute__(self, name: str) -> Any:
        """All else is the user's model's: its default settings, retry advice and clean-up."""
        if name in ("_model", "_run", "_pause", "stream_response", "__class__"):
            return object.__getattribute__(self, name)
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **keywords: Any) -> sdk.ModelResponse:
        raise NotImplementedError("The adapter always streams.")

    async def stream_response(
        self, *args: Any, **keywords: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        request = partial(responses.request, self._model, self._run.stream, *args, **keywords)
        response = await self._run.respond(request, responses.save, responses.load)
        if not response.output_text or any(i.type == "function_call" for i in response.output):
            self._pause()
        yield wire.ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=0
        )


def _model_of(agent: sdk.Agent[Any], config: sdk.RunConfig) -> sdk.Model:
    model = config.model or agent.model
    return model if isinstance(model, sdk.Model) else config.model_provider.get_model(model)


def _inner_approvals(context: ToolContext[Any]) -> list[sdk.ToolApprovalItem]:
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return list(inner.interruptions) if inner else []


def _check_tools(tools: Iterable[sdk.Tool]) -> None:
    for tool in tools:
        if isinstance(tool, _NOT_STEPS):
            raise Invalid(
                f"A {type(tool).__name__} would run again after a crash. Make it a function tool."
            )


def _tool(offered: Tool) -> sdk.FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        parsed = parse(arguments)
        return MALFORMED if parsed is None else await offered.call(parsed)

    return sdk.FunctionTool(
        offered.name, offered.description, offered.input_schema, invoke, strict_json_schema=False
    )


def _to_items(part: ContextPart) -> Iterator[Any]:
    if isinstance(part, Response):
        yield from sdk.ModelResponse(
            responses.load(part).output, sdk.Usage(), None
        ).to_input_items()
        for call in part.calls:
            yield {"type": "function_call_output", "call_id": call.id, "output": call.result}
        return
    content: list[dict[str, str]] = [{"type": "input_text", "text": part.text}]
    for image in part.images:
        url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
        content.append({"type": "input_image", "image_url": url, "detail": "auto"})
    yield {"role": "user", "content": content if part.images else part.text}


def _save_result(output: Any) -> Result:
    call = wire.ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
    told = sdk.ItemHelpers.tool_call_output_item(call, output)["output"]
    if isinstance(told, str):
        return Result(told, native=told)
    return Result(_text(told), native=to_jsonable_python(output))


def _load_result(result: Result) -> Any:
    return result.text if result.native is None else result.native


def _results(items: Iterable[Any]) -> dict[str, str]:
    outputs = (item for item in items if item.get("type") == "function_call_output")
    return {item["call_id"]: _text(item["output"]) for item in outputs}


def _text(output: Any) -> str:
    if isinstance(output, str):
        return output
    return "\n".join(part.get("text", f"[{part['type']}]") for part in output)
