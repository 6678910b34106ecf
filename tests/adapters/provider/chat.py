"""OpenAI's Chat Completions, with the `reasoning_content` of the servers that copy it."""

from tests.adapters.provider.rules import (
    OUTPUT_TOKENS,
    image_at,
    require,
    require_object,
    text_of,
)
from tests.adapters.script import Refuse, Request, Think, Use

FINISH_REASONS = {"cut": "length", "filtered": "content_filter"}
CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def read(body):
    lines, instructions, unanswered = [], "", []
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "A result with no call.")
            unanswered.remove(message["tool_call_id"])
            lines.append(("result", text_of(content)))
            continue
        require(not unanswered, "A call with no result.")
        if role in ("system", "developer"):
            instructions += text_of(content)
        elif role == "user":
            require(content != [], "An empty list of content.")
            lines += [(role, content)] if isinstance(content, str) else map(_part, content)
        else:
            calls = message.get("tool_calls")
            require(calls != [], "An empty list of calls.")
            require(content is not None or calls, "An assistant's message with nothing in it.")
            lines += [(role, text_of(content))] if content else []
            for call in calls or ():
                require_object(call["function"]["arguments"])
                unanswered.append(call["id"])
                lines.append(("call", call["function"]["name"]))
    require(not unanswered, "A call with no result.")
    functions = [tool["function"] for tool in body.get("tools", ())]
    return Request(lines, {one["name"]: one["parameters"] for one in functions}, instructions)


def _part(part):
    return ("user", part["text"]) if part["type"] == "text" else image_at(part["image_url"]["url"])


def error(refusal):
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    kind = "tokens" if refusal.status == 429 else kind
    code = refusal.code or CODES.get(refusal.status)
    return {"error": {"message": refusal.message, "type": kind, "param": None, "code": code}}


def too_long(tokens, most):
    said = f"This model's maximum context length is {most} tokens. Yours came to {tokens}."
    return Refuse(400, said, code="context_length_exceeded")


class Response:
    def __init__(self, body, input_tokens):
        self._counts = body.get("stream_options", {}).get("include_usage")
        self._input_tokens, self._calls = input_tokens, 0

    def begin(self):
        yield _chunk({"role": "assistant", "content": ""})

    def add(self, part):
        if isinstance(part, Use):
            function = {"name": part.name, "arguments": ""}
            call = {"index": self._calls, "id": part.id, "type": "function", "function": function}
            yield _chunk({"tool_calls": [call]})
            more = {"index": self._calls, "function": {"arguments": part.text}}
            yield _chunk({"tool_calls": [more]})
            self._calls += 1
        else:
            yield _chunk(
                {"reasoning_content": part.text} if isinstance(part, Think) else {"content": part}
            )

    def end(self, how):
        if how == "refused":
            yield _chunk({"refusal": "I cannot help with that."})
        yield _chunk({}, FINISH_REASONS.get(how, "tool_calls" if self._calls else "stop"))
        if self._counts:
            usage = {"prompt_tokens": self._input_tokens, "completion_tokens": OUTPUT_TOKENS}
            usage["total_tokens"] = sum(usage.values())
            yield _chunk({}) | {"choices": [], "usage": usage}
        yield "[DONE]"

    def fail(self, refusal):
        yield error(refusal)


def _chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
    }
