"""Which policy governs a conversation, and what a change of policy may not do."""

import asyncio

import msgspec

from tests.support.agents import Puppet, echo
from tests.support.story import code, held, lane, queue, say, states
from turnlane import Policy

FIELDS = "window max_wait when_busy drain capacity recovery max_attempts turn_timeout follow"
PRESETS = {
    "unattended": (1.5, 5, "fold", "all", 1000, "retry", 5, 900, True),
    "attended": (0, 5, "queue", "one", 16, "hold", 5, None, True),
}


async def test_the_presets_have_their_stated_values(rig):
    inbox = await rig.open()
    for preset, values in PRESETS.items():
        shown = msgspec.to_builtins((await inbox.set_policy("c", preset=preset)).policy)
        assert shown == {"preset": preset, **dict(zip(FIELDS.split(), values, strict=True))}


async def test_overrides_add_up_in_one_conversation_until_a_preset_clears_them(rig):
    inbox = await rig.open(policy=Policy(window=3))
    await inbox.set_policy("c", capacity=2)
    policy = (await inbox.set_policy("c", turn_timeout=None)).policy
    assert (policy.window, policy.capacity, policy.turn_timeout) == (3, 2, None)
    await say(inbox, "a", to="other")
    assert (await inbox.status("other")).policy.capacity == 1000
    policy = (await inbox.set_policy("c", preset="attended", follow=False)).policy
    assert (policy.window, policy.capacity, policy.follow) == (0, 16, False)


async def test_a_changed_configuration_reaches_old_conversations_under_their_overrides(rig):
    inbox = await rig.open(echo, Policy(window=3))
    await inbox.set_policy("c", capacity=2)
    await rig.shut(inbox)
    inbox = await rig.open(echo, Policy(window=0.5, capacity=50))
    policy = (await inbox.status("c")).policy
    assert (policy.window, policy.capacity) == (0.5, 2)


async def test_an_inbox_with_no_agent_does_not_replace_the_stored_policy(rig):
    await rig.shut(await rig.open(echo, "attended"))
    inbox = await rig.open(policy="unattended")
    assert (await inbox.send("c", "a")).mode == "queue"
    assert (await inbox.status("c")).policy.preset == "attended"


async def test_a_crashed_store_is_recovered_under_the_policy_that_it_had(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "cut", "behind")
    await agent.next()
    await rig.crash(inbox)

    eager = Puppet(echo)
    inbox = await rig.open(eager, "unattended")
    await asyncio.sleep(70)
    assert (await states(inbox, "cut", "behind"), eager.read) == (["unanswered", "held"], [])
    assert (await inbox.status("c")).policy.preset == "unattended"


async def test_a_change_lifts_no_hold_or_pause_and_drops_no_entry(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a", "b")
    await inbox.set_policy("c", preset="unattended", capacity=1)
    await asyncio.sleep(70)
    assert await queue(inbox) == [("a", "held"), ("b", "held")]
    assert ((await lane(inbox)).paused, agent.read) == (True, [["cut"]])
    assert await code(say(inbox, "x")) == "queue_full"


async def test_a_change_governs_what_is_already_waiting(rig, agent):
    inbox = await rig.open(agent, Policy(window=3600, max_wait=3600))
    await say(inbox, "a", "b")
    await inbox.set_policy("c", window=0, drain="one")
    assert (await agent.next()).texts == ["a"]
