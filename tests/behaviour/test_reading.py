"""Statuses, lists, pages and updates: one truth, however it is read."""

import asyncio

from tests.support.agents import echo
from tests.support.story import held, say, updates


async def pages(read, direction="after", start=None):
    """Every page of a list, by following `next`."""
    found, page = [], await read(**{direction: start})
    while True:
        found.append(page.items)
        if page.next is None:
            return found
        page = await read(**{direction: page.next})


async def test_the_transcript_pages_both_ways(rig):
    inbox = await rig.open(echo, "attended")
    await say(inbox, *"abcd")
    await inbox.message("c", "d", wait=9)

    async def positions(*how):
        found = await pages(lambda **at: inbox.transcript("c", limit=3, **at), *how)
        return [[item.position for item in page] for page in found]

    assert await positions() == [[1, 2, 3], [4, 5, 6], [7, 8]]
    assert await positions("before", "end") == [[6, 7, 8], [3, 4, 5], [1, 2]]


async def test_turns_are_listed_newest_first_and_by_state(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent)
    agent.script = echo
    await say(inbox, *(f"m{n}" for n in range(11)))
    await inbox.message("c", "m10", wait=9)
    ids = [attempt.turn.id for attempt in reversed(agent.attempts)]
    found = await pages(lambda **at: inbox.turns("c", limit=5, **at))
    assert [[turn.id for turn in page] for page in found] == [ids[:5], ids[5:10], ids[10:]]
    assert [turn.id for turn in (await inbox.turns("c", state="interrupted")).items] == ids[-1:]


async def test_conversations_are_listed_newest_first_by_prefix_and_by_any_lanes_state(rig, agent):
    async def listed(**filters):
        found = await pages(lambda **at: inbox.conversations(limit=2, **filters, **at))
        return [each.id for page in found for each in page]

    inbox = await rig.open(agent, "attended")
    for name in ("a%1", "ab", "A%2", "a%3"):
        await inbox.set_policy(name, follow=False)
        await asyncio.sleep(1)
    await held(inbox, agent)
    await say(inbox, "busy", lane="other")
    await agent.next()
    assert await listed() == ["c", "a%3", "A%2", "ab", "a%1"]
    assert await listed(prefix="a%") == ["a%3", "a%1"]
    assert await listed(state="running") == await listed(state="interrupted") == ["c"]
    assert await listed(state="blocked") == []


async def test_conversations_changed_in_one_instant_are_each_listed_once(rig):
    inbox = await rig.open()
    await asyncio.gather(*(say(inbox, "a", to=f"c{n}") for n in range(7)))
    found = await pages(lambda **at: inbox.conversations(limit=2, **at))
    assert sorted(each.id for page in found for each in page) == [f"c{n}" for n in range(7)]


async def test_updates_count_from_one_with_no_gap_and_carry_no_text(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "private"))
    await rig.clock.settle()
    log = await updates(inbox)
    assert [update.seq for update in log] == list(range(1, len(log) + 1))
    milestones = ["message.queued", "turn.started", "turn.completed", "outbox.delivered"]
    assert [update.type for update in log if update.type in milestones] == milestones
    assert "private" not in repr(log)
    assert await updates(inbox, after=2) == log[2:]


async def test_a_watcher_with_no_number_starts_from_now(rig):
    inbox = await rig.open()
    await say(inbox, "old")
    async with inbox.updates("c") as watcher:
        await say(inbox, "new")
        assert (await anext(watcher)).message == "new"


async def test_a_slow_watcher_delays_nobody_and_misses_nothing(rig):
    inbox = await rig.open()
    await inbox.set_policy("c", capacity=5000)
    async with inbox.updates("c") as watcher:
        sent = await asyncio.gather(*(inbox.send("c", "a") for _ in range(2500)))
        seen = [(await anext(watcher)).message for _ in sent]
    assert seen == [message.id for message in sent]


async def test_the_stream_of_all_conversations_follows_each_ones_summary(rig, agent):
    async def sees(state):
        async with asyncio.timeout(9):
            return await anext(each async for each in watcher if each.state == state)

    inbox = await rig.open(agent)
    async with inbox.updates() as watcher:
        await say(inbox, "a")
        assert (await sees("waiting")).queued == 1
        assert (await sees("running")).id == "c"
        await (await agent.next()).end()
        assert (await sees("idle")).queued == 0
