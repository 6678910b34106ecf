"""Shows what the agent does in its turn: its text, its tool calls and its permission requests."""

import asyncio
import difflib
import hashlib
import json
import re
from contextlib import suppress
from typing import Any

from acp import schema

from turnlane.agents.acp.errors import AgentError
from turnlane.agents.acp.in_flight import Permission
from turnlane.agents.durable.record import mended
from turnlane.core.errors import NoAnswer, NotDone
from turnlane.core.limits import OPTIONS, key_of
from turnlane.core.turns import questions
from turnlane.runtime.turn import Turn

#: An activity holds 64 KiB, and JSON may need six bytes for a character.
DETAIL_CHARACTERS = 4000
LABEL_CHARACTERS = 200

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

_STATES = {"completed": "finished", "failed": "failed"}
_BOXES = {"completed": "[x]", "in_progress": "[>]"}
_SILENT = "The agent has finished, and said nothing."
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
        self._message: str | None = None  # the id of the last one, if the agent gives ids
        self._passage = 0  # where in `_said` the last one begins
        self._has_told_why = False
        #: The tool calls that have not ended. An update carries only the fields that changed.
        self._calls: dict[str, dict[str, Any]] = {}

    @property
    def text(self) -> str:
        return "".join(self._said)

    async def restore(self) -> None:
        """The agent goes on rather than starting again, so what it has said stays in the reply."""

        async def unknown() -> int:
            raise NotDone

        said = self._turn.partial
        with suppress(NotDone):
            if said:
                said = said[: await self._turn.step(_error_step(said), unknown, None, "rerun")]
        await self._say(said)
        self._apart, self._passage = True, len(self._said)

    async def failed(self, error: str) -> None:
        """Some agents first say an error as if it were their answer. A later attempt omits that."""

        async def before() -> int:
            return len("".join(self._said[: self._passage]))

        last = "".join(self._said[self._passage :]).strip()
        if last and error.endswith(last) and self.text != self._turn.partial:
            await self._turn.step(_error_step(self.text), before, if_uncertain="rerun")

    async def show(self, update: object, tasks: asyncio.TaskGroup) -> None:
        if isinstance(update, schema.AgentMessageChunk) and update.message_id != self._message:
            self._apart, self._message = True, update.message_id
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                await self._say(text)
            case schema.AgentMessageChunk(content=schema.ResourceContentBlock(name=name, uri=uri)):
                await self._say(f"[{name}]({uri})")
            case schema.AgentMessageChunk(content=other):
                await self._say(f"[{other.type} not shown]")
            case schema.ToolCallStart() | schema.ToolCallProgress():
                await self._tool(update)
            case schema.AgentPlanUpdate(entries=entries):
                await self._plan(entries)
            case schema.UserMessageChunk():
                self._apart = True
            case Permission():
                asking = tasks.create_task(self._ask(update, self._merged(update.call)))
                update.choice.add_done_callback(lambda _: asking.cancel())
            case AgentError():
                raise update

    async def ended(self, answer: schema.PromptResponse) -> None:
        self._apart = True
        if used := answer.usage:
            read = used.input_tokens + (used.cached_read_tokens or 0)
            self._turn.add_usage(read + (used.cached_write_tokens or 0), used.output_tokens)
        if notice := _ENDED_EARLY.get(answer.stop_reason):
            self._has_told_why = True
            await self._turn.notify(notice)

    async def finish(self) -> None:
        """A person who has written is never met with silence."""
        is_awaited = any(message.kind == "message" for message in self._turn.messages)
        if is_awaited and not (self.text.strip() or self._has_told_why):
            await self._turn.notify(_SILENT)

    async def _say(self, text: str) -> None:
        if not text:
            return
        text = mended(text)
        if self._apart and self._said and not (self._said[-1][-1].isspace() or text[0].isspace()):
            text = f"\n\n{text}"
        if self._apart:
            self._apart, self._passage = False, len(self._said)
        self._said.append(text)
        await self._turn.stream(text)

    async def _plan(self, entries: list[schema.PlanEntry]) -> None:
        """As a tool call, which every surface can show."""
        lines = [f"{_BOXES.get(entry.status, '[ ]')} {entry.content}" for entry in entries]
        plan = {"id": "plan", "name": "Plan", "state": "finished"}
        await self._turn.emit("tool", plan | {"output": _fitted("\n".join(lines))})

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


def _error_step(said: str) -> str:
    return f"acp error {key_of(said)}"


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
    given = call.get("raw_input") or call.get("content")
    detail = _diffs(call) or (given and json.dumps(given, ensure_ascii=False, indent=2))
    if not detail:
        return question
    shown = _clipped(detail, DETAIL_CHARACTERS)
    fence = "`" * (1 + max(map(len, re.findall("``+", shown)), default=2))
    return f"{question}\n\n{fence}\n{shown}\n{fence}"


def _texts(call: dict[str, Any]) -> str:
    blocks = (part.get("content", {}) for part in call.get("content", ()))
    return "\n".join(filter(None, [_diffs(call), *(block.get("text") for block in blocks)]))


def _diffs(call: dict[str, Any]) -> str:
    lines: list[str] = []
    for edit in (part for part in call.get("content", ()) if part.get("type") == "diff"):
        old, new = (edit.get(side, "").splitlines() for side in ("old_text", "new_text"))
        lines += difflib.unified_diff(old, new, edit["path"], edit["path"], lineterm="")
    return "\n".join(lines)


def _fitted(value: Any) -> Any:
    """The value if an activity can hold it, or else the start of its text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = _clipped(text, DETAIL_CHARACTERS)
    return value if shown == text else shown


def _clipped(text: str, characters: int) -> str:
    omitted = len(text) - characters
    return mended(f"{text[:characters]}… ({omitted:,} more characters)" if omitted > 0 else text)
