"""Translates between stored records and LangChain's messages and node outputs."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
    message_to_dict,
    messages_from_dict,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from turnlane.agents.durable.past_turn import ContextPart
from turnlane.agents.durable.prompt import Prompt
from turnlane.agents.durable.record import Call, Ending, Response, Result, as_json, mended, parse

_SERIALIZER = JsonPlusSerializer()
#: Each provider's package has its own place for why a response ended, and its own words.
_REASONS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("length", "max_tokens", "context_exceeded"), "cut"),
    **dict.fromkeys(("refusal", "content_filter", "safety"), "refused"),
}


def to_human(prompt: Prompt) -> HumanMessage:
    """Its id is the same in every attempt, since a stored update may name it."""
    images = [
        {"type": "image", "mime_type": i.media_type, "base64": base64.b64encode(i.data).decode()}
        for i in prompt.images
    ]
    text = {"type": "text", "text": prompt.text}
    return HumanMessage([text, *images] if images else prompt.text, id=f"turnlane:{prompt.id}")


def to_messages(part: ContextPart) -> Iterator[BaseMessage]:
    if isinstance(part, Prompt):
        yield to_human(part)
        return
    # A provider's ids need not be unique, and LangGraph merges messages that share one.
    message = _to_ai(part)
    message.id = None
    yield message
    for call in part.calls:
        yield ToolMessage(call.result or "", tool_call_id=call.id, name=call.name)


def to_call(call: ToolCall) -> Call:
    return Call(call["id"] or "", call["name"], json.dumps(call["args"], ensure_ascii=False))


def save_response(output: Any, streamed: Mapping[str, list[str]]) -> Response:
    """Record a model node's output. History keeps its last message from the model.

    `streamed` has the pieces of each call's arguments, by the call's id.
    """
    said = [message for message in written(output) if isinstance(message, AIMessage)]
    if not said:
        return Response("", replay=_freeze(output))
    message = said[-1]
    for block in message.content:  # some servers write nothing for none, and refuse to be sent that
        if isinstance(block, dict) and block.get("type") == "function_call":
            block["arguments"] = block.get("arguments", "").strip() or "{}"
    native = json.dumps(
        to_jsonable_python(message_to_dict(message), fallback=str, bytes_mode="base64"),
        ensure_ascii=False,
        separators=(",", ":"),
    )
    calls = [to_call(call) for call in message.tool_calls]
    for call in calls:
        if parse(as_written := mended("".join(streamed.get(call.id, ())))) is None:
            call.arguments = as_written
    calls += [Call(c["id"] or "", c["name"] or "", "?") for c in message.invalid_tool_calls]
    counts = [one.usage_metadata for one in said if one.usage_metadata]
    tokens = sum(c["input_tokens"] for c in counts), sum(c["output_tokens"] for c in counts)
    ending = _ending(message, bool(calls))
    return Response(
        str(message.text), calls, native, ending, tokens if counts else None, _freeze(output)
    )


def _ending(message: AIMessage, has_calls: bool) -> Ending:
    told = message.response_metadata
    reason = next((str(told[name]).lower() for name in _REASONS if told.get(name)), None)
    if reason in _ENDINGS:
        return _ENDINGS[reason]
    if not (reason or message.usage_metadata) and told.get("model_provider") in (
        "openai",
        "anthropic",
    ):
        is_chat = told["model_provider"] == "openai" and "id" not in told
        return "unmarked" if is_chat else "broken"
    return "whole" if has_calls or message.text.strip() else "empty"


def load_response(response: Response) -> Any:
    return {"messages": [_to_ai(response)]} if response.replay is None else _thaw(response.replay)


def save_result(output: Any) -> Result:
    told = [message for message in written(output) if isinstance(message, ToolMessage)]
    text, failed = (str(told[-1].text), told[-1].status == "error") if told else ("", False)
    return Result(text, failed, _freeze(output))


def load_result(call: Call, result: Result) -> Any:
    if result.native is not None:
        return _thaw(result.native)
    told = ToolMessage(result.text, tool_call_id=call.id, name=call.name)
    told.status = "error" if result.failed else "success"
    return {"messages": [told]}


def results(messages: Iterable[Any]) -> dict[str, str]:
    return {m.tool_call_id: str(m.text) for m in messages if isinstance(m, ToolMessage)}


def to_commands(output: Any) -> list[Command[Any]]:
    """A node's output in the one form that can be joined with another's."""
    outputs = output if isinstance(output, list | tuple) else [output]
    return [one if isinstance(one, Command) else Command(update=one) for one in outputs if one]


def written(output: Any) -> Iterator[BaseMessage]:
    """The messages that a node's output adds to the state."""
    for command in to_commands(output):
        messages = read(command.update)
        yield from convert_to_messages(messages if isinstance(messages, list) else [messages])


def read(state: Any) -> Any:
    """The `messages` of a state or an update, which is a dict or an object."""
    return state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", [])


def _to_ai(response: Response) -> BaseMessage:
    if response.native is not None:
        return messages_from_dict([json.loads(as_json(response.native))])[0]
    calls = [ToolCall(id=call.id, name=call.name, args=call.parsed()) for call in response.calls]
    return AIMessage(response.text if response.text.strip() else "", tool_calls=calls)


def _freeze(output: Any) -> list[str]:
    """An output may hold anything that a checkpoint may, so it is stored the same way."""
    kind, data = _SERIALIZER.dumps_typed(output)
    return [kind, base64.b64encode(data).decode()]


def _thaw(frozen: list[str]) -> Any:
    return _SERIALIZER.loads_typed((frozen[0], base64.b64decode(frozen[1])))
