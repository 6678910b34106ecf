"""What one session shows in the editor.

The agent's words are message chunks. turnlane's own remarks are thought chunks, so that a program
which collects the message gets exactly the reply.
"""

import re
from typing import Any

import acp
from acp import schema

from turnlane.core.types import Item, LaneStatus, Question, Update
from turnlane.doors.acp import content

#: A question's options are bare texts, and ACP wants each one marked as allowing or rejecting.
_REFUSAL = re.compile(
    r"\W*(no|not|never|don.?t|do not|deny|decline|reject|refuse|skip|cancel|abort|stop)\b", re.I
)
_TOOL_ENDS: dict[str, schema.ToolCallStatus] = {"finished": "completed", "failed": "failed"}


class Editor:
    def __init__(self, connection: acp.Client, conversation: str) -> None:
        self._connection = connection
        self.conversation = conversation
        self._attempt: tuple[str | None, int | None] = (None, None)
        self._streamed = ""
        self._tools: set[str] = set()

    async def say(self, text: str) -> None:
        if text:
            await self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)))

    async def remark(self, text: str) -> None:
        block = schema.TextContentBlock(text=f"{text}\n\n")
        await self._send(schema.AgentThoughtChunk(content=block))

    async def stream(self, delta: Update) -> None:
        """Show what is new in a delta. ACP cannot take text back, so a later attempt follows on."""
        if (delta.turn, delta.attempt) != self._attempt:
            if delta.turn == self._attempt[0]:
                await self.say("\n\n")
            self._attempt, self._streamed = (delta.turn, delta.attempt), ""
        if (seen := len(self._streamed) - (delta.offset or 0)) >= 0:
            new = (delta.text or "")[seen:]
            self._streamed += new
            await self.say(new)

    async def finish(self, reply: Item) -> None:
        """Show whatever of a reply was not streamed."""
        streamed = self._streamed if reply.turn == self._attempt[0] else ""
        if reply.text.startswith(streamed):
            await self.say(reply.text[len(streamed) :])
        elif not streamed.rstrip().endswith(reply.text.strip()):
            await self.say(f"\n\n{reply.text}")
        for file in reply.attachments:
            await self._send(schema.AgentMessageChunk(content=await content.block_of(file)))
        self._streamed = ""

    async def tool(self, activity: Update) -> None:
        """Show a `tool` activity. Other kinds of activity have no form in ACP."""
        call = activity.data
        if activity.name != "tool" or not isinstance(call, dict):
            return
        id = f"{activity.turn}-{call.get('id', activity.seq)}"
        fields: dict[str, Any] = {
            "tool_call_id": id,
            "title": str(call.get("name", "tool")),
            "status": _TOOL_ENDS.get(str(call.get("state")), "in_progress"),
            "raw_input": call.get("input"),
            "raw_output": call.get("output"),
        }
        shape = schema.ToolCallProgress if id in self._tools else schema.ToolCallStart
        if fields["status"] == "in_progress":
            self._tools.add(id)
        else:
            self._tools.discard(id)
        await self._send(shape(**fields))

    async def ask(self, text: str) -> None:
        """Put a question that the next prompt answers."""
        await self.say(f"\n\n{text}" if self._streamed else text)

    async def choose(self, question: Question) -> str | None:
        """The option that the person picks, or `None` if they cancel. Raises `RequestError`."""
        options = [
            schema.PermissionOption(
                option_id=option,
                name=option,
                kind="reject_once" if _REFUSAL.match(option) else "allow_once",
            )
            for option in question.options or ()
        ]
        call = schema.ToolCallUpdate(tool_call_id=question.id, title=question.text, kind="other")
        response = await self._connection.request_permission(self.conversation, call, options)
        outcome = response.outcome
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None

    async def replay(self, item: Item) -> None:
        """Show an item of the transcript, unless it was taken back."""
        if item.rewound or (item.kind == "rewind" and not item.text):
            return None
        if item.kind not in ("message", "reply", "partial"):
            origin = f" from {item.source}" if item.source else ""
            return await self.remark(f"[{item.kind}{origin}] {item.text}".rstrip())
        shape = schema.UserMessageChunk if item.kind == "message" else schema.AgentMessageChunk
        blocks: list[content.Block] = [schema.TextContentBlock(text=item.text)] if item.text else []
        for block in blocks + [await content.block_of(file) for file in item.attachments]:
            await self._send(shape(content=block, message_id=item.id))
        return None

    async def summarise(self, lane: LaneStatus) -> None:
        """Say what the transcript does not: what is unread, and whether anything is running."""
        if lane.state != "idle" or lane.held:
            held = " Held messages start only when a person sends them." if lane.held else ""
            await self.remark(
                f"This conversation is {lane.state}, with {lane.queued} queued and {lane.held} "
                f"held.{held} `turnlane status` and the console show more."
            )

    async def _send(self, update: Any) -> None:
        await self._connection.session_update(self.conversation, update)
