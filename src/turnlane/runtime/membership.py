"""This worker's place in the store: joining, recovering, keeping its lease, and leaving."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from turnlane.core.machine.command import GLOBAL
from turnlane.core.records import Definitions, Worker
from turnlane.core.workers import leases
from turnlane.core.workers.definitions import Define
from turnlane.core.workers.door_leases import ClaimDoors
from turnlane.runtime.committer import Committer
from turnlane.runtime.doors import Doors
from turnlane.runtime.recovering import Recoverer
from turnlane.runtime.slots import Slots
from turnlane.runtime.tasks import Tasks

log = logging.getLogger("turnlane")

JOIN_POLL_S = 0.1
#: A renewal has half a lease, or this if it is longer, and is then tried on a new connection.
RENEWAL_S = 2.0


class Membership:
    """An inbox with no agent, door or `deliver` takes no lease on a shared store."""

    def __init__(
        self,
        me: Worker,
        lease: float | None,
        definitions: Definitions,
        committer: Committer,
        recoverer: Recoverer,
        doors: Doors,
        slots: Slots,
        slot_freed: Callable[[], None],
    ) -> None:
        self._me, self._lease, self._definitions = me, lease, definitions
        self._committer, self._recoverer, self._doors = committer, recoverer, doors
        self._slots, self._slot_freed = slots, slot_freed
        self._has_agent = me.has_agent
        self.is_member = bool(
            me.has_agent or definitions.doors or definitions.deliver or lease is None
        )
        self._key = leases.lease_key(self._me.id)
        self._tasks = Tasks()
        self._lapse: asyncio.TimerHandle | None = None
        self._standing = leases.Standing()
        self._changed = asyncio.Event()
        #: When the last renewal was asked for, on the loop's clock, and whether it failed.
        self._asked, self._broken = 0.0, False

    @property
    def tasks_down(self) -> list[str]:
        return list(self._tasks.down)

    async def join(self) -> None:
        """Recover under the definitions that were found, and only then store the new ones."""
        try_once, cold = self._committer.try_once, False
        if self.is_member:
            while (start := await try_once(leases.Join(GLOBAL, self._me, self._lease))) == "wait":
                await asyncio.sleep(JOIN_POLL_S)
            cold, self._asked = start == "cold", asyncio.get_running_loop().time()
            if self._lease:
                log.info("Joined as a worker", extra={"worker": self._me.id, "start": start})
                self._trust_until(self._asked + self._lease)
                self._tasks.repeat("lease", self._wait_to_renew, self._renew)
        await self._doors.attach()
        if cold and (self._has_agent or self._lease is None):
            await self._recoverer.reap(cold=True)
        if cold and self._has_agent:
            await self._recoverer.hold_waiting()
        await try_once(Define(GLOBAL, self._definitions, not self._has_agent))
        if self.is_member:
            self._me.ready = True
            await try_once(leases.Renew(self._key, self._me, self._lease))
            if self._lease:
                self._tasks.repeat("takeover", self._changed.wait, self._watch_others)

    async def claim_doors(self) -> None:
        committer = self._committer
        if self._me.ready and committer.is_admitting and (names := list(self._doors.by_name)):
            held = await committer.try_once(ClaimDoors(GLOBAL, names))
            if committer.is_admitting and "lease" not in self._slots.halts:
                self._doors.hold(held)

    def look_again(self) -> None:
        """Another worker has gone, so look for doors to take."""
        self._changed.set()

    def stop(self) -> None:
        """Stop renewing the lease and watching the others."""
        self._tasks.cancel_nowait()
        if self._lapse:
            self._lapse.cancel()

    def leave(self) -> None:
        self.stop()
        if self.is_member:
            self._committer.keep_trying(leases.Leave(self._key))

    # Its own lease

    async def _wait_to_renew(self) -> None:
        assert self._lease
        due = self._asked + self._lease / leases.RENEWALS_PER_LEASE
        await asyncio.sleep(due - asyncio.get_running_loop().time())

    async def _renew(self) -> None:
        """Renew beside the batches, which may be long or wait for a frozen worker's lock."""
        assert self._lease
        renew = leases.Renew(self._key, self._me, self._lease, self._broken)
        self._asked, self._broken = asyncio.get_running_loop().time(), True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(self._lease / 2, RENEWAL_S)):
                    self._standing = await self._committer.try_beside_batch(renew)
                self._broken = False
                self._trust_until(self._asked + self._lease)
                self._changed.set()
        finally:
            if self._broken:
                self._standing = leases.Standing()

    def _trust_until(self, moment: float) -> None:
        if self._lapse:
            self._lapse.cancel()
        self._lapse = asyncio.get_running_loop().call_at(moment, self._on_lapse)
        if "lease" in self._slots.halts:
            log.info("The lease is current again", extra={"worker": self._me.id})
            self._slots.halts.discard("lease")
            self._slot_freed()

    def _on_lapse(self) -> None:
        """Start nothing, as others may now take over. Attempts go on until one of them does."""
        log.warning("The lease has run out, so nothing starts", extra={"worker": self._me.id})
        self._slots.halts.add("lease")
        self._doors.hold([])

    # The others

    async def _watch_others(self) -> None:
        """After each renewal: expel those that are silent, and take over what they have left."""
        self._changed.clear()
        standing, self._standing = self._standing, leases.Standing()
        if standing.expired:
            for worker in await self._committer.try_once(leases.Expel(GLOBAL, standing.expired)):
                log.warning("Taking over from a silent worker", extra={"worker": worker})
        if standing.may_judge:
            await self._recoverer.reap()
        await self.claim_doors()
