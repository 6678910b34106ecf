"""SIGKILL of a real process, at the moments that hurt."""

import asyncio
import signal

import pytest

from tests.support.agents import Puppet, echo
from tests.support.program import Died, die, note
from tests.support.story import code, forever, items, lane, queue, say, states
from turnlane import Policy

SLOW_WINDOW = {"window": 600, "max_wait": 600}


async def thinks(turn):
    await turn.stream("So far")
    await asyncio.sleep(0.3)
    # A command made now commits no earlier than the partial that is already on its way.
    await turn.emit("thinking", None)
    note(turn.text)
    await forever()


async def dies_on_poison(turn):
    note(turn.text)
    if turn.text == "poison":
        await asyncio.sleep(0.3)
        die()
    elif turn.attempt < 3:
        await forever()
    return "fine"


async def killed_in_mid_turn(rig, preset, *behind):
    program = await rig.spawn(thinks, {"preset": preset, "window": 0})
    await program.call("send", "c", "cut", id="cut")
    await program.noted("cut")
    for text in behind:
        await program.call("send", "c", text, id=text)
    await rig.kill(program)


async def test_kills_in_the_window_and_in_the_turn_lose_nothing_and_keep_the_order(rig):
    program = await rig.spawn(thinks, SLOW_WINDOW)
    for text in "ab":
        await program.call("send", "c", text, id=text)
    await rig.kill(program)
    program = await rig.spawn(thinks)
    await program.noted("a\n\nb")
    await program.call("send", "c", "c", id="c")
    await rig.kill(program)

    agent = Puppet(echo)
    inbox = await rig.open(agent)
    await inbox.message("c", "c", wait=90)
    await rig.clock.settle()
    assert (agent.read, rig.sent()) == ([["a", "b"], ["c"]], ["re: a\n\nb", "re: c"])


async def test_a_message_that_kills_the_process_fails_alone(rig):
    program = await rig.spawn()
    await program.call("send", "c", "poison", id="poison")
    await program.call("send", "neighbour", "innocent", id="innocent")
    await rig.kill(program)
    for _ in range(5):
        rig.clock.set_by(60)
        # A start records the crash and begins a backoff, which the clock then skips.
        if program.notes:
            await rig.shut(await rig.open(forever))
            rig.clock.set_by(60)
        program = await rig.spawn(dies_on_poison, {"window": 0})
        assert await program.ended() == -signal.SIGKILL

    rig.clock.set_by(60)
    agent = Puppet(echo)
    inbox = await rig.open(agent)
    assert (await inbox.message("neighbour", "innocent", wait=90)).state == "answered"
    assert (await inbox.wait(await inbox.send("c", "later"), timeout=90)).reply == "re: later"
    assert (program.notes.count("poison"), ["poison"] in agent.read) == (5, False)
    kinds = [kind for kind, _ in await items(inbox)]
    assert (await states(inbox, "poison"), kinds.count("notice")) == (["unanswered"], 1)


async def test_after_a_kill_the_turn_is_interrupted_the_queue_is_held_and_resume_goes_on(
    rig, agent
):
    await killed_in_mid_turn(rig, "attended", "a", "gone", "b")
    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(30)
    cut = await lane(inbox)
    assert (cut.state, cut.paused, cut.queued, agent.read) == ("interrupted", True, 0, [])
    assert (cut.turn.cause, cut.turn.partial) == ("restart", "So far")
    assert await queue(inbox) == [("a", "held"), ("gone", "held"), ("b", "held")]

    await inbox.withdraw("c", "gone")
    await inbox.resume("c")
    again = await agent.next()
    assert (again.texts, again.turn.partial, await again.history()) == (["cut"], "So far", [])
    await again.end()
    await asyncio.sleep(30)
    assert await states(inbox, "cut", "a", "b") == ["answered", "held", "held"]


async def test_a_killed_resume_is_offered_again_and_more_restarts_change_nothing(rig, agent):
    await killed_in_mid_turn(rig, "attended", "a", "b")
    program = await rig.spawn(thinks, "attended")
    await program.call("resume", "c")
    await program.noted("cut", times=2)
    await rig.kill(program)
    program = await rig.spawn(thinks, "attended")
    seq = (await program.call("status", "c"))["seq"]
    await rig.kill(program)

    await rig.shut(await rig.open(agent, "attended"))
    inbox = await rig.open(agent, "attended")
    assert ((await inbox.status("c")).seq, (await lane(inbox)).state) == (seq, "interrupted")
    await say(inbox, "new")
    await (await agent.next()).end()
    await asyncio.sleep(30)
    assert (agent.read, await queue(inbox)) == ([["new"]], [("a", "held"), ("b", "held")])


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_kill_as_a_turn_takes_its_batch_leaves_each_message_in_one_place(
    rig, agent, moment
):
    texts = {"a": "a", "largest": "x" * 2**20, "b": "b"}
    policy = {"preset": "attended", "drain": "all"}
    program = await rig.spawn(thinks, policy | SLOW_WINDOW, lease=3600)
    for id, text in texts.items():
        await program.call("send", "c", text, id=id)
    await program.call("set_policy", "c", window=1)
    await program.die_at_commit(1, moment)
    await program.ended()
    rig.clock.set_by(3600)

    inbox = await rig.open(agent, Policy.of(policy))
    read = [text for kind, text in await items(inbox) if kind == "message"]
    unread = [text for text, _ in await queue(inbox)]
    everything = list(texts.values())
    assert (read, unread) == ((everything, []) if moment == "after" else ([], everything))


async def test_withdrawals_that_were_acknowledged_survive_a_kill(rig, agent):
    await killed_in_mid_turn(rig, "attended", "a", "b", "c")
    program = await rig.spawn(thinks, "attended")
    for id in "aab":
        assert (await program.call("withdraw", "c", id))["state"] == "withdrawn"
    await rig.kill(program)
    inbox = await rig.open(agent, "attended")
    assert await states(inbox, "a", "b", "c") == ["withdrawn", "withdrawn", "held"]


async def test_nothing_comes_back_after_a_stop_with_discard_and_a_kill(rig, agent):
    program = await rig.spawn(thinks, {"window": 0}, lease=3600)
    await program.call("send", "c", "cut", id="cut")
    await program.noted("cut")
    await program.call("send", "c", "a", id="a")
    await program.die_at_commit(1, "after")
    with pytest.raises(Died):
        await program.call("stop", "c", queue="discard")
    rig.clock.set_by(3600)

    inbox = await rig.open(agent)
    await asyncio.sleep(70)
    assert (agent.read, await states(inbox, "cut", "a")) == ([], ["unanswered", "withdrawn"])
    assert (await lane(inbox)).turn.cause == "stop"


async def test_a_conversation_is_listed_after_a_kill_right_after_its_creation(rig):
    program = await rig.spawn(thinks, "attended")
    await program.call("set_policy", "c", follow=False)
    await rig.kill(program)
    assert [each.id for each in (await (await rig.open()).conversations()).items] == ["c"]


@pytest.mark.parametrize(("moment", "stored"), [("before", False), ("after", True)])
async def test_a_send_that_got_no_answer_is_safe_to_repeat(rig, moment, stored):
    program = await rig.spawn()
    await program.die_at_commit(1, moment)
    with pytest.raises(Died):
        await program.call("send", "c", "a", id="a")
    inbox = await rig.open(echo)
    again = await inbox.send("c", "a", id="a")
    assert again.duplicate == stored
    await inbox.wait(again, timeout=30)
    assert await items(inbox) == [("message", "a"), ("reply", "re: a")]
    assert await code(inbox.send("c", "b", id="a")) == "id_conflict"
