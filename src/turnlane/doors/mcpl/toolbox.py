"""A source's tools on any worker: the stored list, and calls that reach the source's holder."""

from functools import partial

from turnlane.core import limits
from turnlane.core.errors import NotDone, StoreUnavailable, TurnlaneError
from turnlane.core.records import Source
from turnlane.core.types import Tool
from turnlane.doors.mcpl import forwarding, tools
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.connection import Connection
from turnlane.doors.mcpl.rpc import Json, RpcError
from turnlane.doors.mcpl.session import Session


class Toolbox:
    """The list is stored, so a turn that is run again after a restart has the same tools."""

    def __init__(self, binding: Binding, connection: Connection, *, shared: bool) -> None:
        self._binding, self._connection, self._shared = binding, connection, shared
        #: Copies of the store's, because `offered` cannot wait. A call checks the store itself.
        self._paths: list[str] = []
        self._listed: list[Json] = []

    def offered(self) -> list[Tool]:
        source = self._binding.source
        listed = (*tools.channel_tools(source), *self._listed)
        by_name = {tool["name"]: tool for tool in listed if tool["path"] in self._paths}
        return [
            Tool(name, tool["description"], tool["schema"], source, partial(self._call, tool))
            for name, tool in by_name.items()
        ]

    def granted(self, stored: Source) -> None:
        self._paths = stored.paths

    async def refresh(self) -> None:
        self.granted(await self._binding.stored())
        note = await self._binding.port.recall("tools")
        self._listed = note["tools"] if note and note["binding"] == self._binding.id else []

    async def keep_listed(self, session: Session) -> None:
        while True:
            await session.tools_changed.wait()
            session.tools_changed.clear()
            try:
                listed = await tools.list_tools(session) if "tools" in self._paths else None
                if listed is not None and listed != self._listed:
                    self._listed = listed
                    note = {"binding": self._binding.id, "tools": listed}
                    await self._binding.port.remember("tools", note)
            except (RpcError, TimeoutError, StoreUnavailable):
                session.health.trouble("its tools could not be listed")

    async def call_here(self, request: Json) -> str:
        session = await self._connection.wait()
        if session is None:
            raise NotDone(f"The source {self._binding.source!r} is not connected.")
        return await tools.call_tool(session, self._binding, request)

    async def _call(self, tool: Json, arguments: Json) -> str:
        if not isinstance(arguments, dict):
            raise NotDone("A tool's arguments must be a JSON object.")
        try:
            limits.check_json("tool's arguments", arguments, limits.MIB)
        except TurnlaneError as error:
            raise NotDone(str(error)) from None
        request = {"path": tool["path"], "name": tool["name"], "arguments": arguments}
        if self._shared and not self._connection.is_held:
            return await forwarding.ask_holder(self._binding, request)
        return await self.call_here(request)
