"""What every adapter does in a turn: streaming, tools, folding and approvals."""

import asyncio

import pytest

from tests.adapters.script import (
    INSTRUCTIONS,
    Gate,
    Script,
    Use,
    build,
    chat,
    lane,
    question,
    settled,
    until,
)


async def add(a: int, b: int) -> int:
    return a + b


async def test_the_reply_streams_while_the_model_writes(stack, serve):
    gate = Gate()
    inbox = await serve(build(stack, Script(["Hel", "lo", gate, " there"])))
    message = await inbox.send("c", "hi")
    await gate.reached()

    async def shown():
        return (await lane(inbox)).turn.partial == "Hello"

    await until(shown)
    gate.open()
    assert (await settled(inbox, message)).reply == "Hello there"


async def test_watchers_see_each_word_once_and_the_tools_at_work(stack, serve):
    gate = Gate()
    script = Script(["Let me add.", Use("add", "a1", {"a": 2, "b": 3})], ["It is ", "5.", gate])
    inbox = await serve(build(stack, script, add))
    streamed, activity = "", []
    async with await inbox.updates("c") as updates:
        message = await inbox.send("c", "2 + 3?")
        async for update in updates:
            if update.type == "turn.delta":
                streamed = streamed[: update.offset] + update.text
                if streamed.endswith("5."):
                    gate.open()
            elif update.type == "turn.activity":
                activity.append(update.data)
            elif update.type in ("turn.completed", "turn.interrupted"):
                break
    assert (await settled(inbox, message)).reply == streamed == "Let me add.\n\nIt is 5."
    assert activity == [
        {"id": "a1", "name": "add", "state": "started", "input": {"a": 2, "b": 3}},
        {"id": "a1", "name": "add", "state": "finished", "output": "5"},
    ]


async def test_the_agent_keeps_its_instructions_and_gets_this_turns_dependencies(stack, serve):
    async def deps(turn):
        return turn.messages[-1].sender

    script = Script(Use("whoami", "w1"), "one", Use("whoami", "w2"), "two")
    inbox = await serve(build(stack, script, deps=deps))
    await chat(inbox, "who?", sender="ann")
    await chat(inbox, "who?", sender="bob")
    assert script.requests[-1].of("result") == ["ann", "bob"]
    assert [request.instructions for request in script.requests] == [INSTRUCTIONS] * 4


async def test_a_message_sent_while_tools_run_comes_after_all_their_results(stack, serve):
    gate = Gate()

    async def slow() -> str:
        await gate()
        return "slow"

    uses = [Use("slow", "s1"), Use("add", "a1", {"a": 1, "b": 1})]
    script = Script(uses, Use("add", "a2", {"a": 2, "b": 2}), "both", "next")
    inbox = await serve(build(stack, script, slow, add))
    first = await inbox.send("c", "first")
    await gate.reached()
    second = await inbox.send("c", "second")
    gate.open()
    first, second = await settled(inbox, first), await settled(inbox, second)
    assert (first.turn, first.reply) == (second.turn, "both")
    folded = [
        ("user", "first"),
        *[("call", "slow"), ("call", "add"), ("result", "slow"), ("result", "2")],
        ("user", "second"),
    ]
    assert script.requests[1].lines == folded
    assert script.requests[2].lines == [*folded, ("call", "add"), ("result", "4")]
    await chat(inbox, "third")
    later = [("call", "add"), ("result", "4"), ("assistant", "both"), ("user", "third")]
    assert script.requests[3].lines == folded + later


async def test_a_message_sent_during_the_answer_reopens_it(stack, serve):
    gate = Gate()
    script = Script(["Paris.", gate], "Rome.")
    inbox = await serve(build(stack, script))
    first = await inbox.send("c", "France?")
    await gate.reached()
    second = await inbox.send("c", "And Italy?")
    gate.open()
    first, second = await settled(inbox, first), await settled(inbox, second)
    assert (first.turn, first.reply) == (second.turn, "Paris.\n\nRome.")
    assert script.requests[1].lines == [
        ("user", "France?"),
        ("assistant", "Paris."),
        ("user", "And Italy?"),
    ]


async def test_after_three_reopenings_nothing_more_is_folded(stack, serve):
    sent = []

    async def interject():
        sent.append(await inbox.send("c", f"more {len(sent)}"))

    last = [Use("add", "a1", {"a": 1, "b": 1}), interject]
    script = Script(["0", interject], ["1", interject], ["2", interject], last, "3", "apart")
    inbox = await serve(build(stack, script, add))
    assert await chat(inbox, "start") == "0\n\n1\n\n2\n\n3"
    replies = [(await settled(inbox, message)).reply for message in sent]
    assert replies == ["0\n\n1\n\n2\n\n3"] * 3 + ["apart"]


async def test_a_message_in_queue_mode_waits_for_its_own_turn(stack, serve):
    gate = Gate()
    inbox = await serve(build(stack, Script(["one", gate], "two")))
    first = await inbox.send("c", "a")
    await gate.reached()
    second = await inbox.send("c", "b", mode="queue")
    gate.open()
    assert [(await settled(inbox, m)).reply for m in (first, second)] == ["one", "two"]


@pytest.mark.parametrize(
    ("answer", "refunds", "told"), [("approve", [7], "refunded"), ("deny", [], "denied it")]
)
async def test_the_frameworks_approval_is_a_question(stack, serve, answer, refunds, told):
    made, sums = [], []

    async def refund(order: int) -> str:
        made.append(order)
        return "refunded"

    async def count() -> str:
        sums.append(1)
        return "counted"

    script = Script([Use("refund", "r1", {"order": 7}), Use("count", "c1")], "done", "next")
    inbox = await serve(build(stack, script, refund, count, approve=["refund"]))
    message = await inbox.send("c", "refund 7")
    asked = await question(inbox)
    assert "refund" in asked.text and "7" in asked.text
    assert (asked.options, made) == (["approve", "deny"], [])
    await inbox.send("c", "thanks")
    await inbox.answer("c", asked.id, answer)
    assert (await settled(inbox, message)).reply == "done"
    assert (made, sums) == (refunds, [1])
    assert script.requests[1].lines[-1] == ("user", "thanks")
    await chat(inbox, "and?")
    for request in script.requests[1:]:
        assert len(request.of("result")) == 2
        assert any(told in result for result in request.of("result"))


async def test_each_of_two_calls_gets_its_own_approval(stack, serve):
    made = []

    async def refund(order: int) -> str:
        made.append(order)
        return "refunded"

    uses = [Use("refund", "r1", {"order": 71}), Use("refund", "r2", {"order": 82})]
    inbox = await serve(build(stack, Script(uses, "done"), refund, approve=["refund"]))
    message = await inbox.send("c", "refund both")
    for _ in uses:
        asked = await question(inbox)
        await inbox.answer("c", asked.id, "approve" if "82" in asked.text else "deny")
    await settled(inbox, message)
    assert made == [82]


async def test_an_approval_that_nobody_gives_is_a_refusal(stack, serve):
    script = Script(Use("add", "a1", {"a": 1, "b": 1}), "sorry")
    agent = build(stack, script, add, approve=["add"], approval_timeout=0.05)
    assert await chat(await serve(agent), "add") == "sorry"
    assert "nobody approved" in script.requests[1].of("result")[0]


async def test_one_adapted_agent_keeps_concurrent_conversations_apart(stack, serve):
    both = asyncio.Barrier(2)

    async def echo(word: str) -> str:
        await both.wait()
        return word

    def respond(request):
        if results := request.of("result"):
            return results[0]
        return Use("echo", "e1", {"word": request.of("user")[0]})

    inbox = await serve(build(stack, Script(respond), echo))
    sent = [await inbox.send(name, name) for name in ("c", "d")]
    assert [(await settled(inbox, message)).reply for message in sent] == ["c", "d"]
