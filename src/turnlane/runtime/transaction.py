"""One batch's transaction: lock, load, decide, write and commit."""

import asyncio
from collections.abc import Iterator
from typing import Any, Protocol

from turnlane.core.machine.batch import SLICE_CHANGES, Batch
from turnlane.core.machine.command import Command
from turnlane.core.machine.tables import Table
from turnlane.runtime.reader import supply
from turnlane.store.contract import Store, Writing


class Planner(Protocol):
    """Adds what is due to a batch."""

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        """Find what is due, before anything is loaded."""

    def choose(self, batch: Batch) -> Iterator[None]:
        """Add the commands that start it. Each `yield` has those added so far decided."""


class Hinter(Protocol):
    def hint(self, batch: Batch) -> bytes | None:
        """What other workers should hear of this commit."""


async def transact(
    store: Store,
    batch: Batch,
    commands: list[Command[Any]],
    planner: Planner | None = None,
    hinter: Hinter | None = None,
    *,
    may_use_reserve: bool = False,
) -> bool:
    """Decide the commands, and then what is due, in `batch`. True if anything was written."""
    async with store.write() as transaction:
        await _route(store, transaction, batch, commands)
        await transaction.lock({command.conversation for command in commands})
        batch.snapshot.now = transaction.now
        for command in commands:
            batch.add(command)
        if planner:
            await planner.gather(transaction, batch)
        await _decide(transaction, batch)
        for _ in planner.choose(batch) if planner else ():
            await _decide(transaction, batch)
        if batch.unpaused > SLICE_CHANGES // 2:
            await asyncio.sleep(0)
        if writes := batch.writes():
            writes.may_use_reserve |= may_use_reserve
            await transaction.commit(writes, hinter.hint(batch) if hinter else None)
    return bool(writes)


async def _route(
    store: Store, transaction: Writing, batch: Batch, commands: list[Command[Any]]
) -> None:
    """Find the conversation of each command that a stored route decides."""
    routed = [(command, need) for command in commands if (need := command.finder())]
    if routed:
        needs = [need for _, need in routed]
        docs = await transaction.load(needs)
        for (command, (table, _)), doc in zip(routed, docs, strict=True):
            assert isinstance(table, Table)
            # A route that cannot be read is met again, as a fault, when the command is decided.
            command.found(next(table.readable([doc] if doc else []), None))
        if not store.shared:
            batch.snapshot.supply(needs, docs)


async def _decide(transaction: Writing, batch: Batch) -> None:
    while (needs := batch.advance()) is not None:
        if needs:
            await supply(transaction, batch.snapshot, needs)
        else:
            await asyncio.sleep(0)
