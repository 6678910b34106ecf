"""Any worker admits, controls and watches any conversation."""

import asyncio

import pytest

from tests.workers.fleet import DEADLINE_S, LEASE_S, Load, until
from turnlane import Inbox

pytestmark = pytest.mark.postgres


async def streamed(watcher, wanted: str) -> None:
    text = ""
    async with asyncio.timeout(DEADLINE_S):
        async for update in watcher:
            if update.type == "turn.delta":
                assert update.offset <= len(text)
                text = text[: update.offset] + update.text
                if text == wanted:
                    return


@pytest.mark.parametrize("deaf", [False, True], ids=["with hints", "every hint lost"])
async def test_controls_answers_and_streams_reach_another_worker(fleet, wire, deaf):
    wire.deaf = deaf
    await fleet.several(2, url=wire.url)
    first = fleet.workers[0]

    await first.api.send("stopped", "hold stopped")
    _, other = await fleet.running("hold stopped")
    lane = (await other.api.stop("stopped")).lanes["main"]
    assert (lane.state, lane.turn.cause, lane.turn.partial) == ("interrupted", "stop", "so far")
    assert fleet.journal("ended", "hold stopped")

    await first.api.send("hurried", "hold hurried")
    _, other = await fleet.running("hold hurried")
    await other.api.send("hurried", "first in line")
    await other.api.send("hurried", "urgent", id="urgent")
    await other.api.send_now("hurried", "urgent")
    assert await other.reply("urgent", "hurried") == "re: urgent"
    assert (await other.api.turns("hurried")).items[-1].cause == "superseded"

    await first.api.send("asked", "ask", id="m")
    _, other = await fleet.running("ask")
    (question,) = (await other.lane_in("asking", "asked")).questions
    await other.api.answer("asked", question.id, "yes")
    assert await other.reply("m", "asked") == "told yes"

    await first.api.send("watched", "hold watched")
    owner, other = await fleet.running("hold watched")
    async with other.api.updates("watched") as watcher:
        await streamed(watcher, "so far")

    await other.api.delete("watched")
    await until(lambda: fleet.journal("ended", "hold watched"))
    assert owner in fleet.serving
    assert bool(wire.lost_hints) == deaf


async def test_with_every_hint_lost_a_load_is_still_answered(fleet, wire):
    wire.deaf = True
    await fleet.several(2, url=wire.url)
    async with Load(fleet):
        await until(lambda: wire.lost_hints > 100)


async def test_a_watcher_gets_every_update_in_order_whoever_made_it(fleet):
    one, two = await fleet.several(2)
    async with one.api.updates("load-0", after=0) as watcher:
        async with Load(fleet, conversations=1) as load:
            await load.flowing()
        last, numbers = (await two.api.status("load-0")).seq, []
        async for update in watcher:
            numbers.append(update.seq)
            if update.seq == last:
                break
    assert numbers == list(range(1, last + 1))


async def test_an_inbox_with_no_agent_admits_and_watches_but_is_no_worker(fleet):
    async with Inbox(fleet.url) as inbox:
        early = await inbox.send("early", "before any worker")
        assert (await inbox.overview()).workers == []
        await fleet.start()
        assert (await inbox.wait(early, DEADLINE_S)).reply == "re: before any worker"

        async with inbox.updates("c") as watcher:
            await inbox.send("c", "hold")
            await streamed(watcher, "so far")
        assert len((await inbox.overview()).workers) == 1


async def test_a_turn_that_outlasts_its_lease_is_never_overlapped(fleet):
    await fleet.several(2)
    await fleet.workers[0].api.send("c", "hold", id="long")
    owner, other = await fleet.running("hold")
    await other.api.send("c", "next", id="next")

    await asyncio.sleep(2.5 * LEASE_S)
    assert [note["text"] for note in fleet.journal("started")] == ["hold"]
    assert (await other.api.message("c", "next")).waiting_for == "turn"

    fleet.let_go("hold")
    assert await other.reply("next") == "re: next"
    assert await other.reply("long") == f"re: hold, by {owner.pid}"


async def test_work_passes_a_full_worker_for_one_with_a_slot(fleet):
    full, _ = await fleet.several(2, "--concurrency", "1")
    await full.api.send("a", "hold a")
    await full.api.send("b", "hold b")
    assert (await fleet.running("hold a"))[0] is not (await fleet.running("hold b"))[0]


async def test_status_lists_the_workers(fleet):
    one, two = await fleet.several(2)
    listed = (await asyncio.to_thread(one.server.run, "status")).stdout
    assert str(one.pid) in listed
    assert str(two.pid) in listed
