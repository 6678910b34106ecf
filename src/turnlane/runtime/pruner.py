"""Removes what has outlived the retention period, in small batches between other commits."""

import asyncio
from itertools import accumulate

from turnlane.core.limits import MIB
from turnlane.core.machine.command import GLOBAL
from turnlane.core.workers.pruning import TABLES, Prune
from turnlane.runtime.committer import Committer
from turnlane.runtime.reader import Reader
from turnlane.store.contract import Row

FIRST_S = 1.0
BATCH_ROWS = 500
BATCH_BYTES = 8 * MIB


class Pruner:
    """Prunes soon after the start, and then a hundred times in each retention period."""

    def __init__(self, committer: Committer, reader: Reader, retention: float) -> None:
        self._committer, self._reader, self._retention = committer, reader, retention
        self._pause_s = FIRST_S

    async def wait(self) -> None:
        await asyncio.sleep(self._pause_s)
        self._pause_s = self._retention / 100

    async def prune(self) -> None:
        for table in TABLES:
            while rows := await self._expired(table):
                fitting = sum(
                    total <= BATCH_BYTES for total in accumulate(size for (size,) in rows)
                )
                await self._committer.admit(Prune(GLOBAL, table, self._retention, max(fitting, 1)))

    async def _expired(self, table: str) -> list[Row]:
        """The size of each of the next rows to go."""
        cutoff = await self._reader.now() - self._retention
        return await self._reader.query(f"prunable_{table}", cutoff, BATCH_ROWS)
