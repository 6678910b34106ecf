"""`Mcpl`: one configured server, connected on one worker at a time."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple

from turnlane.core import limits
from turnlane.core.content import Content
from turnlane.core.errors import Invalid, RetryLater, TurnlaneError, Undeliverable
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.effects import Render
from turnlane.core.policy import Policy
from turnlane.core.types import Tool
from turnlane.doors.mcpl import forwarding, requests
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.channels import descriptor
from turnlane.doors.mcpl.connection import Connection
from turnlane.doors.mcpl.fields import NAME_BYTES
from turnlane.doors.mcpl.grants import IMPLEMENTED, allowed_paths
from turnlane.doors.mcpl.health import Health
from turnlane.doors.mcpl.links import Disconnected, Endpoint
from turnlane.doors.mcpl.routing import RouteFunction, Router
from turnlane.doors.mcpl.rpc import RpcError
from turnlane.doors.mcpl.session import Setup
from turnlane.doors.mcpl.toolbox import Toolbox
from turnlane.inbox.port import CoreDoor, CorePort, Port
from turnlane.runtime.outgoing import Outgoing


class _Attached(NamedTuple):
    """What belongs to one opening of an inbox."""

    binding: Binding
    connection: Connection
    toolbox: Toolbox


class Mcpl(CoreDoor):
    """An MCPL server as a source, for `Inbox(doors=[...])`. Give its `url` or its `command`.

    Its events go to `conversation`, which may hold `{channel}` and defaults to `name`, unless
    `route(event)` returns a `Route`, a conversation, or `None` to drop the event. `grant` lists
    the capability paths that it may use. `legacy` is for servers that predate MCPL 0.5.
    Raises `Invalid`, and names the setting that is wrong.
    """

    def __init__(
        self,
        name: str,
        url: str | None = None,
        command: Sequence[str | PathLike[str]] | None = None,
        conversation: str | None = None,
        grant: Iterable[str] | None = None,
        legacy: bool = False,
        policy: Policy | str | dict[str, Any] = "unattended",
        route: RouteFunction | None = None,
    ) -> None:
        self.source = limits.check_id("source's name", name)
        self.name = f"mcpl:{name}"
        self.policy = Policy.of(policy)
        limits.check_flag("legacy", legacy)
        self._legacy = legacy
        self._endpoint = Endpoint.of(url, command)
        self._router = Router(name, conversation, route)
        self._configured = allowed_paths(IMPLEMENTED if grant is None else grant)
        self._attached: _Attached | None = None

    def __repr__(self) -> str:
        return f"Mcpl({self.source!r})"

    async def set_grant(self, paths: Iterable[str]) -> None:
        """Replace what the source may do, durably, until its configured grant or endpoint changes.

        What is taken away is refused once this returns. What is added waits for the server to
        accept it. Raises `Invalid` for an unknown path, and before an inbox has opened it.
        """
        binding, connection, toolbox = self._parts()
        toolbox.granted(await binding.allow(allowed_paths(paths)))
        if connection.latest:
            connection.latest.regrant.set()

    async def tune(self, channel: str, wake: bool) -> None:
        """With `wake` off, the channel's later events are all quiet. The setting is durable.

        The channel need not be registered yet. Raises `Invalid`.
        """
        limits.check_text("channel", channel, NAME_BYTES)
        limits.check_flag("wake", wake)
        await self._parts().binding.set_channel(channel, wake=wake)

    # What follows is the inbox's to call.

    async def attach(self, port: CorePort) -> None:
        binding = Binding(port, self.name, self.source, self._endpoint.binding(self.source))
        connection, shared = Connection(), await port.read(GLOBAL, forwarding.is_shared)
        toolbox = Toolbox(binding, connection, shared=shared)
        await binding.bind(self._configured, self._legacy)
        await toolbox.refresh()
        self._attached = _Attached(binding, connection, toolbox)
        if shared:
            forwarding.follow(binding, connection, toolbox.call_here, toolbox.refresh)

    async def run(self, port: Port) -> None:
        binding, connection, toolbox = self._parts()
        toolbox.granted(await binding.bind(self._configured, self._legacy))
        setup = Setup(binding, self._router, Health(self.source), self._legacy, toolbox.granted)
        await connection.keep(self._endpoint, setup, toolbox.keep_listed)

    def tools(self, conversation: str) -> list[Tool]:
        return self._parts().toolbox.offered()

    async def render(self, request: Render) -> Content | None:
        binding, connection, _ = self._parts()
        # Just after a start the connection may be moments away, and a result beats a fallback.
        is_down = connection.setup and connection.setup.health.state == "disconnected"
        session = await connection.wait(0 if is_down else request.seconds)
        origin = request.origin
        if not (
            session and origin and origin.binding == binding.id and await binding.admits(origin)
        ):
            return None
        try:
            with session.health.unless_within(request.seconds, "did not answer a render in time"):
                return await requests.render(session, request)
        except (RpcError, Disconnected, TurnlaneError):
            session.health.trouble("failed to render")
            return None

    async def deliver(self, outgoing: Outgoing, destination: str) -> None:
        binding, connection, _ = self._parts()
        if (id := binding.channel_at(destination)) is None:
            raise Undeliverable(f"The source {self.source!r} is now another server.")
        if (session := await connection.wait()) is None:
            raise RetryLater(1, f"the source {self.source!r} is not connected")
        if "channels.publish" not in (await binding.stored()).paths:
            raise Undeliverable(f"The source {self.source!r} is not granted channels.publish.")
        if (channel := await binding.channel(id)) is None:
            raise Undeliverable(f"The source {self.source!r} has removed the channel.")
        if descriptor(channel).get("direction") != "inbound":
            await requests.publish(session, outgoing, id, legacy=self._legacy)

    def _parts(self) -> _Attached:
        if self._attached is None:
            raise Invalid(f"{self!r} is not among the doors of an open Inbox. Open one first.")
        return self._attached
