"""Where a reply goes, and where an event lands."""

import asyncio

from tests.support.agents import echo
from tests.support.story import items, updates
from turnlane import Policy

AT_ONCE = Policy(window=0, when_busy="queue")


async def addresses(rig):
    await asyncio.sleep(10)
    return [outgoing.address for outgoing in rig.delivered]


async def test_replies_to_events_timers_and_jobs_and_posts_inherit_the_address(rig):
    async def agent(turn):
        if turn.text == "hello":
            await turn.spawn("errand", "task")
            await turn.schedule("own", "own timer", after=2)
        return turn.text

    inbox = await rig.open(agent, AT_ONCE)
    await inbox.wait(await inbox.send("c", "hello", address="+1"))
    await inbox.schedule("c", "other", "other timer", after=4)
    await asyncio.sleep(6)
    await inbox.push("c", "shop", "1", "shipped")
    await inbox.post("c", "Hi.")
    assert await addresses(rig) == ["+1"] * 6


async def test_a_lane_that_has_had_two_addresses_has_none_to_fall_back_on(rig):
    inbox = await rig.open(echo, AT_ONCE)
    for number in "12":
        await inbox.wait(await inbox.send("c", number, id=number, address=number))
    await inbox.push("c", "shop", "e1", "private")
    await asyncio.sleep(1)
    assert (await inbox.post("c", "To whom?")).meta == {"unsent": "several_addresses"}
    await inbox.post("c", "To the first.", through="1")
    await inbox.push("c", "shop", "e2", "named", address="3")
    assert await addresses(rig) == ["1", "2", "1", "3"]
    assert ("reply", "re: private") in await items(inbox)
    unsent = [update.cause for update in await updates(inbox) if update.type == "outbox.unsent"]
    assert unsent == ["several_addresses"] * 2


async def test_the_answer_to_a_message_with_no_address_is_not_sent_to_the_lanes(rig):
    inbox = await rig.open(echo, AT_ONCE)
    await inbox.wait(await inbox.send("c", "a customer", address="+1"))
    await inbox.wait(await inbox.send("c", "an operator, to the agent"))
    await inbox.post("c", "To the customer.")
    assert await addresses(rig) == ["+1", None, "+1"]


async def test_an_id_or_a_key_belongs_to_its_source_unless_it_is_scoped(rig, caplog):
    inbox = await rig.open(None)
    await inbox.push("ann", "docs", "1", "Ann's", key="plan")
    astray = [await inbox.push("bob", "docs", id, "Bob's", key="plan") for id in "12"]
    assert [receipt.conversation for receipt in astray] == ["ann", "ann"]
    assert caplog.text.count('scope="conversation"') == 1

    for name in ("cy", "di"):
        receipt = await inbox.push(name, "docs", "1", "own", key="plan", scope="conversation")
        assert (receipt.outcome, receipt.conversation) == ("appended", name)
    await inbox.retract("cy", "docs", "2", "plan", scope="conversation")
    counts = [(await inbox.status(name)).lanes["main"].events for name in ("ann", "cy", "di")]
    assert counts == [1, 0, 1]


async def test_a_subjects_later_event_may_name_another_address(rig):
    inbox = await rig.open(echo, AT_ONCE)
    for id, address in enumerate(["+1", None, "+2"]):
        await inbox.push("c", "tickets", str(id), "changed", key="k", address=address)
        await asyncio.sleep(1)
    assert await addresses(rig) == ["+1", "+1", "+2"]


async def test_the_address_of_a_post_that_began_the_conversation_is_inherited(rig):
    inbox = await rig.open(echo, AT_ONCE)
    await inbox.post("c", "Hello.", address="+1")
    await inbox.schedule("c", "nudge", "Nudge them.", after=1)
    assert await addresses(rig) == ["+1", "+1"]


async def test_with_no_deliver_nothing_waits_for_one(rig):
    inbox = await rig.open(echo, AT_ONCE, deliver=None)
    await inbox.wait(await inbox.send("c", "hello", address="+1"))
    assert (await inbox.post("c", "Hi.")).meta == {"unsent": "no_address"}
    assert (await inbox.status("c")).outbox.pending == 0
