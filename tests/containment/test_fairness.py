"""When slots or batches are short, conversations take turns."""

import asyncio

from tests.support.agents import Puppet, echo
from tests.support.story import say
from turnlane import Policy, Reply

AT_ONCE = Policy(window=0, capacity=100_000)
MIB = 2**20


def timed():
    return Puppet(lambda turn: asyncio.sleep(1, "done"))


def order(agent):
    return [(attempt.turn.conversation, attempt.turn.lane) for attempt in agent.attempts]


async def to_lanes(inbox, conversation, count):
    await asyncio.gather(*(inbox.send(conversation, "hi", lane=f"{n:04}") for n in range(count)))


async def test_a_thousand_due_lanes_delay_another_conversation_by_one_turn(rig):
    inbox = await rig.open(agent := timed(), AT_ONCE, concurrency=1, grace=0)
    await to_lanes(inbox, "group", 1000)
    await asyncio.sleep(0.5)
    assert (await inbox.wait(await inbox.send("c", "hi"), 2)).state == "answered"
    assert order(agent)[:2] == [("group", "0000"), ("c", "main")]


async def test_groups_alternate_and_each_ones_lanes_go_longest_due_first(rig):
    inbox = await rig.open(None, AT_ONCE)
    for conversation, name in [("a", "z"), ("a", "main"), ("a", "y"), ("b", "x"), ("b", "w")]:
        await inbox.send(conversation, "hi", lane=name)
        await asyncio.sleep(0.1)
    await rig.shut(inbox)
    await rig.open(agent := timed(), AT_ONCE, concurrency=1)
    await asyncio.sleep(6)
    assert order(agent) == [("a", "z"), ("b", "x"), ("a", "main"), ("b", "w"), ("a", "y")]


async def test_free_slots_are_all_used_and_are_shared_evenly(rig):
    inbox = await rig.open(None, AT_ONCE)
    for conversation, lanes in {"a": 40, "b": 40, "c": 2}.items():
        await to_lanes(inbox, conversation, lanes)
    await rig.shut(inbox)
    await rig.open(agent := timed(), AT_ONCE, concurrency=20, grace=0)
    await asyncio.sleep(0.5)
    started = [conversation for conversation, _ in order(agent)]
    assert (len(started), started.count("c")) == (20, 2)
    assert abs(started.count("a") - started.count("b")) <= 2


async def test_a_flood_of_sends_keeps_its_order_and_lets_another_conversation_pass(rig):
    inbox = await rig.open(None, AT_ONCE)
    flood = [asyncio.ensure_future(inbox.send("c", str(n))) for n in range(2000)]
    await asyncio.ensure_future(inbox.send("other", "hi"))
    assert sum(send.done() for send in flood) < 500
    await asyncio.gather(*flood)
    await rig.shut(inbox)
    await rig.open(agent := Puppet(echo), AT_ONCE)
    await asyncio.sleep(1)
    assert [text for read in agent.read for text in read if text != "hi"] == list(
        map(str, range(2000))
    )


async def test_large_replies_that_end_together_are_stored_one_at_a_time(rig):
    together, file = asyncio.Event(), {"media_type": "a/b", "data": b"x" * 2 * MIB}

    async def agent(turn):
        await together.wait()
        return Reply("here", attachments=[file]) if turn.text == "large" else "small"

    inbox = await rig.open(agent, AT_ONCE)
    sent = [await inbox.send(f"c{n}", "large") for n in range(12)]
    await say(inbox, "last")
    await rig.clock.settle()
    together.set()
    await inbox.message("c", "last", wait=5)
    assert sum(cost.size for cost in rig.faults.written) < 8 * MIB
    assert [(await inbox.wait(message, 5)).reply for message in sent] == ["here"] * 12
    assert max(cost.size for cost in rig.faults.written) < 3 * MIB


async def test_a_batch_of_middling_sends_is_bounded_in_bytes(rig):
    inbox = await rig.open()
    await asyncio.gather(*(inbox.send(f"c{n}", "x" * 500_000) for n in range(30)))
    assert max(cost.size for cost in rig.faults.written) < 5 * MIB


async def test_turns_that_each_read_a_long_queue_do_not_share_a_batch(rig):
    inbox = await rig.open(None, AT_ONCE)
    await asyncio.gather(*(inbox.send(f"c{n % 4}", "hi") for n in range(2400)))
    await rig.shut(inbox)
    await rig.open(agent := Puppet(echo), AT_ONCE)
    await asyncio.sleep(1)
    assert list(map(len, agent.read)) == [600] * 4
    assert max(cost.rows for cost in rig.faults.written) < 2 * 2 * 600
