"""Commits that fail, or whose answer is lost."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.agents import Puppet
from tests.support.story import code, held, items, lane, queue, say, states
from turnlane import Policy, Reply

#: So long that no renewal of the lease is among the commits that these stories count.
LEASE_S = 86_400


@pytest.mark.parametrize(("fault", "stored"), [("fail_commit", False), ("lose_answer", True)])
async def test_a_send_whose_commit_failed_is_safe_to_repeat(rig, agent, fault, stored):
    inbox = await rig.open(agent)
    await rig.clock.settle()
    getattr(rig.faults, fault)()
    assert (await code(say(inbox, "a")), inbox.healthy) == ("store_unavailable", False)
    assert (await inbox.send("c", "a", id="a")).duplicate == stored
    assert ((await agent.next()).texts, inbox.healthy) == (["a"], True)


async def test_a_send_that_was_stored_unanswered_runs_with_no_other_traffic(rig, agent):
    inbox = await rig.open(agent, "attended")
    await rig.clock.settle()
    rig.faults.lose_answer()
    assert await code(say(inbox, "a")) == "store_unavailable"
    await (await agent.next()).end()
    assert (await inbox.message("c", "a", wait=1)).state == "answered"


async def test_a_withdrawal_whose_commit_failed_leaves_the_message_held(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a")
    await rig.clock.settle()
    rig.faults.fail_commit()
    assert await code(inbox.withdraw("c", "a")) == "store_unavailable"
    assert await queue(inbox) == [("a", "held")]


async def test_a_stop_that_was_stored_unanswered_still_ends_the_attempt(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    attempt = await agent.next()
    await rig.clock.settle()
    rig.faults.lose_answer()
    assert await code(inbox.stop("c")) == "store_unavailable"
    await asyncio.sleep(10)
    assert (attempt.cancelled, (await lane(inbox)).state) == (True, "interrupted")


async def test_no_agent_starts_until_its_start_is_stored_and_the_tries_back_off(rig, agent):
    inbox = await rig.open(agent, lease=LEASE_S)
    await say(inbox, "a")
    rig.faults.full = True
    await asyncio.sleep(260)
    gaps = [later - earlier for earlier, later in pairwise(rig.faults.failures)]
    assert agent.read == []
    assert all(
        base - 0.01 <= gap <= base * 1.25
        for gap, base in zip(gaps, [1, 2, 4, 8, 16, 32, 60, 60], strict=False)
    ), gaps
    rig.faults.heal()
    attempt = await agent.next()
    assert (attempt.texts, attempt.turn.attempt) == (["a"], 1)

    rig.faults.fail_commit()
    await attempt.end()
    await asyncio.sleep(1.3)
    assert await states(inbox, "a") == ["answered"]


async def test_a_finished_reply_is_kept_until_it_is_stored_whole(rig, agent):
    inbox = await rig.open(agent, Policy(turn_timeout=10, follow=False))
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.full = True
    await attempt.end(Reply("expensive", feedback="notes"))
    await asyncio.sleep(100)
    assert (await items(inbox), await queue(inbox), rig.sent()) == ([("message", "a")], [], [])
    rig.faults.heal()
    await asyncio.sleep(80)
    assert (rig.sent(), await queue(inbox)) == (["expensive"], [("notes", "queued")])
    assert len(agent.attempts) == 1


@pytest.mark.parametrize("fault", ["fail_commit", "lose_answer"])
async def test_a_fault_at_any_commit_of_a_turn_changes_nothing_that_the_agent_did(rig, fault):
    effects = []

    async def charge():
        effects.append("charged")

    async def script(turn):
        while await code(say(inbox, "b", to=turn.conversation)) != "ok":
            await asyncio.sleep(1)
        folded = await turn.fold()
        await turn.stream("So far")
        await turn.step("charge", charge)
        return f"{len(folded)} {turn.text}"

    agent = Puppet(script)
    inbox = await rig.open(agent, Policy(recovery="hold"), lease=LEASE_S)
    for n in range(9):
        await say(inbox, "a", to=f"c{n}")
        getattr(rig.faults, fault)(skip=n)
        await asyncio.sleep(10)
        rig.faults.heal()
        story = [("message", "a"), ("message", "b"), ("reply", "1 a\n\nb")]
        assert await items(inbox, of=f"c{n}") == story, n
        assert (len(agent.attempts), len(effects)) == (n + 1, n + 1)
        assert len({each.id for each in rig.delivered}) == n + 1


async def test_a_watcher_misses_no_update_of_a_commit_whose_answer_was_lost(rig):
    inbox = await rig.open()
    async with inbox.updates("c") as watcher:
        await rig.clock.settle()
        rig.faults.lose_answer()
        await code(say(inbox, "a"))
        first = await asyncio.wait_for(anext(watcher), 10)
    assert (first.seq, first.type) == (1, "message.queued")


async def test_a_shutdown_ends_although_the_store_is_gone(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.gone = True
    assert await code(inbox.status("c")) == "store_unavailable"
    await asyncio.wait_for(inbox.shutdown(), 60)
    assert attempt.cancelled
