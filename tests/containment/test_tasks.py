"""A task that the worker needs is started again if it dies, and `healthy` tells."""

import asyncio

import pytest

from tests.support.agents import echo
from tests.support.story import code, lane, say
from turnlane import Invalid, Policy
from turnlane.core.workers.leases import Renew
from turnlane.runtime.feed import Feed
from turnlane.runtime.pruner import Pruner

on_postgres = pytest.mark.parametrize(
    "db", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)


def fails(monkeypatch, owner, name, times):
    real, left = getattr(owner, name), [times]

    def faulty(*arguments):
        if left[0]:
            left[0] -= 1
            raise ZeroDivisionError
        return real(*arguments)

    monkeypatch.setattr(owner, name, faulty)
    return left


@on_postgres
async def test_a_renewal_that_meets_an_error_renews_again_and_no_peer_cuts_its_turn(
    rig, agent, monkeypatch
):
    worker = await rig.open(agent, lease=4)
    await say(worker, "a")
    attempt = await agent.next()
    left = fails(monkeypatch, Renew, "apply", 4)
    await asyncio.sleep(0.1)
    while left[0] == 4:
        await asyncio.sleep(0.01)
    assert not worker.healthy
    await asyncio.sleep(1)
    assert (worker.healthy, left) == (True, [0])
    await rig.open(echo, lease=4)
    await asyncio.sleep(15)
    assert ((await lane(worker)).state, attempt.cancelled) == ("running", False)


async def test_it_is_unhealthy_for_as_long_as_the_pruner_keeps_dying(rig, monkeypatch, caplog):
    left = fails(monkeypatch, Pruner, "prune", 1000)
    inbox = await rig.open(echo)
    for _ in range(5):
        await asyncio.sleep(2)
        assert not inbox.healthy
    assert "'turnlane pruner' failed" in caplog.text
    assert (await inbox.wait(await inbox.send("c", "a"))).reply == "re: a"
    left[0] = 0
    await asyncio.sleep(4)
    assert inbox.healthy


async def test_each_task_that_is_cancelled_from_outside_comes_back(rig):
    def tasks():
        return {
            t.get_name(): t for t in asyncio.all_tasks() if t.get_name().startswith("turnlane ")
        }

    inbox = await rig.open(echo)
    await rig.clock.settle()
    before = tasks()
    assert {"turnlane pruner", "turnlane repair"} <= before.keys()
    for task in before.values():
        task.cancel()
    await rig.clock.settle()
    assert not inbox.healthy
    await asyncio.sleep(1)
    assert (inbox.healthy, tasks().keys()) == (True, before.keys())


async def test_a_fault_in_a_commits_effects_strands_nothing(rig, monkeypatch):
    inbox = await rig.open(echo, "attended")
    await rig.clock.settle()
    fails(monkeypatch, Feed, "publish", 1)
    assert await code(say(inbox, "a")) == "store_unavailable"
    assert (await inbox.message("c", "a", wait=10)).reply == "re: a"


async def test_a_call_from_another_threads_loop_is_refused_and_sends_nothing(rig):
    inbox = await rig.open()
    with pytest.raises(Invalid, match="run_coroutine_threadsafe"):
        await asyncio.to_thread(asyncio.run, inbox.send("c", "a"))
    assert (await inbox.conversations()).items == []


async def test_a_door_that_leaks_a_cancellation_runs_again(rig):
    class Door:
        name, policy, runs = "door", Policy(), 0

        async def run(self, port):
            self.runs += 1
            raise asyncio.CancelledError

        async def deliver(self, outgoing, destination):
            raise AssertionError

    inbox = await rig.open(echo, doors=[door := Door()])
    await asyncio.sleep(2)
    assert (door.runs, (await inbox.overview()).doors[0].state) == (2, "failed")
