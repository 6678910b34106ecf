"""Shutting down and starting again."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import about, code, forever, lane, now, queue, say, states
from turnlane import Policy, RetryLater


async def test_a_shutdown_stops_admission_and_lets_a_quick_attempt_finish(rig, agent):
    inbox = await rig.open(agent, "attended", grace=5)
    await say(inbox, "a", "b")
    attempt = await agent.next()
    began, closing = now(), asyncio.ensure_future(inbox.shutdown())
    await asyncio.sleep(2)
    assert await code(say(inbox, "late")) == "shutting_down"
    await attempt.end("just in time")
    await closing
    assert (now() - began, agent.read) == (about(2), [["a"]])
    await rig.shut(inbox)

    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(1)
    assert await states(inbox, "a", "b") == ["answered", "held"]
    assert rig.sent() == ["just in time"]


async def test_a_shutdown_records_what_outlasts_the_grace_as_interrupted(rig, agent):
    inbox = await rig.open(agent, "attended", grace=3)
    await say(inbox, "a", "b", "c")
    await (await agent.next()).stream("So far")
    began = now()
    await rig.shut(inbox)
    assert now() - began == about(3)

    cut = await lane(await rig.open())
    assert (cut.state, cut.paused, cut.queued, cut.held) == ("interrupted", True, 0, 2)
    assert (cut.turn.cause, cut.turn.partial) == ("restart", "So far")


async def test_a_shutdown_ends_the_update_streams_and_the_waits(rig):
    async def watch():
        return [update.type async for update in inbox.updates("c", after=0)]

    inbox = await rig.open()
    sent = await inbox.send("c", "a")
    watching, waiting = (
        asyncio.ensure_future(watch()),
        asyncio.ensure_future(code(inbox.wait(sent))),
    )
    await rig.clock.settle()
    await inbox.shutdown()
    assert "message.queued" in await asyncio.wait_for(watching, 1)
    assert await asyncio.wait_for(waiting, 1) in ("ok", "shutting_down")


async def test_a_closed_inbox_leaves_no_task_behind(rig, agent):
    before = asyncio.all_tasks()
    inbox = await rig.open(agent, deliver=forever)
    await say(inbox, "a")
    await (await agent.next()).end()
    await say(inbox, "b")
    await agent.next()
    await rig.shut(inbox)
    await rig.clock.settle()
    assert asyncio.all_tasks() == before


async def test_a_clean_shutdown_uses_up_no_attempt(rig, agent):
    inbox = await rig.open(agent, Policy(max_attempts=1), grace=0)
    await say(inbox, "a")
    for _ in range(3):
        await agent.next()
        await rig.shut(inbox)
        inbox = await rig.open(agent, Policy(max_attempts=1), grace=0)
    last = await agent.next()
    await last.end()
    assert (last.turn.attempt, await states(inbox, "a")) == (4, ["answered"])


@pytest.mark.parametrize("ending", ["shut", "crash"])
async def test_a_cold_start_holds_a_lane_that_was_only_waiting(rig, agent, ending):
    policy = Policy("attended", window=2)
    inbox = await rig.open(agent, policy)
    await say(inbox, "old")
    await getattr(rig, ending)(inbox)
    inbox = await rig.open(agent, policy)
    assert ((await lane(inbox)).state, (await lane(inbox)).paused) == ("idle", True)
    await say(inbox, "new")
    await (await agent.next()).end()
    await asyncio.sleep(10)
    assert (agent.read, await queue(inbox)) == ([["new"]], [("old", "held")])


async def test_a_cold_start_holds_every_waiting_lane_however_many(rig, agent):
    inbox = await rig.open(policy="attended")
    await asyncio.gather(*(say(inbox, "a", to=f"c{n}") for n in range(1100)))
    await rig.shut(inbox)
    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(1)
    assert (agent.read, (await inbox.conversations(state="waiting")).items) == ([], [])


@pytest.mark.parametrize("waiting", ["rate limit", "resume", "send now"])
async def test_a_cold_start_under_hold_sends_nothing_that_was_pending(rig, agent, waiting):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await say(inbox, "a", "b")
    await (await agent.next()).end(RetryLater(30) if waiting == "rate limit" else ValueError())
    await say(inbox, "hog", to="other")
    await agent.next()
    if waiting != "rate limit":
        await (inbox.resume("c") if waiting == "resume" else inbox.send_now("c", "b"))
    await rig.crash(inbox)

    eager = Puppet(echo)
    inbox = await rig.open(eager, "attended")
    await asyncio.sleep(70)
    assert (eager.read, await states(inbox, "a", "b")) == ([], ["unanswered", "held"])


async def test_an_inbox_with_no_agent_recovers_nothing(rig):
    inbox = await rig.open(policy="attended")
    await say(inbox, "a")
    await rig.shut(inbox)
    assert await states(await rig.open(policy="attended"), "a") == ["queued"]


async def test_turns_that_two_crashes_have_cut_run_one_at_a_time(rig, agent):
    inbox = await rig.open(agent)
    for name in "xy":
        await say(inbox, name, to=name)
    for _ in range(2):
        await agent.next(), await agent.next()
        await rig.crash(inbox)
        inbox = await rig.open(agent)
    await say(inbox, "new")
    await asyncio.sleep(30)
    assert sorted(agent.read[4:]) in ([["new"], ["x"]], [["new"], ["y"]])
    for attempt in agent.attempts[4:]:
        await attempt.end()
    await asyncio.sleep(5)
    assert sorted(agent.read[4:]) == [["new"], ["x"], ["y"]]


async def test_a_clock_set_back_does_not_prolong_a_dead_workers_lease(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await agent.next()
    await rig.crash(inbox)
    rig.clock.set_by(-86_400)
    inbox = await rig.open(echo)
    assert (await inbox.message("c", "a", wait=90)).state == "answered"


async def test_hold_that_is_set_during_a_retry_applies_at_the_next_cold_start(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(RetryLater(30))
    await inbox.set_policy("c", recovery="hold")
    await rig.shut(inbox)
    inbox = await rig.open(agent)
    await asyncio.sleep(40)
    assert (len(agent.attempts), (await lane(inbox)).state) == (1, "interrupted")
