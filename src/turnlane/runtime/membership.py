"""This worker's place in the store: joining, recovering, keeping its lease, and leaving."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from turnlane.core import workers
from turnlane.core.command import GLOBAL, Command
from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.records import Definitions, Worker
from turnlane.core.recovery import ColdStart, Reap, Resettle, ResettleDestination

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

log = logging.getLogger("turnlane")

JOIN_POLL_S = 0.1
#: A renewal has half a lease, or this if it is longer, and is then tried on a new connection.
RENEWAL_S = 2.0
SWEEP_COMMANDS = 256


class Membership:
    """An inbox with no agent, door or `deliver` takes no lease on a shared store."""

    def __init__(self, engine: "Engine", definitions: Definitions, lease: float) -> None:
        self._engine, self._definitions = engine, definitions
        self._lease = lease if engine.store.shared else None
        self._has_agent = engine.attempts.agent is not None
        self._is_member = bool(
            self._has_agent or definitions.doors or definitions.deliver or self._lease is None
        )
        name = f"{socket.gethostname()}:{os.getpid()}"
        self._me = Worker(engine.host.worker, name, 0.0, 0.0, self._has_agent)
        self._key = workers.lease_key(self._me.id)
        self._tasks: list[asyncio.Task[Any]] = []
        self._lapse: asyncio.TimerHandle | None = None
        self._standing = workers.Standing()
        self._stirred = asyncio.Event()

    async def join(self) -> None:
        """Recover under the definitions that were found, and only then store the new ones."""
        submit, cold = self._engine.committer.submit, False
        if self._is_member:
            while (start := await submit(workers.Join(GLOBAL, self._me, self._lease))) == "wait":
                await asyncio.sleep(JOIN_POLL_S)
            cold = start == "cold"
            if self._lease:
                log.info("Joined as a worker", extra={"worker": self._me.id, "start": start})
                self._tasks.append(self._engine.tasks.spawn(self._keep_lease(self._lease)))
        await self._engine.doors.attach()
        if cold and (self._has_agent or self._lease is None):
            await self._reap()
        if cold and self._has_agent:
            await self._sweep(ColdStart(*row) for row in await self._engine.query("timed_lanes"))
        await submit(workers.Define(GLOBAL, self._definitions, not self._has_agent))
        if self._is_member:
            await self.resettle()
            self._me.ready = True
            await submit(workers.Renew(self._key, self._me, self._lease))
            if self._lease:
                self._tasks.append(self._engine.tasks.spawn(self._watch_others()))

    async def claim_doors(self) -> None:
        engine = self._engine
        if self._me.ready and engine.is_admitting and (names := list(engine.doors.by_name)):
            held = await engine.committer.submit(workers.ClaimDoors(GLOBAL, names))
            if engine.is_admitting and "lease" not in engine.attempts.halts:
                engine.doors.hold(held)

    async def resettle(self) -> None:
        """Work out every due time again."""
        query = self._engine.query
        await self._sweep(Resettle(*row) for row in await query("timed_lanes"))
        await self._sweep(ResettleDestination(*row) for row in await query("timed_destinations"))

    def stir(self) -> None:
        """Another worker has gone, so look for doors to take."""
        self._stirred.set()

    def leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._is_member:
            self._engine.committer.tell(workers.Leave(self._key))

    # Its own lease

    async def _keep_lease(self, lease: float) -> None:
        """Renew beside the batches, which may be long or wait for a frozen worker's lock."""
        loop, committer = asyncio.get_running_loop(), self._engine.committer
        asked, broken = loop.time(), False
        self._trust_until(asked + lease)
        try:
            while True:
                await asyncio.sleep(asked + lease / workers.RENEWALS_PER_LEASE - loop.time())
                asked = loop.time()
                renew = workers.Renew(self._key, self._me, lease, broken)
                try:
                    async with asyncio.timeout(max(lease / 2, RENEWAL_S)):
                        self._standing = await committer.aside(renew)
                except (StoreUnavailable, TimeoutError):
                    broken, self._standing = True, workers.Standing()
                else:
                    broken = False
                    self._trust_until(asked + lease)
                    self._stirred.set()
        finally:
            if self._lapse:
                self._lapse.cancel()

    def _trust_until(self, moment: float) -> None:
        if self._lapse:
            self._lapse.cancel()
        self._lapse = asyncio.get_running_loop().call_at(moment, self._on_lapse)
        if "lease" in self._engine.attempts.halts:
            log.info("The lease is current again", extra={"worker": self._me.id})
            self._engine.attempts.halts.discard("lease")
            self._engine.scheduler.ring()

    def _on_lapse(self) -> None:
        """Others may now take over. Its attempts go on until the store says that they have."""
        log.warning("The lease has run out, so nothing starts", extra={"worker": self._me.id})
        self._engine.attempts.halts.add("lease")
        self._engine.doors.hold([])

    # The others

    async def _watch_others(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            standing, self._standing = self._standing, workers.Standing()
            with suppress(StoreUnavailable, ShuttingDown):  # the next renewal tries again
                if standing.expired:
                    expel = workers.Expel(GLOBAL, standing.expired)
                    for worker in await self._engine.committer.submit(expel):
                        log.warning("Taking over from a silent worker", extra={"worker": worker})
                if standing.may_judge:
                    await self._reap()
                await self.claim_doors()

    async def _reap(self) -> None:
        """End what belonged to workers that are no longer known."""
        query = self._engine.query
        await self._sweep(Reap(*row) for row in await query("orphaned_lanes"))
        if gone := {worker for (worker,) in await query("orphaned_claims")}:
            await self._engine.deliveries.review(gone.__contains__)

    async def _sweep(self, commands: Iterable[Command[Any]]) -> None:
        remaining = iter(commands)
        while some := list(islice(remaining, SWEEP_COMMANDS)):
            await asyncio.gather(*map(self._engine.committer.submit, some))
