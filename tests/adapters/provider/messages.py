"""Anthropic's Messages."""

import base64
import re
import zlib
from itertools import count, groupby

from tests.adapters.provider.rules import OUTPUT_TOKENS, require, text_of
from tests.adapters.script import Refuse, Request, Think, Use

STOP_REASONS = {"cut": "max_tokens", "refused": "refusal", "filtered": "refusal"}
ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
    529: "overloaded_error",
}
NUMBERS = count(1)


def read(body):
    lines, called, unanswered = [], set(), []
    roles = [message["role"] for message in body["messages"]]
    require(roles[0] == roles[-1] == "user", "The first and last messages must be the user's.")
    for role, run in groupby(body["messages"], lambda message: message["role"]):
        blocks = [block for message in run for block in _blocks(message)]
        results = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
        require(set(results) == set(unanswered), "A call with no result straight after it.")
        unanswered = []
        for block in blocks:
            if block["type"] == "tool_use":
                require(re.fullmatch(r"[\w-]+", block["id"], re.A), "A call's id is malformed.")
                require(block["id"] not in called, "Two calls with one id.")
                require(isinstance(block["input"], dict), "Input that is no object.")
                called.add(block["id"])
                unanswered.append(block["id"])
            elif block["type"] == "tool_result":
                require(block["tool_use_id"] in results, "A result with no call.")
            lines += _lines(role, block)
    tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
    return Request(lines, tools, text_of(body.get("system", "")))


def _blocks(message):
    content = message["content"]
    require(content, "A message with no content.")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _lines(role, block):
    match block["type"]:
        case "text":
            require(block["text"].strip(), "A text block with no text.")
            yield role, block["text"]
        case "image":
            yield "image", base64.b64decode(block["source"]["data"])
        case "thinking":
            signed = block.get("signature") == _signature(block["thinking"])
            require(signed, "A thinking block without its signature.")
        case "tool_use":
            yield "call", block["name"]
        case "tool_result":
            yield "result", text_of(block.get("content", ""))
        case kind:
            require(False, f"A block of the unknown type {kind}.")


def _signature(thinking):
    return f"signed{zlib.crc32(thinking.encode(errors='surrogatepass'))}"


def error(refusal):
    """It has no codes, and a spent quota has a status of its own."""
    status = 402 if refusal.code == "insufficient_quota" else refusal.status
    kind = ERRORS.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": refusal.message}}


def too_long(tokens, most):
    return Refuse(400, f"prompt is too long: {tokens} tokens > {most} maximum")


class Response:
    def __init__(self, body, input_tokens):
        self._input_tokens, self._blocks, self._thought = input_tokens, [], None

    def begin(self):
        message = {"id": f"msg_{next(NUMBERS)}", "type": "message", "role": "assistant"}
        usage = {"input_tokens": self._input_tokens, "output_tokens": 1}
        rest = {"model": "m", "content": [], "stop_reason": None, "usage": usage}
        yield {"type": "message_start", "message": message | rest}

    def add(self, part):
        if isinstance(part, Use):
            yield from self._start("tool_use", id=part.id, name=part.name, input={})
            yield self._delta("input_json_delta", partial_json=part.text)
        elif isinstance(part, Think):
            yield from self._start("thinking", thinking="", signature="")
            yield self._delta("thinking_delta", thinking=part.text)
            self._thought = part.text
        else:
            if self._blocks[-1:] != ["text"]:
                yield from self._start("text", text="")
            yield self._delta("text_delta", text=part)

    def end(self, how):
        yield from self._stop(is_signed=how == "whole")
        reason = STOP_REASONS.get(how, "tool_use" if "tool_use" in self._blocks else "end_turn")
        usage = {"input_tokens": self._input_tokens, "output_tokens": OUTPUT_TOKENS}
        delta = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": usage}
        yield {"type": "message_stop"}

    def fail(self, refusal):
        yield error(refusal)

    def _start(self, kind, **fields):
        yield from self._stop(is_signed=True)
        self._blocks.append(kind)
        yield self._about("start", content_block={"type": kind, **fields})

    def _stop(self, is_signed):
        if self._blocks[-1:] == ["thinking"] and is_signed:
            yield self._delta("signature_delta", signature=_signature(self._thought))
        if self._blocks:
            yield self._about("stop")

    def _delta(self, kind, **fields):
        return self._about("delta", delta={"type": kind, **fields})

    def _about(self, what, **fields):
        return {"type": f"content_block_{what}", "index": len(self._blocks) - 1, **fields}
