"""Removes what has outlived the retention period, in small batches between other commits."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from turnlane.core.command import GLOBAL
from turnlane.core.errors import StoreUnavailable
from turnlane.core.workers import Prune

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

FIRST_S = 1.0
BATCH_ROWS = 500


async def prune(engine: "Engine", retention: float) -> None:
    """Prune soon after the start, and then a hundred times in each retention period."""
    await asyncio.sleep(FIRST_S)
    while True:
        with suppress(StoreUnavailable):  # the next round goes on from here
            await _prune_once(engine, retention)
        await asyncio.sleep(retention / 100)


async def _prune_once(engine: "Engine", retention: float) -> None:
    cutoff = await engine.read(GLOBAL, lambda state: state.now) - retention
    while sweeps := await engine.query("prunable", cutoff):
        for (sweep,) in sweeps:
            await engine.committer.submit(Prune(GLOBAL, sweep, cutoff, BATCH_ROWS))
