"""Shows what the agent does in its turn: its text, its tool calls and its permission requests."""

import asyncio
import hashlib
import json
import re
from typing import Any

from acp import schema

from turnlane.agents.acp.process import AgentError, Permission
from turnlane.agents.durable.record import mended
from turnlane.core.errors import NoAnswer
from turnlane.core.limits import OPTIONS
from turnlane.core.turns import questions
from turnlane.runtime.turn import Turn

#: An activity holds 64 KiB, and JSON may need six bytes for a character.
DETAIL_CHARACTERS = 4000
LABEL_CHARACTERS = 200

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

_STATES = {"completed": "finished", "failed": "failed"}
_ENDED_EARLY = {
    "max_tokens": "The agent stopped at its limit of tokens.",
    "max_turn_requests": "The agent stopped at its limit of model requests.",
    "refusal": "The agent refused to go on.",
    "cancelled": "The agent stopped before it had finished.",
}


class Display:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._said: list[str] = []
        #: Whether the next text begins a passage: after a tool call, or in a new prompt.
        self._apart = False
        #: The tool calls that have not ended. An update carries only the fields that changed.
        self._calls: dict[str, dict[str, Any]] = {}

    @property
    def text(self) -> str:
        return "".join(self._said)

    async def restore(self) -> None:
        """The agent goes on rather than starting again, so what it has said stays in the reply."""
        await self._say(self._turn.partial)
        self._apart = True

    async def show(self, update: object, tasks: asyncio.TaskGroup) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                await self._say(text)
            case schema.AgentMessageChunk(content=schema.ResourceContentBlock(name=name, uri=uri)):
                await self._say(f"[{name}]({uri})")
            case schema.AgentMessageChunk(content=other):
                await self._say(f"[{other.type} not shown]")
            case schema.ToolCallStart() | schema.ToolCallProgress():
                await self._tool(update)
            case Permission():
                asking = tasks.create_task(self._ask(update, self._merged(update.call)))
                update.choice.add_done_callback(lambda _: asking.cancel())
            case AgentError():
                raise update

    async def ended(self, stop_reason: str) -> None:
        self._apart = True
        if notice := _ENDED_EARLY.get(stop_reason):
            await self._turn.notify(notice)

    async def _say(self, text: str) -> None:
        if not text:
            return
        text = mended(text)
        if self._apart and self._said and not (self._said[-1][-1].isspace() or text[0].isspace()):
            text = f"\n\n{text}"
        self._apart = False
        self._said.append(text)
        await self._turn.stream(text)

    def _merged(self, update: ToolUpdate) -> dict[str, Any]:
        changed = update.model_dump(mode="json", exclude_none=True)
        return self._calls.get(update.tool_call_id, {}) | changed

    async def _tool(self, update: ToolUpdate) -> None:
        before = self._calls.get(update.tool_call_id)
        call = self._calls[update.tool_call_id] = self._merged(update)
        if before is None:
            self._apart = True
        elif _activity(before) == _activity(call):
            return
        if call.get("status") in _STATES:
            del self._calls[update.tool_call_id]
        await self._turn.emit("tool", _activity(call))

    async def _ask(self, permission: Permission, call: dict[str, Any]) -> None:
        options: dict[str, schema.PermissionOption] = {}
        for number, option in enumerate(permission.options[:OPTIONS], 1):
            label = _clipped(option.name.strip() or option.kind, LABEL_CHARACTERS)
            options[f"{label} ({number})" if label in options else label] = option
        # A later attempt reuses an answer by this name, so it stands for the whole call.
        digest = hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()[:16]
        name = f"permission {digest}"
        try:
            # It ends with this attempt, since the process that waits for it does.
            question = questions.checked(_question(call), list(options), None, "person")
            chosen = [options[await self._turn._ask(name, question, None, fleeting=True)]]
        except NoAnswer:
            chosen = [option for option in permission.options if option.kind == "reject_once"]
        if not permission.choice.done():
            permission.choice.set_result(chosen[0].option_id if chosen else None)


def _activity(call: dict[str, Any]) -> dict[str, Any]:
    activity = {
        "id": _clipped(call["tool_call_id"], LABEL_CHARACTERS),
        "name": _clipped(call.get("title") or call.get("kind") or "tool", LABEL_CHARACTERS),
        "state": _STATES.get(call.get("status", ""), "started"),
    }
    details = {"input": call.get("raw_input")}
    if activity["state"] != "started":
        details["output"] = _texts(call) or call.get("raw_output")
    return activity | {key: _fitted(value) for key, value in details.items() if value is not None}


def _question(call: dict[str, Any]) -> str:
    """The title, and what the call would do. A fence keeps that from being read as Markdown."""
    title = _clipped(call.get("title") or call.get("kind") or "a tool call", DETAIL_CHARACTERS)
    question = f"The agent asks for permission: {title}"
    if not (detail := call.get("raw_input") or call.get("content")):
        return question
    shown = _clipped(json.dumps(detail, ensure_ascii=False, indent=2), DETAIL_CHARACTERS)
    fence = "`" * (1 + max(map(len, re.findall("``+", shown)), default=2))
    return f"{question}\n\n{fence}\n{shown}\n{fence}"


def _texts(call: dict[str, Any]) -> str:
    blocks = (part.get("content", {}) for part in call.get("content", ()))
    return "\n".join(block["text"] for block in blocks if "text" in block)


def _fitted(value: Any) -> Any:
    """The value if an activity can hold it, or else the start of its text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = _clipped(text, DETAIL_CHARACTERS)
    return value if shown == text else shown


def _clipped(text: str, characters: int) -> str:
    omitted = len(text) - characters
    return mended(f"{text[:characters]}… ({omitted:,} more characters)" if omitted > 0 else text)
