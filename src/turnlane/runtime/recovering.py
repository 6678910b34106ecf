"""Finds the lanes and destinations that need the core's recovery rules, and submits them."""

import asyncio
from collections.abc import Iterable
from itertools import islice
from typing import Any

from turnlane.core.machine.command import Command
from turnlane.core.workers.recovery import ColdStart, Reap, Resettle, ResettleDestination
from turnlane.runtime.committer import Committer
from turnlane.runtime.deliveries import Deliveries
from turnlane.runtime.reader import Reader

SWEEP_COMMANDS = 256


class Recoverer:
    """Each method raises `StoreUnavailable` if it could not finish, and is safe to call again."""

    def __init__(self, committer: Committer, reader: Reader, deliveries: Deliveries) -> None:
        self._committer, self._reader, self._deliveries = committer, reader, deliveries

    async def reap(self) -> None:
        """End what belonged to workers that are no longer known."""
        query = self._reader.query
        await self._sweep(Reap(*row) for row in await query("orphaned_lanes"))
        if gone := {worker for (worker,) in await query("orphaned_claims")}:
            await self._deliveries.review(gone.__contains__)

    async def hold_waiting(self) -> None:
        """After a cold start, hold the waiting lanes whose policy says so."""
        await self._sweep(ColdStart(*row) for row in await self._reader.query("timed_lanes"))

    async def resettle(self) -> None:
        """Work out every due time again."""
        query = self._reader.query
        await self._sweep(Resettle(*row) for row in await query("timed_lanes"))
        await self._sweep(ResettleDestination(*row) for row in await query("timed_destinations"))

    async def _sweep(self, commands: Iterable[Command[Any]]) -> None:
        remaining = iter(commands)
        while some := list(islice(remaining, SWEEP_COMMANDS)):
            await asyncio.gather(*map(self._committer.try_once, some))
