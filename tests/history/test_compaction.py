"""A summary stands for the history up to a position. Nothing is erased, and none is lost."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from tests.support.program import Died
from tests.support.story import code, codes, items, lane, say, updates
from turnlane import Policy, Stale


async def test_the_history_is_the_summary_and_all_that_it_does_not_cover(talk):
    await talk.turns("a", "b", "c")
    summary = await talk.compact("Of a and b.", "B")
    assert (summary.kind, summary.turn, summary.meta) == ("summary", None, {"through": 4})
    assert (await updates(talk.inbox))[-1].type == "conversation.compacted"
    assert len(await items(talk.inbox)) == 7
    assert await talk.history() == ["Of a and b.", "c", "C"]
    assert await talk.history(1) == ["Of a and b.", "C"]
    assert await talk.history(0, max_bytes=0) == ["Of a and b."]


async def test_a_turn_is_covered_only_if_its_end_is(talk):
    await talk.turns("a", "b")
    await talk.compact("Of a.", "b")
    assert await talk.history() == ["Of a.", "b", "B"]


async def test_a_turn_that_runs_in_another_lane_is_not_covered_until_it_has_ended(talk):
    slow = await talk.begin("slow", lane="ann")
    await talk.turns("a", "b")
    await talk.compact("One.", "A")
    await talk.compact("Two.", "B")
    await slow.end("at last")
    await talk.turns("c")
    assert await talk.history() == ["Two.", "slow", "at last", "c", "C"]
    await talk.compact("Three.", "at last")
    assert await talk.history() == ["Three.", "c", "C"]


@pytest.mark.parametrize("outcome", [None, RuntimeError("no")])
async def test_a_turn_with_no_reply_is_covered_once_it_is_over(talk, outcome):
    await (await talk.begin("silent")).end(outcome)
    await talk.turns("a", "b")
    await talk.compact("Of both.", "A")
    assert await talk.history() == ["Of both.", "b", "B"]


async def test_a_stopped_turn_that_is_resumed_after_a_summary_keeps_its_message(talk):
    await talk.turns("a")
    await talk.begin("stopped")
    await talk.inbox.stop("c")
    await talk.compact("Of a.", "stopped")
    await talk.inbox.resume("c")
    await (await talk.agent.next()).end("resumed")
    assert await talk.history() == ["Of a.", "stopped", "resumed"]


async def test_an_agent_compacts_what_it_read_and_loses_nothing_that_came_since(talk):
    await talk.turns("a", "b")
    attempt = await talk.begin("c")
    read = await attempt.do(lambda turn: turn.history())
    await talk.turns("meanwhile", lane="other")
    await say(talk.inbox, "queued")
    await attempt.do(lambda turn: turn.compact("Of a and b.", read[-1].position))
    await attempt.end("C")
    assert [text for _, text in await (await talk.agent.next()).history()] == [
        *["Of a and b.", "c", "meanwhile", "MEANWHILE", "C"]
    ]


async def test_a_reset_or_a_further_summary_makes_one_stale(talk):
    await talk.turns("a", "b")
    attempt = await talk.begin("c")

    def compact(through):
        return attempt.do(lambda turn: turn.compact("Mine.", through))

    await talk.compact("Further.", "B")
    assert await codes(compact(2), compact(4), talk.compact("Shorter.", "A")) == ["stale"] * 3
    await talk.inbox.reset("c")
    assert await codes(compact(7), talk.compact("Old.", "c")) == ["stale"] * 2
    await attempt.end()
    assert await talk.history() == []


async def test_a_summary_of_what_was_rewound_meanwhile_is_stale(talk):
    await talk.turns("a", "b")
    await talk.rewind("b")
    assert await code(talk.compact("Of a and b.", "B")) == "stale"
    await talk.compact("Of a.", "A")
    assert await talk.history() == ["Of a."]


async def test_a_repeat_adds_nothing_and_an_operator_may_correct_a_summary(talk):
    await talk.turns("a")
    talk.rig.faults.lose_answer()
    assert await code(talk.compact("Of a.", "A")) == "store_unavailable"
    await talk.compact("Of a.", "A")
    await talk.compact("Of a, better.", "A")
    assert [text for kind, text in await items(talk.inbox) if kind == "summary"] == [
        *["Of a.", "Of a, better."]
    ]
    assert await talk.history() == ["Of a, better."]


async def test_bad_input_is_refused_by_its_cause(talk):
    await talk.turns("a")
    compact = talk.inbox.compact
    bad = [("s", 3), ("s", 0), ("s", "2"), (" ", 2), (None, 2), ("\ud800", 2)]
    assert await codes(*(compact("c", *each) for each in bad)) == ["invalid"] * len(bad)
    assert await code(compact("c", "x" * 2**21, 2)) == "too_large"
    assert await code(compact("nobody", "s", 1)) == "not_found"
    assert await talk.history() == ["a", "A"]


async def test_a_summary_of_thousands_of_items_is_one_small_commit(rig):
    async def agent(turn):
        return str(len(await turn.history()))

    inbox = await rig.open(agent, Policy(window=0.5, capacity=5000))
    for _ in range(5):
        sent = await asyncio.gather(*(inbox.send("c", "hi") for _ in range(500)))
        await inbox.wait(sent[-1])
    last = (await inbox.transcript("c", before="end")).items[-1].position
    await rig.clock.settle()
    rig.faults.written.clear()
    await inbox.compact("c", "Greetings.", last)
    assert [cost.rows < 6 for cost in rig.faults.written] == [True]
    assert (await inbox.wait(await inbox.send("c", "and?"))).reply == "1"


async def summarising(turn):
    """Answers with its history, after it has summarised all that it read."""
    if turn.text == "sum up":
        read = await turn.history()

        async def summarise():
            return f"({' '.join(item.text for item in read)})"

        summary = await turn.step("summary", summarise, if_uncertain="rerun")
        with suppress(Stale):
            await turn.compact(summary, read[-1].position if read else 1)
    return " ".join(item.text for item in await turn.history()) if turn.text == "tell" else None


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_kill_at_any_commit_loses_nothing_and_brings_no_old_summary_back(rig, moment):
    policy = {"window": 0, "when_busy": "queue", "drain": "one"}
    for count in itertools.count(2):
        name, was_reset = f"c{count}", count % 2
        program = await rig.spawn(summarising, policy)
        await program.call("send", name, "nuts", id="first")
        while (await program.call("message", name, "first"))["state"] != "answered":
            pass
        await program.die_at_commit(count, moment)
        try:
            await program.call("send", name, "sum up", id="sum")
            while (await program.call("message", name, "sum"))["state"] != "answered":
                pass
            was_killed = False
        except (Died, ConnectionError):
            was_killed = True
        await rig.kill(program)
        other = await rig.open()
        await other.send(name, "typo", id="late")
        await other.edit(name, "late", "late")
        if was_reset:
            await other.reset(name)
        await rig.shut(other)
        inbox = await rig.open(summarising, Policy(**policy))
        told = (await inbox.wait(await inbox.send(name, "tell"))).reply
        assert told.endswith("late") and told.count("nuts") == (0 if was_reset else 1), told
        assert (await lane(inbox, of=name)).state == "idle"
        await rig.shut(inbox)
        if not was_killed:
            break
    assert count >= 5
