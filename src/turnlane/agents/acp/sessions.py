"""Finds a lane's ACP session in its transcript, and opens it in the agent."""

import itertools
from dataclasses import dataclass
from typing import Any

from turnlane.agents.acp.errors import Refused
from turnlane.agents.acp.process import Process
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
    mode: str | None


class Session:
    """The lane's session, or else a new one, of which the person is told.

    Each choice is a step, so a later attempt finds it, and so does a later turn if this one is cut.
    """

    def __init__(self, turn: Turn, process: Process, setting: Setting) -> None:
        self._turn, self._process, self._setting = turn, process, setting
        self.id = ""
        #: Whether an earlier attempt of this turn may have worked in another one.
        self.replaced = False
        self._numbers = itertools.count(1)
        self._told_mode: str | None = None

    async def open(self) -> None:
        earlier, last = await _in_transcript(self._turn)
        self._told_mode = last.data.get("acp_mode") if last else None
        if last and last.kind == "partial" and (modes := self._process.modes.get(earlier)):
            self._told_mode = modes.current
        await self._choose(earlier, last.turn if last else None)

    async def replace(self) -> None:
        """The agent says that it has no such session, though it may have agreed to load it."""
        self._process.given_up.add(self.id)
        await self._choose(self.id, None)

    async def has_kept(self, words: str) -> bool:
        """Whether the agent's own history ends with that prompt, which it then failed to answer."""
        kept = await self._load(self.id) if self._process.can_load else None
        await self.show_mode()
        return bool(kept and kept.strip().endswith(words.strip()))

    async def show_mode(self) -> None:
        """Set the mode that was asked for, and tell the person of any other, once."""
        if self._setting.mode:
            await self._process.set_mode(self.id, self._setting.mode)
            self._told_mode = self._told_mode or self._setting.mode
        if (modes := self._process.modes.get(self.id)) and modes.current != self._told_mode:
            self._told_mode = modes.current
            await self._turn.notify(modes.notice())

    def reply_data(self) -> dict[str, Any]:
        mode = {"acp_mode": self._told_mode} if self._told_mode else {}
        return {"version": VERSION, "acp_session": self.id, **mode}

    async def _choose(self, earlier: str, used_by: str | None) -> None:
        chosen_now = False

        async def choose() -> str:
            nonlocal chosen_now
            chosen_now = True
            if used_by and await self._reopen(earlier, used_by):
                return earlier
            if earlier:
                await self._turn.notify(_LOST)
            return await self._process.new_session(self._setting.cwd, self._setting.mcp_servers)

        for number in self._numbers:
            self.id = await self._turn.step(f"{_STEP} {number}", choose, if_uncertain="rerun")
            self.replaced = number > 1
            if chosen_now or await self._reopen(self.id, self._turn.id):
                break
            earlier, used_by = self.id, None
        self._process.sessions[self.id] = self._turn.id
        await self.show_mode()

    async def _reopen(self, session: str, used_by: str) -> bool:
        process = self._process
        await process.cancel(session)  # a stopped attempt's prompt may be ending still
        if session in process.given_up:
            return False
        # If another worker has had a turn since, what this process remembers of it is out of date.
        is_behind = process.can_load and process.sessions.get(session) != used_by
        return (is_behind and await self._load(session) is not None) or session in process.sessions

    async def _load(self, session: str) -> str | None:
        try:
            return await self._process.load_session(
                session, self._setting.cwd, self._setting.mcp_servers
            )
        except Refused as refusal:
            if refusal.needs_auth:  # the session is still there
                raise
            return None


async def _in_transcript(turn: Turn) -> tuple[str, Item | None]:
    """The lane's latest session, and the item that names it. A reset or a rewind hides them."""
    for limit in (10, PAGE_ITEMS):
        for item in await turn._past.endings(limit):
            if session := _session_in(item):
                return session, item
    return "", None


def _session_in(item: Item) -> str | None:
    if not isinstance(item.data, dict):
        return None
    if item.kind == "partial":
        steps = item.data.get("steps", ())
        chosen = [step["result"] for step in steps if step["name"].startswith(_STEP)]
        return chosen[-1] if chosen else None
    return item.data.get("acp_session") if item.data.get("version") == VERSION else None
