"""A database that restarts, goes away, or loses what is said to it."""

import asyncio

import pytest

from tests.workers.fleet import LEASE_S, Load, until
from turnlane import Inbox, StoreUnavailable

pytestmark = pytest.mark.postgres


async def test_a_database_that_crashes_under_load_loses_and_repeats_nothing(fleet, cluster):
    await fleet.several(2)
    async with Load(fleet) as load:
        await asyncio.to_thread(cluster.restart, immediate=True)
        await load.flowing()
        await asyncio.to_thread(cluster.restart)


async def test_an_outage_longer_than_a_lease_ends_no_attempt(fleet, cluster):
    fleet.use("attended")
    one, two = await fleet.several(2, "--concurrency", "1")
    for name in ("a", "b"):
        await one.api.send(name, f"hold {name}", id="m")
        await fleet.running(f"hold {name}")
    await one.api.send("a", "next", id="next")

    cluster.halt()
    try:
        with pytest.raises(StoreUnavailable):
            await two.api.send("other", "refused")
        fleet.let_go("hold a")
        await asyncio.sleep(2 * LEASE_S)
    finally:
        cluster.start()

    await until(lambda: two.reply("next", "a"))
    await asyncio.sleep(1.5 * LEASE_S)
    assert (await one.lane("b")).state == "running"
    fleet.let_go("hold b")
    assert await one.reply("m", "b")
    assert [note["attempt"] for note in fleet.journal("started")] == [1, 1, 1]


async def test_cut_connections_lose_and_repeat_nothing(fleet, wire):
    await fleet.several(2, url=wire.url)
    async with Load(fleet) as load:
        for _ in range(4):
            await wire.cut()
            await load.flowing()


async def test_connections_that_fall_silent_are_given_up(fleet, wire):
    await fleet.start(url=wire.url)
    async with Load(fleet):
        wire.fall_silent()


async def test_a_send_whose_answer_is_lost_is_one_message_when_repeated(fleet, wire):
    await fleet.start()
    async with Inbox(wire.url) as inbox:
        wire.lose_answer_to = b'"text":"once"'
        with pytest.raises(StoreUnavailable):
            await inbox.send("c", "once", id="m")
        again = await inbox.send("c", "once", id="m")
        assert again.duplicate
        assert (await inbox.wait(again, 60)).reply == "re: once"
    assert len(fleet.journal("started")) == 1


@pytest.mark.parametrize("commit", [b'"live":', b'"text":"re: once"'], ids=["start", "reply"])
async def test_a_turn_runs_once_though_the_answer_to_its_commit_is_lost(fleet, wire, commit):
    worker = await fleet.start(url=wire.url)
    wire.lose_answer_to = commit
    await until(lambda: worker.api.send("c", "once", id="m"))
    await until(lambda: worker.api.send("c", "next", id="next"))

    assert await until(lambda: worker.reply("next")) == "re: next"
    assert wire.lost_answers == 1
    texts = [item.text for item in (await worker.api.transcript("c")).items]
    assert texts == ["once", "re: once", "next", "re: next"]
    assert len(fleet.journal("started", "once")) == 1
