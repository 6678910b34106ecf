"""What every adapter does when a provider, a tool or the process fails."""

import asyncio
import os

import pytest

from tests.adapters.script import (
    DEADLINE_S,
    SOME_STACKS,
    Gate,
    Refuse,
    Script,
    Use,
    build,
    chat,
    failure,
    lane,
    question,
    settled,
    streamed,
    until,
)
from tests.support.program import Program, note
from turnlane import RetryLater


async def test_a_rate_limit_uses_up_no_message_and_shows_as_the_reason(stack, serve):
    gate = Gate()
    limit = Refuse(429, retry_after=0.01)
    script = Script([gate, Refuse(429, retry_after=500)], limit, limit, lambda r: r.of("user")[-1])
    inbox = await serve(build(stack, script), when_busy="queue", drain="one")
    first = await inbox.send("c", "0")
    await gate.reached()
    waiting = [await inbox.send("c", str(number)) for number in range(1, 6)]
    gate.open()

    async def limited():
        return (now := await lane(inbox)).state == "waiting" and now

    now = await until(limited)
    assert [(m.text, m.state) for m in now.queue] == [(m.text, "queued") for m in waiting]
    assert now.waiting_for == now.queue[0].waiting_for == "retry"
    assert (now.due - first.created).total_seconds() >= 500

    await inbox.stop("c")
    await inbox.resume("c")
    assert (await settled(inbox, first)).reply == "0"
    await inbox.release("c")
    assert [(await settled(inbox, message)).reply for message in waiting] == list("12345")


async def test_a_later_attempt_replays_and_folds_each_message_where_it_was(stack, serve):
    looks = []

    async def look(at: str) -> dict:
        looks.append(at)
        await inbox.send("c", f"after {at}")
        return {"saw": at}

    outage = Refuse(503, retry_after=0.01)
    first, second = ["One.", Use("look", "l1", {"at": "a"})], Use("look", "l2", {"at": "b"})
    script = Script(first, second, ["Half", outage], "Whole.")
    inbox = await serve(build(stack, script, look))
    assert await chat(inbox, "go") == "One.\n\nWhole."
    assert looks == ["a", "b"]
    assert script.requests[3].lines == script.requests[2].lines
    assert script.requests[3].of("user") == ["go", "after a", "after b"]
    assert (await lane(inbox)).turn.attempt == 2


async def test_a_reopened_answer_is_replayed(stack, serve):
    async def interject():
        await inbox.send("c", "more")

    script = Script(["One.", interject], Refuse(503, retry_after=0.01), "Two.")
    inbox = await serve(build(stack, script))
    assert await chat(inbox, "go") == "One.\n\nTwo."
    assert script.requests[2].lines == [("user", "go"), ("assistant", "One."), ("user", "more")]


async def test_a_tool_that_asks_to_wait_runs_again(stack, serve):
    runs = []

    async def busy() -> str:
        runs.append(1)
        if len(runs) == 1:
            raise RetryLater(0.01)
        return "free"

    script = Script(Use("busy", "b1"), "ok")
    await chat(await serve(build(stack, script, busy)), "go")
    assert [request.of("result") for request in script.requests] == [[], ["free"]]


async def test_an_approval_is_not_asked_twice(stack, serve):
    made = []

    async def refund() -> str:
        made.append(1)
        return "refunded"

    script = Script(Use("refund", "r1"), Refuse(503, retry_after=0.01), "done")
    inbox = await serve(build(stack, script, refund, approve=["refund"]))
    message = await inbox.send("c", "refund")
    await inbox.answer("c", (await question(inbox)).id, "approve")
    assert ((await settled(inbox, message)).reply, made) == ("done", [1])


async def test_a_bad_key_is_an_error_that_names_the_cause_and_not_the_key(stack, serve, caplog):
    inbox = await serve(build(stack, Script(Refuse(401, "Incorrect key sk-abc"))))
    error = await failure(inbox, "hi")
    assert "API key" in error and "sk-abc" not in error + caplog.text


@pytest.mark.parametrize("busy", ["model", "tool"])
async def test_stop_cancels_the_work_and_resume_goes_on(stack, serve, busy):
    gate, cancelled = Gate(), asyncio.Event()

    async def work() -> str:
        try:
            await gate()
        finally:
            cancelled.set()
        return "never"

    script = Script(["Half", work if busy == "model" else Use("work", "w1")], "Whole.")
    inbox = await serve(build(stack, script, work))
    message = await inbox.send("c", "go")
    await gate.reached()
    await streamed(inbox, "Half")
    stopped = (await inbox.stop("c")).lanes["main"]
    await asyncio.wait_for(cancelled.wait(), DEADLINE_S)
    assert (stopped.state, stopped.turn.partial) == ("interrupted", "Half")
    await inbox.resume("c")
    assert (await settled(inbox, message)).reply.split() == ["Half"] * (busy == "tool") + ["Whole."]
    assert script.requests[1].of("assistant") == ([] if busy == "model" else ["Half"])


async def killed(turn):
    """Charges a card, then ships. The first process is killed while it ships."""

    async def charge() -> str:
        note("charge")
        return "charged"

    async def ship() -> str:
        note("ship")
        await asyncio.Event().wait()
        return "shipped"

    def respond(request):
        results = request.of("result")
        note(f"request {len(results)}")
        return [Use("charge", "c1"), Use("ship", "s1"), " | ".join(results)][len(results)]

    return await build(os.environ["STACK"], Script(respond), charge, ship)(turn)


@pytest.mark.parametrize("stack", SOME_STACKS)
async def test_a_kill_repeats_no_response_and_no_tool(stack, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("STACK", stack)
    monkeypatch.setenv("TURNLANE_TEST_JOURNAL", str(tmp_path / "journal"))
    program = Program(str(tmp_path / "chat.db"), killed, tmp_path / "journal", policy="attended")
    await program.start()
    try:
        await program.call("send", "c", "buy", id="m")
        await program.noted("ship")
    finally:
        await program.kill()

    inbox = await serve(killed)
    assert (await lane(inbox)).state == "interrupted"
    await inbox.resume("c")
    charged, shipped = (await settled(inbox, await inbox.message("c", "m"))).reply.split(" | ")
    assert charged == "charged"
    assert "may or may not" in shipped
    assert program.notes == ["request 0", "charge", "request 1", "ship", "request 2"]
