"""Finds a lane's ACP session in its transcript, and opens it in the agent."""

import contextlib
import itertools
from dataclasses import dataclass
from typing import Any

from turnlane.agents.acp.process import Process, Refused
from turnlane.core.limits import PAGE_ITEMS
from turnlane.core.types import Item
from turnlane.runtime.turn import Turn

VERSION = 1
_STEP = "acp session"
_LOST = (
    "The agent could not load its earlier session, so it has started a new one. "
    "It does not remember this conversation; tell it what it needs to know."
)


@dataclass
class Setting:
    """What ACP needs to open a session."""

    cwd: str
    mcp_servers: list[Any]


@dataclass
class Session:
    """`replaced` means that an earlier attempt of this turn worked in another one."""

    id: str
    replaced: bool


def reply_data(session: Session) -> dict[str, Any]:
    return {"version": VERSION, "acp_session": session.id}


async def open_session(turn: Turn, process: Process, setting: Setting) -> Session:
    """The lane's session, or else a new one, of which the person is told.

    Each choice is a step, so a later attempt finds it, and so does a later turn if this one is cut.
    """
    earlier, used_by = await _in_transcript(turn)
    chosen_now = False

    async def choose() -> str:
        nonlocal chosen_now
        chosen_now = True
        if earlier and used_by and await _reopen(process, earlier, used_by, setting):
            return earlier
        if earlier:
            await turn.notify(_LOST)
        return await process.new_session(setting.cwd, setting.mcp_servers)

    for number in itertools.count(1):
        session = await turn.step(f"{_STEP} {number}", choose, if_uncertain="rerun")
        if chosen_now or await _reopen(process, session, turn.id, setting):
            break
        earlier, used_by = session, None
    process.sessions[session] = turn.id
    return Session(session, replaced=number > 1)


async def _reopen(process: Process, session: str, used_by: str, setting: Setting) -> bool:
    await process.cancel(session)  # a stopped attempt's prompt may be ending still
    if session in process.given_up:
        return False
    # If another worker has had a turn since, what this process remembers of it is out of date.
    if process.can_load and process.sessions.get(session) != used_by:
        with contextlib.suppress(Refused):
            await process.load_session(session, setting.cwd, setting.mcp_servers)
            return True
    return session in process.sessions


async def _in_transcript(turn: Turn) -> tuple[str | None, str | None]:
    """The lane's latest session and the turn that used it. A reset hides them, as it should."""
    for limit in (10, PAGE_ITEMS):
        items = await turn.history(limit)
        for item in reversed(items):
            if item.lane == turn.lane and (session := _session_in(item)):
                return session, item.turn
        if len(items) < limit:
            break
    return None, None


def _session_in(item: Item) -> str | None:
    if not isinstance(item.data, dict):
        return None
    if item.kind == "partial":
        steps = item.data.get("steps", ())
        chosen = [step["result"] for step in steps if step["name"].startswith(_STEP)]
        return chosen[-1] if chosen else None
    return item.data.get("acp_session") if item.data.get("version") == VERSION else None
