"""A running ACP agent: the connection to it, its sessions, and the prompts that are in flight."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

from turnlane.agents.acp.child import EXIT_S, Child
from turnlane.agents.acp.errors import AgentError, Refused
from turnlane.agents.acp.in_flight import Permission, Prompt
from turnlane.agents.acp.modes import Modes

T = TypeVar("T")

#: Long enough for a launcher such as npx to download the agent, or for a long session to load.
SET_UP_S = 120
UNSHOWN_UPDATES = 100_000
#: Others, such as the list of commands, may come at any time, and prove nothing about a prompt.
_WORK = (
    schema.AgentMessageChunk,
    schema.AgentThoughtChunk,
    schema.AgentPlanUpdate,
    schema.ToolCallStart,
    schema.ToolCallProgress,
    schema.UserMessageChunk,
)


class Process:
    """It starts when it is made, and serves until `end()` or its death. `ended` is its owner."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], cancel_s: float, auth: str | None
    ) -> None:
        self._command, self._env, self._cancel_s, self._auth = command, env, cancel_s, auth
        self._auth_methods: list[str] = []
        self.can_load = self.can_steer = self.takes_images = False
        #: The sessions that this process has open, each with the turn that used it last.
        self.sessions: dict[str, str] = {}
        self.modes: dict[str, Modes | None] = {}
        #: Those that it has lost, or that ignored a cancel and may be working still.
        self.given_up: set[str] = set()
        self._prompts: dict[str, Prompt] = {}
        self._unanswered: dict[str, list[str]] = {}
        self._started: asyncio.Future[Exception | None] = asyncio.Future()
        self._ending = asyncio.Event()
        self.ended = asyncio.create_task(self._run())

    async def ready(self) -> None:
        """Wait for the handshake. Raises `AgentError`."""
        if error := await asyncio.shield(self._started):
            await asyncio.wait([self.ended])
            raise AgentError(str(error))

    @property
    def serving(self) -> bool:
        return not (self._ending.is_set() or self.ended.done())

    def end(self) -> None:
        self._ending.set()

    async def new_session(self, cwd: str, mcp_servers: list[Any]) -> str:
        request = partial(self._agent.new_session, cwd=cwd, mcp_servers=mcp_servers)
        opened = await self._signed_in("session/new", request)
        self.modes[opened.session_id] = Modes.of(opened)
        return opened.session_id

    async def load_session(self, session: str, cwd: str, mcp_servers: list[Any]) -> str:
        """Returns the person's words with which its history ends, if nothing has answered them."""
        request = partial(
            self._agent.load_session, cwd=cwd, session_id=session, mcp_servers=mcp_servers
        )
        unanswered = self._unanswered[session] = []
        try:
            self.modes[session] = Modes.of(await self._signed_in("session/load", request))
        finally:
            del self._unanswered[session]
        return "".join(unanswered)

    async def set_mode(self, session: str, mode: str) -> None:
        """Does nothing if that was asked last, so that the agent may leave a mode as it works."""
        modes = self.modes.get(session)
        if modes is None or mode not in modes.offered:
            offered = ", ".join(modes.offered) if modes else "none"
            raise AgentError(f"The ACP agent has no mode {mode!r}. It offers {offered}.")
        if mode not in (modes.asked, modes.current):
            request: Awaitable[object] = (
                self._agent.set_config_option(modes.option, session, mode)
                if modes.option
                else self._agent.set_session_mode(session_id=session, mode_id=mode)
            )
            await self._call(f"the mode {mode!r}", request, SET_UP_S)
            modes.current = mode
        modes.asked = mode

    async def sign_in(self) -> bool:
        """Use the way that was chosen, or the agent's only one. False if there is neither."""
        ways = [self._auth] if self._auth else self._auth_methods
        if len(ways) == 1:
            try:
                await self._call("authenticate", self._agent.authenticate(ways[0]), SET_UP_S)
            except Refused:
                if self._auth:
                    raise
                return False
        return len(ways) == 1

    def prompt(self, session: str, blocks: list[Any]) -> Prompt:
        request = self._agent.prompt(session_id=session, prompt=blocks)
        prompt = self._prompts[session] = Prompt(self._call("session/prompt", request, None))
        prompt.answer.add_done_callback(lambda _: self._prompts.pop(session, None))
        return prompt

    async def steer(self, session: str, blocks: list[Any]) -> object:
        """Add to the prompt in flight. Returns the extension's `outcome`."""
        params = {
            "sessionId": session,
            "prompt": [block.model_dump(by_alias=True, exclude_none=True) for block in blocks],
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        }
        request = self._agent.ext_method("session/steering", params)
        answer = await self._call("_session/steering", request, None)
        return answer.get("outcome") if isinstance(answer, dict) else None

    async def cancel(self, session: str) -> None:
        """Return once no prompt is in flight in the session, or the session is given up."""
        if prompt := self._prompts.get(session):
            prompt.cancelling = prompt.cancelling or asyncio.create_task(
                self._wind_down(session, prompt)
            )
            await asyncio.wait([prompt.cancelling])

    async def send_cancel(self, session: str) -> None:
        with contextlib.suppress(ConnectionError):
            await self._agent.cancel(session_id=session)

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        """Called by the SDK."""
        if not isinstance(update, _WORK):
            if modes := self.modes.get(session_id):
                modes.follow(update)
        elif (unanswered := self._unanswered.get(session_id)) is not None:
            if isinstance(update, schema.UserMessageChunk):
                unanswered.append(getattr(update.content, "text", ""))
            else:
                unanswered.clear()
        elif prompt := self._prompts.get(session_id):
            if prompt.updates.qsize() < UNSHOWN_UPDATES:
                prompt.add(update)
            elif prompt.cancelling is None:
                prompt.add(AgentError("The ACP agent sent updates faster than they can be stored."))
                await self.cancel(session_id)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        """Called by the SDK."""
        prompt, choice = self._prompts.get(session_id), None
        if prompt and options and prompt.cancelling is None:
            permission = Permission(tool_call, options)
            prompt.permissions.append(permission)
            prompt.add(permission)
            try:
                choice = await permission.choice
            finally:
                prompt.permissions.remove(permission)
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome()
            if choice is None
            else schema.AllowedOutcome(option_id=choice)
        )

    async def _wind_down(self, session: str, prompt: Prompt) -> None:
        try:
            async with asyncio.timeout(self._cancel_s):
                await self.send_cancel(session)
                prompt.refuse_permissions()
                await asyncio.wait([prompt.answer])
        except TimeoutError:
            self.given_up.add(session)
            prompt.answer.cancel()
            # Only ending the process really stops it, but that would cut other lanes' turns.
            if self._prompts.keys() <= {session}:
                self.end()
                await asyncio.wait([self.ended])

    async def _signed_in(self, method: str, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await self._call(method, request(), SET_UP_S)
        except Refused as refusal:
            if not (refusal.needs_auth and await self.sign_in()):
                raise
        return await self._call(method, request(), SET_UP_S)

    async def _call(self, method: str, request: Awaitable[T], seconds: float | None) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await request
        except acp.RequestError as error:
            ways = ", ".join(self._auth_methods)
            choose = f", or give `auth` (--acp-auth) one of its ways: {ways}" if ways else ""
            raise Refused(
                method, error, f" Sign in with the agent's own command{choose}."
            ) from None
        except ValidationError:
            raise AgentError(f"The ACP agent's answer to {method} is not valid ACP.") from None
        except TimeoutError:
            raise AgentError(
                f"The ACP agent did not answer {method} in {seconds} s. Check that its command "
                "starts it in ACP mode."
            ) from None
        except ConnectionError:
            self.end()
            raise AgentError(await self._child.death(method)) from None

    async def _run(self) -> None:
        try:
            self._child = child = await Child.start(self._command, self._env)
        except OSError as error:
            self._started.set_result(AgentError(f"The ACP agent could not start: {error}."))
            return
        pipes = child.process.stdin, child.process.stdout
        self._agent = acp.connect_to_agent(cast(acp.Client, self), *pipes)
        child.exited.add_done_callback(lambda _: self.end())
        greeting = asyncio.create_task(self._greet())
        try:
            # If a child of the agent keeps its pipes open, only its status shows its death.
            while not self._ending.is_set() and child.process.returncode is None:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), EXIT_S)
        finally:
            self.end()
            await child.stop()
            with contextlib.suppress(ConnectionError):
                await self._agent.close()
            await greeting

    async def _greet(self) -> None:
        us = schema.Implementation(name="turnlane", version=version("turnlane"))
        request = self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=us)
        try:
            hello = await self._call("initialize", request, SET_UP_S)
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise AgentError(
                    f"The ACP agent speaks version {hello.protocol_version} of the protocol, and "
                    f"turnlane speaks {acp.PROTOCOL_VERSION}."
                )
            self._auth_methods = [method.id for method in hello.auth_methods or ()]
            if self._auth:
                await self.sign_in()
        except AgentError as error:
            self.end()
            return self._started.set_result(error)
        offers = hello.agent_capabilities or schema.AgentCapabilities()
        steering = (hello.field_meta or {}).get("steering")
        self.can_load = bool(offers.load_session)
        self.can_steer = isinstance(steering, dict) and steering.get("supported") is True
        self.takes_images = bool(offers.prompt_capabilities and offers.prompt_capabilities.image)
        return self._started.set_result(None)
