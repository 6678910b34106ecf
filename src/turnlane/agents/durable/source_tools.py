"""Makes the tools that sources offer fit for a model."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from turnlane.agents.durable.record import UNCERTAIN
from turnlane.core.errors import NotDone, RetryLater
from turnlane.core.types import Tool

NAME_CHARS = 64
GONE = "This call was not run: the tool's source is not available."

_UNFIT = re.compile(r"[^A-Za-z0-9_-]")


def offer(tools: list[Tool], own: Collection[str], called: Iterable[str]) -> dict[str, Tool]:
    """The tools by names that providers take, and that shadow none of the agent's `own`.

    A stored response may call a tool whose source has not reconnected since the restart. The
    framework must still know that name to replay it, so each of `called` is there in any case.
    """
    uses = Counter([*own, *(_fit(tool.name) for tool in tools)])
    offered: dict[str, Tool] = {}
    for tool in tools:
        stem = _fit(tool.name if uses[_fit(tool.name)] == 1 else f"{tool.source}_{tool.name}")
        name, count = stem, 1
        while name in offered or name in own:
            count += 1
            name = f"{stem[: NAME_CHARS - 8]}_{count}"
        offered[name] = _guarded(tool, name)
    for name in called:
        if name not in own:
            offered.setdefault(name, Tool(name, "Not available.", _schema({}), "", _gone))
    return offered


def _guarded(tool: Tool, name: str) -> Tool:
    """A source that fails must not fail the turn: the model is told instead."""

    async def call(arguments: dict[str, Any]) -> str:
        try:
            return await tool.call(arguments)
        except (NotDone, RetryLater):
            return GONE
        except Exception:
            return UNCERTAIN

    return replace(tool, name=name, input_schema=_schema(tool.input_schema), call=call)


async def _gone(arguments: dict[str, Any]) -> str:
    return GONE


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {}, **schema}


def _fit(name: str) -> str:
    return _UNFIT.sub("_", name)[:NAME_CHARS] or "tool"
