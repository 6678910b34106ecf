"""The ACP methods. A session is a conversation, and has the same id."""

import asyncio
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import schema
from acp.core import AgentSideConnection

from turnlane.client import Client
from turnlane.core.errors import Invalid, TurnlaneError
from turnlane.doors.acp import content
from turnlane.doors.acp.editor import Editor
from turnlane.doors.acp.session import Session

#: JSON-RPC's code for each refusal that has one of its own. The rest are internal errors.
_RPC_CODES = {"invalid": -32602, "too_large": -32602, "not_found": -32002}
_INTERNAL_ERROR = -32603


async def serve(client: Client) -> None:
    """Serve one editor on standard input and output, until the input ends.

    What it has sent stays in the queue after that. Raises `Invalid` unless both are pipes.
    """
    modes = [os.fstat(stream.fileno()).st_mode for stream in (sys.stdin, sys.stdout)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise Invalid("`turnlane acp` talks over pipes. Have an ACP editor start it.")
    reader, writer = await acp.stdio_streams()
    door = _Door(client)
    connection = AgentSideConnection(cast(acp.Agent, door), writer, reader, listening=False)
    try:
        await connection.listen()
    finally:
        await asyncio.gather(*(session.aclose() for session in door.sessions.values()))
        await connection.close()


class _Door:
    """The SDK answers each method that is not here with "method not found"."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.sessions: dict[str, Session] = {}

    def on_connect(self, connection: acp.Client) -> None:
        self._connection = connection

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="turnlane", version=version("turnlane")),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(
                    image=True, audio=True, embedded_context=True
                ),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities()
                ),
            ),
        )

    async def new_session(self, **_: Any) -> schema.NewSessionResponse:
        conversation = f"acp-{secrets.token_hex(8)}"
        with _as_rpc_errors():
            await self._client.set_policy(conversation)  # creates it, so that it can be loaded
        return schema.NewSessionResponse(session_id=conversation)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _as_rpc_errors():
            page = await self._client.conversations(after=cursor)
        # A conversation has no folder, so it belongs to whichever one the editor asks about.
        sessions = [
            schema.SessionInfo(
                session_id=row.id,
                title=row.id,
                cwd=cwd or os.getcwd(),
                updated_at=row.updated.isoformat(),
            )
            for row in page.items
        ]
        cursor = None if page.next is None else str(page.next)
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=cursor)

    async def load_session(self, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        editor = Editor(self._connection, session_id)
        with _as_rpc_errors():
            after: int | None = 0
            while after is not None:
                page = await self._client.transcript(session_id, after=after)
                for item in page.items:
                    await editor.replay(item)
                after = None if page.next is None else int(page.next)
            await editor.summarise((await self._client.status(session_id)).lanes["main"])
        return schema.LoadSessionResponse()

    async def prompt(
        self, session_id: str, prompt: list[content.Block], **_: Any
    ) -> schema.PromptResponse:
        if session_id not in self.sessions:
            self.sessions[session_id] = Session(self._client, Editor(self._connection, session_id))
        with _as_rpc_errors():
            stop_reason = await self.sessions[session_id].prompt(*content.message_of(prompt))
        return schema.PromptResponse(stop_reason=stop_reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            await session.cancel()


@contextmanager
def _as_rpc_errors() -> Iterator[None]:
    try:
        yield
    except TurnlaneError as error:
        code = _RPC_CODES.get(error.code, _INTERNAL_ERROR)
        raise acp.RequestError(code, str(error), {"code": error.code}) from None
