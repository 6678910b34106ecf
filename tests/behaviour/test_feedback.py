"""Feedback, and the rounds that Follow starts."""

import asyncio

from tests.support.agents import Puppet
from tests.support.story import about, items, lane, now, say
from turnlane import Policy, Reply

MORE = Reply("working", feedback="results")


async def test_feedback_starts_the_next_turn_with_no_window(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    await first.end(MORE)
    second = await agent.next()
    assert (second.turn.messages[0].kind, second.started) == ("feedback", about(first.started))
    assert await items(inbox) == [("message", "a"), ("reply", "working"), ("feedback", "results")]


async def test_a_queued_message_joins_the_next_round_and_stop_ends_the_rounds(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await (await agent.next()).end(MORE)
    automatic = await agent.next()
    await say(inbox, "me too")
    await automatic.end(MORE)
    await (await agent.next()).end(MORE)
    await agent.next()
    await inbox.stop("c")
    await asyncio.sleep(30)
    assert agent.read == [["a"], ["results"], ["me too", "results"], ["results"]]


async def test_a_message_still_in_its_window_joins_the_round_and_does_not_delay_it(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    ended = now()
    await first.end(MORE)
    second = await agent.next()
    assert (second.texts, second.started) == (["b", "results"], about(ended))


async def test_a_hundred_rounds_with_no_message_pause_the_lane_with_a_notice(rig):
    async def tireless(turn):
        return Reply(None, feedback="again")

    agent = Puppet(tireless)
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await asyncio.sleep(10)
    paused = await lane(inbox)
    assert (len(agent.attempts), len(rig.sent("notice"))) == (101, 1)
    assert (paused.state, paused.paused, paused.feedback) == ("idle", True, 1)
    assert paused.queue[0].waiting_for == "person"
    await say(inbox, "go on")
    await asyncio.sleep(10)
    assert (agent.read[101], len(agent.attempts)) == (["again", "go on"], 202)


async def test_with_follow_off_feedback_rides_with_the_next_message_past_capacity(rig, agent):
    inbox = await rig.open(agent, Policy("attended", follow=False, capacity=1))
    await say(inbox, "a")
    await (await agent.next()).end(MORE)
    await asyncio.sleep(30)
    resting = await lane(inbox)
    assert (resting.state, resting.queued, resting.feedback) == ("idle", 0, 1)
    assert resting.queue[0].waiting_for == "wake"
    await say(inbox, "b")
    assert (await agent.next()).texts == ["results", "b"]


async def test_turning_follow_on_starts_the_feedback_that_waited(rig, agent):
    inbox = await rig.open(agent, Policy("attended", follow=False))
    await say(inbox, "a")
    await (await agent.next()).end(MORE)
    await inbox.set_policy("c", follow=True)
    assert (await agent.next()).texts == ["results"]
