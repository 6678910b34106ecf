"""What every adapter does with a chat that outgrows the model's context."""

import asyncio
import json
import os
import re
from itertools import pairwise

import pytest

from tests.adapters.script import (
    SOME_STACKS,
    End,
    Gate,
    Refuse,
    Script,
    Use,
    build,
    chat,
    lane,
    notices,
    settled,
)
from tests.support.program import Program, note

PNG = {"media_type": "image/png", "name": "cat.png", "data": b"\x89PNG cat"}
some_stacks = pytest.mark.parametrize("stack", SOME_STACKS)


def fact(number):
    return f"fact{number} " + "words " * 60


def facts_in(texts):
    return sorted({int(number) for number in re.findall(r"fact(\d+)", " ".join(texts))})


def is_for_summary(request):
    return "Write a summary" in request.of("user")[-1]


def summary_of(prompt):
    return " ".join(f"fact{number}" for number in facts_in([prompt]))


def remembering(request):
    return summary_of(request.of("user")[-1]) if is_for_summary(request) else "ok"


async def summaries(inbox):
    items = (await inbox.transcript("c", limit=1000)).items
    return [item for item in items if item.kind == "summary"]


async def test_a_large_turn_leaves_its_answer_for_the_next(stack, serve):
    async def search() -> str:
        return "offer " * 9200

    searches = [Use("search", f"s{number}") for number in range(4)]
    script = Script(*searches, "The best offer is the green one", "Ordered.")
    inbox = await serve(build(stack, script, search, context_tokens=100_000))
    await chat(inbox, "Find offers")
    await chat(inbox, "order that")
    assert script.requests[-1].lines == [
        ("user", "Find offers"),
        ("assistant", "The best offer is the green one"),
        ("user", "order that"),
    ]
    assert await notices(inbox) == []


@some_stacks
async def test_results_go_first_and_then_images_and_then_words(stack, serve):
    async def look() -> str:
        return "seen " * 600

    script = Script(Use("look", "l1"), "ok")
    inbox = await serve(build(stack, script, look, context_tokens=5000))
    await chat(inbox, "first", attachments=[PNG])
    for number in range(12):
        await chat(inbox, str(number).ljust(1000, "."))
    kept = [
        (bool(r.of("result")), bool(r.of("image")), "first" in r.of("user")[0])
        for r in script.requests[1:]
    ]
    assert kept == sorted(kept, reverse=True)
    assert (kept[0], kept[-1]) == ((True, True, True), (False, False, False))
    assert all(results <= images <= words for results, images, words in kept)


async def test_a_request_usually_begins_with_the_one_before(stack, serve):
    script = Script("ok", context_tokens=2000)
    inbox = await serve(build(stack, script, context_tokens=2000))
    for number in range(30):
        await chat(inbox, fact(number))
    sent = [body.get("messages") or body["input"] for body in script.provider.bodies]
    anew = [new for old, new in pairwise(sent) if new[: len(old)] != old]
    assert (len(sent), 2 <= len(anew) <= 4) == (30, True)
    assert len(await notices(inbox)) == 1


@some_stacks
async def test_a_context_that_the_provider_has_shown_to_be_small_is_remembered(stack, serve):
    script = Script("ok", context_tokens=1000)
    inbox = await serve(build(stack, script))
    for number in range(30):
        await chat(inbox, fact(number))
    assert len(script.provider.bodies) <= 30 + 5


async def test_the_agents_own_model_summarises_what_would_be_dropped(stack, serve):
    async def look() -> str:
        return "a cat"

    script = Script(remembering, context_tokens=1000)
    inbox = await serve(build(stack, script, look, context_tokens=1000, summarise=True))
    for number in range(14):
        await chat(inbox, fact(number))
        assert facts_in(script.requests[-1].of("user")) == list(range(number + 1))
    asked = [request for request in script.requests if is_for_summary(request)]
    assert len(asked) == len(await summaries(inbox)) >= 2
    assert not any(request.tools for request in asked)
    assert await notices(inbox) == []
    replies = [i.text for i in (await inbox.transcript("c")).items if i.kind == "reply"]
    assert replies == ["ok"] * 14


@some_stacks
async def test_a_summariser_that_is_switched_on_late_catches_up(stack, serve):
    async def summarise(prompt):
        return summary_of(prompt)

    inbox = await serve(build(stack, script := Script("ok"), context_tokens=1000))
    for number in range(12):
        await chat(inbox, fact(number))
    assert facts_in(script.requests[-1].of("user"))[0] > 0
    inbox = await serve(build(stack, script, context_tokens=1000, summarise=summarise))
    for number in range(12, 18):
        await chat(inbox, fact(number))
    assert facts_in(script.requests[-1].of("user")) == list(range(18))


@some_stacks
@pytest.mark.parametrize("fault", [Refuse(500), [End("refused")], []], ids=str)
async def test_words_are_dropped_if_no_summary_can_be_had(stack, serve, fault, caplog):
    script = Script(lambda request: fault if is_for_summary(request) else "ok")
    inbox = await serve(build(stack, script, context_tokens=1000, summarise=True))
    assert [await chat(inbox, fact(number)) for number in range(7)] == ["ok"] * 7
    assert (await summaries(inbox), len(await notices(inbox))) == ([], 1)
    assert (await lane(inbox)).turn.attempt == 1
    assert "No summary was written" in caplog.text


@some_stacks
async def test_a_summary_that_another_has_overtaken_is_not_stored(stack, serve):
    gate = Gate()

    async def summarise(prompt):
        await gate()
        return "the slow summary"

    inbox = await serve(build(stack, script := Script("ok"), context_tokens=1000))
    for number in range(5):
        await chat(inbox, fact(number))
    inbox = await serve(build(stack, script, context_tokens=1000, summarise=summarise))
    last = (await inbox.transcript("c")).items[-1]
    message = await inbox.send("c", fact(5))
    await gate.reached()
    await inbox.compact("c", "the operator's summary", last.position)
    await inbox.send("c", "meanwhile")
    gate.open()
    await settled(inbox, message)
    assert [item.text for item in await summaries(inbox)] == ["the operator's summary"]
    sent = script.requests[-1].of("user")
    assert (facts_in(sent), "operator's summary" in sent[0]) == ([5], True)
    assert "meanwhile" in sent[-1]


async def killed(turn):
    """Each process but the last is killed at its own point of a compaction."""

    async def reach(point):
        note(point)
        if point == os.environ["POINT"]:
            await asyncio.Event().wait()

    async def summarise(prompt):
        await reach("summarising")
        return summary_of(prompt)

    def respond(request):
        is_after = "summary" in request.of("user")[0].lower()
        said = json.dumps(facts_in(request.of("user")))
        return [lambda: reach("answering"), said] if is_after else said

    agent = build(SOME_STACKS[0], Script(respond), context_tokens=1000, summarise=summarise)
    return await agent(turn)


@pytest.mark.parametrize(("point", "paid"), [("summarising", 2), ("answering", 1)])
async def test_a_kill_in_a_compaction_loses_nothing(serve, tmp_path, monkeypatch, point, paid):
    monkeypatch.setenv("POINT", point)
    monkeypatch.setenv("TURNLANE_TEST_JOURNAL", str(tmp_path / "journal"))
    program = Program(str(tmp_path / "chat.db"), killed, tmp_path / "journal", policy="attended")
    await program.start()
    try:
        for number in range(6):
            await program.call("send", "c", fact(number), id=str(number), mode="queue")
        await program.noted(point)
    finally:
        await program.kill()

    monkeypatch.setenv("POINT", "")
    inbox = await serve(killed)
    await inbox.resume("c")
    last = await settled(inbox, await inbox.message("c", "5"))
    assert json.loads(last.reply) == list(range(6))
    assert (program.notes.count("summarising"), len(await summaries(inbox))) == (paid, 1)


@some_stacks
async def test_one_huge_message_does_not_fail_the_turn_after_it(stack, serve):
    script = Script("ok", context_tokens=1000)
    inbox = await serve(build(stack, script))
    await chat(inbox, "small")
    await inbox.wait(await inbox.send("c", "huge " * 10_000), 60)
    assert "too long" in (await lane(inbox)).turn.error
    assert await chat(inbox, "Forget that.") == "ok"
    assert await chat(inbox, "Still there?") == "ok"
    assert "Forget that." in "".join(script.requests[-1].of("user"))


async def test_a_rewound_turn_is_not_sent_but_what_it_did_is(stack, serve):
    async def charge() -> str:
        return "charged"

    script = Script("Hello.", Use("charge", "c1"), "Paid.", "Not paid.")
    inbox = await serve(build(stack, script, charge))
    await chat(inbox, "Hi")
    paid = await settled(inbox, await inbox.send("c", "Pay"))
    await inbox.rewind("c", paid.turn, text="Do not pay")
    await chat(inbox, "Well?")
    request = script.requests[3]
    assert (request.of("assistant"), request.of("call")) == (["Hello."], [])
    assert "charge" in "".join(request.of("user"))
    assert request.of("user")[-1].startswith(("Do not pay", "["))
    assert "Pay" not in request.of("user")


async def test_the_model_is_given_what_a_message_quotes(stack, serve):
    inbox = await serve(build(stack, script := Script("ok")))
    await chat(inbox, "why?", meta={"reply_to": {"sender": "Ann", "text": "It is closed."}})
    await chat(inbox, "I see.")
    for request in script.requests:
        assert request.of("user")[0].splitlines() == [
            '[Quoted in the next message, from "Ann"]',
            *["> It is closed.", "why?"],
        ]


@some_stacks
@pytest.mark.parametrize(
    "refusal", [[End("refused")], Refuse(400, code="content_filter"), Refuse(400)], ids=str
)
async def test_words_that_the_provider_refuses_do_not_spoil_every_later_turn(stack, serve, refusal):
    if stack.endswith("messages") and getattr(refusal, "code", None):
        refusal = Refuse(400, "Output blocked by content filtering policy")
    script = Script("poison", lambda r: refusal if "poison" in r.of("assistant") else "ok")
    inbox = await serve(build(stack, script))
    await chat(inbox, "one")
    await inbox.wait(await inbox.send("c", "two"), 60)
    assert [await chat(inbox, text) for text in ("three", "four")] == ["ok", "ok"]
    assert script.requests[-1].of("user") == ["three", "four"]
    assert "refuses something that was said earlier" in (await notices(inbox))[-1]


@some_stacks
async def test_two_refused_messages_cost_no_history(stack, serve):
    script = Script(lambda r: [End("refused")] if "bad" in r.of("user")[-1] else "ok")
    inbox = await serve(build(stack, script))
    assert [await chat(inbox, text) for text in ("one", "bad", "bad", "two")] == [
        "ok",
        "",
        "",
        "ok",
    ]
    assert script.requests[-1].of("user")[0] == "one"


async def test_a_large_request_does_not_cut_the_summary_down(serve):
    async def summarise(prompt):
        return summary_of(prompt)

    script = Script("ok")
    inbox = await serve(build(SOME_STACKS[0], script, summarise=summarise))
    await chat(inbox, "a")
    await inbox.compact("c", " ".join(f"fact{n} is worth keeping." for n in range(100)), 2)
    for text in ("fact100", "fact101", "paste " * 36_000):
        await chat(inbox, text)
    assert facts_in(script.requests[-1].of("user")) == list(range(102))


async def test_a_turn_is_as_new_as_its_reply(serve):
    gate = Gate()
    script = Script([gate, "Order number 4711"], "ok")
    inbox = await serve(build(SOME_STACKS[0], script, context_tokens=1000))
    slow = await inbox.send("c", "Buy it")
    await gate.reached()
    for number in range(9):
        await chat(inbox, fact(number), lane="other")
    gate.open()
    await settled(inbox, slow)
    await chat(inbox, "What was the number?")
    assert script.requests[-1].lines[-3:-1] == [
        ("user", "Buy it"),
        ("assistant", "Order number 4711"),
    ]


@some_stacks
async def test_the_model_sees_who_wrote_a_post(stack, serve):
    inbox = await serve(build(stack, script := Script("ok")))
    await chat(inbox, "Hi")
    await inbox.take_over("c")
    await inbox.send("c", "Where is it?", id="m")
    await inbox.post("c", "On its way.", sender="Sam", through="m")
    await inbox.hand_back("c")
    await chat(inbox, "Thanks")
    assert "\n".join(script.requests[1].of("user")).split("\n") == [
        *["Hi", "Where is it?"],
        '[Reply from the operator "Sam", which the person has been sent.]',
        *["> On its way.", "Thanks"],
    ]
