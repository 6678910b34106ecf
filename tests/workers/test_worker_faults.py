"""Workers that are killed, frozen, replaced or wrong about the time."""

import asyncio
import os
from datetime import UTC, datetime

import pytest

from tests.support.server import ROOT
from tests.workers.fleet import LEASE_S, Load, until

pytestmark = pytest.mark.postgres


async def test_a_killed_workers_turn_runs_again_on_another(fleet):
    await fleet.several(2)
    await fleet.workers[0].api.send("c", "hold", id="cut")
    owner, other = await fleet.running("hold")
    await other.api.send("c", "next", id="next")

    owner.server.kill()
    await fleet.running("hold", attempt=2)
    fleet.let_go("hold")

    assert await other.reply("next") == "re: next"
    assert await other.reply("cut") == f"re: hold, by {other.pid}"
    assert len((await other.api.overview()).workers) == 1


async def test_under_hold_a_killed_workers_step_blocks_its_lane(fleet):
    fleet.use("attended")
    await fleet.several(2)
    await fleet.workers[0].api.send("c", "step")
    owner, other = await fleet.running("step")
    await other.api.send("c", "next")
    await until(lambda: fleet.journal("effect"))

    owner.server.kill()
    lane = await other.lane_in("blocked")

    assert (lane.held, lane.turn.cause) == (1, "restart")
    assert [step.name for step in lane.uncertain] == ["charge"]
    assert len(fleet.journal("started")) == 1


async def test_a_frozen_worker_wakes_to_find_its_attempt_gone_and_goes_on_serving(fleet):
    await fleet.several(2)
    await fleet.workers[0].api.send("c", "hold", id="m")
    frozen, other = await fleet.running("hold")
    await other.api.send("c", "next", id="next")

    frozen.freeze()
    await fleet.running("hold", attempt=2)
    fleet.let_go("hold", only=frozen)
    frozen.wake()
    await until(lambda: fleet.journal("ended", "hold"))
    fleet.let_go("hold")

    assert await frozen.reply("next") == "re: next"
    texts = [item.text for item in (await frozen.api.transcript("c")).items]
    assert texts == ["hold", f"re: hold, by {other.pid}", "next", "re: next"]

    await other.terminate()
    await frozen.api.send("c", "alone", id="alone")
    assert await frozen.reply("alone") == "re: alone"


async def test_a_woken_worker_cancels_an_attempt_that_was_taken_from_it(fleet):
    await fleet.several(2)
    await fleet.workers[0].api.send("c", "hold")
    frozen, _ = await fleet.running("hold")
    frozen.freeze()
    await fleet.running("hold", attempt=2)
    frozen.wake()
    (ended,) = await until(lambda: fleet.journal("ended"))
    assert ended["pid"] == frozen.pid


async def test_a_worker_frozen_inside_a_transaction_loses_its_locks(fleet, cluster):
    frozen, _ = await fleet.several(2)
    locks = f"""
        SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND application_name ~ '^turnlane {frozen.pid} '
    """

    async def caught_with_a_lock() -> bool:
        frozen.freeze()
        if await asyncio.to_thread(cluster.sql, locks) != "0":
            return True
        frozen.wake()
        return False

    async with Load(fleet) as load:
        await until(caught_with_a_lock)
        await until(lambda: cluster.sql(locks) == "0")
        frozen.wake()
        await load.flowing()


async def test_a_rolling_deploy_loses_and_repeats_nothing(fleet):
    old = await fleet.several(2, "--grace", "10")
    async with Load(fleet) as load:
        for worker in old:
            await fleet.start()
            assert await worker.terminate() == 0
            await load.flowing()
    assert {note["attempt"] for note in fleet.journal("started")} == {1}


@pytest.mark.parametrize("start", ["cold", "hand-over"])
async def test_only_a_cold_start_holds_lanes_that_were_waiting(fleet, start):
    fleet.use("attended")
    old = await fleet.start("--concurrency", "1", "--lease", "60")
    await old.api.send("busy", "hold")
    await fleet.running("hold")
    await old.api.send("c", "waiting", id="m")

    if start == "cold":
        await old.terminate()
    new = await fleet.start()

    message = await new.api.message("c", "m", wait=30)
    assert message.state == ("held" if start == "cold" else "answered")
    assert (await new.lane("busy")).state == ("interrupted" if start == "cold" else "running")


@pytest.mark.parametrize("error_s", [-3600, 3600])
async def test_a_worker_whose_clock_is_an_hour_off_behaves_like_the_rest(fleet, error_s):
    skew = fleet.folder / "skew"
    skew.mkdir()
    (skew / "sitecustomize.py").write_text(
        f"import time\ntrue = time.time\ntime.time = lambda: true() + {error_s}\n"
    )
    right = await fleet.start("--concurrency", "1")
    await right.api.send("right", "hold right")
    await fleet.running("hold right")
    wrong = await fleet.start(PYTHONPATH=os.pathsep.join([str(skew), str(ROOT)]))
    message = await wrong.api.send("wrong", "hold wrong")
    await fleet.running("hold wrong")
    assert abs((message.created - datetime.now(UTC)).total_seconds()) < 600

    await wrong.api.set_policy("windowed", window=0.2)
    await wrong.api.send("windowed", "hello", id="m")
    assert await wrong.reply("m", "windowed") == "re: hello"
    await asyncio.sleep(1.5 * LEASE_S)
    assert [note["text"] for note in fleet.journal("ended")] == ["hello"]
    assert len((await right.api.overview()).workers) == 2
