"""A read entry keeps how long it waited, for each reason."""

import asyncio

from tests.support.agents import echo
from tests.support.story import about, held, say, updates
from turnlane import Policy, RetryLater


async def waited(inbox, id):
    seconds = (await inbox.message("c", id)).waited
    return {reason: each for reason, each in seconds.items() if each > 0.03}


async def test_the_window_is_not_blamed_for_the_wait_for_a_slot(rig, agent):
    inbox = await rig.open(agent, concurrency=1)
    await say(inbox, "busy", to="other")
    other = await agent.next()
    await say(inbox, "a")
    await asyncio.sleep(1)
    await say(inbox, "b")
    await asyncio.sleep(21.5)
    assert (await inbox.message("c", "a")).waited is None
    await other.end()
    await agent.next()
    assert await waited(inbox, "a") == about({"window": 2.5, "slot": 20})
    assert await waited(inbox, "b") == about({"window": 1.5, "slot": 20})
    read = [update.waited for update in await updates(inbox) if update.type == "message.read"]
    assert read == [(await inbox.message("c", id)).waited for id in "ab"]


async def test_time_with_no_worker_counts(rig):
    inbox = await rig.open(None)
    await say(inbox, "a")
    await rig.shut(inbox)
    await asyncio.sleep(601.5)
    inbox = await rig.open(echo)
    await inbox.message("c", "a", wait=60)
    seconds = await waited(inbox, "a")
    assert (seconds["window"], round(seconds["slot"])) == (1.5, 600)


async def test_each_reason_has_its_share(rig, agent):
    inbox = await rig.open(agent, Policy("attended", window=0))
    await say(inbox, "first")
    attempt = await agent.next()
    await say(inbox, "a")
    await inbox.push("c", "shop", "1", "quiet", wake=False)
    await asyncio.sleep(3)
    await attempt.end(RetryLater(5))
    await agent.next()
    await inbox.stop("c")
    await asyncio.sleep(7)
    await inbox.take_over("c")
    await inbox.release("c")
    await asyncio.sleep(11)
    await inbox.hand_back("c")
    event = next(entry for entry in (await agent.next()).turn.messages if entry.kind == "event")
    assert await waited(inbox, "a") == about({"turn": 3, "retry": 5, "person": 7, "operator": 11})
    assert event.waited == about({"wake": 26})


async def test_a_hold_says_what_caused_it(rig, agent):
    inbox = await rig.open(agent, Policy("attended", window=0))
    await held(inbox, agent, "a")
    await inbox.resume("c")
    attempt = await agent.next()
    await say(inbox, "b")
    await attempt.end(RuntimeError())
    causes = [update.cause for update in await updates(inbox) if update.type == "message.held"]
    assert causes == ["stop", "error"]
