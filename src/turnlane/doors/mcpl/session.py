"""One connection to a server: the handshake, its grant, and signs of life."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import metadata

from turnlane.core.events import sources
from turnlane.core.records import Source
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.channels import Channels
from turnlane.doors.mcpl.grants import HOST_MANIFEST, Manifest
from turnlane.doors.mcpl.health import Health
from turnlane.doors.mcpl.intake import Intake
from turnlane.doors.mcpl.links import Disconnected, Link
from turnlane.doors.mcpl.refusals import not_granted
from turnlane.doors.mcpl.routing import Router
from turnlane.doors.mcpl.rpc import (
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    Handler,
    Json,
    Outcome,
    Peer,
    RpcError,
)

ANSWER_S = 30
#: After this much silence the server is sent a `ping`. Any answer will do, even an error.
SILENCE_S = 15
SLOW_S = 5
NOTES_SHOWN = 3
LEGACY_HINT = "if the server predates MCPL 0.5, set legacy = true"


@dataclass(frozen=True)
class Setup:
    """What outlasts a connection."""

    binding: Binding
    router: Router
    health: Health
    legacy: bool
    #: Told of the grant as it is stored, each time that it changes.
    granted: Callable[[Source], None]


class Session:
    """`run` lasts as long as the connection. The host may call the server once it is `ready`."""

    def __init__(self, link: Link, setup: Setup) -> None:
        self._setup, self._binding, self.health = setup, setup.binding, setup.health
        self.channels = Channels(self._binding, ANSWER_S)
        self.peer = Peer(link, self._handlers(), self.health.trouble, ANSWER_S)
        self.manifest = Manifest.of(None)
        self.ready = asyncio.Event()
        self.regrant = asyncio.Event()
        #: What the operator allowed when the server was last told.
        self.announced: list[str] | None = None
        self.tools_changed = asyncio.Event()
        #: How many `push/render` requests are unanswered, cancelled ones included.
        self.renders = 0
        #: A stored grant gives this connection nothing until its server has accepted it.
        self._accepted = False

    async def run(self, beside: Callable[["Session"], Awaitable[None]]) -> None:
        """`beside` runs once it is ready. It always raises: `Disconnected`, or a store's error."""
        work = [self.peer.serve(), self._keep_granted()]
        later = (Session._keep_alive, Session._keep_channels_open, beside)
        work += [self._once_ready(each) for each in later]
        tasks = [asyncio.create_task(coroutine) for coroutine in work]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in tasks:
                if task.done():
                    task.result()
        finally:
            self.ready.clear()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _handlers(self) -> dict[str, Handler]:
        intake = Intake(self._binding, self._setup.router, self.health, legacy=self._setup.legacy)
        return {
            "push/event": self._once_accepted("pushEvents", intake.push),
            "channels/incoming": self._once_accepted("channels.incoming", intake.incoming),
            "channels/register": self._once_accepted("channels.register", self.channels.register),
            "channels/changed": self._once_accepted("channels.register", self.channels.changed),
            "channels/list": self._once_accepted("channels.register", self.channels.list_all),
            "inference/request": self._refuse_inference,
            "notifications/tools/list_changed": self._note_tools_changed,
            "ping": self._answer_ping,
        }

    def _once_accepted(self, path: str, handler: Handler) -> Handler:
        def gated(params: Json) -> Awaitable[Outcome]:
            if not self._accepted:
                raise not_granted(path)
            return handler(params)

        return gated

    async def _refuse_inference(self, params: Json) -> Json:
        if self.renders:
            raise RpcError(INVALID_REQUEST, "No inference may be requested during a render.")
        raise not_granted("inferenceRequest")

    async def _note_tools_changed(self, params: Json) -> Json:
        self.tools_changed.set()
        return {}

    async def _answer_ping(self, params: Json) -> Json:
        return {}

    async def _once_ready(self, work: Callable[["Session"], Awaitable[None]]) -> None:
        await self.ready.wait()
        await work(self)

    async def _keep_channels_open(self) -> None:
        await self.channels.keep_open(self.peer)

    async def _keep_alive(self) -> None:
        while True:
            while (seconds := SILENCE_S - self.peer.silent_s) > 0.01:
                await asyncio.sleep(seconds)
            with self.health.unless_within(SLOW_S, "is slow to answer"):
                await self._ping()

    async def _ping(self) -> None:
        with contextlib.suppress(RpcError, TimeoutError):
            async with asyncio.timeout(ANSWER_S):
                await self.peer.request("ping", {})
        if self.peer.silent_s > ANSWER_S:
            raise Disconnected(f"did not answer ping in {ANSWER_S} s")

    async def _keep_granted(self) -> None:
        await self._initialize()
        while True:
            self.regrant.clear()
            allowed = (await self._binding.stored()).allowed
            if allowed != self.announced and self.manifest.mcpl:
                await self._announce(self.manifest.paths(allowed, legacy=self._setup.legacy))
            elif allowed != self.announced:
                self._show(await self._grant(self.manifest.paths(allowed, legacy=False)))
            self.announced = allowed
            self.ready.set()
            self.tools_changed.set()
            self.channels.reconsider()
            await self.regrant.wait()

    async def _initialize(self) -> None:
        async def first(result: object) -> None:
            self.manifest = Manifest.of(result)
            # Some servers take whatever comes second for this, so nothing may get ahead of it.
            await self.peer.notify("notifications/initialized", {})
            allowed = (await self._binding.stored()).allowed
            paths = self.manifest.paths(allowed, legacy=self._setup.legacy)
            await self._grant(paths, widen=self._setup.legacy)
            self._accepted = self._setup.legacy

        params = {
            "protocolVersion": "2024-11-05",
            "clientInfo": {"name": "turnlane", "version": metadata.version("turnlane")},
            "capabilities": {"experimental": {"mcpl": HOST_MANIFEST}},
        }
        try:
            with self.health.unless_within(SLOW_S, "is slow to answer"):
                async with asyncio.timeout(ANSWER_S):
                    await self.peer.request("initialize", params, first=first)
        except TimeoutError:
            raise Disconnected(f"did not answer initialize in {ANSWER_S} s") from None
        except RpcError as error:
            raise Disconnected(f"refused initialize with {error.code}", str(error)) from None

    async def _announce(self, paths: list[str]) -> None:
        """Reductions are already stored. What is new takes effect with the server's receipt."""
        legacy, sets = self._setup.legacy, self.manifest.feature_sets
        enabled = [name for name, uses in sets.items() if legacy or sources.enables(paths, uses)]
        disabled = [name for name in sets if name not in enabled]
        params = {"effectiveCapabilities": paths, "enabled": enabled, "disabled": disabled}

        async def first(receipt: object) -> None:
            answer = receipt if isinstance(receipt, dict) else {}
            if answer.get("accepted") is True or (legacy and answer.get("accepted") is not False):
                self._show(await self._grant(paths))
                self._accepted = True
            elif answer.get("fallback") == "close":
                raise Disconnected("refused its grant", _reason(answer))
            else:
                await self._keep_only_tools(paths, "it refused its grant")

        if legacy:
            # It may never answer, and need not: a legacy grant does not wait for a receipt.
            self._show(await self._grant(paths))
            self.ready.set()
            self.tools_changed.set()
        try:
            async with asyncio.timeout(ANSWER_S):
                await self.peer.request("featureSets/update", params, first=first)
        except TimeoutError:
            if not legacy:
                raise Disconnected(f"did not answer featureSets/update; {LEGACY_HINT}") from None
        except RpcError as error:
            if not legacy:
                why = f"it answered its grant with {error.code}; {LEGACY_HINT}"
                await self._keep_only_tools(paths, why)
            elif error.code == METHOD_NOT_FOUND:
                await self.peer.notify("featureSets/update", params)

    async def _keep_only_tools(self, paths: list[str], why: str) -> None:
        self._accepted = False
        await self._grant([path for path in paths if path == "tools"])
        self.health.now("degraded", f"only its tools are used: {why}")

    async def _grant(self, paths: list[str], *, widen: bool = True) -> Source:
        stored = await self._binding.grant(paths, self.manifest.feature_sets, widen=widen)
        self._setup.granted(stored)
        return stored

    def _show(self, stored: Source) -> None:
        faults = [] if stored.legacy else _why_disabled(stored)
        notes = faults[:NOTES_SHOWN]
        if stored.allowed != stored.configured:
            notes.append(f"set_grant allows it {', '.join(stored.allowed) or 'nothing'}")
        self.health.now("degraded" if faults else "connected", *notes)


def _why_disabled(stored: Source) -> list[str]:
    return [
        f"the feature set {name[:60]!r} needs "
        + (", ".join(path for path in uses if path not in stored.paths) or "a list of `uses`")
        for name, uses in stored.feature_sets.items()
        if not sources.enables(stored.paths, uses)
    ]


def _reason(answer: Json) -> str:
    reason = answer.get("reason")
    return reason if isinstance(reason, str) else ""
