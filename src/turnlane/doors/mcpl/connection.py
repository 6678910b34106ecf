"""Keeps a source connected for as long as this worker holds it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from turnlane.core.errors import StoreUnavailable
from turnlane.doors.mcpl.links import Disconnected, Endpoint
from turnlane.doors.mcpl.session import ANSWER_S, Session, Setup

RECONNECT_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30)
#: A connection that has lasted this long starts the backoff afresh.
STEADY_S = 10
#: How long a reply or a tool call waits for its source to be connected.
CONNECT_S = 10


class Connection:
    """`session` is the one that has finished its handshake, if there is one."""

    def __init__(self) -> None:
        self.setup: Setup | None = None
        self.session: Session | None = None
        #: The newest session, which may still be shaking hands.
        self.latest: Session | None = None
        self._connected = asyncio.Event()

    @property
    def is_held(self) -> bool:
        return self.setup is not None

    async def wait(self, seconds: float = CONNECT_S) -> Session | None:
        """The session, or `None` if there is none within that time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._connected.wait()
        return self.session

    async def keep(
        self, endpoint: Endpoint, setup: Setup, beside: Callable[[Session], Awaitable[None]]
    ) -> None:
        """Connect again and again, and run `beside` during each session, until cancelled."""
        self.setup, failures = setup, 0
        port, door = setup.binding.port, setup.binding.door
        reporting = asyncio.create_task(setup.health.keep_reporting(port, door))
        try:
            while True:
                if await self._connect_once(endpoint, setup, beside) > STEADY_S:
                    failures = 0
                await asyncio.sleep(RECONNECT_S[min(failures, len(RECONNECT_S) - 1)])
                failures += 1
        finally:
            reporting.cancel()
            if self.setup is setup:
                self.setup = None

    async def _connect_once(
        self, endpoint: Endpoint, setup: Setup, beside: Callable[[Session], Awaitable[None]]
    ) -> float:
        """Returns how long it was connected."""
        now = asyncio.get_running_loop().time
        since = None

        async def connected(session: Session) -> None:
            nonlocal since
            since, self.session = now(), session
            self._connected.set()
            try:
                await beside(session)
            finally:
                self.session = None
                self._connected.clear()

        try:
            async with endpoint.open(ANSWER_S) as link:
                self.latest = Session(link, setup)
                await self.latest.run(connected)
        except Disconnected as gone:
            setup.health.trouble(str(gone), gone.last_words)
        except StoreUnavailable:
            setup.health.trouble("its grant could not be stored")
        setup.health.now("disconnected")
        return 0 if since is None else now() - since
