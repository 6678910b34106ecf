"""The tools that a source offers an agent: the server's own, and three for its channels."""

import asyncio
import contextlib
from typing import Any

from turnlane.core import limits
from turnlane.core.errors import NotDone, TurnlaneError
from turnlane.core.records import Channel
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.channels import descriptor
from turnlane.doors.mcpl.content import tool_text
from turnlane.doors.mcpl.fields import Fields, Malformed
from turnlane.doors.mcpl.rpc import Json, RpcError
from turnlane.doors.mcpl.session import ANSWER_S, Session

CALL_S = 300
PAGES = 100
LIST_BYTES = limits.MIB - 4 * limits.KIB
CHANNELS_SHOWN = 200

_ONE_CHANNEL = {
    "type": "object",
    "properties": {"channel": {"type": "string", "description": "The channel's id"}},
    "required": ["channel"],
}
_CHANNEL_TOOLS = {
    "channel_list": (
        "List the channels of {source}, and whether each is open or closed.",
        {"type": "object", "properties": {}},
    ),
    "channel_open": ("Open a channel of {source}, to receive all of its messages.", _ONE_CHANNEL),
    "channel_close": ("Close a channel of {source}, to stop following it.", _ONE_CHANNEL),
}


def channel_tools(source: str) -> list[Json]:
    return [
        _listed(name, description.format(source=source), schema, "channels.lifecycle")
        for name, (description, schema) in _CHANNEL_TOOLS.items()
    ]


def _listed(name: str, description: str, schema: Json, path: str) -> Json:
    """A tool as it is stored. `path` is the capability that it needs."""
    return {"name": name, "description": description, "schema": schema, "path": path}


async def list_tools(session: Session) -> list[Json]:
    """The server's tools. One that is malformed, or that does not fit, is left out."""
    tools: dict[str, Json] = {}
    params: Json = {}
    room = LIST_BYTES
    for _ in range(PAGES):
        async with asyncio.timeout(ANSWER_S):
            page = Fields(await session.peer.request("tools/list", params), "result")
        for item in page.required("tools", list):
            with contextlib.suppress(Malformed, TurnlaneError):
                tool = _read_tool(Fields(item))
                room -= len(limits.check_json("tool", tool, room, limits.META_DEPTH)) + 1
                tools[tool["name"]] = tool
        if not (cursor := page.optional("nextCursor", str)):
            break
        params = {"cursor": cursor}
    return list(tools.values())


def _read_tool(fields: Fields) -> Json:
    schema = fields.optional("inputSchema", dict) or {"type": "object", "properties": {}}
    return _listed(fields.name("name"), fields.optional("description", str) or "", schema, "tools")


async def call_tool(session: Session, binding: Binding, call: Json) -> str:
    """The result as text, with the server's errors too. Raises `NotDone` if nothing was sent."""
    path, name, arguments = call["path"], call["name"], call["arguments"]
    try:
        granted = path in (await binding.stored()).paths
    except TurnlaneError as error:
        raise NotDone(f"The grant of {binding.source!r} cannot be checked: {error}") from None
    if not granted:
        raise NotDone(f"The grant of the source {binding.source!r} no longer has {path}.")
    if session.peer.is_over:
        raise NotDone(f"The source {binding.source!r} is not connected.")
    try:
        if path != "tools":
            return await _call_channel_tool(session, binding, name, arguments.get("channel"))
        async with asyncio.timeout(CALL_S):
            params = {"name": name, "arguments": arguments}
            return tool_text(await session.peer.request("tools/call", params))
    except Malformed as error:
        return f"Error: the tool ran, but its result cannot be read: {error}"
    except RpcError as error:
        return f"Error: {error}"


async def _call_channel_tool(session: Session, binding: Binding, name: str, id: Any) -> str:
    if name == "channel_list":
        channels = await binding.channels()
        lines = [_line(channel) for channel in channels[:CHANNELS_SHOWN]]
        if len(channels) > CHANNELS_SHOWN:
            lines.append(f"...and {len(channels) - CHANNELS_SHOWN} more.")
        return "\n".join(lines) or "There are no channels."
    channel = await binding.channel(id) if isinstance(id, str) else None
    if channel is None:
        return f"Error: there is no channel {id!r:.100}. channel_list gives their ids."
    opening = name == "channel_open"
    await (session.channels.open if opening else session.channels.close)(session.peer, channel)
    return f"The channel {id!r} is {'open' if opening else 'closed'}."


def _line(channel: Channel) -> str:
    label = descriptor(channel).get("label") or channel.id
    return f"{channel.id!r} ({label!r}): {'open' if channel.open else 'closed'}"
