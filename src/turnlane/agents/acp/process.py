"""A running ACP agent: its process, the connection to it, and the prompts that are in flight."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

T = TypeVar("T")

#: Long enough for a launcher such as npx to download the agent, or for a long session to load.
SET_UP_S = 120
EXIT_S = 2
UNSHOWN_UPDATES = 100_000
LAST_WORDS_BYTES = 400
_AUTH_REQUIRED = -32000
#: Others, such as the list of commands, may come at any time, and prove nothing about a prompt.
_WORK = (
    schema.AgentMessageChunk,
    schema.AgentThoughtChunk,
    schema.AgentPlanUpdate,
    schema.ToolCallStart,
    schema.ToolCallProgress,
    schema.UserMessageChunk,
)


class AgentError(Exception):
    """The ACP agent died, broke the protocol or refused a request."""


class Refused(AgentError):
    """The agent answered with an error."""


@dataclass
class Permission:
    """A permission request. `choice` gets an option's id, or `None` for cancelled."""

    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    choice: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


class Prompt:
    """A prompt in flight. `updates` ends with `None`, and `begun` is set at the first of any."""

    def __init__(self, request: Awaitable[schema.PromptResponse]) -> None:
        self.answer = asyncio.ensure_future(request)
        self.answer.add_done_callback(self._answered)
        self.updates: asyncio.Queue[object] = asyncio.Queue()
        self.permissions: list[Permission] = []
        self.begun = asyncio.Event()
        self._worked = False
        #: Set once it has been cancelled: gives the session up unless the agent answers in time.
        self.cancelling: asyncio.Task[None] | None = None

    @property
    def received(self) -> bool:
        """Whether the agent has certainly taken it on."""
        answer = self.answer
        return self._worked or (answer.done() and not answer.cancelled() and not answer.exception())

    def add(self, update: object) -> None:
        self._worked = True
        self.begun.set()
        if self.cancelling is None:
            self.updates.put_nowait(update)

    def refuse_permissions(self) -> None:
        for permission in self.permissions:
            if not permission.choice.done():
                permission.choice.set_result(None)

    def _answered(self, answer: asyncio.Future[schema.PromptResponse]) -> None:
        if not answer.cancelled():
            answer.exception()  # after a cancel, nobody is left to read it
        self.refuse_permissions()
        self.updates.put_nowait(None)
        self.begun.set()


class Process:
    """It starts when it is made, and serves until `end()` or its death. `ended` is its owner."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cancel_s: float) -> None:
        self._command, self._env, self._cancel_s = command, env, cancel_s
        self.can_load = self.can_steer = self.takes_images = False
        #: The sessions that this process has open, each with the turn that used it last.
        self.sessions: dict[str, str] = {}
        #: Those that ignored a cancel, and may be working still.
        self.given_up: set[str] = set()
        self._prompts: dict[str, Prompt] = {}
        self._last_words = b""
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
        request = self._agent.new_session(cwd=cwd, mcp_servers=mcp_servers)
        return (await self._call("session/new", request, SET_UP_S)).session_id

    async def load_session(self, session: str, cwd: str, mcp_servers: list[Any]) -> None:
        """The history that it replays is dropped, as no prompt is in flight."""
        request = self._agent.load_session(cwd=cwd, session_id=session, mcp_servers=mcp_servers)
        await self._call("session/load", request, SET_UP_S)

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
        if (prompt := self._prompts.get(session_id)) and isinstance(update, _WORK):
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

    async def _call(self, method: str, request: Awaitable[T], seconds: float | None) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await request
        except acp.RequestError as error:
            detail = f" ({error.data})" if error.data else ""
            advice = (
                " Sign in with the agent's own command." if error.code == _AUTH_REQUIRED else ""
            )
            raise Refused(f"The ACP agent refused {method}: {error}{detail}.{advice}") from None
        except ValidationError:
            raise AgentError(f"The ACP agent's answer to {method} is not valid ACP.") from None
        except TimeoutError:
            raise AgentError(
                f"The ACP agent did not answer {method} in {seconds} s. Check that its command "
                "starts it in ACP mode."
            ) from None
        except ConnectionError:
            self.end()
            await asyncio.wait([self._exited], timeout=EXIT_S)
            status = self._child.returncode
            how = "closed its connection" if status is None else f"exited with status {status}"
            words = " ".join(self._last_words.decode(errors="replace").split())
            last = f" It last printed: {words}" if words else ""
            raise AgentError(f"The ACP agent {how} during {method}.{last}") from None

    async def _run(self) -> None:
        pipe = asyncio.subprocess.PIPE
        try:
            # In a group of its own, a Ctrl-C at the terminal does not cut the grace period short.
            self._child = child = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=self._env,
                start_new_session=True,
            )
        except OSError as error:
            self._started.set_result(AgentError(f"The ACP agent could not start: {error}."))
            return
        self._agent = acp.connect_to_agent(cast(acp.Client, self), child.stdin, child.stdout)
        self._exited = asyncio.create_task(self._pass_errors_on())
        self._exited.add_done_callback(lambda _: self.end())
        greeting = asyncio.create_task(self._greet())
        try:
            # If a child of the agent keeps its pipes open, only its status shows its death.
            while not self._ending.is_set() and child.returncode is None:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), EXIT_S)
        finally:
            self.end()
            await self._stop()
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
        except AgentError as error:
            self.end()
            return self._started.set_result(error)
        offers = hello.agent_capabilities or schema.AgentCapabilities()
        steering = (hello.field_meta or {}).get("steering")
        self.can_load = bool(offers.load_session)
        self.can_steer = isinstance(steering, dict) and steering.get("supported") is True
        self.takes_images = bool(offers.prompt_capabilities and offers.prompt_capabilities.image)
        return self._started.set_result(None)

    async def _pass_errors_on(self) -> None:
        """Copy the agent's standard error to ours, keeping its end, until the agent exits."""
        assert self._child.stderr is not None
        while chunk := await self._child.stderr.read(65_536):
            self._last_words = (self._last_words + chunk)[-LAST_WORDS_BYTES:]
            sys.stderr.write(chunk.decode(errors="replace"))
        await self._child.wait()

    async def _stop(self) -> None:
        """Close its input, and then signal its whole group: a launcher has children."""
        assert self._child.stdin is not None
        self._child.stdin.close()
        for sent in (signal.SIGTERM, signal.SIGKILL):
            await asyncio.wait([self._exited], timeout=EXIT_S)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, sent)
        await asyncio.wait([self._exited], timeout=EXIT_S)
        self._exited.cancel()
        with contextlib.suppress(ConnectionError):
            await self._agent.close()
