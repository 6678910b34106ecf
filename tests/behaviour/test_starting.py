"""When a turn starts, what it takes, and who gets the next slot."""

import asyncio

from tests.support.agents import Puppet, echo
from tests.support.story import about, items, lane, now, reason, say, states
from turnlane import Policy


async def test_one_thought_in_three_messages_is_one_turn(rig, agent):
    inbox = await rig.open(agent)
    for text in ("book a table", "for two", "at eight"):
        await asyncio.sleep(1)
        sent, last = await inbox.send("c", text), now()
        assert (sent.waiting_for, rig.clock.until(sent.due)) == ("window", about(1.5))
    assert ((await lane(inbox)).state, await items(inbox)) == ("waiting", [])

    attempt = await agent.next()
    assert attempt.turn.text == "book a table\n\nfor two\n\nat eight"
    assert (attempt.turn.conversation, attempt.turn.lane, attempt.turn.attempt) == ("c", "main", 1)
    assert attempt.turn.inbox is inbox
    assert attempt.started - last == about(1.5)


async def test_a_sender_who_never_pauses_is_read_at_max_wait(rig, agent):
    inbox = await rig.open(agent)
    began = now()
    for n in range(8):
        await say(inbox, f"m{n}")
        await asyncio.sleep(0.9)
    attempt = await agent.next()
    assert (attempt.started - began, len(attempt.texts)) == (about(5), 6)


async def test_an_edit_keeps_the_time_of_arrival(rig, agent):
    inbox = await rig.open(agent)
    began = now()
    await say(inbox, "tpyo")
    await asyncio.sleep(1)
    await inbox.edit("c", "tpyo", text="typo")
    attempt = await agent.next()
    assert (attempt.texts, attempt.started - began) == (["typo"], about(1.5))


async def test_a_withdrawn_message_no_longer_holds_the_window_open(rig, agent):
    inbox = await rig.open(agent)
    began = now()
    await say(inbox, "a")
    await asyncio.sleep(1)
    await say(inbox, "b")
    await inbox.withdraw("c", "b")
    assert (await agent.next()).started - began == about(1.5)


async def test_withdrawing_the_only_message_starts_no_turn(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await inbox.withdraw("c", "a")
    await asyncio.sleep(10)
    assert (agent.read, (await lane(inbox)).state) == ([], "idle")


async def test_a_message_during_a_turn_starts_the_next_by_itself(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    await asyncio.sleep(10)
    assert (await reason(inbox, "b"), first.cancelled) == ("turn", False)
    assert first.turn.text == "a"
    ended = now()
    await first.end()
    second = await agent.next()
    assert (second.texts, second.started - ended) == (["b"], about(0))


async def test_the_window_also_applies_at_the_end_of_a_turn(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    arrived = now()
    await say(inbox, "b")
    await first.end()
    assert await reason(inbox, "b") == "window"
    assert (await agent.next()).started - arrived == about(1.5)


async def test_a_lane_drains_while_messages_keep_arriving(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "0a", "0b")
    for n in range(1, 6):
        attempt = await agent.next()
        await say(inbox, f"{n}a", f"{n}b")
        await attempt.end()
    await (await agent.next()).end()
    assert agent.read == [[f"{n}a", f"{n}b"] for n in range(6)]
    assert (await lane(inbox)).state == "idle"


async def test_drain_one_gives_each_message_of_a_backlog_its_own_turn_at_once(rig):
    agent = Puppet(echo)
    inbox = await rig.open(agent, Policy(drain="one"))
    await say(inbox, "a", "b", "c")
    assert [await reason(inbox, id) for id in "abc"] == ["window", "turn", "turn"]
    await inbox.message("c", "c", wait=30)
    assert agent.read == [["a"], ["b"], ["c"]]
    assert agent.attempts[2].started - agent.attempts[0].started == about(0)


async def test_a_turn_takes_at_most_a_thousand_entries(rig):
    agent = Puppet(echo)
    inbox = await rig.open(agent, Policy(capacity=2000))
    sent = await asyncio.gather(*(inbox.send("c", str(n)) for n in range(1003)))
    waiting = await lane(inbox)
    assert (waiting.queued, len(waiting.queue)) == (1003, 100)
    await inbox.wait(sent[-1], timeout=30)
    assert agent.read == [[str(n) for n in range(1000)], ["1000", "1001", "1002"]]


async def test_a_turn_takes_at_most_eight_mebibytes(rig):
    agent = Puppet(echo)
    inbox = await rig.open(agent)
    sent = [await inbox.send("c", "x" * 2**20) for _ in range(9)]
    await inbox.wait(sent[-1], timeout=30)
    assert [len(texts) for texts in agent.read] == [8, 1]


async def test_a_turn_at_its_limit_still_takes_an_entry_that_woke_it(rig, agent):
    inbox = await rig.open(agent)
    await asyncio.gather(*(inbox.push("c", "s", str(n), "quiet", wake=False) for n in range(1001)))
    await say(inbox, "wake up")
    assert (await agent.next()).texts == ["quiet"] * 999 + ["wake up"]


async def test_speakers_are_never_batched_together_and_never_wait_for_each_other(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "slow", lane="ines")
    await asyncio.sleep(0.5)
    await say(inbox, "quick", lane="omar")
    slow, quick = await agent.next(), await agent.next()
    assert (slow.texts, quick.texts) == (["slow"], ["quick"])
    await say(inbox, "more", lane="ines")
    assert await quick.fold() == []
    assert await quick.history() == [("message", "slow")]
    await quick.end("for Omar")
    assert await states(inbox, "slow", "quick") == ["read", "answered"]
    assert await slow.history() == [("message", "quick"), ("reply", "for Omar")]
    assert set((await inbox.status("c")).lanes) == {"main", "ines", "omar"}


async def test_the_lane_that_has_been_due_longest_gets_the_next_slot(rig, agent):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await say(inbox, "running", "backlog", to="busy")
    attempt = await agent.next()
    for name in ("z", "a", "m"):
        await asyncio.sleep(1)
        await say(inbox, name, to=name)
    await asyncio.sleep(1)
    assert (await reason(inbox, "z", of="z"), len(agent.attempts)) == ("slot", 1)
    for _ in range(4):
        await attempt.end()
        attempt = await agent.next()
    assert agent.read == [["running"], ["z"], ["a"], ["m"], ["backlog"]]


async def test_no_more_turns_run_at_once_than_the_limit(rig):
    live, peak = set(), []

    async def agent(turn):
        live.add(turn.id + turn.conversation)
        peak.append(len(live))
        await asyncio.sleep(1)
        live.remove(turn.id + turn.conversation)

    inbox = await rig.open(agent, "attended", concurrency=3)
    sent = await asyncio.gather(*(inbox.send(f"c{n}", "a") for n in range(10)))
    assert {(await inbox.wait(each, timeout=30)).state for each in sent} == {"answered"}
    assert max(peak) == 3


async def test_a_clock_set_back_during_the_window_strands_nothing(rig):
    inbox = await rig.open(echo)
    await say(inbox, "a")
    rig.clock.set_by(-86_400)
    await say(inbox, "b", to="other")
    assert (await inbox.message("c", "a", wait=70)).state == "answered"
    assert (await inbox.message("other", "b", wait=70)).state == "answered"


async def test_a_clock_set_back_after_a_turn_does_not_delay_the_next(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "a"))
    rig.clock.set_by(-86_400)
    assert (await inbox.wait(await inbox.send("c", "b"), timeout=6)).state == "answered"


async def test_a_clock_set_back_across_a_restart_strands_no_window_and_no_retry(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "retried")
    await (await agent.next()).end(ValueError())
    await say(inbox, "waiting", to="other")
    await rig.shut(inbox)
    rig.clock.set_by(-86_400)

    inbox = await rig.open(echo)
    assert (await inbox.message("other", "waiting", wait=90)).state == "answered"
    assert (await inbox.message("c", "retried", wait=90)).state == "answered"
