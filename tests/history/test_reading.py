"""`history` keeps to its budget, and costs what it returns. A turn counts its tokens."""

import asyncio

import pytest

from tests.support.faults import total
from tests.support.story import code, lane, say
from turnlane import Policy, Reply, RetryLater

LARGE = {"result": "x" * 50_000}


async def test_past_the_budget_older_items_come_without_data_while_their_text_fits(talk):
    await talk.turns("a" * 100, "b" * 100, "c" * 100, data=LARGE)
    items = await talk.look(max_bytes=60_000)
    assert [(item.text[0], item.data) for item in items if item.kind == "reply"] == [
        ("A", None),
        ("B", None),
        ("C", LARGE),
    ]
    assert [text[0] for text in await talk.history(max_bytes=450)] == list("bBcC")
    assert [item.data for item in await talk.look() if item.kind == "reply"] == [LARGE] * 3


async def test_the_newest_turns_text_comes_whatever_the_budget(talk):
    await talk.turns("old")
    await talk.turns("which is best?", data=LARGE)
    items = await talk.look(max_bytes=0)
    assert [(item.text, item.data) for item in items] == [
        ("which is best?", None),
        ("WHICH IS BEST?", None),
    ]


async def test_the_newest_turn_is_whole_though_another_lane_wrote_within_it(talk):
    slow = await talk.begin("slow", lane="ann")
    await talk.turns("quick " * 10, lane="bob")
    await slow.end("at last")
    assert await talk.history(max_bytes=10) == ["slow", "at last"]


@pytest.mark.parametrize("wrong", [-1, 1.5, "10", True])
async def test_a_budget_that_is_no_count_is_refused(talk, wrong):
    attempt = await talk.begin("hi")
    assert await code(attempt.do(lambda turn: turn.history(max_bytes=wrong))) == "invalid"


@pytest.mark.parametrize("how", ["budget", "summary", "rewind"])
async def test_a_read_costs_the_same_however_long_the_conversation(rig, how):
    costs = asyncio.Queue()

    async def agent(turn):
        if turn.text == "measure":
            rig.faults.loaded.clear()
            await turn.history(10_000, max_bytes=200 if how == "budget" else 20_000)
            costs.put_nowait(total(rig.faults.loaded))
        return Reply("a reply of some length", data={"result": "x" * 5000})

    inbox = await rig.open(
        agent, Policy("attended", window=0, when_busy="queue", drain="one", capacity=1000)
    )

    async def cost(name, turns):
        sent = await asyncio.gather(*(inbox.send(name, f"{n:20}") for n in range(turns)))
        await inbox.wait(sent[-1])
        if how == "summary":
            await inbox.compact(name, "All of it.", 2 * turns - 4)
        elif how == "rewind":
            await inbox.rewind(name, (await inbox.message(name, sent[2].id)).turn)
        receipt = await inbox.send(name, "measure")
        # `wait` reads the store too, so it begins only once the agent has measured.
        measured = await costs.get()
        await inbox.wait(receipt)
        return measured

    short, long = await cost("short", 20), await cost("long", 300)
    assert long.rows <= 1.1 * short.rows + 2
    assert long.size < 40_000


async def test_a_turn_that_began_before_a_reset_leaves_nothing_in_the_new_history(talk):
    attempt = await talk.begin("before")
    await talk.inbox.reset("c")
    await attempt.do(lambda turn: turn.notify("working"))
    await attempt.end("too late")
    await talk.turns("after")
    assert await talk.history() == ["after", "AFTER"]


async def test_usage_counts_each_response_once_through_every_attempt(talk):
    async def request(turn, name, tokens):
        async def respond():
            turn.add_usage(tokens, 1)

        await turn.step(name, respond, if_uncertain="rerun")

    first = await talk.begin("hi")
    assert (await lane(talk.inbox)).turn.usage is None
    await first.do(lambda turn: request(turn, "one", 100))
    await first.end(RetryLater(1))
    second = await talk.agent.next()
    await second.do(lambda turn: request(turn, "one", 100))
    talk.rig.faults.lose_answer(skip=1)
    await second.do(lambda turn: request(turn, "two", 20))
    await talk.rig.crash(talk.inbox)
    await talk.open()
    await talk.inbox.resume("c")
    third = await talk.agent.next()
    third.turn.add_usage(3, 1)
    await third.end()
    await say(talk.inbox, "next")
    usage = (await talk.inbox.turns("c")).items[-1].usage
    assert (usage.input_tokens, usage.output_tokens) == (123, 3)
