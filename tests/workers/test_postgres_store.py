"""What the PostgreSQL store itself promises: round trips, exact keys, locks and hints."""

import asyncio
import time

import pytest

from tests.support.agents import echo
from tests.workers.fleet import DEADLINE_S, until
from turnlane import Inbox, Policy, StoreUnavailable
from turnlane.core.limits import MIB
from turnlane.core.machine.tables import BLOBS, Writes
from turnlane.core.records import Blob
from turnlane.store.postgres.store import PostgresStore

pytestmark = pytest.mark.postgres


@pytest.fixture
async def opened(fleet):
    stores = []

    async def open_store(url: str = fleet.url, lease: float = 60) -> PostgresStore:
        stores.append(store := PostgresStore(url, lease))
        await store.open()
        return store

    yield open_store
    for store in stores:
        await store.close()


def freeze_until_unlocked(cluster) -> None:
    """Keep the event loop from running, so that nothing reads what the server sends."""
    deadline = time.monotonic() + DEADLINE_S
    while cluster.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") != "0":
        assert time.monotonic() < deadline
        time.sleep(0.2)


async def test_a_batch_takes_the_same_round_trips_whatever_its_size(wire):
    async def round_trips(count: int, id: str) -> int:
        before = wire.round_trips
        await asyncio.gather(*(inbox.send(f"c{n}", "hi", id=id) for n in range(count)))
        return wire.round_trips - before

    async with Inbox(wire.url) as inbox:
        # The least of a few: the first prepares its statements, and a poll may fall in any.
        few, many = [
            min([await round_trips(count, f"{count}-{n}") for n in range(5)]) for count in (1, 250)
        ]
    assert few == many == 5


@pytest.mark.parametrize(
    "odd", [['"', "\\", 'a\\"b'], ["NULL", "null", "{a,b}", " [é] ", "\u2028"]]
)
async def test_ids_that_look_like_array_syntax_stay_exact(fleet, odd):
    async with Inbox(fleet.url, echo, policy=Policy("unattended", window=0)) as inbox:
        sent = await asyncio.gather(*(inbox.send(id, id, id=id, lane=id) for id in odd))
        assert [(await inbox.wait(m, DEADLINE_S)).reply for m in sent] == [f"re: {i}" for i in odd]
        assert {row.id for row in (await inbox.conversations(state="idle")).items} == set(odd)


async def test_a_hint_longer_than_a_notification_arrives_whole(opened):
    sender, hearer, heard = await opened(), await opened(), []
    hearer.listen(heard.append)
    hints = ["é".encode() * 20_000, b"short"]
    for hint in hints:
        async with sender.write() as transaction:
            await transaction.commit(Writes(), hint)
    await until(lambda: len(heard) == 2)
    assert heard == hints


async def test_hints_are_heard_again_after_a_cut(opened, wire):
    sender, hearer, heard = await opened(), await opened(wire.url), []
    hearer.listen(heard.append)
    await wire.cut()

    async def is_heard() -> bool:
        async with sender.write() as transaction:
            await transaction.commit(Writes(), b"hint")
        return bool(heard)

    await until(is_heard)


async def test_an_idle_connection_that_was_cut_costs_no_command(wire):
    async with Inbox(wire.url) as inbox:
        await inbox.send("c", "before")
        await wire.cut()
        await inbox.send("c", "after")
        assert (await inbox.status("c")).lanes["main"].queued == 2


async def test_a_process_frozen_while_a_large_result_is_on_its_way_loses_its_locks(opened, cluster):
    writes = Writes()
    writes.inserts[BLOBS] = [Blob(1, 1, "c", bytes(20 * MIB))]
    async with (await opened()).write() as transaction:
        await transaction.commit(writes)

    async with (await opened(lease=3)).write() as transaction:
        await transaction.lock(["c"])
        await transaction.load([(BLOBS, (0, 0))])
        loading = asyncio.create_task(transaction.load([(BLOBS, (1, 1))]))
        await asyncio.sleep(0)
        freeze_until_unlocked(cluster)
        with pytest.raises(StoreUnavailable):
            await loading


async def test_a_process_frozen_while_it_prepares_a_statement_loses_its_locks(
    opened, cluster, fleet
):
    await fleet.start()
    async with (await opened(lease=3)).write() as transaction:
        await transaction.lock(["c"])
        first_use = asyncio.create_task(transaction.query("offers", "door"))
        await asyncio.sleep(0)
        freeze_until_unlocked(cluster)
        with pytest.raises(StoreUnavailable):
            await first_use
