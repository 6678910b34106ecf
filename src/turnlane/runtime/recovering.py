"""Finds the conversations that need the core's recovery rules, and submits them in pieces."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import Any

from turnlane.core.errors import ConversationFault
from turnlane.core.lanes.bulk import FinishBulkWork
from turnlane.core.limits import CLOCK_SLACK_S
from turnlane.core.machine.command import GLOBAL, Command
from turnlane.core.policy import LONGEST_BACKOFF_S
from turnlane.core.records import Definitions
from turnlane.core.records.conversations import (
    HAS_BULK_WORK,
    HAS_FEEDBACK,
    HAS_LANE,
    HAS_QUEUE_BEHIND_WAIT,
    HOLDS_AT_COLD_START,
)
from turnlane.core.workers.definitions import MarkSettled
from turnlane.core.workers.recovery import ColdStart, Reap, Resettle, ResettleDestination
from turnlane.core.workers.troubles import SetAside
from turnlane.runtime.committer import Committer
from turnlane.runtime.deliveries import Deliveries
from turnlane.runtime.reader import Reader
from turnlane.runtime.troubles import Troubles

SWEEP_COMMANDS = 128
#: The conversations whose due times, or whose holds, follow the policy and the clock.
_TIMED = HAS_LANE["waiting"] | HAS_FEEDBACK | HAS_QUEUE_BEHIND_WAIT


class Recoverer:
    """Each method raises `StoreUnavailable` if it could not finish, and is safe to call again."""

    def __init__(
        self, committer: Committer, reader: Reader, deliveries: Deliveries, troubles: Troubles
    ) -> None:
        self._committer, self._reader = committer, reader
        self._deliveries, self._troubles = deliveries, troubles

    async def reap(self, *, cold: bool = False) -> None:
        """End what belonged to workers that are no longer known."""
        query = self._reader.query
        reaps = (Reap(*row) for row in await query("orphaned_lanes"))
        await self._sweep(reaps, self._at_cold_start if cold else None)
        if gone := {worker for (worker,) in await query("orphaned_claims")}:
            await self._deliveries.review(gone.__contains__)

    async def hold_waiting(self) -> None:
        """After a cold start, hold the waiting lanes whose policy says so."""
        stored = await self.definitions()
        holds = any(rules.recovery == "hold" for rules in (stored.inbox, *stored.doors.values()))
        # Until the policies have settled, a conversation that follows one may lack its flag.
        flags = _TIMED if holds and not stored.settled else HOLDS_AT_COLD_START
        ids = await self._reader.query("flagged", flags)
        await self._sweep((ColdStart(id) for (id,) in ids), self._at_cold_start)

    async def _at_cold_start(self, command: Command[Any]) -> None:
        try:
            await self._committer.try_once(command)
        except ConversationFault as fault:
            # What it is owed is stored, since another worker may be the one that sees it heal.
            owed = SetAside(command.conversation, str(fault), owes_cold_start=True)
            await self._committer.try_once(owed)
            if isinstance(command, Reap):
                await self._committer.try_or_shelve(command)

    async def resettle(self) -> None:
        """Work out the due times that a changed policy, or a clock set back, has left wrong."""
        query, definitions = self._reader.query, await self.definitions()
        now = await self._reader.now()
        if definitions.settled:
            timed = await query("updated_after", _TIMED, now + CLOCK_SLACK_S)
        else:
            timed = await query("flagged", _TIMED)
        await self._sweep(Resettle(id) for (id,) in timed)
        if not definitions.settled:
            await self._committer.try_once(MarkSettled(GLOBAL, definitions))
        later = await query("later_destinations", now)
        await self._sweep(ResettleDestination(*row) for row in later)

    async def take_up(self, overdue_s: float) -> None:
        """Go on with bulk work, and with troubles that are this long overdue for their next try."""
        query, now = self._reader.query, await self._reader.now()
        # One that is due later than any backoff was set aside before the clock was set back.
        for (id,) in await query("overdue_troubles", now - overdue_s, now + 2 * LONGEST_BACKOFF_S):
            self._troubles.adopt(id)
        await self._sweep(FinishBulkWork(id) for (id,) in await query("flagged", HAS_BULK_WORK))

    async def definitions(self) -> Definitions:
        return await self._reader.read(GLOBAL, lambda state: state.snapshot.definitions)

    async def _sweep(
        self,
        commands: Iterable[Command[Any]],
        submit: Callable[[Command[Any]], Awaitable[Any]] | None = None,
    ) -> None:
        remaining = iter(commands)
        while some := list(islice(remaining, SWEEP_COMMANDS)):
            self._committer.must_be_admitting()
            await asyncio.gather(*map(submit or self._committer.try_or_shelve, some))
