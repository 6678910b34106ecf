"""This worker's place in the store: joining, recovering, keeping its lease, and leaving."""

import asyncio
import os
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from turnlane.core import workers
from turnlane.core.command import GLOBAL, Command
from turnlane.core.errors import StoreUnavailable
from turnlane.core.records import Definitions, Worker
from turnlane.core.recovery import ColdStart, Reap, Resettle, ResettleDestination
from turnlane.core.tables import ALL, ALL_WORKERS

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

JOIN_POLL_S = 0.1
RENEWALS_PER_LEASE = 4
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
        self._renewing: asyncio.Task[Any] | None = None

    async def join(self) -> None:
        """Recover under the definitions that were found, and only then store the new ones."""
        submit, cold = self._engine.committer.submit, False
        if self._is_member:
            while (start := await submit(workers.Join(GLOBAL, self._me, self._lease))) == "wait":
                await asyncio.sleep(JOIN_POLL_S)
            cold = start == "cold"
            if self._lease:
                self._renewing = self._engine.tasks.spawn(self._keep_lease(self._lease))
        await self._engine.doors.attach()
        if cold and (self._has_agent or self._lease is None):
            await self._reap()
        if cold and self._has_agent:
            await self._sweep(ColdStart(*row) for row in await self._engine.query("timed_lanes"))
        await submit(workers.Define(GLOBAL, self._definitions, not self._has_agent))
        if self._is_member:
            await self.resettle()
            self._me.ready = True
            await submit(workers.Renew(GLOBAL, self._me, self._lease))

    async def claim_doors(self) -> None:
        if self._me.ready and (names := list(self._engine.doors.by_name)):
            held = await self._engine.committer.submit(workers.ClaimDoors(GLOBAL, names))
            if self._engine.is_admitting:
                self._engine.doors.hold(held)

    async def resettle(self) -> None:
        """Work out every due time again."""
        query = self._engine.query
        await self._sweep(Resettle(*row) for row in await query("timed_lanes"))
        await self._sweep(ResettleDestination(*row) for row in await query("timed_destinations"))

    def leave(self) -> None:
        if self._renewing:
            self._renewing.cancel()
        if self._is_member:
            self._engine.committer.tell(workers.Leave(GLOBAL))

    async def _keep_lease(self, lease: float) -> None:
        now = asyncio.get_running_loop().time
        connected = renewed = now()
        while True:
            await asyncio.sleep(lease / RENEWALS_PER_LEASE)
            if now() - renewed > lease:
                connected = now()
                self._engine.doors.hold([])
            # Only a worker that has itself been connected for a whole lease judges another.
            expel = now() - connected >= lease
            try:
                asked = now()
                await self._engine.committer.submit(workers.Renew(GLOBAL, self._me, lease, expel))
                renewed = asked
                if expel:
                    await self._reap()
                await self.claim_doors()
            except StoreUnavailable:
                connected = now()

    async def _reap(self) -> None:
        """End what belonged to workers that are no longer known."""
        live = await self._engine.query("live_lanes")
        rows = await self._engine.read(GLOBAL, lambda state: state.scan(ALL_WORKERS, (), "", ALL))
        known = {worker.id for worker in rows}
        await self._sweep(Reap(*row) for row in live if row[2] not in known)
        await self._engine.deliveries.review(lambda worker: worker not in known)

    async def _sweep(self, commands: Iterable[Command[Any]]) -> None:
        waiting = []
        for command in commands:
            waiting.append(self._engine.committer.submit(command))
            if len(waiting) == SWEEP_COMMANDS:
                await asyncio.gather(*waiting)
                waiting = []
        await asyncio.gather(*waiting)
