"""Reads a model's stream to its end, and translates its response to and from a record."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import agents as sdk
from agents.items import TResponseStreamEvent
from openai.types import responses as wire

from turnlane.agents.durable.record import Call, Ending, Response

Show = Callable[[str], Awaitable[None]]

#: By a `finish_reason` of Chat Completions, or the reason that a response is incomplete.
_ENDINGS: dict[str | None, Ending] = {
    "length": "cut",
    "max_output_tokens": "cut",
    "content_filter": "refused",
    "unmarked": "unmarked",
}


class _StreamError(sdk.ModelBehaviorError):
    def __init__(self, error: Any) -> None:
        self.body = {name: getattr(error, name, None) for name in ("code", "message")}
        super().__init__(f"The model's stream ended with an error: {self.body}")


class _Chunks:
    """A stream of Chat Completions, whose `finish_reason` the SDK does not pass on."""

    def __init__(self, stream: Any, reasons: list[str]) -> None:
        self._stream, self._reasons = stream, reasons
        reasons.append("unmarked")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._stream:
            self._reasons += [one.finish_reason for one in chunk.choices or () if one.finish_reason]
            yield chunk


async def request(model: sdk.Model, show: Show, *args: Any, **keywords: Any) -> wire.Response:
    """The model's response. If it stopped short, its `incomplete_details` say why."""
    reasons: list[str] = []
    try:
        response = await _collect(_watched(model, reasons).stream_response(*args, **keywords), show)
    except sdk.ModelBehaviorError:
        if reasons[-1:] not in (["length"], ["unmarked"]):
            raise
        if reasons[-1] == "unmarked":
            raise ConnectionError("The model's stream ended before its response did.") from None
        response = load(Response(""))
    if reasons and reasons[-1] in _ENDINGS and not (reasons[-1] == "unmarked" and response.usage):
        response.incomplete_details = wire.response.IncompleteDetails.model_construct(
            reason=reasons[-1]
        )
    return response


async def ask(model: sdk.Model, prompt: str, tokens: int) -> wire.Response:
    """One request with no instructions and no tools, which is shown to nobody."""

    async def unshown(text: str) -> None:
        pass

    arguments = None, prompt, sdk.ModelSettings(max_tokens=tokens), [], None, []  # type: ignore[var-annotated]
    unused = dict.fromkeys(["previous_response_id", "conversation_id", "prompt"])
    return await request(model, unshown, *arguments, sdk.ModelTracing.DISABLED, **unused)


def _watched(model: sdk.Model, reasons: list[str]) -> sdk.Model:
    if not isinstance(model, sdk.OpenAIChatCompletionsModel):
        return model

    async def fetch(*args: Any, **keywords: Any) -> Any:
        response, stream = await model._fetch_response(*args, **keywords)
        return response, _Chunks(stream, reasons)

    twin = copy.copy(model)
    twin._fetch_response = fetch  # type: ignore[method-assign]
    return twin


async def _collect(events: AsyncIterator[TResponseStreamEvent], show: Show) -> wire.Response:
    output: list[wire.ResponseOutputItem] = []
    response = None
    try:
        async for event in events:
            if event.type == "response.output_text.delta":
                await show(event.delta)
            elif event.type == "response.output_item.done":
                output.append(event.item)
            elif event.type == "response.completed" or event.type == "response.incomplete":
                response = event.response
            elif event.type == "response.failed":
                raise _StreamError(event.response.error)
            elif event.type == "error":
                raise _StreamError(event)
    except sdk.ModelBehaviorError:
        if response is None:  # otherwise it says only that the response is incomplete
            raise
    if response is None:
        raise ConnectionError("The model's stream ended before its response did.")
    response.output = response.output or output
    return response


def save(response: wire.Response) -> Response:
    called = [item for item in response.output if item.type == "function_call"]
    for item in called:  # some servers write nothing for no arguments, and refuse to be sent that
        item.arguments = item.arguments.strip() or "{}"
    calls = [Call(item.call_id, item.name, item.arguments) for item in called]
    output = [item.model_dump(mode="json", exclude_unset=True) for item in response.output]
    tokens = (usage.input_tokens, usage.output_tokens) if (usage := response.usage) else None
    return Response(response.output_text, calls, output, _ending(response), tokens)


def _ending(response: wire.Response) -> Ending:
    parts = [part for item in response.output if item.type == "message" for part in item.content]
    if any(part.type == "refusal" for part in parts):
        return "refused"
    if details := response.incomplete_details:
        return _ENDINGS.get(details.reason, "cut")
    has_more = any(item.type not in ("message", "reasoning") for item in response.output)
    return "whole" if has_more or response.output_text.strip() else "empty"


def load(response: Response) -> wire.Response:
    output = response.native
    if output is None:
        text = {"type": "output_text", "text": response.text, "annotations": []}
        message = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
        output = [message] if response.text.strip() else []
        output += [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in response.calls
        ]
    return wire.Response.model_construct(id=None, output=output, usage=None)
