"""Makes a `Tool` from an async function, whose annotations are what the model is told."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, get_type_hints

import msgspec

from turnlane.core.errors import Invalid, NotFound, QueueFull, TooLarge
from turnlane.core.types import Tool

SOURCE = "turnlane"


def tool(method: Callable[..., Awaitable[str]]) -> Tool:
    """A tool that is safe to run again, from a bound method. A refusal is told to the model."""
    shape, schema = _contract(getattr(method, "__func__", method))

    async def call(arguments: dict[str, Any]) -> str:
        # Models write null for what they mean to leave out, and quote numbers.
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            parsed = msgspec.convert(given, shape, strict=False)
            return await method(**msgspec.structs.asdict(parsed))
        except (msgspec.ValidationError, Invalid, NotFound, QueueFull, TooLarge) as refusal:
            return f"This call was refused: {refusal}"

    description = " ".join((inspect.getdoc(method) or "").split())
    return Tool(method.__name__, description, dict(schema), SOURCE, call, rerun=True)


@cache
def _contract(function: Callable[..., Any]) -> tuple[type[msgspec.Struct], dict[str, Any]]:
    hints = get_type_hints(function, include_extras=True)
    _, *parameters = inspect.signature(function).parameters.values()
    fields: list[Any] = [
        (p.name, hints[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
        for p in parameters
    ]
    shape = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)
    schema = msgspec.json.schema(shape)["$defs"]["Arguments"]
    del schema["title"]
    return shape, schema
