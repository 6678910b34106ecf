"""OpenAI's Responses. An item's id says which reasoning it followed, so nothing need be kept."""

from itertools import count, pairwise

from tests.adapters.provider import chat
from tests.adapters.provider.rules import (
    OUTPUT_TOKENS,
    image_at,
    require,
    require_object,
    text_of,
)
from tests.adapters.script import Refuse, Request, Think, Use

PREFIXES = {"message": "msg_", "function_call": "fc_", "reasoning": "rs_"}
INCOMPLETE = {"cut": "max_output_tokens", "filtered": "content_filter"}
NUMBERS = count(1)

error = chat.error


def read(body):
    items = body["input"]
    _check_ids(items)
    lines, instructions, unanswered = [], body.get("instructions") or "", []
    for item in items:
        match item.get("type", "message"), item.get("role"):
            case "function_call", _:
                require_object(item["arguments"])
                unanswered.append(item["call_id"])
                lines.append(("call", item["name"]))
            case "function_call_output", _:
                require(item["call_id"] in unanswered, "An output with no call.")
                unanswered.remove(item["call_id"])
                lines.append(("result", text_of(item["output"])))
            case "message", "system" | "developer":
                instructions += text_of(item["content"])
            case "message", role:
                content = item["content"]
                parts = [content] if isinstance(content, str) else content
                lines += [_part(role, part) for part in parts]
    require(not unanswered, "A call with no output.")
    tools = {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}
    return Request(lines, tools, instructions)


def _check_ids(items):
    ids = [item.get("id") or "" for item in items]
    require(len(set(filter(None, ids))) == len(list(filter(None, ids))), "An item twice.")
    for item, id in zip(items, ids, strict=True):
        prefix = PREFIXES.get(item.get("type"), "")
        require(not id or id.startswith(prefix), f"An id that does not begin with {prefix}.")
        require(id or prefix != "rs_", "Reasoning with no id.")
    for before, id in pairwise(["", *ids, ""]):
        reasoning = id.partition("_after_")[2]
        require(not reasoning or reasoning == before, "An item without its reasoning.")
        require(reasoning or not before.startswith("rs_"), "Reasoning without its following item.")


def _part(role, part):
    if isinstance(part, str):
        return role, part
    allowed = ("input_text", "input_image") if role == "user" else ("output_text", "refusal")
    require(part["type"] in allowed, f"A part of the type {part['type']} from the {role}.")
    if part["type"] == "input_image":
        return image_at(part["image_url"])
    return role, part.get("text", part.get("refusal"))


def too_long(tokens, most):
    said = "Your input exceeds the context window of this model."
    return Refuse(400, said, code="context_length_exceeded")


class Response:
    def __init__(self, body, input_tokens):
        self._input_tokens, self._id = input_tokens, f"resp_{next(NUMBERS)}"
        self._output, self._open, self._numbers = [], None, count()

    def begin(self):
        yield self._event("created", response=self._whole("in_progress", output=[]))

    def add(self, part):
        if isinstance(part, Use):
            yield from self._start("function_call", call_id=part.id, name=part.name, arguments="")
            self._open["arguments"] = part.text
            yield self._about("function_call_arguments.delta", delta=part.text)
        elif isinstance(part, Think):
            yield from self._start("reasoning", summary=[])
            summary = {"type": "summary_text", "text": ""}
            yield self._about("reasoning_summary_part.added", summary_index=0, part=summary)
            yield self._about("reasoning_summary_text.delta", summary_index=0, delta=part.text)
            self._open |= {"summary": [summary | {"text": part.text}], "encrypted_content": "x"}
        else:
            yield from self._say(
                {"type": "output_text", "text": "", "annotations": []}, "text", part
            )

    def end(self, how):
        if how == "refused":
            yield from self._finish()
            yield from self._say({"type": "refusal", "refusal": ""}, "refusal", "I cannot help.")
        status = "incomplete" if how in INCOMPLETE else "completed"
        yield from self._finish(status)
        usage = {
            "input_tokens": self._input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self._input_tokens + OUTPUT_TOKENS,
        }
        details = {"reason": INCOMPLETE[how]} if how in INCOMPLETE else None
        whole = self._whole(status, usage=usage, incomplete_details=details)
        yield self._event(status, response=whole)

    def fail(self, refusal):
        """The documentation has two events for this, and the service also nests the first."""
        nested = error(refusal)["error"]
        told = {"code": nested["code"] or nested["type"], "message": refusal.message}
        if refusal.inside == "flat":
            yield self._event("", type="error", param=None, **told)
        elif refusal.inside != "failed":
            yield self._event("", type="error", error=nested)
        yield self._event("failed", response=self._whole("failed", error=told))

    def _say(self, empty, field, text):
        if not self._open or self._open["type"] != "message":
            yield from self._start("message", role="assistant", content=[])
            yield self._about("content_part.added", content_index=0, part=empty)
            self._open["content"] = [dict(empty)]
        self._open["content"][0][field] += text
        yield self._about(f"{empty['type']}.delta", content_index=0, delta=text, logprobs=[])

    def _start(self, kind, **fields):
        yield from self._finish()
        id = f"{PREFIXES[kind]}{next(NUMBERS)}"
        if self._output and self._output[-1]["type"] == "reasoning":
            id += f"_after_{self._output[-1]['id']}"
        self._open = {"type": kind, "id": id, **fields}
        self._open |= {} if kind == "reasoning" else {"status": "in_progress"}
        self._output.append(self._open)
        yield self._about("output_item.added", item=dict(self._open))

    def _finish(self, status="completed"):
        if not (item := self._open):
            return
        if item["type"] == "function_call":
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield self._about("function_call_arguments.done", **done)
        for part in item.get("content", ()):
            yield self._about(f"{part['type']}.done", **part | {"type": None}, content_index=0)
            yield self._about("content_part.done", content_index=0, part=part)
        item |= {"status": status} if "status" in item else {}
        yield self._about("output_item.done", item=item)
        self._open = None

    def _about(self, kind, /, **fields):
        return self._event(
            kind, item_id=self._open["id"], output_index=len(self._output) - 1, **fields
        )

    def _event(self, kind, /, type=None, **fields):
        return {
            "type": type or f"response.{kind}",
            "sequence_number": next(self._numbers),
            **fields,
        }

    def _whole(self, status, **fields):
        return {
            "id": self._id,
            "object": "response",
            "created_at": 1,
            "model": "m",
            "status": status,
            "output": self._output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **fields,
        }
