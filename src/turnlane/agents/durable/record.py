"""What an adapter stores: each response and tool result as a step, and the turn in `data`.

Every record has a form that any framework can read, beside its own framework's `native` one.
"""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from turnlane.core import limits

#: Raise it when a stored shape changes in a way that older code would misread.
VERSION = 1

RESULT_CHARS = 64_000

UNCERTAIN = (
    "This call was cut off before its result was recorded. It may or may not have had its "
    "effect. Do not assume either: check, or ask the person, before you call it again."
)
NOT_RUN = "This call was not run."
MALFORMED = "This call was not run: its arguments were not a JSON object. Write them again."
CLIPPED = "This call ran. Its result was too large to keep."

T = TypeVar("T")

#: `unmarked` is a stream that ended with no word on why. Neither it nor `broken` is ever stored.
Ending = Literal["whole", "cut", "refused", "empty", "broken", "unmarked"]


class Call(Struct, omit_defaults=True):
    """A tool call. `arguments` is the JSON text, which a model may get wrong."""

    id: str
    name: str
    arguments: str
    offered: bool = False  # by a source, rather than the agent's own
    result: str | None = None
    malformed: bool = False  # its `arguments` stand in for what the model wrote

    def parsed(self) -> dict[str, Any]:
        """The arguments, or none if they are not a JSON object."""
        return parse(self.arguments) or {}


class Response(Struct):
    """A model's response. `after` is the id of the last entry that the model had been shown."""

    text: str
    calls: list[Call] = []
    native: Any = None
    ending: Ending = "whole"
    tokens: tuple[int, int] | None = None  # in and out
    replay: Any = None  # what a later attempt needs beyond `native`; history does without
    after: str | None = None
    answer: str | None = None  # what the person got instead of `text`, if this ended an answer
    framework: str = ""
    version: int = VERSION


class Result(Struct):
    """What a tool call gave."""

    text: str
    failed: bool = False
    native: Any = None
    framework: str = ""
    version: int = VERSION


class _Data(Struct):
    version: int
    responses: list[Response]


def parse(arguments: str) -> dict[str, Any] | None:
    """A call's arguments, if they are a JSON object. Some servers write nothing for none."""
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def as_json(native: Any) -> str | bytes:
    """A response's `native` is kept as JSON text, which a history reads fastest, or as a value."""
    return native if isinstance(native, str) else msgspec.json.encode(native)


def response_step(number: int) -> str:
    return f"model {number}"


def call_step(number: int, call: Call) -> str:
    """Some providers number their calls afresh in each response, so an id alone is no name."""
    return limits.escape_id(f"tool {number} {call.name} {call.id}")


def load(stored: Any, shape: type[T]) -> T | None:
    """A stored record, or `None` if it is another version's or not an adapter's at all."""
    if not isinstance(stored, dict) or stored.get("version") != VERSION:
        return None
    try:
        return msgspec.convert(stored, shape)
    except msgspec.ValidationError:
        return None


def to_data(responses: list[Response]) -> dict[str, Any]:
    """The reply's `data`. A turn too large to keep whole is remembered by its reply alone."""
    kept = [msgspec.structs.replace(response, replay=None) for response in responses]
    if len(msgspec.json.encode(kept)) > limits.RESULT_BYTES - limits.KIB:
        kept = []
    data: dict[str, Any] = msgspec.to_builtins(_Data(VERSION, kept))
    return data


def from_reply(data: Any) -> list[Response]:
    """The responses in a `reply` item's `data`."""
    stored = load(data, _Data)
    responses = []
    for response in stored.responses if stored else ():
        if response.answer is None or response.calls:
            responses.append(response)
        if response.answer is not None:
            responses.append(Response(response.answer, after=response.after))
    return responses


def from_partial(data: Any) -> Iterator[Response]:
    """The responses among a cut turn's steps, with what is known of each call."""
    finished = {step["name"]: step["result"] for step in (data or {}).get("steps", ())}
    unfinished = {step["name"] for step in (data or {}).get("unfinished", ())}
    number = 1
    while response := load(finished.get(response_step(number)), Response):
        for call in response.calls:
            name = call_step(number, call)
            if result := load(finished.get(name), Result):
                call.result = result.text
            elif name in finished:
                call.result = CLIPPED
            elif name in unfinished:
                call.result = UNCERTAIN
        yield response
        number += 1


def clip(text: str, chars: int = RESULT_CHARS) -> str:
    """A text of bounded length that the store will take, and that says what it left out."""
    kept = mended(text[:chars])
    return kept if len(text) <= chars else f"{kept}\n[{len(text) - chars:,} more characters]"


def mended(text: str) -> str:
    """A stream may cut a surrogate pair in two. This joins the halves, and replaces a lone one."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
