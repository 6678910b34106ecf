"""The agent function, which owns one process of the ACP agent for all its lanes."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from turnlane.agents.acp.display import Display
from turnlane.agents.acp.process import Process
from turnlane.agents.acp.prompting import Prompter
from turnlane.agents.acp.sessions import Session, Setting
from turnlane.core.errors import Invalid
from turnlane.core.limits import check_seconds
from turnlane.core.types import Reply
from turnlane.environment import for_child
from turnlane.runtime.turn import Turn

Folder = str | os.PathLike[str]
McpServers = Sequence[Mapping[str, Any]]


def adapt(
    command: str | Sequence[str],
    *,
    cwd: Folder | Callable[[Turn], Folder] = ".",
    mcp_servers: McpServers | Callable[[Turn], McpServers] = (),
    env: Mapping[str, str] | None = None,
    cancel_timeout: float = 30,
    mode: str | Callable[[Turn], str | None] | None = None,
    auth: str | None = None,
) -> "AcpAgent":
    """Make an agent function from the command that starts an ACP agent. No shell runs it.

    `cwd`, `mcp_servers` (in ACP's JSON form) and `mode` set up a lane's session, and each may be a
    function of the turn. `env` is added to the environment, and `auth` is the id of a way to sign
    in. A session whose agent ignores a cancel for `cancel_timeout` seconds is given up. Raises
    `Invalid` if there is no such program.
    """
    try:
        arguments = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise Invalid(
            f"The ACP agent's command cannot be read: {error}. Check its quotes."
        ) from None
    if not arguments:
        raise Invalid("The ACP agent's command is empty. Give one such as 'opencode acp'.")
    added = dict(env or {})
    arguments[0] = os.path.expanduser(arguments[0])
    if shutil.which(arguments[0], path=(for_child() | added).get("PATH")) is None:
        raise Invalid(f"There is no program {arguments[0]!r}. Install it, or give its full path.")
    check_seconds("cancel_timeout", cancel_timeout)

    def setting(turn: Turn) -> Setting:
        folder = cwd(turn) if callable(cwd) else cwd
        servers = mcp_servers(turn) if callable(mcp_servers) else mcp_servers
        return Setting(
            os.path.abspath(folder), list(servers), mode(turn) if callable(mode) else mode
        )

    return AcpAgent(lambda: Process(arguments, for_child() | added, cancel_timeout, auth), setting)


class AcpAgent:
    """An agent function. Its process starts at the first turn, and again after it has died.

    End the process with `aclose()` or `async with`, once the inbox has shut down.
    """

    def __init__(self, new: Callable[[], Process], setting: Callable[[Turn], Setting]) -> None:
        self._new, self._setting = new, setting
        self._process: Process | None = None

    async def __call__(self, turn: Turn) -> Reply:
        display = Display(turn)
        await display.restore()
        process = await self._running()
        session = Session(turn, process, self._setting(turn))
        await session.open()
        await Prompter(turn, process, session, display).run()
        await session.show_mode()
        await display.finish()
        return Reply(display.text, data=session.reply_data())

    async def _running(self) -> Process:
        if self._process and not self._process.serving:
            await asyncio.wait([self._process.ended])  # two must never work in one session
        if self._process is None or self._process.ended.done():
            self._process = self._new()
        process = self._process
        await process.ready()
        return process

    async def aclose(self) -> None:
        """End the agent's process."""
        if self._process:
            self._process.end()
            await asyncio.wait([self._process.ended])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
