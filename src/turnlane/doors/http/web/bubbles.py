"""A lane's transcript as a chat shows it: a bubble for each message, turn and post."""

from dataclasses import dataclass, field
from typing import Any

from turnlane.core.types import Attachment, Item, Message, Update
from turnlane.doors.http.web.chat import Chat, client_id, going_on

#: A chat is given its newest bubbles, and the tool activity in its newest updates.
BUBBLES = 200
RECENT_UPDATES = 1000

Json = dict[str, Any]


@dataclass
class Bubble:
    """A turn's has the turn's id. `about` is its `state`, and its `sender` if it has one."""

    id: str
    role: str
    text: str = ""
    files: list[Attachment] = field(default_factory=list)
    about: Json = field(default_factory=dict)
    tools: list[Json] = field(default_factory=list)
    notices: list[Item] = field(default_factory=list)


class Tools:
    """Each turn's tool calls, as its `tool` activities have left them."""

    def __init__(self) -> None:
        self.of_turn: dict[str, dict[str, Json]] = {}

    def take(self, update: Update) -> Json | None:
        """Returns the call that the update is about. Data that the caller may not see is gone."""
        data = update.data if update.type == "turn.activity" and update.name == "tool" else None
        if not (isinstance(data, dict) and isinstance(id := data.get("id"), str)):
            return None
        calls = self.of_turn.setdefault(update.turn or "", {})
        calls[id] = {"name": "tool", **calls.get(id, {}), **data}
        calls[id]["name"] = str(calls[id]["name"])
        return calls[id]


async def _recent_tools(chat: Chat, seq: int) -> Tools:
    tools, after = Tools(), max(seq - RECENT_UPDATES, 0)
    if seq:
        async with chat.call.inbox.updates(chat.conversation, after=after) as updates:
            async for update in updates:
                if update.lane == chat.lane:
                    tools.take(chat.call.shown(update))
                if (update.seq or 0) >= seq:
                    break
    return tools


def of_entry(entry: Message | Item, state: str) -> Bubble:
    about = {"state": state, **({"sender": entry.sender} if entry.sender else {})}
    role = "user" if entry.kind == "message" else "assistant"
    return Bubble(client_id(entry), role, entry.text, entry.attachments, about)


async def bubbles(chat: Chat) -> list[Bubble]:
    """Oldest first. A turn that will go on is left out, since its stream starts from its start."""
    seq, lane = await chat.status()
    tools, found = await _recent_tools(chat, seq), dict[str, Bubble]()
    latest, live = lane.turn if lane else None, going_on(lane)

    def of_turn(turn: str, state: str | None) -> Bubble:
        calls = [*tools.of_turn.get(turn, {}).values()]
        return found.setdefault(
            turn, Bubble(turn, "assistant", about={"state": state}, tools=calls)
        )

    async for item in chat.newest_first(BUBBLES):
        if len(found) >= BUBBLES:
            break
        if item.rewound:
            continue
        if latest and item.turn == latest.id != live and latest.partial and item.turn not in found:
            of_turn(latest.id, latest.state).text = latest.partial
        if item.kind == "message":
            found[f"/{item.id}"] = of_entry(item, "read")
        elif item.kind == "reply" and item.turn is None:
            found[f"/{item.id}"] = of_entry(item, "posted")
        elif item.turn and item.turn != live and item.kind in ("reply", "partial", "notice"):
            bubble = of_turn(item.turn, item.turn_state)
            if item.kind == "notice":
                bubble.notices.insert(0, item)
            else:
                bubble.text, bubble.files = item.text, item.attachments
    queue = [entry for entry in lane.queue if entry.kind == "message"] if lane else []
    unread = {f"/{m.id}": of_entry(m, m.state) for m in queue if f"/{m.id}" not in found}
    shown: dict[str, Bubble] = {}
    for key, bubble in [*reversed(found.items()), *unread.items()]:
        if bubble.text or bubble.files or bubble.tools or bubble.notices:
            if key != bubble.id and f"/{bubble.id}" in shown:  # its sender wrote that `again`
                bubble.id = key[1:]
            shown[f"/{bubble.id}" if key.startswith("/") else key] = bubble
    return [*shown.values()]
