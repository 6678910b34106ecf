"""Removes what has outlived the retention period, in small batches between other commits."""

import asyncio
from contextlib import suppress

from turnlane.core.errors import StoreUnavailable
from turnlane.core.machine.command import GLOBAL
from turnlane.core.workers.pruning import Prune
from turnlane.runtime.committer import Committer
from turnlane.runtime.reader import Reader

FIRST_S = 1.0
BATCH_ROWS = 500


async def prune(committer: Committer, reader: Reader, retention: float) -> None:
    """Prune soon after the start, and then a hundred times in each retention period."""
    await asyncio.sleep(FIRST_S)
    while True:
        with suppress(StoreUnavailable):  # the next round goes on from here
            await _prune_once(committer, reader, retention)
        await asyncio.sleep(retention / 100)


async def _prune_once(committer: Committer, reader: Reader, retention: float) -> None:
    cutoff = await reader.read(GLOBAL, lambda state: state.now) - retention
    while sweeps := await reader.query("prunable", cutoff):
        for (sweep,) in sweeps:
            await committer.try_once(Prune(GLOBAL, sweep, cutoff, BATCH_ROWS))
